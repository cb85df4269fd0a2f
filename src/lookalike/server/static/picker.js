// <image-picker>: drop, paste or choose files, or use the camera. It fires "pick" on every change.
// Its attributes: `multiple`, `croppable`, `tables` (CSV too) and `products` (a name for each file).

import { MAX_FILE_BYTES, callApi, createQueue } from "./api.js";
import { capturePhoto } from "./camera.js";
import { chooseBox } from "./cropper.js";
import { createBlobImage, createButton, createElement, formatCount, showError } from "./dom.js";
import { createUpload, getBaseName, isTable, readDrop, readFileList } from "./files.js";
import { loadValue, saveValue } from "./storage.js";

const PAGE_SIZE = 100;
const [THUMBNAIL_SIDE, PREVIEW_SIDE, CROP_SIDE] = [192, 900, 2400];
const queuePreview = createQueue(2);
const previewsByFile = new WeakMap();

/** The server decodes it, so the preview shows what Lookalike sees, in any format. */
function fetchPreview(entry, side) {
  async function requestPreview() {
    if (entry.file.size > MAX_FILE_BYTES) throw new Error(`${entry.path} is over 100 MB. Scale it down.`);
    return callApi("/preview", { form: { image: createUpload(entry) }, side });
  }
  if (!previewsByFile.has(entry.file)) previewsByFile.set(entry.file, queuePreview(requestPreview));
  return previewsByFile.get(entry.file);
}

class ImagePicker extends HTMLElement {
  entries = [];
  #storageKey = null;
  #shownCount = PAGE_SIZE;
  #content = createElement("div.content");
  #problems = createElement("div.problems", { role: "alert" });
  #hint = createElement("small");
  #overlay = createElement("div.overlay");
  #chooseButton;
  #entryButtons = createElement("span.row");

  get files() {
    return this.entries.map(createUpload);
  }

  get #isMultiple() {
    return this.hasAttribute("multiple");
  }

  connectedCallback() {
    const accept = `image/*,.heic,.heif${this.hasAttribute("tables") ? ",.csv,.tsv" : ""}`;
    const fileInput = this.#createInput({ accept, multiple: this.#isMultiple });
    const directoryInput = this.#isMultiple && this.#createInput({ webkitdirectory: true });
    const takePhoto = async () => this.addEntries(readFileList([await capturePhoto()].filter(Boolean)));
    this.#chooseButton = createButton("Choose", () => fileInput.click());
    const buttons = [
      this.#chooseButton,
      directoryInput && createButton("Directory", () => directoryInput.click()),
      navigator.mediaDevices && createButton("Camera", takePhoto),
      this.#entryButtons,
    ];
    Object.assign(this, { role: "group", ariaLabel: this.getAttribute("label") });
    const heading = createElement("b", {}, this.ariaLabel);
    const controls = createElement("div.row", {}, buttons, fileInput, directoryInput);
    this.replaceChildren(heading, this.#content, this.#hint, this.#problems, controls);
    this.ondragover = () => this.classList.add("over");
    this.ondragleave = () => this.classList.remove("over");
    this.ondrop = (event) => {
      this.classList.remove("over");
      readDrop(event.dataTransfer).then((entries) => this.addEntries(entries), showError);
    };
    this.#render();
  }

  /** Show what is stored under `key`, and store later changes there. */
  async restore(key = `picker/${this.id}`) {
    const stored = await loadValue(key);
    const pickedMeanwhile = this.#storageKey ? [] : this.entries;
    [this.#storageKey, this.entries] = [key, pickedMeanwhile.length ? pickedMeanwhile : (stored ?? [])];
    this.#render();
  }

  addEntries(entries) {
    const accepted = entries.filter((entry) => !isTable(entry) || this.hasAttribute("tables") || entries.length === 1);
    if (!accepted.length) return;
    if (!this.#isMultiple) return this.setEntries(accepted.slice(0, 1));
    const describe = ({ file }) => [file.webkitRelativePath, file.name, file.size, file.lastModified].join();
    const known = new Set(this.entries.map(describe));
    const added = accepted.filter((entry) => !known.has(describe(entry)));
    this.setEntries([...this.entries, ...added.map((entry) => ({ ...entry, product: entry.subdirectories[0] }))]);
  }

  setEntries(entries) {
    this.entries = entries;
    this.#render();
    this.#announceChange();
  }

  setOverlay(...children) {
    this.#overlay.replaceChildren(...children.filter(Boolean));
  }

  #announceChange() {
    if (this.#storageKey) saveValue(this.#storageKey, this.entries);
    this.dispatchEvent(new Event("pick", { bubbles: true }));
  }

  #createInput(properties) {
    const input = createElement("input", { type: "file", hidden: true, ...properties });
    input.onchange = () => {
      this.addEntries(readFileList(input.files));
      input.value = "";
    };
    return input;
  }

  #render() {
    const { entries } = this;
    const summary = this.#isMultiple ? formatCount(entries.length, "file") : entries[0]?.path;
    this.#hint.textContent = entries.length ? summary : "Drop or paste here";
    const problems = createElement("ul.messages");
    this.#problems.replaceChildren(problems);
    this.setOverlay();
    const content = this.#isMultiple ? this.#createList(problems) : this.#createFrame(problems);
    this.#content.replaceChildren(...(entries.length ? [content] : []));
    this.#entryButtons.replaceChildren(...(entries.length ? this.#createEntryButtons() : []));
  }

  #createEntryButtons() {
    const [first] = this.entries;
    const replaceEntries = (entries) => {
      this.setEntries(entries);
      this.#chooseButton.focus();
    };
    const cropPhoto = async () => {
      const whole = first.whole ?? first;
      const box = await chooseBox(await fetchPreview(whole, PREVIEW_SIDE));
      const file = box && (await callApi("/preview", { form: { image: createUpload(whole) }, side: CROP_SIDE, box }));
      if (file) replaceEntries([{ ...whole, file, whole }]);
    };
    return [
      this.hasAttribute("croppable") && createButton("Crop", cropPhoto),
      first.whole && createButton("Whole photo", () => replaceEntries([first.whole])),
      createButton("Clear", () => replaceEntries([])),
    ].filter(Boolean);
  }

  #createPreview(entry, side, problems) {
    const image = createElement("img", { alt: "" });
    if (isTable(entry) && this.hasAttribute("tables")) return createElement("span.symbol", {}, "Table");
    fetchPreview(entry, side).then(
      (blob) => createBlobImage(blob, "", image),
      (error) => {
        if (!error.status) previewsByFile.delete(entry.file);
        image.replaceWith(createElement("span.symbol.error", {}, "Unreadable"));
        problems.append(createElement("li", {}, error.message));
      },
    );
    return image;
  }

  #createFrame(problems) {
    const previews = this.entries.map((entry) => this.#createPreview(entry, PREVIEW_SIDE, problems));
    return createElement("div.frame", {}, previews, this.#overlay);
  }

  #createList(problems) {
    const rows = this.entries.slice(0, this.#shownCount).map((entry, index) => this.#createRow(entry, index, problems));
    const showMore = () => {
      this.#shownCount += PAGE_SIZE;
      this.#render();
      this.#focusRow(rows.length);
    };
    const more = this.entries.length > rows.length && createElement("li", {}, createButton("Show more", showMore));
    return createElement("ul.files", {}, rows, more);
  }

  #createRow(entry, index, problems) {
    const removeEntry = () => {
      this.setEntries(this.entries.toSpliced(index, 1));
      this.#focusRow(Math.min(index, this.entries.length - 1));
    };
    const productInput = createElement("input", {
      value: entry.product ?? "",
      placeholder: "Product",
      ariaLabel: `Product of ${entry.path}`,
      onchange: () => {
        entry.product = productInput.value.trim();
        this.#announceChange();
      },
    });
    const name = [entry.subdirectories.at(-1), getBaseName(entry.path)].filter(Boolean).join("/");
    return createElement(
      "li",
      {},
      this.#createPreview(entry, THUMBNAIL_SIDE, problems),
      createElement("span.name", { title: entry.path }, name, this.hasAttribute("products") && productInput),
      createButton("×", removeEntry, { ariaLabel: `Remove ${entry.path}` }),
    );
  }

  #focusRow(index) {
    (this.#content.querySelectorAll("li > button")[index] ?? this.#chooseButton).focus();
  }
}

customElements.define("image-picker", ImagePicker);

// A dropped file would otherwise replace the page.
for (const eventType of ["dragover", "drop"]) addEventListener(eventType, (event) => event.preventDefault());

addEventListener("paste", (event) => {
  const visiblePickers = [...document.querySelectorAll("section:not([hidden]) image-picker")];
  const focused = visiblePickers.find((picker) => picker.matches("[multiple]:focus-within"));
  const target = focused ?? visiblePickers.find((picker) => !picker.entries.length) ?? visiblePickers.at(-1);
  target?.addEntries(readFileList(event.clipboardData.files));
});
