// Markdown to elements. HTML stays text, and an image becomes a link, so that nothing is loaded.

import { element } from "./dom.js";

const FENCE = /^(\s*)(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}>( |$)/; // ">50%" is none
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const DIVIDER_CELL = /^:?-+:?$/;
const DEEPEST = 12;

// Each span has a longest length, or a text full of unmatched marks would take minutes.
const SPANS = new RegExp(
  [
    /\\(?<escaped>[*_`[\]|~#])/,
    /(?<!`)(?<ticks>`{1,4})(?<code>[^`].{0,2000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<bang>!?)\[(?<label>[^[\]\n]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,99}\)){1,2000})\)/,
    /(?<address>https?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?'")\]*])/,
    /(?<![\da-z*])\*\*(?=\S)(?<strong>.{1,500}?)(?<=\S)\*\*(?!\*)/,
    /(?<![\w*/)\]])(?<mark>[*_])(?![\s*_./])(?<emphasis>.{1,500}?)(?<![\s*_])\k<mark>(?![\w*])/,
    /~~(?=\S)(?<struck>.{1,500}?)~~/,
  ]
    .map((span) => span.source)
    .join("|"),
  "g",
);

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

/** Find the reader of the block that starts at a line. It returns its element, and where it ends. */
function readerAt(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [element("hr"), at + 1];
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
  const end = endOf(lines, start + 1, (line, at) => line.trim() && !readerAt(lines, at));
  return [element("p", {}, spans(lines.slice(start, end).join("\n"))), end];
}

function heading(lines, start) {
  const [, marks, text] = lines[start].match(HEADING);
  return [element(marks.length > 2 ? "h4" : "h3", {}, spans(text)), start + 1];
}

function code(lines, start) {
  const [opening, indent, fence] = lines[start].match(FENCE);
  const language = lines[start].slice(opening.length).trim();
  const closing = new RegExp(`^${fence}+$`);
  const end = endOf(lines, start + 1, (line) => !closing.test(line.trim()));
  const text = lines.slice(start + 1, end).map((line) => unindented(line, indent.length));
  if (!/^[\w+#.-]*$/.test(language)) text.unshift(language); // it is the code's first line
  return [element("pre", { tabindex: 0 }, element("code", {}, text.join("\n"))), end + 1];
}

function quotation(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  const quoted = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [element("blockquote", {}, blocks(quoted, depth + 1)), end];
}

function list(lines, start, depth) {
  const isNumbered = (line) => /^ *\d/.test(line);
  const indent = indentOf(lines[start]);
  const isInItem = (line) => !line.trim() || indentOf(line) > indent;
  const isSibling = (line) => ITEM.test(line) && isNumbered(line) === isNumbered(lines[start]);
  const items = [];
  let at = start;
  while (at < lines.length && isSibling(lines[at])) {
    const [opening, , marker] = lines[at].match(ITEM);
    const end = endOf(lines, at + 1, isInItem);
    const rest = lines.slice(at + 1, end).map((line) => unindented(line, opening.length));
    const content = blocks([lines[at].slice(opening.length), ...rest], depth + 1);
    // Each item keeps its number, which may be that of a clause.
    items.push(element("li", { value: isNumbered(marker) && parseInt(marker, 10) }, content));
    at = end;
  }
  return [element(isNumbered(lines[start]) ? "ol" : "ul", {}, items), at];
}

function cellsOf(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function isDivider(line) {
  return line.includes("|") && cellsOf(line).every((cell) => DIVIDER_CELL.test(cell));
}

function alignmentOf(divider) {
  if (!divider.endsWith(":")) return null;
  return divider.startsWith(":") ? "center" : "right";
}

function table(lines, start) {
  const alignments = cellsOf(lines[start + 1]).map(alignmentOf);
  const row = (line, tag) => {
    const cell = (text, column) => element(tag, { class: alignments[column] }, spans(text));
    return element("tr", {}, cellsOf(line).map(cell));
  };
  const end = endOf(lines, start + 2, (line) => line.includes("|"));
  const head = element("thead", {}, row(lines[start], "th"));
  const body = lines.slice(start + 2, end).map((line) => row(line, "td"));
  const whole = element("table", {}, head, element("tbody", {}, body));
  return [element("div", { class: "wide", tabindex: 0 }, whole), end];
}

function spans(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  const nodes = [];
  let done = 0;
  for (const found of text.matchAll(SPANS)) {
    nodes.push(text.slice(done, found.index), span(found.groups, depth + 1) ?? found[0]);
    done = found.index + found[0].length;
  }
  return [...nodes, text.slice(done)];
}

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
  const where = address.host || address.pathname;
  const hint = label !== target && element("span", { class: "faint" }, ` (${where})`);
  return [element("a", attributes, label || target), hint];
}
