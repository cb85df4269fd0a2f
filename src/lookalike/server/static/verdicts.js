// Each verdict in plain words, with what to do next. The server supplies the evidence.

import { createElement, createNotice } from "./dom.js";

const NEXT_STEPS = {
  search: {
    match: "Nothing more is needed. Confirming the hit adds this photo to it, which helps later searches.",
    unsure:
      "Compare the first hits by eye and confirm the right one. A closer, sharper photo or a crop often decides it.",
    unknown: "If it should be there, crop the photo to the thing itself. Otherwise add it under Gallery.",
    uncalibrated: "Judge the hits by eye. Verdicts begin once the gallery has five labels.",
  },
  compare: {
    same: "Treat them as one thing. That does not prove that either is genuine; Check looks for alterations.",
    different: "Treat them as two things, and see below where they differ.",
    unsure: "Judge by eye, or try sharper photos from the same side.",
    uncalibrated: "Judge by eye. A model that is trained on such images gives verdicts.",
  },
  check: {
    suspect: "Look at the marked regions. If light, wear or a new edition does not explain them, have it examined.",
    unsure: "Get a sharper photo of the whole front, without glare, or add references, and check again.",
    consistent: "A faithful copy passes too, so weigh the seller, the price and the material as well.",
    unidentified: "Add a reference of this product and side, or get a closer photo.",
  },
};

export function createVerdictNotice(view, verdict, heading, reason) {
  const createLine = (name, text) => createElement("p", {}, createElement("strong", {}, `${name}: `), text);
  return createNotice(verdict, heading, createLine("Why", reason), createLine("Next", NEXT_STEPS[view][verdict]));
}
