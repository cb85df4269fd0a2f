// The Duplicates view.

import { callWithProgress } from "./api.js";
import { createButton, createElement, createPlaceholder, formatCount, getOutput, renderAsync } from "./dom.js";
import { getBaseName } from "./files.js";
import { getGallery } from "./galleries.js";
import { createProductTile, createRemoveButton } from "./items.js";

const PAGE_SIZE = 20;
const HEADINGS = { identical: "The same file", copy: "The same picture", edited: "An edited version" };

function createGroupCard({ kind, items, duplicates }) {
  const tiles = items.map((item, index) => {
    const note = index ? duplicates[index - 1].reason : "The one to keep.";
    const lines = [item.path && getBaseName(item.path), note].map((text) => text && createElement("small", {}, text));
    const tile = createProductTile(item, lines);
    tile.append(createRemoveButton(item, tile));
    return tile;
  });
  const advice =
    new Set(items.map(({ label }) => label)).size > 1
      ? "These have different labels, so search cannot tell them apart. Remove the picture from the wrong one."
      : kind === "edited"
        ? "Something was cut, added or changed. Look before you remove one."
        : "The copies add nothing to a search, and can be removed.";
  const heading = createElement("div", {}, createElement("h2", {}, HEADINGS[kind]), advice);
  return createElement("div.card.stack", { tabIndex: -1 }, heading, createElement("ul.grid", {}, tiles));
}

export function showDuplicates() {
  return renderAsync(getOutput("duplicates"), "Looking for duplicates…", async (showStep) => {
    const groups = await callWithProgress("/duplicates", { gallery: getGallery().name }, showStep);
    if (!groups.length) return [createPlaceholder("There are no duplicates.")];
    const [heading, list] = [createElement("b", {}, formatCount(groups.length, "group")), createElement("div.stack")];
    function appendPage() {
      const cards = groups.splice(0, PAGE_SIZE).map(createGroupCard);
      list.append(...cards);
      more.hidden = !groups.length;
      return cards;
    }
    const more = createButton("Show more", () => appendPage()[0].focus());
    appendPage();
    return [heading, list, more];
  });
}
