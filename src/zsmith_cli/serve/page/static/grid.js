// The rows of a table, a page at a time. The arrow keys move between its cells.

import { button, element, icon, unseen } from "./dom.js";

const ROWS_ON_A_PAGE = 100;
const NUMBER_KINDS = ["integer", "decimal", "float"];
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** Each line is a row with its place: `{ source, index, row }`. */
export class Grid {
  #page = 0;
  #lines = [];
  #made = new WeakMap(); // each row's element, so that an unchanged one keeps the focus
  #body = element("tbody");
  #range = element("span");
  #previous = button({ onclick: () => this.#turn(-1) }, "Previous");
  #next = button({ onclick: () => this.#turn(1) }, "Next");

  /** `onOpen` gets a line and a column. `onChecked` gets a line that the person has looked at. */
  constructor(columns, onOpen, onChecked) {
    Object.assign(this, { columns, onOpen, onChecked });
    const heading = ({ name, kind }) =>
      element("th", { scope: "col", class: this.#style(kind) }, name);
    const headings = [{ name: "source" }, ...columns, { name: "check" }].map(heading);
    const caption = "The values. The arrow keys move between them, and Enter opens one.";
    const table = element(
      "table",
      { onkeydown: (event) => this.#move(event), onfocusin: (event) => this.#tabTo(event.target) },
      element("caption", { class: "unseen" }, caption),
      element("thead", {}, element("tr", {}, headings)),
      this.#body,
    );
    this.scroller = element("div", { class: "grid" }, table);
    this.pager = element("div", { class: "pager" }, this.#range, this.#previous, this.#next);
  }

  show(lines) {
    this.#lines = lines;
    const lastPage = Math.max(Math.ceil(lines.length / ROWS_ON_A_PAGE) - 1, 0);
    this.#page = Math.max(Math.min(this.#page, lastPage), 0);
    const start = this.#page * ROWS_ON_A_PAGE;
    const shown = lines.slice(start, start + ROWS_ON_A_PAGE);
    const wanted = new Set(shown.map((line) => this.#rowElement(line)));
    for (const row of [...this.#body.rows]) {
      if (!wanted.has(row)) row.remove();
    }
    [...wanted].forEach((row, position) => {
      const present = this.#body.rows[position];
      if (present !== row) this.#body.insertBefore(row, present ?? null);
    });
    this.#tabTo(this.#body.querySelector("[tabindex='0']") ?? this.#body.querySelector("button"));

    const [first, last, all] = [start + 1, start + shown.length, lines.length].map((number) =>
      number.toLocaleString("en"),
    );
    this.#range.textContent = `Rows ${first} to ${last} of ${all}`;
    this.#previous.setAttribute("aria-disabled", this.#page === 0);
    this.#next.setAttribute("aria-disabled", this.#page === lastPage);
    this.pager.hidden = lastPage === 0;
  }

  /** Turn to a cell, and give it the focus. If it is not shown, the first one gets that. */
  focus({ source, index }, column) {
    const position = this.#lines.findIndex((x) => x.source === source && x.index === index);
    if (position >= 0) this.#page = Math.floor(position / ROWS_ON_A_PAGE);
    this.show(this.#lines);
    const row = this.#body.rows[Math.max(position, 0) % ROWS_ON_A_PAGE];
    const cell = row?.cells[this.columns.indexOf(column) + 1];
    (cell?.querySelector("button") ?? row?.querySelector("button"))?.focus();
  }

  #turn(pages) {
    this.#page += pages;
    this.show(this.#lines);
    this.scroller.scrollTop = 0;
  }

  /** Make one cell the table's only stop for the Tab key. */
  #tabTo(target) {
    this.#body.querySelectorAll("[tabindex='0']").forEach((each) => (each.tabIndex = -1));
    if (target) target.tabIndex = 0;
  }

  #move(event) {
    const cell = event.target.closest("td");
    if (!(cell && STEPS[event.key]) || event.altKey) return;
    const [down, right] = STEPS[event.key];
    const row = this.#body.rows[cell.parentElement.sectionRowIndex + down];
    row?.cells[cell.cellIndex + right]?.querySelector("button")?.focus();
    event.preventDefault();
  }

  #style(kind) {
    return NUMBER_KINDS.includes(kind) ? "right" : kind;
  }

  #rowElement(line) {
    if (!this.#made.has(line.row)) {
      const cells = this.columns.map((column) => this.#cell(line, column));
      const source = element("th", { scope: "row" }, line.source);
      this.#made.set(line.row, element("tr", {}, source, cells, this.#checkCell(line)));
    }
    return this.#made.get(line.row);
  }

  #cell(line, column) {
    const { row } = line;
    const text = row.cells[column.name];
    if (column.kind === "input") return element("td", { class: "input" }, element("div", {}, text));
    const isFlagged = row.check.includes(column.name);
    const isConfirmed = Object.hasOwn(row.read, column.name);
    const { quote, doubt } = row.evidence[column.name] ?? {};
    const opener = button(
      { tabindex: -1, onclick: () => this.onOpen(line, column) },
      element(
        "span",
        { class: "value" },
        isFlagged && [icon("doubt"), unseen("Flagged: ")],
        isConfirmed && [icon("check"), unseen("Checked by you: ")],
        text || unseen("empty"),
      ),
      isFlagged && quote && element("q", { dir: "auto" }, quote),
      isFlagged && element("small", {}, doubt),
    );
    const style = [this.#style(column.kind), isFlagged && "flagged", isConfirmed && "confirmed"];
    return element("td", { class: style.filter(Boolean).join(" ") }, opener);
  }

  /** Show the flags. One that has no cell, such as a failure or a list's, is explained here. */
  #checkCell(line) {
    const { check, evidence, read } = line.row;
    const hasCell = (flag) => this.columns.some((column) => column.name === flag);
    const explained = (flag) => {
      return hasCell(flag) || !evidence[flag] ? flag : `${flag}: ${evidence[flag].doubt}`;
    };
    const done = button({ tabindex: -1, onclick: () => this.onChecked(line) }, "Mark as checked");
    const flags = element("div", {}, check.map(explained).join(", "));
    const hasValues = Object.keys({ ...evidence, ...read }).length > 0;
    return element("td", { class: "check" }, check.length > 0 && [flags, hasValues && done]);
  }
}
