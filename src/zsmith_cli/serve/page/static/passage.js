// A document's passage with its quote marked, and the document's own file.

import { getFile } from "./api.js";
import { button, element, icon, openDialog, problemLine, saveFile } from "./dom.js";

// A PDF's line break within a sentence. The line before it is long, and ends in no "." or ":".
// Neither line has the "|" of a table's row, and the second one starts no item of a list.
const WRAPPED_LINE = /^([^|\n]{60,}[^|\n.:])\n(?=[^|\n]+$)(?![-•] )/gm;

/** Let the paragraphs of a PDF flow. Each part keeps its length. */
function unwrapped(parts) {
  const whole = parts.join("").replace(WRAPPED_LINE, "$1 ");
  const flowing = [];
  let start = 0;
  for (const part of parts) {
    flowing.push(whole.slice(start, start + part.length));
    start += part.length;
  }
  return flowing;
}

/** Make the element of a passage: a list of texts, of which every second one is marked. */
export function passageElement(parts, file = "") {
  const isPdf = /\.pdf$/i.test(file);
  const flowing = isPdf ? unwrapped(parts) : parts;
  const texts = flowing.map((text, index) => {
    const isMarked = index % 2 === 1;
    return isMarked ? element("mark", {}, text) : text;
  });
  const attributes = { class: "passage", tabindex: 0, role: "group", "aria-label": "Passage" };
  return element("div", { ...attributes, dir: "auto" }, texts);
}

export function scrollToQuote(container) {
  container.querySelector("mark")?.scrollIntoView({ block: "center" });
}

/** Fetch a document's own file, as a Blob. */
export function originalOf(name) {
  return getFile(`documents/file?${new URLSearchParams({ name })}`);
}

/** Make the button that downloads a document's own file. */
export function originalButton(name) {
  const problem = problemLine();
  async function download() {
    try {
      const baseName = name.split("/").pop();
      saveFile(await originalOf(name), baseName);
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
