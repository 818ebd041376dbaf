// Calling the server's routes, which docs/serving.md describes.

import { askForToken } from "./token.js";

const LOST = "The server cannot be reached. Check the connection, and that it is running.";
const RETRY_MILLISECONDS = 1500;
const PACE_MILLISECONDS = 40; // between two requests for news, so that a stream comes in batches
const NO_ANSWER = 0;
const TEMPORARY_STATUSES = [NO_ANSWER, 502, 503, 504];
// Keys in localStorage.
const VISITOR_KEY = "zsmith visitor";
const TOKEN_KEY = "zsmith token";

/** A failed request. Its status is HTTP's, or NO_ANSWER. */
export class RequestError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may well work in a moment. */
  get isTemporary() {
    return TEMPORARY_STATUSES.includes(this.status);
  }
}

/** Return 32 random hex digits. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Return the headers that say who asks: this browser's secret, and the token if it has one. */
function credentials() {
  if (!localStorage.getItem(VISITOR_KEY)) localStorage.setItem(VISITOR_KEY, newId());
  const headers = { "X-Visitor": localStorage.getItem(VISITOR_KEY) };
  const token = localStorage.getItem(TOKEN_KEY);
  if (token) headers["X-Api-Key"] = token;
  return headers;
}

/**
 * Make a request, and return its answer's body as a Blob. While the server wants a token, ask the
 * person for one and try again. Throws a RequestError.
 */
async function request(method, path, { body, signal } = {}) {
  for (;;) {
    const headers = credentials();
    const json = body ? JSON.stringify(body) : undefined;
    let response;
    let content;
    try {
      response = await fetch(`api/${path}`, { method, signal, headers, body: json });
      content = await response.blob();
    } catch {
      throw new RequestError(NO_ANSWER, LOST);
    }
    if (response.ok) return content;
    if (response.status !== 401) throw await errorOf(response.status, content);
    const wasRefused = "X-Api-Key" in headers;
    localStorage.setItem(TOKEN_KEY, await askForToken(wasRefused));
  }
}

/** Make the error for a refused request. Our server says why in plain text; a proxy may not. */
async function errorOf(status, content) {
  const isOurs = content.type.startsWith("text/plain") && content.size > 0;
  if (!isOurs) return new RequestError(status, `The server answered ${status}.`);
  const message = await content.text();
  return new RequestError(status, message.trim());
}

async function requestJson(method, path, options) {
  const content = await request(method, path, options);
  return JSON.parse(await content.text());
}

export const get = (path, signal) => requestJson("GET", path, { signal });
export const getFile = (path) => request("GET", path);
export const post = (path, body = {}) => requestJson("POST", path, { body });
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
    this.path = path;
    this.onNews = onNews;
    this.onProblem = onProblem;
    // While this tab was hidden, another may have added entries.
    const catchUp = () => {
      if (this.count > 0 && !document.hidden) this.follow();
    };
    document.addEventListener("visibilitychange", catchUp, { signal: this.#closing.signal });
  }

  /** Fetch news until the server's work has ended. If that is under way, have it look once more. */
  async follow() {
    this.#mustLookAgain = true;
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    let revision = null;
    while (this.#mustLookAgain && !this.#closing.signal.aborted) {
      this.#mustLookAgain = false;
      const news = await this.#fetchNews(revision);
      revision = null;
      if (news?.is_working) {
        revision = news.revision;
        this.#mustLookAgain = true;
        await pause(PACE_MILLISECONDS);
      }
    }
    this.#isFollowing = false;
  }

  /**
   * Pass on what is new and return it, or return null if the request fails. Given the `revision`
   * that we have seen, the server answers only once there is another.
   */
  async #fetchNews(revision) {
    let query = `after=${this.count}`;
    if (revision !== null) query += `&revision=${revision}`;
    let news;
    try {
      news = await get(`${this.path}?${query}`, this.#closing.signal);
    } catch (error) {
      if (this.#closing.signal.aborted) return null;
      this.onProblem(error);
      if (error.isTemporary) {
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
