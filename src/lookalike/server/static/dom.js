// The elements and behaviours that every view is built from.

const TOAST_MILLISECONDS = 8000;

export const $ = (selector) => document.querySelector(selector);
export const getOutput = (view) => $(`[data-view=${view}] .result`);

/** Make an element from "tag.class.class". Strings become text, never markup. */
export function createElement(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${+(100 * fraction).toPrecision(2)}%`;
export const createKey = () => crypto.getRandomValues(new Uint8Array(16)).toHex();

export const createPlaceholder = (...children) => createElement("div.empty", {}, ...children);
export const createNotice = (variant, title, ...children) =>
  createElement(`div.notice.${variant}`, {}, createElement("b", {}, title), ...children);
export const createErrorNotice = (error) =>
  Object.assign(createNotice("error", "That did not work", error.message), { role: "alert" });

export function createButton(text, action, properties = {}) {
  const button = createElement("button", { type: "button", ...properties }, text);
  button.onclick = guardAction(button, action);
  return button;
}

/** Return a handler that ignores a double click, and any event while `action` runs. Errors are shown. */
export function guardAction(button, action) {
  return async (event) => {
    event.preventDefault();
    if (button.ariaDisabled === "true" || event.detail > 1) return;
    button.ariaDisabled = "true"; // `disabled` would drop the keyboard focus.
    try {
      await action(event);
    } catch (error) {
      showError(error);
    } finally {
      button.ariaDisabled = null;
    }
  };
}

export function createDefinitions(rows) {
  const createRow = ([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, `${value}`)];
  return createElement("dl", {}, Object.entries(rows).flatMap(createRow));
}

export function createMessageList(messages) {
  const items = messages.map((message) => createElement("li", {}, message));
  return items.length > 0 && createElement("ul.messages", { tabIndex: 0 }, items);
}

export function createScoreBar(similarity) {
  const bar = createElement("progress", { max: 100, value: similarity, ariaLabel: "Similarity" });
  return createElement("div.score", {}, bar, `${Math.round(similarity)}%`);
}

export function createProgressBar({ title, fraction }) {
  const bar = createElement("progress", { value: fraction, ariaLabel: title });
  return createElement("div.score", {}, title, bar, `${Math.round(100 * fraction)}%`);
}

export function createBlobImage(blob, alt, image = createElement("img")) {
  image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
  return Object.assign(image, { alt, src: URL.createObjectURL(blob) });
}

/** `box` is the left, top, right and bottom, as fractions of the parent. */
export function createBox([left, top, right, bottom], text) {
  const box = createElement("div.box", {}, text && createElement("span", {}, text));
  box.style.inset = [top, 1 - right, 1 - bottom, left].map((fraction) => `${100 * fraction}%`).join(" ");
  return box;
}

/** `points` are fractions of the parent. */
export function createOutline(points) {
  const [svg, polygon] = ["svg", "polygon"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  polygon.setAttribute("points", points.join(" "));
  svg.append(polygon);
  return svg;
}

/** Fill `container` with what `render` returns; until then, show its progress. A newer call wins. */
export async function renderAsync(container, loadingText, render) {
  const spinner = createElement("div.empty.loading", { role: "status" }, loadingText);
  container.replaceChildren(spinner);
  const showStep = (step) => spinner.replaceChildren(createProgressBar(step));
  const children = await render(showStep).catch((error) => [createErrorNotice(error)]);
  if (spinner.isConnected) container.replaceChildren(...children.filter(Boolean));
}

/** Scroll only if the element starts outside the upper part of the window, as it does on a phone. */
export function revealElement(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > 0.45 * innerHeight) element.scrollIntoView();
}

/** Show a message that stays in view wherever the page is scrolled to. */
export function showToast(text, { variant = "done", undo } = {}) {
  const dismiss = createButton("Close", () => $("#toast").replaceChildren());
  const buttons = [undo && createButton("Undo", undo), dismiss];
  const toast = createElement(`div.notice.row.${variant}`, {}, createElement("span", {}, text), buttons);
  $("#toast").replaceChildren(toast);
  if (variant === "done" && !undo) setTimeout(() => toast.remove(), TOAST_MILLISECONDS);
}

export const showError = (error) => showToast(error.message, { variant: "error" });

/** `choices` maps values to button texts. Resolve to the chosen value, or to "" if it is cancelled. */
export function askQuestion(question, choices) {
  const buttons = Object.entries({ ...choices, "": "Cancel" }).map(([value, text]) =>
    createElement("button", { value }, text),
  );
  const form = createElement("form.row", { method: "dialog" }, buttons);
  const dialog = createElement("dialog", { ariaLabel: question }, createElement("p", {}, question), form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue))).finally(() => dialog.remove());
}

export function downloadBlob(blob, filename) {
  const link = createElement("a", { href: URL.createObjectURL(blob), download: filename });
  link.click();
  URL.revokeObjectURL(link.href);
}
