// A document's passage with its quote marked, and the document's own file.

import { getFile } from "./api.js";
import { button, element, icon, openDialog, problemLine, saveFile } from "./dom.js";

// A PDF's line break within a sentence: after a long line that is no table's row.
const WRAPPED_LINE = /^([^|\n]{60,}[^|\n.:])\n(?=[^|\n]+$)(?![-•] )/gm;

/** Let the paragraphs of a PDF flow. Each part keeps its length. */
function unwrapped(parts) {
  const whole = parts.join("").replace(WRAPPED_LINE, "$1 ");
  let end = 0;
  return parts.map((part) => whole.slice(end, (end += part.length)));
}

/** Make the element of a passage: a list of texts, of which every second one is marked. */
export function passageElement(parts, file = "") {
  const flowing = /\.pdf$/i.test(file) ? unwrapped(parts) : parts;
  const texts = flowing.map((text, index) => (index % 2 ? element("mark", {}, text) : text));
  const attributes = { class: "passage", tabindex: 0, role: "group", "aria-label": "Passage" };
  return element("div", { ...attributes, dir: "auto" }, texts);
}

export function scrollToQuote(container) {
  container.querySelector("mark")?.scrollIntoView({ block: "center" });
}

export function originalOf(name) {
  return getFile(`documents/file?${new URLSearchParams({ name })}`);
}

export function originalButton(name) {
  const problem = problemLine();
  async function download() {
    try {
      saveFile(await originalOf(name), name.split("/").pop());
    } catch (error) {
      problem.textContent = error.message;
    }
  }
  const save = button({ onclick: download }, icon("download"), "Download the document");
  return element("div", {}, save, problem);
}

/** Show the passage that an answer rests on. */
export function openSource(source, hasOriginals) {
  const dialog = openDialog(
    "sheet",
    source.file,
    source.place && element("p", { class: "faint" }, source.place),
    passageElement(source.passage, source.file),
    hasOriginals && originalButton(source.file),
  );
  scrollToQuote(dialog);
}
