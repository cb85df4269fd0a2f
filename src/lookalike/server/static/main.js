// Routing: the URL's hash selects the view.

import "./filters.js";
import "./picker.js";
import "./new-gallery.js";
import { resumeJobs } from "./adding.js";
import { openCase } from "./cases.js";
import { showComparison } from "./compare.js";
import { $, showError } from "./dom.js";
import { showDuplicates } from "./duplicates.js";
import { getGallery, loadGalleries, selectGallery } from "./galleries.js";
import { showModel } from "./model.js";
import { showProduct } from "./product.js";
import { showProducts } from "./products.js";
import { showSearch } from "./search.js";

// `tab` is the link that is marked. A view that `listsItems` is shown again when they change.
const VIEWS = {
  search: { show: showSearch, needsGallery: true },
  compare: { show: showComparison },
  check: {},
  gallery: { show: showProducts, needsGallery: true, listsItems: true },
  product: { show: showProduct, needsGallery: true, listsItems: true, tab: "gallery" },
  duplicates: { show: showDuplicates, needsGallery: true, tab: "gallery" },
  new: { tab: "gallery" },
  model: { show: showModel },
};

function parseHash() {
  const [name, argument = ""] = location.hash.slice(1).split("/");
  return [Object.hasOwn(VIEWS, name) ? name : "search", decodeURIComponent(argument)];
}

async function showCurrentView() {
  await loadGalleries().catch(showError);
  const [requested, argument] = parseHash();
  const name = VIEWS[requested].needsGallery && !getGallery() ? "new" : requested;
  const { show, tab = name } = VIEWS[name];
  for (const section of document.querySelectorAll("section")) section.hidden = section.dataset.view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
  await show?.(argument).catch(showError);
}

const persistentPickers = document.querySelectorAll("section:not([data-view=check]) image-picker");
await Promise.all([openCase(), ...[...persistentPickers].map((picker) => picker.restore())]);
$("#galleries").onchange = ({ target }) => {
  selectGallery(target.value);
  showCurrentView();
};
addEventListener("hashchange", showCurrentView);
addEventListener("gallerychange", () => VIEWS[parseHash()[0]].listsItems && showCurrentView());
await showCurrentView();
await resumeJobs();
