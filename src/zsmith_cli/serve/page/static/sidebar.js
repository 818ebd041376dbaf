// The lists of this browser's conversations and tables, and how the server's preparation stands.

import { get, remove } from "./api.js";
import { button, element, fill, icon, iconButton, openDialog, problemLine } from "./dom.js";

const KINDS = {
  conversations: { heading: "Conversations", noun: "conversation", icon: "plus", route: "#/" },
  tables: { heading: "Tables", noun: "table", icon: "table", route: "#/tables" },
};

export class Sidebar {
  #lists = new Map();
  #problems = [];
  #gaps = button(
    { class: "plain gaps", hidden: true, onclick: () => this.#openProblems() },
    icon("doubt"),
    "Not all could be read",
  );
  #current = "";

  /** `onDeleted` gets the path of what the person has deleted. */
  constructor(container, status, onDeleted) {
    this.container = container;
    this.onDeleted = onDeleted;
    const kinds = status.has_tables ? Object.keys(KINDS) : ["conversations"];
    const starter = (kind) => {
      const { route, noun, icon: name } = KINDS[kind];
      return element("a", { class: "button", href: route }, icon(name), `New ${noun}`);
    };
    for (const kind of kinds) this.#lists.set(kind, element("div"));
    const lists = element("div", { class: "lists" }, [...this.#lists.values()].reverse());
    fill(container, kinds.map(starter), lists, this.#gaps);
  }

  /** Fetch the lists again, and mark the item at a path. If that fails, they stay as they are. */
  async refresh(path = this.#current) {
    this.#current = path;
    this.#markCurrent();
    for (const [kind, list] of this.#lists) {
      const answer = await get(kind).catch(() => null);
      if (!answer) continue;
      const items = answer.items.map((item) => this.#item(kind, item));
      const heading = element("h2", {}, KINDS[kind].heading);
      fill(list, items.length > 0 && [heading, element("ul", {}, items)]);
    }
    this.#markCurrent();
  }

  showProblems(problems) {
    this.#problems = problems;
    this.#gaps.hidden = !problems.length;
  }

  #openProblems() {
    const lines = this.#problems.map((text) => element("p", {}, text));
    openDialog("box", "What is not ready", lines);
  }

  #markCurrent() {
    for (const link of this.container.querySelectorAll("li a")) {
      link.setAttribute("aria-current", link.hash === `#/${this.#current}` ? "page" : "false");
    }
  }

  #item(kind, { id, title, updated }) {
    const path = `${kind}/${id}`;
    const when = new Date(1000 * updated).toLocaleString();
    return element(
      "li",
      {},
      element("a", { href: `#/${path}`, title: `${title}\n${when}`, dir: "auto" }, title),
      iconButton("delete", `Delete “${title}”`, () => this.#confirmDeletion(kind, path, title)),
    );
  }

  #confirmDeletion(kind, path, title) {
    const problem = problemLine();
    const confirm = async () => {
      try {
        await remove(path);
      } catch (error) {
        problem.textContent = error.message;
        return;
      }
      dialog.close();
      sessionStorage.removeItem(`zsmith draft ${path}`);
      this.container.querySelector("a").focus();
      this.onDeleted(path);
      this.refresh();
    };
    const dialog = openDialog(
      "box",
      `Delete this ${KINDS[kind].noun}?`,
      element("p", {}, `“${title}” will be gone for good.`),
      problem,
      element(
        "div",
        { class: "actions" },
        button({ autofocus: true, onclick: () => dialog.close() }, "Keep it"),
        button({ class: "danger", onclick: confirm }, "Delete"),
      ),
    );
  }
}
