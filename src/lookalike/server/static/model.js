// The Model view.

import { callApi } from "./api.js";
import { createDefinitions, createElement, formatCount, formatPercent, getOutput, renderAsync } from "./dom.js";
import { bindGalleryApi, getGallery } from "./galleries.js";

const UNCALIBRATED =
  "Compare and Check align prints and test them pixel by pixel, which needs no calibration. For things without " +
  "print, a model that is trained on your own images gives verdicts with known error rates.";

const createCard = (heading, text, rows = {}) =>
  createElement("li.card.stack", {}, createElement("h2", {}, heading), text, createDefinitions(rows));

async function createSearchCard({ name, model }) {
  const { source, description, false_match: rate, thresholds } = await bindGalleryApi()("/thresholds");
  const usesDistances = thresholds && source !== "built-in" && thresholds.min_confidence === null;
  return createCard(`Search in ${name}`, description, {
    Model: model,
    ...(source !== "none" && { "False matches": `set for ${formatPercent(rate)} of the things that it lacks` }),
    ...(usesDistances && {
      Match: `below a distance of ${thresholds.match_below.toFixed(3)}`,
      Unknown: thresholds.unknown_above === null ? "never" : `above ${thresholds.unknown_above.toFixed(3)}`,
    }),
  });
}

function createRatesCard(model) {
  const rates = model.check?.thresholds ?? model.calibration;
  if (!rates) return createCard("Compare and Check", UNCALIBRATED);
  const [falseName, trueName] = model.check
    ? ["Fakes that pass", "Genuine images that pass"]
    : ["Different pairs called the same", "True pairs called the same"];
  const method = `Measured on ${formatCount(rates.images, "held-out image")}, for new ${rates.resampled}.`;
  return createCard("Compare and Check", method, {
    [falseName]: `at most ${formatPercent(rates.supported_false_accept)}`,
    [trueName]: formatPercent(rates.true_accept),
  });
}

const createNetworkCard = ({
  backbone,
  base,
  architecture,
  preprocess,
  dimensions,
  distance,
  precision,
  fingerprint,
}) =>
  createCard("The network of Compare", "", {
    Backbone: base && architecture ? `${base.name} and ${backbone}` : backbone,
    Input: `${preprocess.subject}, ${preprocess.width} × ${preprocess.height} px`,
    Output: `${dimensions} numbers, ${distance} distance`,
    Precision: precision,
    Fingerprint: fingerprint.slice(0, 12),
  });

const createTrainingCard = (training) =>
  createCard("Training", "", {
    Data: `${training.data}: ${formatCount(training.images, "image")}`,
    Classes: training.classes,
    [training.metric]: `${training.before.toFixed(3)} before, ${training.after.toFixed(3)} after`,
    Kept: training.kept,
    Time: `${Math.round(training.seconds)} s`,
  });

export function showModel() {
  return renderAsync(getOutput("model"), "Loading…", async () => {
    const [model, searchCard] = await Promise.all([callApi("/model"), getGallery() && createSearchCard(getGallery())]);
    const cards = [
      createRatesCard(model),
      createNetworkCard(model),
      model.training && createTrainingCard(model.training),
    ];
    return [createElement("ul.grid.large", {}, searchCard, cards)];
  });
}
