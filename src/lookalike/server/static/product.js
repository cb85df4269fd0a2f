// One product's page: its label, its details and its photos.

import { startJob } from "./adding.js";
import {
  askQuestion,
  createButton,
  createElement,
  createPlaceholder,
  getOutput,
  guardAction,
  renderAsync,
  showToast,
} from "./dom.js";
import { getBaseName } from "./files.js";
import { announceGalleryChange, bindGalleryApi, getGallery } from "./galleries.js";
import {
  createPagedGrid,
  createRemoveButton,
  createThumbnail,
  formatTitle,
  formatValue,
  getProductHash,
  removeItems,
} from "./items.js";
import { searchSimilar } from "./search.js";

const PAGE_SIZE = 48;
const NUMBER = /^-?(0|[1-9]\d{0,14})(\.\d+)?$/; // With a leading zero it is a code.
const output = getOutput("product");
let draftForm = null; // It is kept while the photos beside it are reloaded.

/** A value that was text stays text, such as a numeric article code. */
function parseValue(text, previous) {
  if (typeof previous === "string") return text;
  if (previous === undefined || typeof previous === "number") return NUMBER.test(text) ? Number(text) : text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function createDetailRow(key = "", value = "") {
  const keyInput = createElement("input", { value: key, placeholder: "Detail", ariaLabel: "Name of the detail" });
  const valueInput = createElement("textarea", { value: formatValue(value), rows: 1, ariaLabel: key || "Value" });
  return createElement("div.two", {}, keyInput, valueInput);
}

/** Return only what has changed. An emptied or renamed key is null. */
function readMetadataChanges(rows, metadata) {
  const changes = Object.fromEntries(Object.keys(metadata).map((key) => [key, null]));
  for (const row of rows.children) {
    const [key, text] = [...row.children].map((input) => input.value.trim());
    if (key && text) changes[key] = parseValue(text, metadata[key]);
  }
  return Object.fromEntries(
    Object.entries(changes).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(metadata[key])),
  );
}

async function saveProduct({ label, metadata: stored }, newLabel, rows) {
  const [callGallery, metadata] = [bindGalleryApi(), readMetadataChanges(rows, stored)];
  const isRenamed = newLabel !== label;
  if (!isRenamed && !Object.keys(metadata).length) return showToast("Nothing has changed.");
  if (isRenamed && (await callGallery("/items", { label: newLabel, limit: 1 })).length) {
    if (!(await askQuestion(`${newLabel} exists already.`, { merge: "Merge the two products" }))) return;
  }
  await callGallery("/items", { method: "PATCH", label, json: { label: isRenamed ? newLabel : null, metadata } });
  showToast(`Saved ${newLabel}.`);
  history.replaceState(null, "", getProductHash(newLabel));
  draftForm = null;
  await showProduct(newLabel);
  output.querySelector(".primary")?.focus();
}

function createEditor(product) {
  const { label, metadata } = product;
  const labelInput = createElement("input", { value: label, required: true, maxLength: 500, pattern: ".*\\S.*" });
  const rows = createElement(
    "div.rows",
    {},
    Object.entries(metadata).map((entry) => createDetailRow(...entry)),
  );
  const saveButton = createElement("button.primary", {}, "Save");
  async function removeProduct() {
    await removeItems("/items", { label }, formatTitle(product));
    location.hash = "#gallery";
  }
  return createElement(
    "form.card",
    { onsubmit: guardAction(saveButton, () => saveProduct(product, labelInput.value.trim(), rows)) },
    createElement("label", {}, "Label", labelInput),
    rows,
    createElement("small", {}, "Empty a detail to remove it. Later imports keep your changes."),
    createElement(
      "div.row",
      {},
      saveButton,
      createButton("Add a detail", () => rows.appendChild(createDetailRow()).firstChild.focus()),
      createButton("Similar", () => searchSimilar(label)),
      createButton("Remove the product", removeProduct),
    ),
  );
}

function createPhotoPicker({ label, metadata }) {
  const picker = createElement("image-picker");
  picker.setAttribute("label", "Add photos to this product");
  picker.toggleAttribute("multiple");
  picker.addEventListener("pick", () => {
    const { entries } = picker;
    if (!entries.length) return;
    picker.setEntries([]);
    showToast("Adding…");
    startJob({ gallery: getGallery().name, groups: [{ label, metadata, entries }], skipped: [] });
  });
  return picker;
}

function createPhotoTile(item) {
  const labelInput = createElement("input", {
    placeholder: "Label",
    ariaLabel: `Label of photo ${item.id}`,
    required: true,
  });
  const moveButton = createElement("button", {}, "Move");
  async function movePhoto() {
    await bindGalleryApi()(`/items/${item.id}`, { method: "PATCH", json: { label: labelInput.value } });
    showToast(`Moved the photo to ${labelInput.value}.`);
    announceGalleryChange();
  }
  const form = createElement("form.inline", { onsubmit: guardAction(moveButton, movePhoto) }, labelInput, moveButton);
  const name = item.path && createElement("small", { title: item.path }, getBaseName(item.path));
  const tile = createElement("li.card.tile", {}, createThumbnail(item), name, form);
  tile.append(createRemoveButton(item, tile));
  return tile;
}

/** An empty `label` shows the items that have none. */
export function showProduct(label) {
  const [callGallery, formKey] = [bindGalleryApi(), `${getGallery().name}/${label}`];
  return renderAsync(output, "Loading…", async () => {
    const loadPage = (last, limit) => callGallery("/items", { label, after: last?.id, limit });
    const [product] = await loadPage(null, 1);
    if (!product) return [createPlaceholder(`${getGallery().name} has no such product.`)];
    const photos = createElement("div.stack", {}, await createPagedGrid(loadPage, createPhotoTile, PAGE_SIZE));
    if (!label) return [createElement("h1", {}, "No label"), photos];
    const version = JSON.stringify([formKey, product.metadata]);
    if (draftForm?.dataset.version !== version) (draftForm = createEditor(product)).dataset.version = version;
    photos.append(createPhotoPicker(product));
    return [createElement("h1", {}, formatTitle(product)), createElement("div.beside.wide", {}, draftForm, photos)];
  });
}
