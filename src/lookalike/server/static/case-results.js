// A case's ranked verdicts, the evidence for each, and the reports.

import { callApi } from "./api.js";
import { createFilename } from "./case-files.js";
import {
  createButton,
  createDefinitions,
  createElement,
  createMessageList,
  createNotice,
  downloadBlob,
  formatCount,
  revealElement,
} from "./dom.js";
import { createVerdictNotice } from "./verdicts.js";
import { createViewer } from "./viewer.js";

export const DETAIL_NAMES = ["Seller", "Listing", "Notes"];
const DEFAULT_LABEL = "product"; // for references without a name
const VERDICT_NAMES = { suspect: "suspect", unsure: "unsure", consistent: "consistent", unidentified: "no product" };

const getVerdict = ({ label, verdict }) => (label === null ? "unidentified" : verdict);

async function downloadReport(record, { summary, exhibits }, format) {
  const json = {
    summary: { ...summary, name: record.name, details: record.details },
    exhibits: exhibits.map((exhibit) => {
      const metadata = record.suspectDetails[exhibit.check.sha256] ?? {};
      return { ...exhibit, check: { ...exhibit.check, metadata } };
    }),
  };
  downloadBlob(await callApi("/case/report", { json, format }), createFilename(record, format));
}

function createDetailInputs(record, { sha256 }, saveRecord) {
  const createInput = (name) => {
    const input = createElement(name === "Notes" ? "textarea" : "input", {
      value: record.suspectDetails[sha256]?.[name] ?? "",
      rows: 1,
      oninput: () => {
        (record.suspectDetails[sha256] ??= {})[name] = input.value;
        saveRecord();
      },
    });
    return createElement("label", {}, `${name} of this photo`, input);
  };
  return createElement("div.fields", {}, DETAIL_NAMES.map(createInput));
}

function createEvidence(exhibit, record, summary, saveRecord) {
  const { check } = exhibit;
  const verdict = getVerdict(check);
  const headings = { suspect: "Differs from", unsure: "Not sure that it is", consistent: "Consistent with" };
  const product = check.label === DEFAULT_LABEL ? "the product" : check.label;
  const heading = check.label === null ? "None of these products" : `${headings[verdict]} ${product}`;
  const method = summary.tests.find(({ references }) => references.includes(check.nearest))?.description;
  const facts = check.label !== null && {
    Reference: check.nearest,
    Deviation: `${check.deviation.toFixed(2)}; above 1 is a difference`,
    ...(method && { Method: method }),
  };
  return [
    createVerdictNotice("check", verdict, heading, check.reason),
    createViewer(exhibit),
    createDefinitions({ Photo: check.image, ...facts }),
    createDetailInputs(record, check, saveRecord),
  ];
}

function createRankingRow({ check, plain }, onclick) {
  const verdict = getVerdict(check);
  const button = createElement(
    "button",
    { onclick },
    createElement("img", { src: plain, alt: "", loading: "lazy" }),
    createElement("span.name", {}, createElement("b", {}, check.label), createElement("small", {}, check.image)),
    createElement(`span.badge.${verdict}`, {}, VERDICT_NAMES[verdict]),
  );
  return createElement("li", {}, button);
}

export function createCaseResults(record, result, saveRecord) {
  const { summary, exhibits } = result;
  const evidence = createElement("div.card.stack.evidence");
  function selectExhibit(selectedIndex) {
    rows.forEach((row, index) => (row.firstChild.ariaCurrent = index === selectedIndex ? "true" : null));
    evidence.replaceChildren(...createEvidence(exhibits[selectedIndex], record, summary, saveRecord));
  }
  const rows = exhibits.map((exhibit, index) =>
    createRankingRow(exhibit, () => {
      selectExhibit(index);
      revealElement(evidence);
    }),
  );
  selectExhibit(0);
  const groups = Map.groupBy(exhibits, ({ check }) => getVerdict(check));
  const counts = Object.entries(VERDICT_NAMES)
    .filter(([verdict]) => groups.has(verdict))
    .map(([verdict, name]) => createElement(`span.badge.${verdict}`, {}, `${groups.get(verdict).length} ${name}`));
  const { skipped } = summary;
  return [
    createElement(
      "div.row",
      {},
      counts,
      createElement("small.grow", {}, `Checked on ${summary.checked_at}`),
      createButton("Download the report", () => downloadReport(record, result, "html")),
      createButton("Download as CSV", () => downloadReport(record, result, "csv")),
    ),
    skipped.length > 0 &&
      createNotice("unsure", `Left out ${formatCount(skipped.length, "file")}`, createMessageList(skipped)),
    createElement(
      "div.beside.case",
      {},
      createElement("ol.ranking", { ariaLabel: "The most suspect first" }, rows),
      evidence,
    ),
  ];
}
