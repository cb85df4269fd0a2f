// The Gallery view: finding products, and adding to them.

import { followRunningSync, planJob, startJob } from "./adding.js";
import {
  $,
  createElement,
  createPlaceholder,
  downloadBlob,
  formatCount,
  getOutput,
  guardAction,
  renderAsync,
} from "./dom.js";
import { bindGalleryApi, getGallery } from "./galleries.js";
import { createPagedGrid, createProductTile } from "./items.js";

const PAGE_SIZE = 48;
const MAX_RESTORED_COUNT = 20 * PAGE_SIZE;
const FIND_DELAY_MILLISECONDS = 250;
const [output, addForm, picker] = [getOutput("gallery"), $("#add"), $("#additions")];
const [findInput, filters, addButton] = [$("#find"), $("#gallery-filters"), $("#add .primary")];
let findTimer;
let openedHash = null;

function createTile(product) {
  const item = product.label ? product : { ...product, path: null, metadata: {} };
  return createProductTile(item, createElement("small", {}, formatCount(product.item_count, "photo")));
}

function listProducts(firstPageSize = PAGE_SIZE) {
  const [callGallery, query] = [bindGalleryApi(), { text: findInput.value, where: filters.conditions }];
  const loadPage = (last, limit) => callGallery("/products", { ...query, after: last && (last.label ?? ""), limit });
  return renderAsync(output, "Loading…", async () => {
    const [grid, moreButton] = await createPagedGrid(loadPage, createTile, PAGE_SIZE, firstPageSize);
    if (grid.children.length) return [grid, moreButton];
    return [createPlaceholder(getGallery().items ? "No product fits." : "Nothing here yet. Add the first photos.")];
  });
}

/** Back from a product's page, the list is as long as it was, with that product in view. */
export async function showProducts() {
  const { name, items, path } = getGallery();
  $("#gallery-summary").textContent = `${name} holds ${formatCount(items, "image")}. It is stored in ${path}.`;
  addButton.textContent = `Add to ${name}`;
  filters.render();
  const shownCount = output.querySelectorAll(".tile").length;
  await listProducts(Math.min(Math.max(shownCount, PAGE_SIZE), MAX_RESTORED_COUNT));
  [...output.querySelectorAll("a")].find((link) => link.hash === openedHash)?.focus();
  openedHash = null;
  await followRunningSync(name);
}

async function addSelection() {
  const [entries, gallery] = [picker.entries, getGallery().name];
  const job = entries.length > 0 && (await planJob(entries, addForm.elements.label.value.trim()));
  if (!job) return;
  picker.setEntries(picker.entries.filter((entry) => !entries.includes(entry)));
  addForm.elements.label.value = "";
  sessionStorage.removeItem("label");
  startJob({ ...job, gallery });
}

async function downloadNeighbors() {
  downloadBlob(await bindGalleryApi()("/neighbors"), `${getGallery().name}-similar-products.csv`);
}

addForm.onsubmit = guardAction(addButton, addSelection);
addForm.elements.label.value = sessionStorage.getItem("label") ?? "";
addForm.elements.label.oninput = (event) => sessionStorage.setItem("label", event.target.value);
$("#download-neighbors").onclick = guardAction($("#download-neighbors"), downloadNeighbors);
output.onclick = (event) => (openedHash = event.target.closest("a")?.hash);
filters.addEventListener("filter", () => listProducts());
findInput.value = sessionStorage.getItem("find") ?? "";
findInput.oninput = () => {
  sessionStorage.setItem("find", findInput.value);
  clearTimeout(findTimer);
  findTimer = setTimeout(listProducts, FIND_DELAY_MILLISECONDS);
};
