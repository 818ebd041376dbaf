// The form in which a person names the fields of a new table.

import { get, newId, post } from "./api.js";
import { button, counted, element, fill, icon, iconButton, keepTyped, problemLine } from "./dom.js";

// The JSON schema of each kind of field.
const KINDS = {
  Text: { type: "string" },
  Number: { type: "string", format: "decimal" },
  "Whole number": { type: "integer" },
  Date: { type: "string", format: "date" },
  "Yes or no": { type: "boolean" },
  Choice: { type: "string" },
};
const EMPTY_ROW = ["", "Text", ""]; // a name, a kind and a detail
// The keys in sessionStorage that keep the form over a reload.
const TYPED_FIELDS = "zsmith fields";
const TYPED_LINE = "zsmith fields line";

function labelled(text, control) {
  return element("label", {}, element("span", {}, text), control);
}

/** Tell a spreadsheet from a folder, among what a table can be made of. */
function isSheet(source) {
  return source.files === null;
}

function sourceLabel(source) {
  if (isSheet(source)) return `Each row of ${source.name}`;
  const where = source.name ? ` in ${source.name}` : "";
  return `Each document${where} (${counted(source.files, "file")})`;
}

/** One field: its name, its kind, and its description or its choices. */
class FieldRow {
  name = element("input", { type: "text", autocomplete: "off" });
  kind = element(
    "select",
    {},
    Object.keys(KINDS).map((kind) => element("option", {}, kind)),
  );
  detail = element("input", { type: "text", autocomplete: "off" });

  /** It starts with the values that `typed` has given. */
  constructor([name, kind, detail], onRemove) {
    this.name.value = name;
    this.kind.value = kind;
    this.detail.value = detail;
    const detailLabel = labelled("", this.detail);
    const relabel = () => {
      const text = this.isChoice ? "Choices, with commas" : "Description (optional)";
      detailLabel.firstChild.textContent = text;
    };
    relabel();
    this.kind.addEventListener("change", relabel);
    this.element = element(
      "li",
      {},
      labelled("Name", this.name),
      labelled("Kind", this.kind),
      detailLabel,
      iconButton("close", "Remove this field", onRemove),
    );
  }

  get isChoice() {
    return this.kind.value === "Choice";
  }

  get typed() {
    return [this.name.value.trim(), this.kind.value, this.detail.value.trim()];
  }

  get isBlank() {
    return !this.name.value.trim() && !this.detail.value.trim();
  }

  /** Return its JSON schema. Throws if it is incomplete. */
  schema() {
    const [name, kind, detail] = this.typed;
    if (!name) throw new Error("Give each field a name.");
    const schema = { ...KINDS[kind] };
    if (this.isChoice) {
      const choices = new Set(detail.split(",").map((choice) => choice.trim()));
      choices.delete("");
      if (choices.size < 2) throw new Error(`Give ${name} two or more choices, with commas.`);
      schema.enum = [...choices];
    } else if (detail) {
      schema.description = detail;
    }
    return schema;
  }
}

export class NewTableView {
  #path = `tables/${newId()}`;
  #rows = [];
  #list = element("ol", { class: "fields", "aria-label": "Fields" });
  #from = element("select");
  #line = element("input", { type: "text", autocomplete: "off", spellcheck: "false" });
  #start = element("button", { class: "primary" }, "Make the table");
  #problem = problemLine();

  /** `onCreated` gets the path of the table. */
  constructor(onCreated) {
    this.onCreated = onCreated;
    keepTyped(this.#line, TYPED_LINE);
    const remembered = JSON.parse(sessionStorage.getItem(TYPED_FIELDS));
    for (const typed of remembered ?? [EMPTY_ROW, EMPTY_ROW, EMPTY_ROW]) {
      this.#addRow(typed);
    }
    const add = button(
      { onclick: () => this.#addRow(EMPTY_ROW).name.focus() },
      icon("plus"),
      "Add a field",
    );
    const asRows = element("div", {}, this.#list, add);
    const example = "number, total: decimal (with tax), phone?, lines: [item, price: decimal]";
    this.asLine = element(
      "details",
      { open: Boolean(this.#line.value), ontoggle: () => (asRows.hidden = this.asLine.open) },
      element("summary", {}, "Write the fields as one line instead"),
      labelled("Fields", this.#line),
      element("p", { class: "faint" }, "This allows lists too: ", element("code", {}, example)),
    );
    const form = element(
      "form",
      { class: "column new-table", oninput: () => this.#remember() },
      element("h2", {}, "New table"),
      element("p", {}, "Name what you want from the documents. Values in doubt are flagged."),
      labelled("Make a row for", this.#from),
      asRows,
      this.asLine,
      this.#problem,
      element("div", { class: "actions" }, this.#start),
    );
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#create();
    });
    this.element = element("div", { class: "scroller" }, form);
  }

  async open() {
    this.#rows[0]?.name.focus();
    try {
      const { items } = await get("documents");
      const option = (source) => element("option", { value: source.name }, sourceLabel(source));
      fill(this.#from, items.map(option));
      // The first item stands for all the files, and the spreadsheets come last.
      const isOneSheet = items[0].files === 1 && isSheet(items.at(-1));
      if (isOneSheet) this.#from.selectedIndex = items.length - 1;
    } catch (error) {
      this.#problem.textContent = error.message;
    }
  }

  close() {}

  #addRow(typed) {
    const row = new FieldRow(typed, () => {
      this.#rows = this.#rows.filter((each) => each !== row);
      row.element.remove();
      this.#remember();
      const nextFocus = this.#rows.at(-1)?.name ?? this.#from;
      nextFocus.focus();
    });
    this.#rows.push(row);
    this.#list.append(row.element);
    return row;
  }

  #remember() {
    const typed = this.#rows.map((row) => row.typed);
    sessionStorage.setItem(TYPED_FIELDS, JSON.stringify(typed));
  }

  /** Return the line, or the rows as a JSON schema. Throws if they are not complete. */
  #fields() {
    if (this.asLine.open) return this.#line.value;
    const rows = this.#rows.filter((row) => !row.isBlank);
    if (!rows.length) throw new Error("Name at least one field, such as the date or the total.");
    const names = rows.map((row) => row.name.value.trim());
    const schemas = rows.map((row, index) => [names[index], row.schema()]);
    const distinctNames = new Set(names.map((name) => name.toLowerCase()));
    if (distinctNames.size < names.length) {
      throw new Error("Two fields have the same name. Rename one.");
    }
    return { type: "object", properties: Object.fromEntries(schemas), required: names };
  }

  async #create() {
    this.#start.disabled = true;
    try {
      await post(this.#path, { fields: this.#fields(), from: this.#from.value });
      this.onCreated(this.#path);
    } catch (error) {
      if (error.status === 409) this.onCreated(this.#path); // an earlier try has arrived after all
      this.#problem.textContent = error.message;
    }
    this.#start.disabled = false;
  }
}
