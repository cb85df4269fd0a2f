// Showing a gallery's items, and removing them with an undo.

import { createBlobImage, createButton, createDefinitions, createElement, createKey, showToast } from "./dom.js";
import { getBaseName } from "./files.js";
import { announceGalleryChange, bindGalleryApi } from "./galleries.js";

const TITLE_KEY = /^(product[\W_]*)?(title|name)$/i;
const MAX_TILE_DETAILS = 4;
const MAX_DETAIL_LENGTH = 40;

const findTitleKey = ({ metadata }) =>
  Object.keys(metadata).find((key) => TITLE_KEY.test(key) && typeof metadata[key] === "string");
export const formatTitle = (item) =>
  item.metadata[findTitleKey(item)] || (item.label ?? (item.path && getBaseName(item.path)) ?? "No label");
export const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const getProductHash = (label) => `#product/${encodeURIComponent(label ?? "")}`;

export function createThumbnail(item) {
  const image = createElement("img", { alt: "" });
  bindGalleryApi()(`/items/${item.id}/thumbnail`).then(
    (blob) => createBlobImage(blob, "", image),
    () => (image.alt = "No picture"),
  );
  return image;
}

/** The price leads. The product's own page has all of them. */
function createDetails(item) {
  const rows = Object.entries(item.metadata)
    .filter(([key, value]) => key !== findTitleKey(item) && value !== item.label)
    .map(([key, value]) => [key, Array.isArray(value) ? value.join(", ") : formatValue(value)])
    .filter(([, text]) => text.length <= MAX_DETAIL_LENGTH)
    .sort(([a], [b]) => /^price$/i.test(b) - /^price$/i.test(a));
  return rows.length > 0 && createDefinitions(Object.fromEntries(rows.slice(0, MAX_TILE_DETAILS)));
}

export function createProductTile(item, ...children) {
  const title = createElement("b", {}, formatTitle(item));
  const link = createElement("a", { href: getProductHash(item.label) }, createThumbnail(item), title);
  const label = item.label && item.label !== title.textContent && createElement("small", {}, item.label);
  return createElement("li.card.tile", {}, link, label, createDetails(item), ...children);
}

/** `path` and `query` name the items. */
export async function removeItems(path, query, description, onUndo = announceGalleryChange) {
  const [callGallery, undo] = [bindGalleryApi(), createKey()];
  const { warnings } = await callGallery(path, { method: "DELETE", undo, ...query });
  async function restoreItems() {
    await callGallery("/items/restore", { method: "POST", undo });
    showToast(`Restored ${description}.`);
    onUndo();
  }
  showToast(`Removed ${description}. ${warnings.join(" ")}`, { undo: !warnings.length && restoreItems });
}

/** Return a button that hides `tile` once its item is removed, and passes the focus on. */
export function createRemoveButton(item, tile) {
  const description = `photo ${item.id} of ${formatTitle(item)}`;
  async function removeItem() {
    await removeItems(`/items/${item.id}`, {}, description, () => {
      tile.hidden = false;
      button.focus();
    });
    const buttons = [...tile.closest(".result").querySelectorAll("li:not([hidden]) > .remove")];
    const index = buttons.indexOf(button);
    (buttons[index + 1] ?? buttons[index - 1] ?? document.querySelector("#toast button")).focus();
    tile.hidden = true;
  }
  const button = createButton("Remove", removeItem, { className: "remove", ariaLabel: `Remove ${description}` });
  return button;
}

/** Return a grid and its "Show more" button. `loadPage(lastItem, limit)` resolves to items. */
export async function createPagedGrid(loadPage, createTile, pageSize, firstPageSize = pageSize) {
  const grid = createElement("ul.grid");
  let lastItem;
  async function appendPage(limit) {
    const items = await loadPage(lastItem, limit + 1);
    const tiles = items.slice(0, limit).map(createTile);
    grid.append(...tiles);
    lastItem = items[limit - 1];
    more.hidden = items.length <= limit;
    return tiles;
  }
  const more = createButton("Show more", async () =>
    (await appendPage(pageSize))[0]?.querySelector("a, button").focus(),
  );
  await appendPage(firstPageSize);
  return [grid, more];
}
