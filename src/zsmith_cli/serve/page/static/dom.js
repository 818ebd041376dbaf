// Building elements. A string always becomes text: nothing on this page is parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";
const DOWNLOAD_MILLISECONDS = 60_000; // for the browser to read a file that it saves

/**
 * Make an element. An attribute such as `onclick` is a listener. One that is true is set without a
 * value, and one that is false, null or undefined is left out. The children are as for `fill`.
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value === true) {
      node.setAttribute(name, "");
    } else if (value !== false && value != null) {
      node.setAttribute(name, value);
    }
  }
  fill(node, children);
  return node;
}

/**
 * Replace an element's children. Lists are flattened and falsy values are left out, so
 * `condition && child` is a child that is there only on that condition.
 */
export function fill(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child) fragment.append(child);
  }
  node.replaceChildren(fragment);
}

/** Make one of the icons that index.html defines. */
export function icon(name) {
  const picture = document.createElementNS(SVG, "svg");
  const shape = document.createElementNS(SVG, "use");
  picture.setAttribute("class", "icon");
  picture.setAttribute("aria-hidden", "true");
  shape.setAttribute("href", `#icon-${name}`);
  picture.append(shape);
  return picture;
}

/** Make a button that does not submit its form. */
export function button(attributes, ...children) {
  return element("button", { type: "button", ...attributes }, children);
}

export function iconButton(name, label, onclick) {
  return button({ class: "plain", "aria-label": label, title: label, onclick }, icon(name));
}

/** Make the place for an error's message. It shows only while it has one. */
export function problemLine() {
  return element("p", { class: "problem", role: "alert" });
}

/** Make a text that only a screen reader gets. */
export function unseen(text) {
  return element("span", { class: "unseen" }, text);
}

/** Have a screen reader say something. */
export function announce(text) {
  fill(document.getElementById("announcements"), element("p", {}, text));
}

/** Write a number with commas, such as "2,000". */
export function formatted(number) {
  return number.toLocaleString("en");
}

/** Return a number with its noun, such as "1 file" or "2,000 files". */
export function counted(number, noun) {
  const ending = number === 1 ? "" : "s";
  return `${formatted(number)} ${noun}${ending}`;
}

/**
 * Show a modal dialog, which removes itself once it is closed. Its `kind` is "box" for the middle
 * of the window, or "sheet" for its side.
 */
export function openDialog(kind, title, ...children) {
  const close = iconButton("close", "Close", () => dialog.close());
  const dialog = element(
    "dialog",
    { class: kind, "aria-label": title, onclose: () => dialog.remove() },
    element("div", { class: "dialog-head" }, element("h2", {}, title), close),
    children,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Have the browser save a file. */
export function saveFile(blob, name) {
  const address = URL.createObjectURL(blob);
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), DOWNLOAD_MILLISECONDS);
}

/** Keep what is typed into a field, so that it is there again after a reload of this tab. */
export function keepTyped(field, key) {
  field.value = sessionStorage.getItem(key) ?? field.value;
  field.addEventListener("input", () => {
    if (field.value) {
      sessionStorage.setItem(key, field.value);
    } else {
      sessionStorage.removeItem(key);
    }
  });
}

/** Set a field's text as if it had been typed. */
export function typeInto(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("input"));
}
