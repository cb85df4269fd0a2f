// Calling the API within its limits.

import { $, createKey } from "./dom.js";

export const MAX_FILE_BYTES = 99e6;
const MAX_BATCH_FILES = 16;
const POLL_MILLISECONDS = 400;
let pendingToken = null;

export const waitBeforePolling = () => new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));

function requestToken(wasWrong) {
  pendingToken ??= new Promise((resolve) => {
    const dialog = $("#sign-in");
    const form = dialog.querySelector("form");
    dialog.querySelector("[role=alert]").hidden = !wasWrong;
    dialog.onclose = () => {
      sessionStorage.token = form.elements.token.value;
      form.reset();
      resolve((pendingToken = null));
    };
    dialog.showModal();
  });
  return pendingToken;
}

function appendFields(target, fields) {
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values ?? []].flat()) target.append(name, value);
  }
  return target;
}

/** The other options are query parameters. An error has the reply's `status`. */
export async function callApi(path, options = {}) {
  const { method, form, json, ...query } = options;
  const body = json ? JSON.stringify(json) : form && appendFields(new FormData(), form);
  const token = sessionStorage.token;
  const response = await fetch(`${path}?${appendFields(new URLSearchParams(), query)}`, {
    method: method ?? (body ? "POST" : "GET"),
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(json && { "Content-Type": "application/json" }),
    },
    body,
  }).catch(() => {
    throw new Error("The server cannot be reached. Is it still running?");
  });
  if (response.status === 401) {
    if (token === sessionStorage.token) await requestToken(Boolean(token));
    return callApi(path, options);
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  const content = await (isJson ? response.json() : response.blob());
  if (response.ok) return content;
  const message = content.detail ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function callWithProgress(path, options, showStep) {
  const progress = createKey();
  const request = callApi(path, { ...options, progress });
  const running = Symbol();
  while ((await Promise.race([request, waitBeforePolling().then(() => running)])) === running) {
    const step = await callApi("/progress", { progress });
    if (step) showStep(step);
  }
  return request;
}

export function splitIntoBatches(files) {
  const batches = [];
  let batchBytes = Infinity;
  for (const file of files) {
    if (batchBytes + file.size > MAX_FILE_BYTES || batches.at(-1).length === MAX_BATCH_FILES) {
      batches.push([]);
      batchBytes = 0;
    }
    batches.at(-1).push(file);
    batchBytes += file.size;
  }
  return batches;
}

/** Return a function that runs tasks, at most `concurrency` of them at once. */
export function createQueue(concurrency) {
  const tails = Array(concurrency).fill(Promise.resolve());
  return (task) => {
    const result = tails.shift().then(task);
    tails.push(result.catch(() => {}));
    return result;
  };
}
