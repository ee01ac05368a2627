// A compact list of items, each with its feedback control.

import { h } from "../dom.js";
import { featureValues, titleOf, words } from "../format.js";
import { feedbackControl } from "./feedback.js";

// Nobody reads or types an embedding.
export const featuresOn = (model, side) =>
  model.features.filter((feature) => feature.side === side && feature.kind !== "vector");

export const describe = (record, features) =>
  featureValues(record, features).map(([name, value]) => `${words(name)}:\u00a0${value}`).join(" · ");

/** What the model's probability stands for. A log of clicks alone gives no true click rate. */
export function chanceName({ feedback, click_threshold }) {
  if (feedback === "rating") return `chance of rating ${click_threshold}+`;
  return feedback === "click" ? "click chance" : "relative click chance";
}

export const titleButton = (stage, item, place) =>
  h("button.title", { "aria-haspopup": "dialog", "data-focus": `${place}-title`, onclick: () => stage.inspect(item) },
    h("bdi", titleOf(item)));

export function itemList(stage, items, name) {
  const features = featuresOn(stage.model, "item");
  return h("ul.items", items.map((item, at) => {
    const summary = featureValues(item, features).map(([, value]) => value).join(" · ");
    return h("li",
      h("div", titleButton(stage, item, `${name}-${at}`), summary && h("p.muted.one-line", summary)),
      feedbackControl(stage, item, `${name}-${at}`));
  }));
}
