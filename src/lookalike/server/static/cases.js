// The Check view: cases, which this browser keeps.

import { MAX_FILE_BYTES, callApi, callWithProgress, splitIntoBatches } from "./api.js";
import { createFilename, decodeCase, encodeCase } from "./case-files.js";
import { DETAIL_NAMES, createCaseResults } from "./case-results.js";
import {
  $,
  askQuestion,
  createKey,
  createPlaceholder,
  downloadBlob,
  getOutput,
  guardAction,
  renderAsync,
  revealElement,
  showError,
} from "./dom.js";
import { deleteByPrefix, loadByPrefix, loadChoice, loadValue, saveChoice, saveValue } from "./storage.js";

const UNNAMED_PRODUCT = "unnamed product";
const [output, detailsForm, caseSelector] = [getOutput("check"), $("#case-details"), $("#cases")];
const [references, suspects] = [$("#references"), $("#suspects")];
let record; // the open case's texts
let inputVersion = 0; // A verdict is shown only for the inputs that it was reached on.

const createRecord = () => ({ id: createKey(), created: Date.now(), name: "", details: {}, suspectDetails: {} });
const getPartKey = (part, { id } = record) => `case-part/${id}/${part}`;
const formatCaseName = ({ name, created }) =>
  name || `Case of ${new Date(created).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" })}`;

function saveRecord() {
  caseSelector.selectedOptions[0].text = formatCaseName(record);
  return saveValue(`case/${record.id}`, record);
}

function showResult(result) {
  output.replaceChildren(...(result ? createCaseResults(record, result, saveRecord).filter(Boolean) : []));
}

/** Open the case with this id, or else the latest, or else a new one. */
export async function openCase(id = loadChoice("case")) {
  const records = (await loadByPrefix("case/")).sort((a, b) => b.created - a.created);
  if (!records.length) records.push(createRecord());
  record = records.find((other) => other.id === id) ?? records[0];
  inputVersion += 1;
  saveChoice("case", record.id);
  caseSelector.replaceChildren(
    ...records.map((other) => new Option(formatCaseName(other), other.id, false, other === record)),
  );
  for (const input of detailsForm.elements)
    input.value = (input.name === "name" ? record.name : record.details[input.name]) ?? "";
  await Promise.all([references, suspects].map((picker) => picker.restore(getPartKey(picker.id))));
  showResult(await loadValue(getPartKey("result")));
}

async function createCase(contents = {}) {
  const created = { ...createRecord(), ...contents.record };
  for (const { id } of [references, suspects]) await saveValue(getPartKey(id, created), contents[id] ?? []);
  await saveValue(`case/${created.id}`, created);
  await openCase(created.id);
  detailsForm.elements.name.focus();
}

async function deleteCase() {
  if (!(await askQuestion(`Delete ${formatCaseName(record)} from this browser?`, { delete: "Delete the case" })))
    return;
  await Promise.all([`case/${record.id}`, getPartKey("")].map(deleteByPrefix));
  await openCase();
}

async function stageFiles(files, showStep) {
  const oversized = files.find(({ size }) => size > MAX_FILE_BYTES);
  if (oversized) throw new Error(`${oversized.name} is over 100 MB. Remove it, or scale it down.`);
  const keys = [];
  for (const images of splitIntoBatches(files)) {
    showStep({ title: "Sending", fraction: keys.length / files.length });
    keys.push(...(await callApi("/uploads", { form: { images } })));
  }
  return keys;
}

async function runCheck() {
  if (!references.entries.length || !suspects.entries.length) throw new Error("Give references and suspects first.");
  const [version, products] = [inputVersion, references.entries.map(({ product }) => product)];
  const labels = products.some(Boolean) ? products.map((product) => product || UNNAMED_PRODUCT) : null;
  const checking = renderAsync(output, "Checking…", async (showStep) => {
    const keys = await stageFiles([...references.files, ...suspects.files], showStep);
    const json = { references: keys.splice(0, products.length), images: keys, labels };
    const result = await callWithProgress("/case", { json }, showStep);
    if (version !== inputVersion) return [];
    await saveValue(getPartKey("result"), result);
    return createCaseResults(record, result, saveRecord);
  });
  revealElement(output);
  await checking;
  if (version === inputVersion && output.checkVisibility()) revealElement(output);
}

function discardResult() {
  inputVersion += 1;
  saveRecord();
  deleteByPrefix(getPartKey("result"));
  if (output.children.length) output.replaceChildren(createPlaceholder("The photos have changed. Check them again."));
}

async function saveCaseFile() {
  downloadBlob(await encodeCase(record, references.entries, suspects.entries), createFilename(record, "case.json"));
}

const actions = {
  "#run-check": runCheck,
  "#new-case": () => createCase(),
  "#save-case": saveCaseFile,
  "#open-case": () => $("#case-file").click(),
  "#delete-case": deleteCase,
};
for (const [selector, action] of Object.entries(actions)) $(selector).onclick = guardAction($(selector), action);
$("#case-file").onchange = ({ target }) => {
  decodeCase(target.files[0]).then(createCase).catch(showError);
  target.value = "";
};
caseSelector.onchange = () => openCase(caseSelector.value);
detailsForm.onsubmit = (event) => event.preventDefault();
detailsForm.oninput = () => {
  record.name = detailsForm.elements.name.value;
  record.details = Object.fromEntries(DETAIL_NAMES.map((name) => [name, detailsForm.elements[name].value]));
  saveRecord();
};
for (const picker of [references, suspects]) picker.addEventListener("pick", discardResult);
