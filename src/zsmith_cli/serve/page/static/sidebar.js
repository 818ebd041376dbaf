// The lists of this browser's conversations and tables, and what the server could not prepare.

import { get, remove } from "./api.js";
import { button, element, fill, icon, iconButton, openDialog, problemLine } from "./dom.js";

const KINDS = {
  conversations: { heading: "Conversations", noun: "conversation", icon: "plus", route: "#/" },
  tables: { heading: "Tables", noun: "table", icon: "table", route: "#/tables" },
};

/** Make the link that starts a new conversation or table. */
function newItemLink(kind) {
  const { route, noun, icon: iconName } = KINDS[kind];
  return element("a", { class: "button", href: route }, icon(iconName), `New ${noun}`);
}

export class Sidebar {
  #lists = new Map(); // the element of each kind
  #problems = [];
  #problemsButton = button(
    { class: "plain gaps", hidden: true, onclick: () => this.#openProblems() },
    icon("doubt"),
    "Not all could be read",
  );
  #currentPath = "";

  /** `onDeleted` gets the path of what the person has deleted. */
  constructor(container, status, onDeleted) {
    this.container = container;
    this.onDeleted = onDeleted;
    const kinds = status.has_tables ? Object.keys(KINDS) : ["conversations"];
    for (const kind of kinds) this.#lists.set(kind, element("div"));
    const tablesFirst = [...this.#lists.values()].reverse();
    const lists = element("div", { class: "lists" }, tablesFirst);
    fill(container, kinds.map(newItemLink), lists, this.#problemsButton);
  }

  /** Fetch the lists again, and mark the item at a path. If that fails, they stay as they are. */
  async refresh(path = this.#currentPath) {
    this.#currentPath = path;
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
    this.#problemsButton.hidden = !problems.length;
  }

  #openProblems() {
    const lines = this.#problems.map((text) => element("p", {}, text));
    openDialog("box", "What is not ready", lines);
  }

  #markCurrent() {
    for (const link of this.container.querySelectorAll("li a")) {
      const isCurrent = link.hash === `#/${this.#currentPath}`;
      link.setAttribute("aria-current", isCurrent ? "page" : "false");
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
    const deleteItem = async () => {
      try {
        await remove(path);
      } catch (error) {
        problem.textContent = error.message;
        return;
      }
      dialog.close();
      sessionStorage.removeItem(`zsmith draft ${path}`);
      this.container.querySelector("a").focus(); // the button that had the focus is about to go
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
        button({ class: "danger", onclick: deleteItem }, "Delete"),
      ),
    );
  }
}
