// The Compare view.

import { callApi } from "./api.js";
import {
  $,
  createBlobImage,
  createElement,
  createPlaceholder,
  createScoreBar,
  formatPercent,
  getOutput,
  renderAsync,
  revealElement,
} from "./dom.js";
import { createVerdictNotice } from "./verdicts.js";

const HEADINGS = { same: "The same", different: "Different", unsure: "Not sure", uncalibrated: "No verdict" };
const output = getOutput("compare");

const getForm = () => ({ a: $("#first").files[0], b: $("#second").files[0] });
const createCard = (heading, ...children) => createElement("div.card", {}, createElement("h2", {}, heading), children);

export function showComparison() {
  const form = getForm();
  return renderAsync(output, "Comparing…", async () => {
    if (!form.a || !form.b) return [createPlaceholder("The verdict appears once both images are in.")];
    const { verdict, similarity, probability, reason } = await callApi("/compare", { form });
    const odds =
      probability !== null && `At even odds, the chance that they are the same is ${formatPercent(probability)}.`;
    const plot = createElement("div");
    const children = [
      createVerdictNotice("compare", verdict, HEADINGS[verdict], reason),
      createCard("Similarity", createScoreBar(similarity), createElement("small", {}, odds)),
      createCard("Where they differ most", plot),
    ];
    renderAsync(plot, "Drawing…", async () => [
      createBlobImage(await callApi("/compare/plot", { form }), "Both images, with their differences marked"),
    ]);
    return children;
  });
}

$("[data-view=compare]").addEventListener("pick", () => {
  showComparison();
  if (Object.values(getForm()).every(Boolean)) revealElement(output);
});
