// Work that survives a reload. It is kept in this browser's IndexedDB, and never sent anywhere.

import { showToast } from "./dom.js";

const STORE_NAME = "work";

const awaitRequest = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("lookalike");
opening.onupgradeneeded = () => opening.result.createObjectStore(STORE_NAME);
const database = awaitRequest(opening);

async function runTransaction(mode, createRequest) {
  try {
    const transaction = (await database).transaction(STORE_NAME, mode);
    const request = createRequest(transaction.objectStore(STORE_NAME));
    return await new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  } catch (error) {
    showToast(`This browser cannot keep your work (${error?.name}), so a reload loses it.`, { variant: "error" });
  }
}

const getRange = (prefix) => IDBKeyRange.bound(prefix, `${prefix}\uffff`);

export const loadValue = (key) => runTransaction("readonly", (store) => store.get(key));
export const saveValue = (key, value) => runTransaction("readwrite", (store) => store.put(value, key));
export const loadByPrefix = async (prefix) =>
  (await runTransaction("readonly", (store) => store.getAll(getRange(prefix)))) ?? [];
export const deleteByPrefix = (prefix) => runTransaction("readwrite", (store) => store.delete(getRange(prefix)));

/** A choice belongs to its tab. A new tab starts from the latest one. */
export const loadChoice = (name) => sessionStorage.getItem(name) ?? localStorage.getItem(name);

export function saveChoice(name, value) {
  for (const storage of [sessionStorage, localStorage]) storage.setItem(name, value);
}
