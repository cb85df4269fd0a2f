// From what a user chooses or drops to entries: { file, path, subdirectories }.

const CLUTTER = /(^|\/)(\.|__macosx\/|@eadir\/|\$recycle\.bin\/)/i;
const IMAGE_NAME =
  /\.(jpe?g|jpe|jfif|mpo|png|webp|hei[cf]|hif|avif|tiff?|bmp|gif|p[gpbn]m|jp2|jxl|psd|dng|cr[23]|nef|arw)$/i;
const HAS_SUFFIX = /\.[a-z][a-z0-9]{0,9}$/i;

export const isTable = ({ path }) => /\.(csv|tsv)$/i.test(path);
export const getBaseName = (path) => path.split(/[\\/]/).at(-1);
export const getStem = (path) => getBaseName(path).replace(HAS_SUFFIX, "");

/** A file that is chosen by itself is always kept, so that the user learns what is wrong with it. */
function isRelevant(entry) {
  const { path } = entry;
  const mayBeImage = IMAGE_NAME.test(path) || !HAS_SUFFIX.test(path);
  return !path.includes("/") || (!CLUTTER.test(path) && (mayBeImage || isTable(entry)));
}

/** The first `rootDepth` directories of each path are no label. */
function createEntries(filesByPath, rootDepth) {
  const entries = filesByPath.map(([path, file]) => ({
    file,
    path: path.normalize(),
    subdirectories: path.split("/").slice(rootDepth, -1),
  }));
  return entries.filter(isRelevant).sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true }));
}

export const readFileList = (files) =>
  createEntries(
    [...files].map((file) => [file.webkitRelativePath || file.name, file]),
    1,
  );

async function* walkEntry(entry) {
  if (entry.isFile) {
    yield [entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))];
    return;
  }
  const reader = entry.createReader();
  const readChildren = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let children = await readChildren(); children.length; children = await readChildren()) {
    for (const child of children) yield* walkEntry(child);
  }
}

/** Of several dropped directories, each is a label. */
export async function readDrop(dataTransfer) {
  const roots = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!roots.some((root) => root.isDirectory)) return readFileList(dataTransfer.files);
  const filesByPath = await Promise.all(roots.map((root) => Array.fromAsync(walkEntry(root))));
  return createEntries(filesByPath.flat(), roots.filter((root) => root.isDirectory).length > 1 ? 0 : 1);
}

/** The server's messages then name the file by its path. */
export const createUpload = ({ file, path }) => new File([file], path);
