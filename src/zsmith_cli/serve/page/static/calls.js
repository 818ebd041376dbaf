// Tool calls in a conversation: those that were made, and those that wait for an approval.

import { button, element, fill, icon, keepTyped, problemLine } from "./dom.js";

// What the person reads for each outcome of a call.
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
  const list = element("dl", { class: "arguments" });
  for (const [name, value] of pairs) {
    list.append(element("dt", {}, name), element("dd", {}, value));
  }
  return list;
}

/** Make the line that says why an answer, a call or a value is in doubt. */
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

function verdictOn(decision) {
  if (!decision) return "Not decided, so it did not run.";
  return decision.approve ? "You approved this." : "You denied this.";
}

/** The calls at which a run is paused. They are sent together, once each has a decision. */
export class Approvals {
  #cards = new Map(); // by the call's id
  #decisions = new Map(); // whether each call is approved, by its id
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
    const storageKey = `zsmith reason ${call.call_id}`;
    keepTyped(reason, storageKey);
    const choice = (label, approve) => {
      const onclick = (event) => this.#decide(call.call_id, approve, event.currentTarget);
      return button({ class: approve ? "primary" : null, onclick }, label);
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
    return { element: card, controls, reason, storageKey };
  }

  /** Note a decision. Then go on to the next undecided call, or else send them all. */
  async #decide(id, approve, pressed) {
    if (this.#isSending) return;
    this.#decisions.set(id, approve);
    if (this.#cards.size > 1) {
      for (const each of pressed.parentElement.children) {
        each.setAttribute("aria-pressed", each === pressed);
      }
    }
    for (const [callId, card] of this.#cards) {
      if (!this.#decisions.has(callId)) {
        card.element.focus();
        return;
      }
    }
    await this.#sendDecisions();
  }

  async #sendDecisions() {
    const decisions = [];
    for (const [id, card] of this.#cards) {
      decisions.push({ call_id: id, approve: this.#decisions.get(id), reason: card.reason.value });
    }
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
      const verdict = element("strong", {}, verdictOn(decision));
      fill(card.controls, element("p", {}, verdict, " ", decision?.reason));
      card.element.classList.add("settled");
      sessionStorage.removeItem(card.storageKey);
    }
  }
}
