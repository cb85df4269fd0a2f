// Adding photos and exports. Jobs run one after another, and continue after a reload.

import { MAX_FILE_BYTES, callApi, createQueue, splitIntoBatches, waitBeforePolling } from "./api.js";
import {
  $,
  askQuestion,
  createButton,
  createElement,
  createErrorNotice,
  createKey,
  createMessageList,
  createNotice,
  createProgressBar,
  formatCount,
  revealElement,
  showToast,
} from "./dom.js";
import { createUpload, getBaseName, getStem, isTable } from "./files.js";
import { announceGalleryChange, bindGalleryApi } from "./galleries.js";
import { deleteByPrefix, loadByPrefix, saveValue } from "./storage.js";

const queueJob = createQueue(1);
const followedSyncs = new Set();

/** Resolve to the groups of { label, metadata, entries } to add, or to null if the user cancels. */
async function groupByLabel(entries, label) {
  const isUnlabelled = (entry) => !label && !entry.subdirectories.length;
  const count = entries.filter(isUnlabelled).length;
  const choices = { names: "Label each by its file name", none: "Add without a label" };
  const choice = count ? await askQuestion(`${formatCount(count, "photo")} would have no label.`, choices) : "none";
  const getLabel = (entry) =>
    label || entry.subdirectories.join("/") || (choice === "names" ? getStem(entry.path) : "");
  return choice ? [...Map.groupBy(entries, getLabel)].map(([label, entries]) => ({ label, entries })) : null;
}

/** A table's paths are relative to it. Failing that, a file name that only one photo has will do. */
function groupByListing(listings, table, entries, skipped) {
  const byPath = new Map(entries.map((entry) => [entry.path, entry]));
  const byName = Map.groupBy(entries, ({ path }) => getBaseName(path));
  const directory = table.path.slice(0, table.path.lastIndexOf("/") + 1);
  const listedNames = Map.groupBy(new Set(listings.flatMap(({ files }) => files)), getBaseName);
  function findEntry(file) {
    const namesakes = byName.get(getBaseName(file).normalize()) ?? [];
    const isUnique = namesakes.length === 1 && listedNames.get(getBaseName(file)).length === 1;
    const entry = byPath.get(directory + file.normalize()) ?? (isUnique && namesakes[0]);
    if (!entry) skipped.push(`${table.path} names ${file}, which was not chosen with it.`);
    return entry || [];
  }
  return listings.map(({ label, metadata, files }) => ({ label, metadata, entries: files.flatMap(findEntry) }));
}

/** Resolve to a job for `startJob`, or to null if the user cancels. */
export async function planJob(entries, label = "") {
  const { tables = [], photos = [] } = Object.groupBy(entries, (entry) => (isTable(entry) ? "tables" : "photos"));
  if (tables.length > 1) throw new Error(`There are ${tables.length} tables. Remove all but one from the list.`);
  const [[table], skipped] = [tables, []];
  if (!table) {
    const groups = await groupByLabel(photos, label);
    return groups && { groups, skipped };
  }
  const contents = await callApi("/feed/contents", { form: { table: createUpload(table) } });
  if (!contents.listings.length && !photos.length) return { table };
  if (!contents.listings.length) throw new Error(`${table.path} names only URLs. Add it and the photos separately.`);
  if (!photos.length) throw new Error(`${table.path} names image files. Choose the directory that holds it and them.`);
  if (contents.url_count) skipped.push(`${formatCount(contents.url_count, "URL")}, as the table also names files.`);
  const groups = groupByListing(contents.listings, table, photos, skipped);
  const unlistedCount = new Set(photos).difference(new Set(groups.flatMap((group) => group.entries))).size;
  if (unlistedCount) skipped.push(`${formatCount(unlistedCount, "photo")} that ${table.path} does not name.`);
  return { groups, skipped };
}

async function uploadGroups({ gallery, groups, skipped }, showStep) {
  const [callGallery, queueBatch] = [bindGalleryApi(gallery), createQueue(2)];
  const total = { added: 0, updated: 0, unchanged: 0, skipped: [...skipped], warnings: [] };
  const fileCount = groups.reduce((count, { entries }) => count + entries.length, 0);
  let sentCount = 0;

  async function uploadBatch(images, fields) {
    try {
      if (images[0].size > MAX_FILE_BYTES) return total.skipped.push(`${images[0].name} is over 100 MB.`);
      const changes = await callGallery("/items", { form: { images, ...fields } });
      for (const key of ["added", "updated", "unchanged"]) total[key] += changes[key];
      for (const key of ["skipped", "warnings"]) total[key].push(...changes[key]);
    } catch (error) {
      if (error.status !== 422) throw error;
      if (images.length === 1) return total.skipped.push(error.message.replace("Nothing was added. ", ""));
      for (const image of images) await uploadBatch([image], fields); // The reply names only one bad file.
    }
  }
  async function uploadGroup({ label, metadata, entries }) {
    // A new photo of a product takes its details, so that filters find it.
    const [sibling] = label && !metadata ? await callGallery("/items", { label, limit: 1 }) : [];
    const fields = { label, metadata: JSON.stringify(metadata ?? sibling?.metadata ?? {}) };
    for (const images of splitIntoBatches(entries.map(createUpload))) {
      await uploadBatch(images, fields);
      showStep({ title: "Adding", fraction: (sentCount += images.length) / fileCount });
    }
  }
  showStep({ title: "Adding", fraction: 0 });
  await Promise.all(groups.map((group) => queueBatch(() => uploadGroup(group))));
  return total;
}

/** Resolve to the changes of the gallery's sync. `start` begins one, unless it is running already. */
async function followSync(gallery, showStep, start) {
  followedSyncs.add(gallery);
  try {
    await start?.();
    for (; ; await waitBeforePolling()) {
      const status = await bindGalleryApi(gallery)("/feed");
      if (!status) throw new Error("The server was restarted. Choose the export again to continue.");
      if (status.error) throw new Error(status.error);
      if (status.changes) return status.changes;
      showStep(status.step ?? { title: "Reading", fraction: 0 });
    }
  } finally {
    followedSyncs.delete(gallery);
  }
}

function syncTable({ gallery, table, force }, showStep) {
  const form = { table: createUpload(table) };
  return followSync(gallery, showStep, () => bindGalleryApi(gallery)("/feed", { form, force }));
}

function createSummary(gallery, { added, updated, removed, unchanged, unpublished, skipped, warnings }) {
  const counts = { updated, removed, "already there": unchanged, unpublished: unpublished, skipped: skipped.length };
  const notes = Object.entries(counts).flatMap(([name, count]) =>
    count ? `${count.toLocaleString("en")} ${name}` : [],
  );
  const [heading, messages] = [`Added ${formatCount(added, "image")} to ${gallery}`, [...skipped, ...warnings]];
  return createNotice(messages.length ? "unsure" : "match", heading, notes.join(", "), createMessageList(messages));
}

/** Show a job's progress and then its outcome. `createRetryButtons` takes an error and the job's card. */
async function showJob(gallery, run, createRetryButtons = () => []) {
  const card = createElement("div.job", {}, createElement("div.card", {}, "Waiting for the previous job…"));
  $("#jobs").prepend(card);
  if (card.checkVisibility()) revealElement(card);
  const showStep = (step) => card.replaceChildren(createElement("div.card", {}, createProgressBar(step)));
  try {
    const summary = createSummary(gallery, await queueJob(() => run(showStep)));
    card.replaceChildren(summary);
    if (!card.checkVisibility()) {
      showToast([summary.firstChild, ...summary.querySelectorAll("li")].map((line) => line.textContent).join(". "), {
        variant: summary.matches(".unsure") ? "unsure" : "done",
      });
    }
  } catch (error) {
    card.replaceChildren(createErrorNotice(error), createElement("div.row", {}, createRetryButtons(error, card)));
    if (!card.checkVisibility()) showToast(error.message, { variant: "error" });
  }
  announceGalleryChange();
}

export async function startJob(job) {
  job.key ??= `job/${createKey()}`;
  const saving = job.groups && saveValue(job.key, job); // The server continues an export by itself.
  function createRetryButtons(error, card) {
    const retry = (changes) => {
      card.remove();
      startJob({ ...job, ...changes });
    };
    const mayForce = error.message.includes("`force`");
    return mayForce
      ? createButton("Import it anyway", () => retry({ force: true }))
      : createButton("Try again", () => retry());
  }
  await showJob(job.gallery, (showStep) => (job.table ? syncTable : uploadGroups)(job, showStep), createRetryButtons);
  await saving;
  await deleteByPrefix(job.key);
}

export async function resumeJobs() {
  for (const job of await loadByPrefix("job/")) startJob(job);
}

export async function followRunningSync(gallery) {
  const status = await bindGalleryApi(gallery)("/feed");
  if (status?.state === "running" && !followedSyncs.has(gallery)) {
    followedSyncs.add(gallery);
    showJob(gallery, (showStep) => followSync(gallery, showStep));
  }
}
