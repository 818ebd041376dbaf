// The box in which a message is written, with its files.

import {
  button,
  element,
  fill,
  icon,
  iconButton,
  keepTyped,
  problemLine,
  typeInto,
} from "./dom.js";

const BASE64_GROWTH = 4 / 3;
const ROOM_FOR_NAMES = 2000; // bytes of a request
// Safari ends the composing of a character with this key code, and without `isComposing`.
const COMPOSING_KEY_CODE = 229;

function megabytes(bytes) {
  return `${(bytes / 1e6).toLocaleString("en", { maximumSignificantDigits: 3 })} MB`;
}

/** Read a file into the form that the server takes: its `name`, and its `data` in base64. */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => {
      const data = reader.result.split(",").pop(); // after "data:...;base64,"
      resolve({ name: file.name, data });
    };
    reader.onerror = () => {
      reject(new Error(`${file.name} cannot be read. It may be a folder, or have changed.`));
    };
    reader.readAsDataURL(new Blob([file]));
  });
}

export class Composer {
  problem = problemLine();
  field = element("textarea", { rows: 1, dir: "auto", "aria-label": "Message" });
  #files = [];
  #sentFiles = []; // of the last message, in case it must be put back
  #chips = element("div", { class: "chips" });
  #sendButton = element("button", { class: "primary round", "aria-label": "Send" }, icon("send"));
  #stopButton = button({ class: "round", "aria-label": "Stop", hidden: true }, icon("stop"));

  /** `send` gets the text and the files, and throws if they did not arrive. */
  constructor({ status, draftKey, send, stop }) {
    this.send = send;
    this.mostFileBytes = (status.max_body_bytes - ROOM_FOR_NAMES) / BASE64_GROWTH;
    this.usualHint = status.has_documents ? "Ask about the documents" : "Write a message";
    const picker = element("input", { type: "file", multiple: true, hidden: true });
    const attach = iconButton("attach", "Attach files", () => picker.click());
    const row = [attach, this.field, this.#stopButton, this.#sendButton];
    const box = element(
      "div",
      { class: "box" },
      this.#chips,
      element("div", { class: "row" }, row),
    );
    this.element = element("form", { class: "composer" }, this.problem, box, picker);

    keepTyped(this.field, draftKey);
    this.#listen(picker, stop);
    this.showState({});
  }

  #listen(picker, stop) {
    this.field.addEventListener("input", () => this.fitHeight());
    this.field.addEventListener("keydown", (event) => this.#onKey(event));
    this.field.addEventListener("paste", (event) => this.#onPaste(event));
    this.#stopButton.addEventListener("click", () => {
      this.field.focus();
      stop().catch((error) => (this.problem.textContent = error.message));
    });
    picker.addEventListener("change", () => {
      this.attach(picker.files);
      picker.value = "";
    });
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
  }

  showState({ is_working, is_asking }) {
    this.#stopButton.hidden = !is_working;
    this.#sendButton.hidden = Boolean(is_working && !is_asking);
    this.field.placeholder = is_asking ? "Answer the question" : this.usualHint;
  }

  fitHeight() {
    this.field.style.height = "auto";
    this.field.style.height = `${this.field.scrollHeight}px`;
  }

  /** Add the files that fit into one request, and say which do not. */
  attach(files) {
    const refusals = [];
    for (const file of files) {
      const attachedBytes = this.#files.reduce((sum, each) => sum + each.size, 0);
      if (attachedBytes + file.size > this.mostFileBytes) {
        refusals.push(
          `${file.name} is too large (${megabytes(file.size)}). ` +
            `The files of one message may have ${megabytes(this.mostFileBytes)} together.`,
        );
      } else {
        this.#files.push(file);
      }
    }
    this.problem.textContent = refusals.join("\n");
    this.#showFiles();
    this.field.focus();
  }

  /** Put back a message that came to nothing, unless the person has begun another. */
  restore({ text, files }) {
    if (this.field.value || this.#files.length) return;
    typeInto(this.field, text);
    this.#files = this.#sentFiles;
    // After a reload, only the names of the files are known.
    if (files.length > this.#files.length) {
      this.problem.textContent = `Attach ${files.join(", ")} again before you send this.`;
    }
    this.#showFiles();
  }

  #showFiles() {
    const chip = (file) => {
      const remove = iconButton("close", `Remove ${file.name}`, () => {
        this.#files = this.#files.filter((each) => each !== file);
        this.#showFiles();
        this.field.focus();
      });
      return element("span", { class: "chip" }, icon("file"), file.name, remove);
    };
    fill(this.#chips, this.#files.map(chip));
  }

  #onKey(event) {
    if (event.isComposing || event.keyCode === COMPOSING_KEY_CODE) return;
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      this.#submit();
    }
  }

  #onPaste({ clipboardData }) {
    const isAlsoText = clipboardData.types.includes("text/plain"); // as cells of a spreadsheet are
    if (clipboardData.files.length && !isAlsoText) this.attach(clipboardData.files);
  }

  async #submit() {
    if (this.field.readOnly || this.#sendButton.hidden) return;
    if (!this.field.value.trim()) {
      if (this.#files.length) this.problem.textContent = "Write what to do with the file.";
      return;
    }
    const files = [...this.#files];
    this.problem.textContent = "";
    this.field.readOnly = true;
    this.element.setAttribute("aria-busy", "true");
    try {
      const text = this.field.value;
      const uploads = await Promise.all(files.map(encoded));
      await this.send(text, uploads);
      typeInto(this.field, "");
      this.#sentFiles = files;
      // Any that were attached meanwhile stay.
      this.#files = this.#files.filter((file) => !files.includes(file));
      this.#showFiles();
    } catch (error) {
      this.problem.textContent = `${error.message} Your message is kept here.`;
    }
    this.field.readOnly = false;
    this.element.removeAttribute("aria-busy");
    this.field.focus();
  }
}
