// A conversation's entries as they are shown.

import { Approvals, Call, doubtLine } from "./calls.js";
import { button, element, icon, unseen } from "./dom.js";
import { markdown } from "./markdown.js";
import { openSource } from "./passage.js";

export class Transcript {
  element = element("div", { class: "transcript" });
  /** The last prompt, for as long as nothing has come of it. */
  unanswered = null;
  #runningCalls = new Map();
  #approvals = null;

  /** `decide` sends the decisions on a pause. */
  constructor(status, decide) {
    this.status = status;
    this.decide = decide;
  }

  /** Show an entry, and return what a screen reader should say of it. */
  add(entry) {
    // Whatever follows a pause ends it.
    this.#approvals?.settle(entry.decisions ?? []);
    this.#approvals = null;
    if (!["end", "notice"].includes(entry.kind)) this.unanswered = null;
    switch (entry.kind) {
      case "prompt":
        return this.#addPrompt(entry);
      case "text":
      case "question":
        return this.#addText(entry);
      case "call":
        return this.#addCall(entry);
      case "result":
        return this.#endCall(entry);
      case "notice":
        return this.#addLine("notice", entry.text);
      case "end":
        return this.#addEnd(entry);
      default:
        return "";
    }
  }

  #addPrompt(entry) {
    const files = entry.files.map((name) => element("p", { class: "chip" }, icon("file"), name));
    const text = element("p", { dir: "auto" }, entry.text);
    const heading = element("h2", { class: "unseen" }, "You");
    this.element.append(element("div", { class: "prompt" }, heading, files, text));
    this.unanswered = entry;
    return "";
  }

  #addText({ text, doubts = [], sources = [] }) {
    const answer = element(
      "div",
      { class: "answer" },
      element("h2", { class: "unseen" }, this.status.name),
      element("div", { class: "prose", dir: "auto" }, markdown(text)),
      doubts.map(doubtLine),
      sources.length > 0 && this.#sourceList(sources),
    );
    this.element.append(answer);
    const spokenDoubts = doubts.map((doubt) => `Unsure: ${doubt}`);
    return [text, ...spokenDoubts].join("\n");
  }

  #sourceList(sources) {
    const items = sources.map((source) => element("li", {}, this.#sourceButton(source)));
    return element("ul", { class: "sources", "aria-label": "Sources" }, items);
  }

  #sourceButton(source) {
    const where = [source.file, source.place].filter(Boolean).join(", ");
    return button(
      { onclick: () => openSource(source, this.status.has_originals) },
      icon("file"),
      unseen("Source: "),
      element("span", { class: "where" }, where),
      element("q", { dir: "auto" }, source.quote),
    );
  }

  #addCall(entry) {
    const call = new Call(entry);
    this.#runningCalls.set(entry.call_id, call);
    this.element.append(call.element);
    return "";
  }

  #endCall(entry) {
    this.#runningCalls.get(entry.call_id)?.end(entry);
    this.#runningCalls.delete(entry.call_id);
    return "";
  }

  #addLine(kind, text) {
    this.element.append(element("p", { class: kind }, text));
    return text;
  }

  #addEnd({ stop_reason, message, pending = [] }) {
    for (const call of this.#runningCalls.values()) {
      call.end({ outcome: "cancelled", text: "It was interrupted, and may have had effects." });
    }
    this.#runningCalls.clear();
    if (message) this.#addLine(stop_reason === "cancelled" ? "notice" : "problem", message);
    if (!pending.length) return message;
    this.#approvals = new Approvals(pending, this.decide);
    this.element.append(this.#approvals.element);
    const tools = pending.map((call) => call.tool).join(", ");
    return `${message} Your approval is needed for ${tools}.`;
  }
}
