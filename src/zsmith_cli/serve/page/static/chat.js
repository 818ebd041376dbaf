// The view of one conversation.

import { Feed, newId, post } from "./api.js";
import { Composer } from "./composer.js";
import { announce, element, fill, problemLine } from "./dom.js";
import { markdown } from "./markdown.js";
import { Transcript } from "./transcript.js";

const NEAR_THE_END = 80; // pixels, within which the view keeps scrolling as an answer grows
const UNSENT_ID = "zsmith new conversation"; // a key in sessionStorage

/** Return the id of this tab's next conversation. It lasts, so that its draft is found again. */
function unsentId() {
  if (!sessionStorage.getItem(UNSENT_ID)) sessionStorage.setItem(UNSENT_ID, newId());
  return sessionStorage.getItem(UNSENT_ID);
}

function welcome(status) {
  const hint = status.has_documents
    ? "Ask a question about the documents. Each answer shows the passages that it rests on."
    : "Write a message, or drop a file here.";
  const title = element("h2", {}, status.name);
  return element("div", { class: "welcome" }, title, element("p", {}, hint));
}

export class ChatView {
  #draft = element("div", { class: "prose draft", dir: "auto" });
  #progress = element("p", { class: "progress" });
  #connection = problemLine();
  #welcome = null;
  #isLoading; // the entries that come next were there before this view, and are not announced

  /** Without an `id`, it is a new conversation. `onChange` gets its path after each message. */
  constructor(status, id, onChange) {
    this.path = `conversations/${id ?? unsentId()}`;
    this.onChange = onChange;
    this.#isLoading = Boolean(id);
    this.#welcome = id ? null : welcome(status);
    this.feed = new Feed(
      this.path,
      (news) => this.#show(news),
      (error) => this.#showProblem(error),
    );
    this.transcript = new Transcript(status, (decisions) => this.#decide(decisions));
    this.composer = new Composer({
      status,
      draftKey: `zsmith draft ${this.path}`,
      send: (text, files) => this.#post("messages", { text, files }),
      stop: () => post(`${this.path}/stop`),
    });
    const parts = [this.#welcome, this.transcript.element, this.#draft, this.#progress];
    this.scroller = element(
      "div",
      { class: "scroller", tabindex: 0, role: "region", "aria-label": "Conversation" },
      element("div", { class: "column" }, parts, this.#connection),
    );
    this.element = element("div", { class: "chat" }, this.scroller, this.composer.element);
  }

  open() {
    this.composer.fitHeight();
    this.composer.field.focus();
    if (this.#isLoading) this.feed.follow();
  }

  close() {
    this.feed.close();
  }

  takeFiles(files) {
    this.composer.attach(files);
  }

  async #decide(decisions) {
    await this.#post("decisions", { decisions });
    this.composer.field.focus();
  }

  async #post(route, body) {
    try {
      await post(`${this.path}/${route}`, { ...body, after: this.feed.count });
    } catch (error) {
      if (error.status === 409) this.#catchUp(); // there are entries that we have not seen
      throw error;
    }
    this.#catchUp();
  }

  /** Fetch the entries that the server has gained. With them, the conversation is no longer new. */
  #catchUp() {
    if (this.#welcome) {
      sessionStorage.removeItem(UNSENT_ID);
      this.#welcome.remove();
      this.#welcome = null;
    }
    this.#scrollToEnd();
    this.onChange(this.path);
    this.feed.follow();
  }

  #show(news) {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    const wasAtTheEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
    const toSay = [];
    for (const entry of news.entries) {
      const spoken = this.transcript.add(entry);
      if (spoken) toSay.push(spoken);
    }
    if (toSay.length && !this.#isLoading) announce(toSay.join("\n"));
    this.#isLoading = false;
    this.#connection.textContent = "";
    this.#showWork(news);
    this.composer.showState(news);
    const unanswered = this.transcript.unanswered;
    const hasFailed = news.entries.at(-1)?.stop_reason === "error";
    if (unanswered && hasFailed) this.composer.restore(unanswered);
    if (wasAtTheEnd) this.#scrollToEnd();
  }

  /** Show the reply that is arriving, and what the server is doing. */
  #showWork({ is_working, is_asking, draft = "", progress }) {
    fill(this.#draft, markdown(draft));
    const isBusy = is_working && !is_asking;
    const usualProgress = isBusy && !draft ? "Working" : "";
    this.#progress.textContent = progress || usualProgress;
  }

  #showProblem(error) {
    const text = error.isTemporary ? `${error.message} The page keeps trying.` : error.message;
    if (this.#connection.textContent === text) return;
    this.#connection.textContent = text;
    this.#progress.textContent = "";
    this.#scrollToEnd();
  }

  #scrollToEnd() {
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }
}
