// Markdown to elements. HTML stays text, and an image becomes a link, so that nothing is loaded.

import { element } from "./dom.js";

// The starts of blocks.
const FENCE = /^(?<indent>\s*)(?<fence>`{3,}(?=[^`]*$)|~{3,})/; // ``` or ~~~
const HEADING = /^ {0,3}(?<marks>#{1,6}) +(?<text>.*)/; // ## Title
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,}) *$/; // ---
const QUOTE = /^ {0,3}>( |$)/; // "> text", but not ">50%"
const ITEM = /^ *(?<marker>[-*+]|\d{1,9}[.)]) +/; // "- ", "1. " or "1) "

const LANGUAGE = /^[\w+#.-]*$/; // after a fence, such as "c++"
const DIVIDER_CELL = /^:?-+:?$/; // "---" or ":-:", below a table's headings
const OUTER_BARS = /^\||(?<!\\)\|$/g; // at the ends of a table's row
const CELL_BAR = /(?<!\\)\|/; // one without a backslash before it
const DEEPEST = 12; // blocks or spans that are nested deeper stay text

// Each span has a longest length, or a text full of unmatched marks would take minutes.
const SPANS = new RegExp(
  [
    // \*
    /\\(?<escaped>[*_`[\]|~#])/,
    // `code`
    /(?<!`)(?<ticks>`{1,4})(?<code>[^`].{0,2000}?)(?<!`)\k<ticks>(?!`)/,
    // [label](target), and ![label](target) for an image. A target may hold parentheses.
    /(?<bang>!?)\[(?<label>[^[\]\n]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,99}\)){1,2000})\)/,
    // https://example.com, without the punctuation after it
    /(?<address>https?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?'")\]*])/,
    // **strong**, but not 2**3**4
    /(?<![\da-z*])\*\*(?=\S)(?<strong>.{1,500}?)(?<=\S)\*\*(?!\*)/,
    // *emphasis* and _emphasis_, but not a*b*c, snake_case_name or src/*/*.py
    /(?<![\w*/)\]])(?<mark>[*_])(?![\s*_./])(?<emphasis>.{1,500}?)(?<![\s*_])\k<mark>(?![\w*])/,
    // ~~struck~~
    /~~(?=\S)(?<struck>.{1,500}?)~~/,
  ]
    .map((span) => span.source)
    .join("|"),
  "g",
);

/** Return the elements of a Markdown text. */
export function markdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

function blocks(lines, depth) {
  if (depth > DEEPEST) return [element("p", {}, lines.join("\n"))];
  const nodes = [];
  let at = 0;
  while (at < lines.length) {
    if (!lines[at].trim()) {
      at += 1;
      continue;
    }
    const read = readerAt(lines, at) ?? paragraph;
    const [node, end] = read(lines, at, depth);
    nodes.push(node);
    at = end;
  }
  return nodes;
}

/**
 * Return the reader of the block that starts at a line, or null for a paragraph's line.
 * A reader takes `(lines, start, depth)`. It returns its element, and the number of the next line.
 */
function readerAt(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return rule;
  if (QUOTE.test(line)) return quotation;
  if (ITEM.test(line)) return list;
  if (line.includes("|") && isDivider(lines[at + 1] ?? "")) return table;
  return null;
}

/** Return the number of the first line from `start` on that does not pass a test. */
function endOf(lines, start, passes) {
  let end = start;
  while (end < lines.length && passes(lines[end], end)) end += 1;
  return end;
}

function indentOf(line) {
  return line.length - line.trimStart().length;
}

function unindented(line, most) {
  return line.slice(Math.min(indentOf(line), most));
}

function paragraph(lines, start) {
  const goesOn = (line, at) => line.trim() && !readerAt(lines, at);
  const end = endOf(lines, start + 1, goesOn);
  const text = lines.slice(start, end).join("\n");
  return [element("p", {}, spans(text)), end];
}

function rule(lines, start) {
  return [element("hr"), start + 1];
}

function heading(lines, start) {
  const { marks, text } = lines[start].match(HEADING).groups;
  const tag = marks.length > 2 ? "h4" : "h3"; // h1 and h2 are the page's own
  return [element(tag, {}, spans(text)), start + 1];
}

function code(lines, start) {
  const { indent, fence } = lines[start].match(FENCE).groups;
  const afterFence = lines[start].replace(FENCE, "").trim();
  const closing = new RegExp(`^${fence}+$`);
  const end = endOf(lines, start + 1, (line) => !closing.test(line.trim()));
  const text = lines.slice(start + 1, end).map((line) => unindented(line, indent.length));
  if (!LANGUAGE.test(afterFence)) text.unshift(afterFence); // it is the code's first line
  const content = element("code", {}, text.join("\n"));
  return [element("pre", { tabindex: 0 }, content), end + 1];
}

function quotation(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  const quoted = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [element("blockquote", {}, blocks(quoted, depth + 1)), end];
}

function isNumbered(item) {
  return /^ *\d/.test(item);
}

function list(lines, start, depth) {
  const isOrdered = isNumbered(lines[start]);
  const indent = indentOf(lines[start]);
  const isInItem = (line) => !line.trim() || indentOf(line) > indent;
  const isSibling = (line) => ITEM.test(line) && isNumbered(line) === isOrdered;
  const items = [];
  let at = start;
  while (at < lines.length && isSibling(lines[at])) {
    const end = endOf(lines, at + 1, isInItem);
    items.push(listItem(lines[at], lines.slice(at + 1, end), depth));
    at = end;
  }
  return [element(isOrdered ? "ol" : "ul", {}, items), at];
}

function listItem(firstLine, moreLines, depth) {
  const opening = firstLine.match(ITEM);
  const width = opening[0].length;
  const rest = moreLines.map((line) => unindented(line, width));
  const content = blocks([firstLine.slice(width), ...rest], depth + 1);
  // Each item keeps its number, which may be that of a clause.
  const { marker } = opening.groups;
  const value = isNumbered(marker) ? parseInt(marker, 10) : null;
  return element("li", { value }, content);
}

function cellsOf(line) {
  const inner = line.trim().replace(OUTER_BARS, "");
  return inner.split(CELL_BAR).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function isDivider(line) {
  return line.includes("|") && cellsOf(line).every((cell) => DIVIDER_CELL.test(cell));
}

function alignmentOf(divider) {
  if (!divider.endsWith(":")) return null;
  return divider.startsWith(":") ? "center" : "right";
}

function tableRow(line, tag, alignments) {
  const cell = (text, column) => element(tag, { class: alignments[column] }, spans(text));
  return element("tr", {}, cellsOf(line).map(cell));
}

function table(lines, start) {
  const alignments = cellsOf(lines[start + 1]).map(alignmentOf);
  const end = endOf(lines, start + 2, (line) => line.includes("|"));
  const head = element("thead", {}, tableRow(lines[start], "th", alignments));
  const body = lines.slice(start + 2, end).map((line) => tableRow(line, "td", alignments));
  const whole = element("table", {}, head, element("tbody", {}, body));
  return [element("div", { class: "wide", tabindex: 0 }, whole), end];
}

/** Return a text as its plain parts, and the elements of its spans between them. */
function spans(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  const nodes = [];
  let done = 0;
  for (const found of text.matchAll(SPANS)) {
    const written = found[0];
    nodes.push(text.slice(done, found.index));
    nodes.push(span(found.groups, depth + 1) ?? written);
    done = found.index + written.length;
  }
  return [...nodes, text.slice(done)];
}

/** Make a span from the groups of its match. Returns null if it is to stay as it was written. */
function span(found, depth) {
  if (found.escaped) return found.escaped;
  if (found.code) return element("code", {}, found.code);
  if (found.strong) return element("strong", {}, spans(found.strong, depth));
  if (found.emphasis) return element("em", {}, spans(found.emphasis, depth));
  if (found.struck) return element("s", {}, spans(found.struck, depth));
  if (found.address) return link(found.address, found.address);
  return link(found.target, found.bang ? `Image: ${found.label}` : found.label);
}

/** Make a link that shows where it leads, or return null if that is no web or mail address. */
function link(target, label) {
  let address;
  try {
    address = new URL(target);
  } catch {
    return null;
  }
  if (!["http:", "https:", "mailto:"].includes(address.protocol)) return null;
  const attributes = { href: address.href, target: "_blank", rel: "noopener noreferrer" };
  const anchor = element("a", attributes, label || target);
  if (label === target) return anchor;
  const where = address.host || address.pathname;
  return [anchor, element("span", { class: "faint" }, ` (${where})`)];
}
