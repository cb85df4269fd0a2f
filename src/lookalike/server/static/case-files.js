// A case as one file, to archive or to pass on: its texts and its photos.

const FORMAT = "lookalike-case-1";

export function createFilename({ name }, suffix) {
  const stem = name.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "") || "case";
  return `${stem}-${new Date().toLocaleDateString("sv")}.${suffix}`; // Swedish dates are ISO dates.
}

const encodeEntry = async ({ file, path, product }) =>
  JSON.stringify({ path, product, content: (await file.bytes()).toBase64() });

function decodeEntry({ path, product, content }) {
  return { file: new File([Uint8Array.fromBase64(content)], path), path: `${path}`, product, subdirectories: [] };
}

/** It is joined as a blob, since one string could not hold a large case. */
export async function encodeCase({ name, details, suspectDetails }, references, suspects) {
  const encodeList = async (entries) =>
    (await Promise.all(entries.map(encodeEntry))).flatMap((text, index) => (index ? [",", text] : text));
  const head = JSON.stringify({ format: FORMAT, name, details, suspectDetails }).slice(0, -1);
  const lists = [',"references":[', await encodeList(references), '],"suspects":[', await encodeList(suspects), "]}"];
  return new Blob([head, ...lists.flat()], { type: "application/json" });
}

export async function decodeCase(file) {
  try {
    const { format, name, details, suspectDetails, references, suspects } = JSON.parse(await file.text());
    if (format !== FORMAT) throw new Error(format);
    const record = { name: `${name}`, details: { ...details }, suspectDetails: { ...suspectDetails } };
    return { record, references: references.map(decodeEntry), suspects: suspects.map(decodeEntry) };
  } catch (cause) {
    throw new Error(`${file.name} is not a whole Lookalike case. Choose a file from "Save to a file".`, { cause });
  }
}
