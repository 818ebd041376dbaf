// Tool calls in a conversation: those that were made, and those that wait for an approval.

import { button, element, fill, icon, keepTyped, problemLine } from "./dom.js";

const OUTCOMES = {
  success: "done",
  error: "failed",
  not_available: "failed",
  denied: "not allowed",
  cancelled: "stopped",
  paused: "needed approval",
};

function argumentList(pairs) {
  if (!pairs.length) return element("p", { class: "faint" }, "It has no arguments.");
  const terms = pairs.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element("dl", { class: "arguments" }, terms);
}

export function doubtLine(text) {
  const words = element("span", {}, element("strong", {}, "Unsure: "), text);
  return element("p", { class: "doubt" }, icon("doubt"), words);
}

/** A call that folds open to show its arguments and its result. */
export class Call {
  #state = element("span", { class: "state" }, "running");

  constructor(entry) {
    const name = entry.agent ? `${entry.agent}: ${entry.tool}` : entry.tool;
    const summary = element("summary", {}, element("code", {}, name), " ", this.#state);
    this.element = element("details", { class: "call" }, summary, argumentList(entry.arguments));
  }

  end({ outcome, text }) {
    this.#state.textContent = OUTCOMES[outcome] ?? outcome;
    this.element.dataset.outcome = outcome;
    if (text) this.element.append(element("pre", { tabindex: 0 }, text));
  }
}

/** The calls at which a run is paused. They are sent together, once each has a decision. */
export class Approvals {
  #cards = new Map();
  #decisions = new Map();
  #problem = problemLine();
  #isSending = false;

  /** `send` gets the decisions, and throws if they did not arrive. */
  constructor(pending, send) {
    this.send = send;
    for (const call of pending) this.#cards.set(call.call_id, this.#card(call));
    const cards = Array.from(this.#cards.values(), (card) => card.element);
    this.element = element("div", { class: "approvals" }, cards, this.#problem);
  }

  #card(call) {
    const reason = element("input", { type: "text", autocomplete: "off" });
    const key = `zsmith reason ${call.call_id}`;
    keepTyped(reason, key);
    const choice = (label, approve) => {
      const onclick = (event) => this.#decide(call.call_id, approve, event.currentTarget);
      return button({ class: approve && "primary", onclick }, label);
    };
    const controls = element(
      "div",
      { class: "controls" },
      element("label", {}, "Reason (optional)", reason),
      element("div", { class: "actions" }, choice("Deny", false), choice("Approve", true)),
    );
    const card = element(
      "div",
      { class: "approval", role: "group", "aria-label": `Approval of ${call.tool}`, tabindex: -1 },
      element("h3", {}, "Allow ", element("code", {}, call.tool), "?"),
      argumentList(call.arguments),
      call.doubt && doubtLine(call.doubt),
      controls,
    );
    return { element: card, controls, reason, key };
  }

  async #decide(id, approve, pressed) {
    if (this.#isSending) return;
    this.#decisions.set(id, approve);
    if (this.#cards.size > 1) {
      for (const each of pressed.parentElement.children) {
        each.setAttribute("aria-pressed", each === pressed);
      }
    }
    const undecided = [...this.#cards.keys()].find((each) => !this.#decisions.has(each));
    if (undecided) {
      this.#cards.get(undecided).element.focus();
      return;
    }
    const decisions = Array.from(this.#cards, ([call_id, card]) => {
      return { call_id, approve: this.#decisions.get(call_id), reason: card.reason.value };
    });
    this.#isSending = true;
    try {
      await this.send(decisions);
    } catch (error) {
      this.#problem.textContent = error.message;
      this.#isSending = false;
    }
  }

  /** Replace the buttons with what was decided. A call without a decision was dropped. */
  settle(decisions) {
    this.#problem.textContent = "";
    for (const [id, card] of this.#cards) {
      const decision = decisions.find((each) => each.call_id === id);
      let verdict = "Not decided, so it did not run.";
      if (decision) verdict = decision.approve ? "You approved this." : "You denied this.";
      fill(card.controls, element("p", {}, element("strong", {}, verdict), " ", decision?.reason));
      card.element.classList.add("settled");
      sessionStorage.removeItem(card.key);
    }
  }
}
