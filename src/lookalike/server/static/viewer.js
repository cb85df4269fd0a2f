// Comparing a suspect with its reference by eye: zoom, a slider, a blink and the marked regions.

import { createBox, createButton, createElement } from "./dom.js";

const MAX_ZOOM = 8;

const createImage = (src, alt) => createElement("img", { src, alt, draggable: false });
const createSlider = (name, properties) =>
  createElement("label", {}, name, createElement("input", { type: "range", step: "any", ...properties }));

function createToggle(text, isPressed, onToggle) {
  const toggle = () => {
    button.ariaPressed = `${(isPressed = !isPressed)}`;
    onToggle(isPressed);
  };
  const button = createButton(text, toggle, { ariaPressed: `${isPressed}` });
  return button;
}

/** Return scrollable viewports for `frames`, a slider that zooms them all, and `zoomTo(zoom, x, y)`. */
function createZoom(frames) {
  const viewports = frames.map((frame) => createElement("div.viewport", { tabIndex: 0 }, frame));
  const slider = createSlider("Zoom", { min: 1, max: MAX_ZOOM, value: 1 });
  function zoomTo(zoom, x, y) {
    slider.control.value = zoom;
    for (const viewport of viewports) {
      const { scrollLeft, scrollTop, scrollWidth, scrollHeight, clientWidth, clientHeight } = viewport;
      const centreX = x ?? (scrollLeft + clientWidth / 2) / scrollWidth;
      const centreY = y ?? (scrollTop + clientHeight / 2) / scrollHeight;
      viewport.style.setProperty("--zoom", zoom);
      viewport.scrollTo(
        centreX * viewport.scrollWidth - clientWidth / 2,
        centreY * viewport.scrollHeight - clientHeight / 2,
      );
    }
  }
  slider.oninput = () => zoomTo(slider.control.valueAsNumber);
  for (const [index, frame] of frames.entries()) {
    const image = frame.querySelector("img");
    image.onload = () => viewports[index].style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
    frame.onpointermove = (event) => {
      if (event.buttons && event.pointerType === "mouse") viewports[index].scrollBy(-event.movementX, -event.movementY);
    };
  }
  return { viewports, slider, zoomTo };
}

function createAlignedViewer({ reference, aligned, aligned_regions: regions }) {
  const overlay = createElement(
    "div.overlay",
    {},
    regions.map((region, index) => createBox(region, `${index + 1}`)),
  );
  const suspectImage = Object.assign(createImage(aligned, "The suspect, laid on the reference"), {
    className: "upper",
  });
  const divider = createElement("div.divider");
  const frame = createElement(
    "div.frame.aligned",
    {},
    createImage(reference, "The reference"),
    suspectImage,
    divider,
    overlay,
  );
  const { viewports, slider, zoomTo } = createZoom([frame]);
  const split = createSlider("Suspect | reference", { max: 100, value: 100 });
  const [viewport] = viewports;
  split.oninput = viewport.onscroll = () => {
    const position = viewport.scrollLeft + (viewport.clientWidth * split.control.value) / 100; // within the visible part
    frame.style.setProperty("--split", split.control.value === "100" ? "100%" : `${position}px`);
  };
  const regionButtons = regions.map(([left, top, right, bottom], index) => {
    const zoom = Math.min(Math.max(0.5 / Math.max(right - left, bottom - top), 1), MAX_ZOOM / 2);
    return createButton(`Region ${index + 1}`, () => zoomTo(zoom, (left + right) / 2, (top + bottom) / 2));
  });
  const toggles = [
    createToggle("Blink", false, (isOn) => frame.classList.toggle("blinking", isOn)),
    regions.length > 0 && createToggle("Marks", true, (isOn) => (overlay.hidden = !isOn)),
  ];
  return [
    ...viewports,
    createElement("div.two", {}, split, slider),
    createElement("div.row", {}, toggles, regionButtons),
  ];
}

function createSideBySideViewer({ suspect, plain, reference }) {
  const suspectImage = createImage(suspect, "The suspect");
  const images = [suspectImage, reference && createImage(reference, "The nearest reference")].filter(Boolean);
  const { viewports, slider } = createZoom(images.map((image) => createElement("div.frame", {}, image)));
  const figures = viewports.map((viewport, index) =>
    createElement("div", {}, viewport, createElement("small", {}, images[index].alt)),
  );
  const marks = reference && createToggle("Marks", true, (isOn) => (suspectImage.src = isOn ? suspect : plain));
  return [createElement(reference ? "div.two" : "div", {}, figures), createElement("div.row", {}, slider, marks)];
}

export const createViewer = (exhibit) =>
  createElement("div.stack", {}, (exhibit.aligned ? createAlignedViewer : createSideBySideViewer)(exhibit));
