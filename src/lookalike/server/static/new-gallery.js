// The view that creates a gallery.

import { planJob, startJob } from "./adding.js";
import { callApi } from "./api.js";
import { $, getOutput, guardAction, renderAsync } from "./dom.js";
import { selectGallery } from "./galleries.js";

const LOADING_TEXT = "Preparing the model. The first time, this downloads up to 1.5 GB and takes a few minutes.";
const [form, picker] = [$("#new-gallery"), $("#first-images")];

async function createGallery() {
  const job = picker.entries.length ? await planJob(picker.entries) : undefined;
  if (job === null) return;
  await renderAsync(getOutput("new"), LOADING_TEXT, async () => {
    const json = { name: form.elements.name.value, model: form.elements.model.value || null };
    const { name } = await callApi("/galleries", { json });
    selectGallery(name);
    picker.setEntries([]);
    if (location.hash === "#gallery") dispatchEvent(new Event("hashchange"));
    location.hash = "#gallery";
    if (job) startJob({ ...job, gallery: name });
    return [];
  });
}

form.onsubmit = guardAction(form.querySelector(".primary"), createGallery);
