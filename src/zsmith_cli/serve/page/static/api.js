// Calling the server's routes, which docs/page.md describes.

import { askForToken } from "./token.js";

const LOST = "The server cannot be reached. Check the connection, and that it is running.";
const RETRY_MILLISECONDS = 1500;
const PACE_MILLISECONDS = 40;

/** A failed request. Its status is 0 if no answer came. */
export class RequestError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may well work in a moment. */
  get passes() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

function headers() {
  if (!localStorage.getItem("zsmith visitor")) {
    localStorage.setItem("zsmith visitor", newId());
  }
  const token = localStorage.getItem("zsmith token");
  return {
    "X-Visitor": localStorage.getItem("zsmith visitor"),
    ...(token && { "X-Api-Key": token }),
  };
}

/** Make a request, and return its answer's body. Throws a RequestError. */
async function request(method, path, { body, signal } = {}) {
  for (;;) {
    const options = { method, signal, headers: headers(), body: body && JSON.stringify(body) };
    let response, content;
    try {
      response = await fetch(`api/${path}`, options);
      content = await response.blob();
    } catch {
      throw new RequestError(0, LOST);
    }
    if (response.ok) return content;
    if (response.status !== 401) {
      const isOurs = content.type.startsWith("text/plain") && content.size; // and not a proxy's
      const message = isOurs ? await content.text() : `The server answered ${response.status}.`;
      throw new RequestError(response.status, message.trim());
    }
    localStorage.setItem("zsmith token", await askForToken("X-Api-Key" in options.headers));
  }
}

async function parsed(answer) {
  return JSON.parse(await (await answer).text());
}

export const get = (path, signal) => parsed(request("GET", path, { signal }));
export const getFile = (path) => request("GET", path);
export const post = (path, body = {}) => parsed(request("POST", path, { body }));
export const remove = (path) => request("DELETE", path);

/** Follows the entries of a conversation or a table, for as long as the server works on it. */
export class Feed {
  /** How many entries have come. */
  count = 0;
  #isFollowing = false;
  #mustLookAgain = false;
  #closing = new AbortController();

  /** `onNews` gets each answer of the server, and `onProblem` each RequestError. */
  constructor(path, onNews, onProblem) {
    Object.assign(this, { path, onNews, onProblem });
    const onReturn = () => this.count && !document.hidden && this.follow(); // as from another tab
    document.addEventListener("visibilitychange", onReturn, { signal: this.#closing.signal });
  }

  async follow() {
    this.#mustLookAgain = true;
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    let waiting = "";
    while (this.#mustLookAgain && !this.#closing.signal.aborted) {
      this.#mustLookAgain = false;
      const news = await this.#next(waiting);
      waiting = news?.is_working ? `&revision=${news.revision}` : "";
      if (waiting) {
        this.#mustLookAgain = true;
        await pause(PACE_MILLISECONDS);
      }
    }
    this.#isFollowing = false;
  }

  async #next(waiting) {
    let news;
    try {
      news = await get(`${this.path}?after=${this.count}${waiting}`, this.#closing.signal);
    } catch (error) {
      if (this.#closing.signal.aborted) return null;
      this.onProblem(error);
      if (error.passes) {
        this.#mustLookAgain = true;
        await pause(RETRY_MILLISECONDS);
      }
      return null;
    }
    this.count = news.count;
    this.onNews(news);
    return news;
  }

  close() {
    this.#closing.abort();
  }
}
