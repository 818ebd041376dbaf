// The view of one table, which fills while its documents are read.

import { Feed, getFile, post } from "./api.js";
import { openCell } from "./cell.js";
import {
  announce,
  button,
  counted,
  element,
  fill,
  formatted,
  icon,
  problemLine,
  saveFile,
} from "./dom.js";
import { Grid, isSameLine } from "./grid.js";

function needsCheck(line) {
  return line.row.check.length > 0;
}

/** Say whether two cells show one value, which holds for all the rows of their source. */
function isSameValue(cell, other) {
  if (cell.column.is_in_list) return false;
  return cell.column === other.column && cell.line.source === other.line.source;
}

export class TableView {
  #sources = new Map(); // the latest entry of each, in the order of the table
  #total = 0; // how many sources there are to read
  #columns = [];
  #grid = null;
  #wasWorking = false;
  #title = element("h2", { tabindex: -1 }, "Table");
  #summary = element("p");
  #bar = element("progress", { "aria-label": "Progress", hidden: true });
  #progress = element("p", { class: "progress" });
  #notices = element("div");
  #ending = element("p", { class: "problem" });
  #problem = problemLine();
  #connection = problemLine();
  #onlyFlagged = element("input", { type: "checkbox", onchange: () => this.#showRows() });
  #stop = button({ hidden: true, onclick: () => this.#postAction("stop") }, icon("stop"), "Stop");
  #resume = button({ hidden: true, onclick: () => this.#postAction("resume") }, "Read the rest");
  #download = button({ class: "primary", onclick: () => this.#save() });

  constructor(status, id) {
    this.status = status;
    this.path = `tables/${id}`;
    this.feed = new Feed(
      this.path,
      (news) => this.#show(news),
      (error) => (this.#connection.textContent = error.message),
    );
    const filter = element("label", { class: "inline" }, this.#onlyFlagged, "Only rows to check");
    const buttons = [this.#stop, this.#resume, this.#download];
    this.actions = element("div", { class: "actions", hidden: true }, filter, buttons);
    const head = element(
      "div",
      { class: "table-head" },
      element("div", {}, this.#title, this.#summary),
      this.actions,
    );
    const messages = [
      this.#bar,
      this.#progress,
      this.#notices,
      this.#ending,
      this.#problem,
      this.#connection,
    ];
    this.element = element("div", { class: "table-view" }, head, messages);
  }

  open() {
    this.#title.focus();
    this.feed.follow();
  }

  close() {
    this.feed.close();
  }

  #show(news) {
    for (const entry of news.entries) this.#take(entry);
    this.#connection.textContent = "";
    this.#progress.textContent = news.progress ?? "";
    this.#showRows();
    this.#showCounts(news.is_working);
    if (this.#wasWorking && !news.is_working) {
      announce(`${this.#ending.textContent} ${this.#summary.textContent}`);
    }
    this.#wasWorking = news.is_working;
  }

  #take(entry) {
    switch (entry.kind) {
      case "table":
        this.#setUp(entry);
        break;
      case "rows":
        this.#takeRows(entry);
        break;
      case "notice":
        this.#notices.append(element("p", { class: "notice" }, entry.text));
        break;
      case "resume":
        this.#ending.textContent = "";
        break;
      case "end":
        if (entry.stop_reason !== "cancelled") this.#ending.textContent = entry.message;
        break;
    }
    this.#total = entry.total ?? this.#total;
  }

  /**
   * Keep a source's entry, unless it is unchanged. Our own correction comes twice, as an answer and
   * as news, and new rows would lose the focus.
   */
  #takeRows(entry) {
    const known = this.#sources.get(entry.source);
    if (JSON.stringify(known) !== JSON.stringify(entry)) this.#sources.set(entry.source, entry);
  }

  #setUp({ columns }) {
    this.#columns = columns;
    const fields = columns.filter((column) => column.kind !== "input");
    this.#title.textContent = fields.map((column) => column.name).join(", ");
    this.#grid = new Grid(
      columns,
      (line, column) => this.#openCell(line, column),
      (line) => this.#markChecked(line),
    );
    this.element.append(this.#grid.scroller, this.#grid.pager);
    this.actions.hidden = false;
  }

  /** Return every row, as the lines that the grid takes. */
  #lines() {
    const lines = [];
    for (const { source, rows } of this.#sources.values()) {
      rows.forEach((row, index) => lines.push({ source, index, row }));
    }
    return lines;
  }

  #showRows() {
    const lines = this.#lines();
    this.#grid?.show(this.#onlyFlagged.checked ? lines.filter(needsCheck) : lines);
  }

  #showCounts(isWorking) {
    const entries = [...this.#sources.values()];
    const failed = entries.filter((entry) => entry.has_failed && !entry.is_corrected).length;
    const flagged = this.#lines().filter(needsCheck).length;
    const read = entries.length - failed;
    const parts = [
      `${formatted(read)} of ${formatted(this.#total)} read`,
      `${counted(flagged, "row")} to check`,
    ];
    if (failed) parts.push(`${formatted(failed)} failed`);
    this.#summary.textContent = parts.join(" · ");
    this.#bar.max = this.#total;
    this.#bar.value = read;
    this.#bar.hidden = !isWorking;
    this.#stop.hidden = !isWorking;
    this.#resume.hidden = isWorking || read >= this.#total;
    const label = this.#isWhole ? "Download CSV" : "Download the rows so far";
    fill(this.#download, icon("download"), label);
  }

  get #isWhole() {
    return this.#sources.size >= this.#total;
  }

  /** Return every cell as `{ line, column }`, in the order of reading. */
  #cells() {
    const cells = [];
    for (const line of this.#lines()) {
      for (const column of this.#columns) cells.push({ line, column });
    }
    return cells;
  }

  /** Find the next flagged cell after one, and go on from the top if there is none below. */
  #flaggedAfter(line, column) {
    const cells = this.#cells();
    const here = cells.findIndex((cell) => isSameLine(cell.line, line) && cell.column === column);
    const below = cells.slice(here + 1);
    const above = cells.slice(0, here);
    return [...below, ...above].find((cell) => {
      const isFlagged = cell.line.row.check.includes(cell.column.name);
      return isFlagged && !isSameValue(cell, { line, column });
    });
  }

  #openCell(line, column) {
    const dialog = openCell({
      ...line,
      column,
      columns: this.#columns,
      hasOriginals: this.status.has_originals,
      hasNext: Boolean(this.#flaggedAfter(line, column)),
      save: (value) => this.#correct(line, column.name, value),
    });
    dialog.addEventListener("close", () => {
      const next = dialog.returnValue === "next" ? this.#flaggedAfter(line, column) : null;
      if (next) {
        this.#grid.focus(next.line, next.column);
        this.#openCell(next.line, next.column);
      } else {
        this.#grid.focus(line, column);
      }
    });
  }

  async #correct({ source, index }, column, value) {
    const answer = await post(`${this.path}/corrections`, { source, row: index, column, value });
    this.#take(answer.entry); // at once, so that the focus goes to the new row
    this.#showRows();
    this.#showCounts(this.#wasWorking);
    announce("Saved.");
  }

  async #markChecked(line) {
    this.#problem.textContent = "";
    try {
      await this.#correct(line, "check", "");
      this.#grid.focus(line, this.#columns.at(-1));
    } catch (error) {
      this.#problem.textContent = error.message;
    }
  }

  /** Have the server "stop" or "resume" its work on the table. */
  async #postAction(route) {
    this.#problem.textContent = "";
    try {
      await post(`${this.path}/${route}`);
      this.#title.focus(); // the button is about to go
      this.feed.follow();
    } catch (error) {
      this.#problem.textContent = error.message;
    }
  }

  async #save() {
    this.#problem.textContent = "";
    const remark = this.#isWhole ? "" : " (incomplete)";
    const name = `${this.status.name}${remark}.csv`;
    try {
      saveFile(await getFile(`${this.path}/csv`), name);
    } catch (error) {
      this.#problem.textContent = error.message;
    }
  }
}
