// Starts the page, and shows the view that its address names.

import { get, pause, RequestError } from "./api.js";
import { ChatView } from "./chat.js";
import { element, fill, problemLine } from "./dom.js";
import { NewTableView } from "./fields.js";
import { Sidebar } from "./sidebar.js";
import { TableView } from "./table.js";

const STATUS_MILLISECONDS = 400;
const RETRY_MILLISECONDS = 2000;
const NO_STORAGE = "This page needs the browser's storage. Allow site data here, and reload.";
// Such as "#/tables", or "#/conversations/" and an id.
const ADDRESS = /^#\/(?<kind>\w+)(?:\/(?<id>[0-9a-f]{32}))?$/;

const byId = (id) => document.getElementById(id);

/**
 * The frame of the page, around one view at a time. A view has an `element`, `open()` and
 * `close()`. It may have the `path` of what it shows, and `takeFiles(files)` if it takes drops.
 */
class App {
  #view = null;
  #preparing = element("p", { class: "progress preparing" });

  constructor(status) {
    this.status = status;
    this.sidebar = new Sidebar(byId("sidebar"), status, (path) => {
      if (path === this.#view.path) location.replace("#/");
    });
    document.title = status.name;
    byId("name").textContent = status.name;
    byId("model").textContent = status.model === status.name ? "" : status.model;
    byId("app").hidden = false;
    window.addEventListener("hashchange", () => this.#openView());
    this.#listenToTheMenu();
    this.#listenToDrops();
    this.#openView();
    this.#followPreparation(status);
  }

  #openView() {
    this.#view?.close();
    document.querySelectorAll("dialog.sheet").forEach((dialog) => dialog.remove());
    this.#view = this.#viewAt(location.hash);
    this.#showMenu(false);
    fill(byId("main"), this.#preparing, this.#view.element);
    this.#view.open();
    this.sidebar.refresh(this.#view.path ?? "");
  }

  #viewAt(hash) {
    const { kind, id } = hash.match(ADDRESS)?.groups ?? {};
    if (kind === "tables" && this.status.has_tables) {
      if (id) return new TableView(this.status, id);
      return new NewTableView((path) => (location.hash = `#/${path}`));
    }
    const view = new ChatView(this.status, id, (path) => {
      if (view === this.#view) history.replaceState(null, "", `#/${path}`);
      this.sidebar.refresh(this.#view.path);
    });
    return view;
  }

  /** Show the server's progress, until it has loaded the model and indexed the documents. */
  async #followPreparation(status) {
    while (status.is_preparing) {
      this.#preparing.textContent = status.progress;
      this.sidebar.showProblems(status.problems);
      await pause(STATUS_MILLISECONDS);
      try {
        status = await get("status");
      } catch {
        status = { ...status, progress: "" };
      }
    }
    this.#preparing.textContent = "";
    this.sidebar.showProblems(status.problems);
  }

  /** On a narrow screen, the sidebar shows only while the menu is open. */
  #showMenu(isOpen) {
    byId("menu").setAttribute("aria-expanded", isOpen);
    byId("app").classList.toggle("menu-open", isOpen);
  }

  #listenToTheMenu() {
    const isOpen = () => byId("menu").getAttribute("aria-expanded") === "true";
    byId("menu").addEventListener("click", () => this.#showMenu(!isOpen()));
    byId("skip").addEventListener("click", () => byId("main").focus());
    byId("sidebar").addEventListener("click", (event) => {
      if (event.target.closest("a")) this.#showMenu(false);
    });
  }

  /** Take files wherever they are dropped. The browser would leave the page to show them. */
  #listenToDrops() {
    const hasFiles = (event) => event.dataTransfer.types.includes("Files");
    const highlight = (isOn) => byId("main").classList.toggle("dropping", isOn);
    window.addEventListener("dragleave", () => highlight(false));
    window.addEventListener("dragover", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      highlight(Boolean(this.#view.takeFiles));
      event.dataTransfer.dropEffect = this.#view.takeFiles ? "copy" : "none";
    });
    window.addEventListener("drop", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      highlight(false);
      this.#view.takeFiles?.(event.dataTransfer.files);
    });
  }
}

/** Ask for the server's status until it comes, and meanwhile show why it does not. */
async function firstStatus() {
  const problem = problemLine();
  for (;;) {
    try {
      const status = await get("status");
      problem.remove();
      return status;
    } catch (error) {
      problem.textContent = error instanceof RequestError ? error.message : NO_STORAGE;
      if (!problem.isConnected) document.body.append(problem);
      await pause(RETRY_MILLISECONDS);
    }
  }
}

new App(await firstStatus());
