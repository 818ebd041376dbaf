// Asking for the server's token.

import { element, problemLine } from "./dom.js";

let asking = null; // the promise of the answer, while the form is open

/** Return what the person enters. Requests that fail at the same time share one question. */
export function askForToken(wasRefused) {
  asking ??= showForm(wasRefused).finally(() => (asking = null));
  return asking;
}

function showForm(wasRefused) {
  const field = element("input", { type: "password", required: true, autocomplete: "off" });
  const problem = problemLine();
  const form = element(
    "form",
    {},
    element("h2", {}, "This page needs a token"),
    element("p", {}, "Ask the person who runs it. This browser will remember it."),
    element("label", {}, "Token", field),
    problem,
    element("div", { class: "actions" }, element("button", { class: "primary" }, "Continue")),
  );
  const dialog = element("dialog", { class: "box", "aria-label": "Token" }, form);
  dialog.addEventListener("close", () => {
    if (dialog.isConnected) dialog.showModal(); // as after Escape: nothing works without a token
  });
  document.body.append(dialog);
  dialog.showModal();
  if (wasRefused) problem.textContent = "That token was not accepted.";

  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      dialog.remove();
      resolve(asHeaderValue(field.value.trim()));
    });
  });
}

/** Return a character for each UTF-8 byte of a text, since a header holds only bytes. */
function asHeaderValue(text) {
  const bytes = new TextEncoder().encode(text);
  return String.fromCharCode(...bytes);
}
