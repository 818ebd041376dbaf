// The sheet in which a person checks one value against its document, and corrects it.

import { get } from "./api.js";
import { doubtLine } from "./calls.js";
import { element, fill, openDialog, problemLine } from "./dom.js";
import { originalButton, originalOf, passageElement, scrollToQuote } from "./passage.js";

const PICTURE = /\.(png|jpe?g|gif|webp)$/i;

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

function describedEvidence(row, name) {
  const { quote, place, confidence, doubt } = row.evidence[name] ?? {};
  const read = Object.hasOwn(row.read, name) ? row.read[name] : row.cells[name];
  const sentences = [
    quote && `It was read from “${quote}”${place && ` (${place})`}.`,
    confidence != null && !doubt && `The model was ${Math.floor(100 * confidence)}% sure.`,
    read !== row.cells[name] && `Before your correction it was ${read ? `“${read}”` : "empty"}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** Show the cells of a sheet's row, which are all that the model has read. */
function showInput(container, row, columns, quote) {
  const inputs = columns.filter((column) => column.kind === "input");
  const text = inputs.map(({ name }) => `${name}: ${row.cells[name]}`).join("\n");
  const parts = quote ? text.split(quote).flatMap((part) => [part, quote]) : [text, ""];
  fill(container, passageElement(parts.slice(0, -1)));
}

async function showDocument(container, name, { quote = "", place = "" }) {
  fill(container, element("p", { class: "progress" }, "Opening the document"));
  try {
    const query = new URLSearchParams({ name, quote: quote.slice(0, 500), place });
    const { passage } = await get(`documents/passage?${query}`);
    const picture = PICTURE.test(name) && (await pictureOf(name));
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

/** A held key would confirm one flagged value after another, unseen. */
function ignoreHeldEnter(event) {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
}

/**
 * Open the sheet, and return its dialog. Its `returnValue` is "next" if the person wants the next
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
    element(
      "div",
      { class: "actions" },
      hasNext && element("button", { class: "primary", value: "next" }, "Save, and check the next"),
      element("button", { class: !hasNext && "primary", value: "done" }, "Save"),
    ),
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
