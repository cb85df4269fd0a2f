// The server's galleries, and the one that this tab has selected.

import { callApi } from "./api.js";
import { $ } from "./dom.js";
import { loadChoice, saveChoice } from "./storage.js";

let selectedGallery = null;

export const getGallery = () => selectedGallery;
export const selectGallery = (name) => saveChoice("gallery", name);

/** Call the API on the gallery that is selected now, even if the user selects another later. */
export function bindGalleryApi(gallery = selectedGallery.name) {
  return (path, options) => callApi(path, { ...options, gallery });
}

export async function loadGalleries() {
  const galleries = await callApi("/galleries");
  selectedGallery = galleries.find(({ name }) => name === loadChoice("gallery")) ?? galleries[0];
  if (selectedGallery) selectGallery(selectedGallery.name);
  const options = galleries.map(({ name }) => new Option(name, name, false, name === selectedGallery.name));
  $("#galleries").replaceChildren(...options);
  $("#galleries").hidden = galleries.length < 2;
}

/** Tell the current view that a gallery's items have changed. */
export const announceGalleryChange = () => dispatchEvent(new Event("gallerychange"));
