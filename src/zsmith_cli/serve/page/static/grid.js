// The rows of a table, a page at a time. The arrow keys move between its cells.

import { button, element, formatted, icon, unseen } from "./dom.js";

const ROWS_ON_A_PAGE = 100;
const NUMBER_KINDS = ["integer", "decimal", "float"];
const STEPS = {
  ArrowUp: { down: -1, right: 0 },
  ArrowDown: { down: 1, right: 0 },
  ArrowLeft: { down: 0, right: -1 },
  ArrowRight: { down: 0, right: 1 },
};
const TAB_STOP = "[tabindex='0']";

/** Say whether two lines are at the same place. A correction gives a line another `row`. */
export function isSameLine(one, other) {
  return one.source === other.source && one.index === other.index;
}

/** Return the class of a column's cells. */
function styleOf(column) {
  return NUMBER_KINDS.includes(column.kind) ? "right" : column.kind;
}

function heading(column) {
  return element("th", { scope: "col", class: styleOf(column) }, column.name);
}

/**
 * Shows lines. A line is `{ source, index, row }`: a row, with its source and its index among that
 * source's rows. A row has its `cells`, their `evidence`, the flags to `check`, and under `read`
 * what each cell was before the person saved it.
 */
export class Grid {
  #page = 0;
  #lines = [];
  #rowElements = new WeakMap(); // by row, so that an unchanged one keeps the focus
  #body = element("tbody");
  #range = element("span");
  #previous = button({ onclick: () => this.#turn(-1) }, "Previous");
  #next = button({ onclick: () => this.#turn(1) }, "Next");

  /** `onOpen` gets a line and a column. `onChecked` gets a line that the person has looked at. */
  constructor(columns, onOpen, onChecked) {
    this.columns = columns;
    this.onOpen = onOpen;
    this.onChecked = onChecked;
    const headings = [{ name: "source" }, ...columns, { name: "check" }].map(heading);
    const caption = "The values. The arrow keys move between them, and Enter opens one.";
    const table = element(
      "table",
      {
        onkeydown: (event) => this.#move(event),
        onfocusin: (event) => this.#setTabStop(event.target),
      },
      element("caption", { class: "unseen" }, caption),
      element("thead", {}, element("tr", {}, headings)),
      this.#body,
    );
    this.scroller = element("div", { class: "grid" }, table);
    this.pager = element("div", { class: "pager" }, this.#range, this.#previous, this.#next);
  }

  /** Show these lines, and stay on the same page if they reach that far. */
  show(lines) {
    this.#lines = lines;
    const lastPage = Math.max(Math.ceil(lines.length / ROWS_ON_A_PAGE) - 1, 0);
    this.#page = Math.max(Math.min(this.#page, lastPage), 0);
    const start = this.#page * ROWS_ON_A_PAGE;
    const shown = lines.slice(start, start + ROWS_ON_A_PAGE);
    this.#placeRows(shown.map((line) => this.#rowElement(line)));
    this.#setTabStop(this.#body.querySelector(TAB_STOP) ?? this.#body.querySelector("button"));

    const first = formatted(start + 1);
    const last = formatted(start + shown.length);
    this.#range.textContent = `Rows ${first} to ${last} of ${formatted(lines.length)}`;
    this.#previous.setAttribute("aria-disabled", this.#page === 0);
    this.#next.setAttribute("aria-disabled", this.#page === lastPage);
    this.pager.hidden = lastPage === 0;
  }

  /** Make these elements the table's rows. Moving one takes its focus, so few are moved. */
  #placeRows(rows) {
    for (const row of [...this.#body.rows]) {
      if (!rows.includes(row)) row.remove();
    }
    for (const [position, row] of rows.entries()) {
      const present = this.#body.rows[position] ?? null;
      if (present !== row) this.#body.insertBefore(row, present);
    }
  }

  /** Turn to a cell, and give it the focus. If its line is not shown, the first row gets that. */
  focus(line, column) {
    const position = this.#lines.findIndex((each) => isSameLine(each, line));
    let positionOnPage = 0;
    if (position >= 0) {
      this.#page = Math.floor(position / ROWS_ON_A_PAGE);
      positionOnPage = position % ROWS_ON_A_PAGE;
    }
    this.show(this.#lines);
    const row = this.#body.rows[positionOnPage];
    if (!row) return;
    const cell = row.cells[this.columns.indexOf(column) + 1]; // the source comes first
    const target = cell.querySelector("button") ?? row.querySelector("button");
    target?.focus();
  }

  #turn(pages) {
    this.#page += pages;
    this.show(this.#lines);
    this.scroller.scrollTop = 0;
  }

  /** Make one cell the table's only stop for the Tab key. */
  #setTabStop(target) {
    for (const stop of this.#body.querySelectorAll(TAB_STOP)) stop.tabIndex = -1;
    if (target) target.tabIndex = 0;
  }

  /** Move the focus to the neighbouring cell, if the key is an arrow. */
  #move(event) {
    if (event.altKey) return; // the browser's own back and forward
    const cell = event.target.closest("td");
    const step = STEPS[event.key];
    if (!cell || !step) return;
    const row = this.#body.rows[cell.parentElement.sectionRowIndex + step.down];
    const neighbour = row?.cells[cell.cellIndex + step.right];
    neighbour?.querySelector("button")?.focus();
    event.preventDefault();
  }

  #rowElement(line) {
    if (!this.#rowElements.has(line.row)) {
      const cells = this.columns.map((column) => this.#cell(line, column));
      const source = element("th", { scope: "row" }, line.source);
      this.#rowElements.set(line.row, element("tr", {}, source, cells, this.#checkCell(line)));
    }
    return this.#rowElements.get(line.row);
  }

  #cell(line, column) {
    const { row } = line;
    const text = row.cells[column.name];
    if (column.kind === "input") return element("td", { class: "input" }, element("div", {}, text));
    const value = element("span", { class: "value" });
    const opener = button({ tabindex: -1, onclick: () => this.onOpen(line, column) }, value);
    const cell = element("td", { class: styleOf(column) }, opener);
    if (row.check.includes(column.name)) {
      const { quote, doubt } = row.evidence[column.name] ?? {};
      cell.classList.add("flagged");
      value.append(icon("doubt"), unseen("Flagged: "));
      if (quote) opener.append(element("q", { dir: "auto" }, quote));
      opener.append(element("small", {}, doubt));
    }
    if (Object.hasOwn(row.read, column.name)) {
      cell.classList.add("confirmed");
      value.append(icon("check"), unseen("Checked by you: "));
    }
    value.append(text || unseen("empty"));
    return cell;
  }

  /** Make a row's last cell, with its flags and the button that clears them. */
  #checkCell(line) {
    const { check, evidence, read } = line.row;
    const cell = element("td", { class: "check" });
    if (!check.length) return cell;
    const flags = check.map((flag) => this.#explained(flag, evidence[flag]));
    cell.append(element("div", {}, flags.join(", ")));
    const hasValues = Object.keys(evidence).length > 0 || Object.keys(read).length > 0;
    if (hasValues) {
      cell.append(button({ tabindex: -1, onclick: () => this.onChecked(line) }, "Mark as checked"));
    }
    return cell;
  }

  /** Add its reason to a flag that has no cell to show one, such as a flag on a whole list. */
  #explained(flag, evidence) {
    const hasCell = this.columns.some((column) => column.name === flag);
    if (hasCell || !evidence) return flag;
    return `${flag}: ${evidence.doubt}`;
  }
}
