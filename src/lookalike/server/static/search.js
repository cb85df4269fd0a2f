// The Search view: by photo, by words, or for the products similar to one.

import {
  $,
  createBox,
  createButton,
  createElement,
  createOutline,
  createPlaceholder,
  createScoreBar,
  getOutput,
  renderAsync,
  revealElement,
  showToast,
} from "./dom.js";
import { bindGalleryApi, getGallery } from "./galleries.js";
import { createProductTile, formatTitle } from "./items.js";
import { createVerdictNotice } from "./verdicts.js";

const HIT_COUNT = 12;
const HITS_PER_FACE = 4;
const [output, picker, wordsForm, filters] = [getOutput("search"), $("#query"), $("#words"), $("#search-filters")];

// { text } or { like }; without either, the picker's photo is the query.
const loadQuery = () => JSON.parse(sessionStorage.getItem(`query/${getGallery().name}`) ?? "{}");
const saveQuery = (query) => sessionStorage.setItem(`query/${getGallery().name}`, JSON.stringify(query));

function startSearch(query) {
  saveQuery(query);
  showSearch();
  if (query.text || query.like || picker.entries.length) revealElement(output);
}

export function searchSimilar(label) {
  if (location.hash.startsWith("#search") || !location.hash) return startSearch({ like: label });
  saveQuery({ like: label });
  location.hash = "#search";
}

function createConfirmButton(hit, photo) {
  const callGallery = bindGalleryApi();
  async function confirmHit() {
    const form = { images: photo, label: hit.label, metadata: JSON.stringify(hit.metadata) };
    const [id] = (await callGallery("/items", { form })).ids;
    async function undo() {
      await callGallery(`/items/${id}`, { method: "DELETE" });
      showToast(`Removed the photo from ${formatTitle(hit)}.`);
    }
    if (id) showToast(`Added the photo to ${formatTitle(hit)}.`, { undo });
    else showToast(`${formatTitle(hit)} already has this photo.`);
  }
  return createButton("This is it", confirmHit, { ariaLabel: `This is it: add the photo to ${formatTitle(hit)}` });
}

function createHitTile(hit, confirmablePhoto, isPhotoSearch) {
  const buttons = hit.label && [
    confirmablePhoto && createConfirmButton(hit, confirmablePhoto),
    createButton("Similar", () => searchSimilar(hit.label), { ariaLabel: `Similar to ${formatTitle(hit)}` }),
  ];
  const badge = hit.outline && createElement("small", {}, "Its print aligns with the photo");
  const tile = createProductTile(hit, badge, createScoreBar(hit.similarity), createElement("div.row", {}, buttons));
  if (isPhotoSearch && hit.outline) {
    for (const eventType of ["pointerenter", "focusin"]) {
      tile.addEventListener(eventType, () => picker.setOverlay(createOutline(hit.outline)));
    }
  }
  return tile;
}

function createHeading({ verdict, reason, hits: [best] }, prefix) {
  const title = formatTitle(best);
  const headings = { match: `Match: ${title}`, unsure: `Perhaps ${title}`, unknown: "Not in the gallery" };
  return createVerdictNotice("search", verdict, prefix + (headings[verdict] ?? `Closest: ${title}`), reason);
}

async function searchPhoto(photo, options) {
  const [entry] = picker.entries;
  const allFaces = getGallery().subject === "face";
  const searches = await bindGalleryApi()("/search", { ...options, form: { images: photo }, all_faces: allFaces });
  if (!searches[0].hits.length) return null;
  const isGroup = searches.length > 1;
  const outline = searches[0].hits[0].outline;
  const boxes = searches.map(({ box }, index) => box && createBox(box, isGroup && `${index + 1}`));
  if (entry === picker.entries[0]) picker.setOverlay(outline && createOutline(outline), ...boxes);
  return searches.flatMap((search, index) => {
    const hits = search.hits.slice(0, isGroup ? HITS_PER_FACE : HIT_COUNT);
    // A group photo would be stored for its most prominent face, so it is cropped first.
    const tiles = hits.map((hit) => createHitTile(hit, !isGroup && photo, true));
    return [createHeading(search, isGroup ? `Face ${index + 1}. ` : ""), createElement("ol.grid", {}, tiles)];
  });
}

async function searchWords(query, options) {
  const [{ hits, reason }] = await bindGalleryApi()("/search", { ...options, form: query });
  const heading = createElement("h2", {}, query.text ? `Results for “${query.text}”` : `Similar to ${query.like}`);
  const tiles = hits.map((hit) => createHitTile(hit));
  return hits.length ? [createElement("div", {}, heading, reason), createElement("ol.grid", {}, tiles)] : null;
}

export function showSearch() {
  const [gallery, query, [photo]] = [getGallery(), loadQuery(), picker.files];
  const ways = gallery.reads_text ? "a photo or words" : "a photo";
  $("#search-lead").textContent =
    `Search ${gallery.name} with ${ways}. A photo is stored there only if you confirm a hit.`;
  wordsForm.hidden = !gallery.reads_text;
  wordsForm.elements.text.value = query.text ?? "";
  picker.classList.toggle("unused", Boolean(query.text || query.like));
  filters.render();
  picker.setOverlay();
  return renderAsync(output, "Searching…", async () => {
    if (!gallery.items) return [createPlaceholder(createElement("a", { href: "#gallery" }, "Add the first photos"))];
    if (!(query.text || query.like || photo)) return [createPlaceholder("The best matches appear here.")];
    const options = { k: HIT_COUNT, where: filters.conditions };
    const children = await (query.text || query.like ? searchWords(query, options) : searchPhoto(photo, options));
    return children ?? [createPlaceholder(options.where.length ? "Nothing passes the filters." : "Nothing was found.")];
  });
}

picker.addEventListener("pick", () => getGallery() && startSearch({}));
filters.addEventListener("filter", showSearch);
wordsForm.onsubmit = (event) => {
  event.preventDefault();
  startSearch({ text: wordsForm.elements.text.value.trim() || undefined });
};
