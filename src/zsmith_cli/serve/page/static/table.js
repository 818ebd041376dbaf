// The view of one table, which fills while its documents are read.

import { Feed, getFile, post } from "./api.js";
import { openCell } from "./cell.js";
import { announce, button, counted, element, fill, icon, problemLine, saveFile } from "./dom.js";
import { Grid } from "./grid.js";

export class TableView {
  #sources = new Map(); // the latest entry of each, in the order of the table
  #total = 0;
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
  #stop = button({ hidden: true, onclick: () => this.#ask("stop") }, icon("stop"), "Stop");
  #resume = button({ hidden: true, onclick: () => this.#ask("resume") }, "Read the rest");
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
    this.actions = element("div", { class: "actions", hidden: true }, [
      filter,
      this.#stop,
      this.#resume,
      this.#download,
    ]);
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
    if (entry.kind === "table") this.#setUp(entry);
    if (entry.kind === "rows") this.#takeRows(entry);
    if (entry.kind === "notice") {
      this.#notices.append(element("p", { class: "notice" }, entry.text));
    }
    if (entry.kind === "resume") this.#ending.textContent = "";
    if (entry.kind === "end" && entry.stop_reason !== "cancelled") {
      this.#ending.textContent = entry.message;
    }
    this.#total = entry.total ?? this.#total;
  }

  /** Our own correction comes twice. Its rows stay as they are then, and so keep the focus. */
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

  #lines() {
    return [...this.#sources.values()].flatMap(({ source, rows }) => {
      return rows.map((row, index) => ({ source, index, row }));
    });
  }

  #showRows() {
    const isWanted = (line) => !this.#onlyFlagged.checked || line.row.check.length;
    this.#grid?.show(this.#lines().filter(isWanted));
  }

  #showCounts(isWorking) {
    const entries = [...this.#sources.values()];
    const failed = entries.filter((entry) => entry.has_failed && !entry.is_corrected).length;
    const flagged = this.#lines().filter((line) => line.row.check.length).length;
    const read = entries.length - failed;
    const parts = [
      `${read.toLocaleString("en")} of ${this.#total.toLocaleString("en")} read`,
      `${counted(flagged, "row")} to check`,
      failed && `${failed.toLocaleString("en")} failed`,
    ];
    this.#summary.textContent = parts.filter(Boolean).join(" · ");
    Object.assign(this.#bar, { max: this.#total, value: read, hidden: !isWorking });
    this.#stop.hidden = !isWorking;
    this.#resume.hidden = isWorking || read >= this.#total;
    const label = this.#isWhole ? "Download CSV" : "Download the rows so far";
    fill(this.#download, icon("download"), label);
  }

  get #isWhole() {
    return this.#sources.size >= this.#total;
  }

  /** Find the next flagged cell after one, and go on from the top if there is none below. */
  #flaggedAfter({ source, index }, column) {
    const cells = this.#lines().flatMap((line) => this.#columns.map((each) => [line, each]));
    const position = cells.findIndex(([line, each]) => {
      return line.source === source && line.index === index && each === column;
    });
    const isSameValue = (line, each) =>
      line.source === source && each === column && !each.is_in_list;
    return [...cells.slice(position + 1), ...cells.slice(0, position)].find(([line, each]) => {
      return line.row.check.includes(each.name) && !isSameValue(line, each);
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
      const next = dialog.returnValue === "next" && this.#flaggedAfter(line, column);
      this.#grid.focus(...(next || [line, column]));
      if (next) this.#openCell(...next);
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

  async #ask(route) {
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
    const name = `${this.status.name}${this.#isWhole ? "" : " (incomplete)"}.csv`;
    try {
      saveFile(await getFile(`${this.path}/csv`), name);
    } catch (error) {
      this.#problem.textContent = error.message;
    }
  }
}
