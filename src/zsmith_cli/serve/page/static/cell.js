// The dialog in which a person checks one value against its document, and corrects it.

import { get } from "./api.js";
import { doubtLine } from "./calls.js";
import { element, fill, openDialog, problemLine } from "./dom.js";
import { originalButton, originalOf, passageElement, scrollToQuote } from "./passage.js";

const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const LONGEST_QUOTE = 500; // characters, since it is sent as part of an address

/** Make the control in which a value is edited: a line, a box, or a list of its choices. */
function valueControl(column, value) {
  if (!column.choices.length) {
    const field = value.includes("\n")
      ? element("textarea", { rows: 6, dir: "auto" })
      : element("input", { type: "text", dir: "auto", autocomplete: "off" });
    field.value = value;
    return field;
  }
  const option = (choice) => {
    return element("option", { value: choice, selected: choice === value }, choice || "(empty)");
  };
  return element("select", {}, ["", ...column.choices].map(option));
}

/** Say where a value comes from, how sure the model was, and what it was before a correction. */
function describedEvidence(row, name) {
  const { quote, place, confidence, doubt } = row.evidence[name] ?? {};
  const sentences = [];
  if (quote) {
    const where = place ? ` (${place})` : "";
    sentences.push(`It was read from “${quote}”${where}.`);
  }
  if (confidence != null && !doubt) {
    sentences.push(`The model was ${Math.floor(100 * confidence)}% sure.`);
  }
  if (Object.hasOwn(row.read, name) && row.read[name] !== row.cells[name]) {
    const before = row.read[name] ? `“${row.read[name]}”` : "empty";
    sentences.push(`Before your correction it was ${before}.`);
  }
  return sentences.join(" ");
}

/** Return a text as a passage in which a quote is marked wherever it stands. */
function withQuoteMarked(text, quote) {
  if (!quote) return [text];
  const [first, ...others] = text.split(quote);
  const parts = [first];
  for (const other of others) parts.push(quote, other);
  return parts;
}

/** Show the cells of a spreadsheet's row, which are all that the model has read. */
function showInput(container, row, columns, quote) {
  const inputs = columns.filter((column) => column.kind === "input");
  const text = inputs.map(({ name }) => `${name}: ${row.cells[name]}`).join("\n");
  fill(container, passageElement(withQuoteMarked(text, quote)));
}

/** Show the passage of a document that a value was read from. */
async function showDocument(container, name, { quote = "", place = "" }) {
  fill(container, element("p", { class: "progress" }, "Opening the document"));
  try {
    const query = new URLSearchParams({ name, quote: quote.slice(0, LONGEST_QUOTE), place });
    const { passage } = await get(`documents/passage?${query}`);
    const picture = PICTURE.test(name) ? await pictureOf(name) : null;
    fill(container, picture, passageElement(passage, name), originalButton(name));
    scrollToQuote(container);
  } catch (error) {
    fill(container, element("p", { class: "problem" }, error.message));
  }
}

/** Show a scan itself, since its text may have been misread. */
async function pictureOf(name) {
  const src = URL.createObjectURL(await originalOf(name));
  const picture = element("img", {
    src,
    alt: `The scan ${name}`,
    onload: () => URL.revokeObjectURL(src),
  });
  return element("div", { class: "scan", tabindex: 0 }, picture);
}

/** Ignore the repeats of Enter, which would confirm one flagged value after another, unseen. */
function ignoreHeldEnter(event) {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
}

/** Make the form's buttons. The first is the one that Enter presses. */
function saveButtons(hasNext) {
  if (!hasNext) return element("button", { class: "primary", value: "done" }, "Save");
  return [
    element("button", { class: "primary", value: "next" }, "Save, and check the next"),
    element("button", { value: "done" }, "Save"),
  ];
}

/**
 * Open the dialog, and return it. Its `returnValue` is "next" if the person wants the next
 * flagged value. `save` gets the value, and throws if that is refused.
 */
export function openCell({ source, row, column, columns, hasOriginals, hasNext, save }) {
  const evidence = row.evidence[column.name] ?? {};
  const control = valueControl(column, row.cells[column.name]);
  const problem = problemLine();
  const form = element(
    "form",
    { onkeydown: ignoreHeldEnter },
    element("label", {}, column.name, control),
    row.check.includes(column.name) && doubtLine(evidence.doubt),
    element("p", { class: "faint" }, describedEvidence(row, column.name)),
    problem,
    element("div", { class: "actions" }, saveButtons(hasNext)),
  );
  const context = element("div", { class: "context" });
  const dialog = openDialog("sheet", source, form, context);
  control.focus();
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await save(control.value);
      dialog.close(event.submitter?.value);
    } catch (error) {
      problem.textContent = error.message;
      control.focus();
    }
  });
  if (columns.some((each) => each.kind === "input")) {
    showInput(context, row, columns, evidence.quote);
  } else if (hasOriginals) {
    showDocument(context, source, evidence);
  }
  return dialog;
}
