// Choosing a part of an image, by dragging or with the keyboard.

import { createBlobImage, createBox, createElement } from "./dom.js";

const EDGE_NAMES = ["Left", "Top", "Right", "Bottom"];
const MIN_SIDE = 0.02;

const orderEdges = ([x1, y1, x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];

/** Resolve to a box of fractions, or to null if the user cancels. */
export async function chooseBox(preview) {
  const image = Object.assign(createBlobImage(preview, "The photo to crop"), { draggable: false });
  const frame = createElement("div.frame.cropping");
  const sliders = EDGE_NAMES.map(() => createElement("input", { type: "range", max: 1, step: 0.01 }));
  const accept = createElement("button.primary", { value: "crop" }, "Use this part");
  const getBox = () => orderEdges(sliders.map((slider) => slider.valueAsNumber));

  function showBox() {
    const [left, top, right, bottom] = getBox();
    frame.replaceChildren(image, createBox(getBox()));
    accept.disabled = Math.min(right - left, bottom - top) < MIN_SIDE;
  }
  function setBox(box) {
    sliders.forEach((slider, index) => (slider.value = box[index]));
    showBox();
  }
  function getPoint({ clientX, clientY }) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }
  frame.onpointerdown = (start) => {
    frame.setPointerCapture(start.pointerId);
    frame.onpointermove = (event) => setBox(orderEdges([...getPoint(start), ...getPoint(event)]));
  };
  frame.onlostpointercapture = () => (frame.onpointermove = null);
  setBox([0.1, 0.1, 0.9, 0.9]);

  const labels = sliders.map((slider, index) => createElement("label", {}, EDGE_NAMES[index], slider));
  const form = createElement(
    "form",
    { method: "dialog", oninput: showBox },
    createElement("b", {}, "Drag around the thing to search for"),
    frame,
    createElement("div.two", {}, labels),
    createElement("div.row", {}, accept, createElement("button", { value: "" }, "Cancel")),
  );
  const dialog = createElement("dialog", { ariaLabel: "Crop" }, form);
  document.body.append(dialog);
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  dialog.remove();
  return dialog.returnValue ? getBox() : null;
}
