// Asking for the server's token.

import { element, problemLine } from "./dom.js";

let asking = null;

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
  dialog.addEventListener("close", () => dialog.isConnected && dialog.showModal());
  document.body.append(dialog);
  dialog.showModal();
  if (wasRefused) problem.textContent = "That token was not accepted.";

  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      dialog.remove();
      // A header holds bytes, and the server reads them as UTF-8.
      resolve(String.fromCharCode(...new TextEncoder().encode(field.value.trim())));
    });
  });
}
