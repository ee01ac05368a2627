// A compact list of items, each with its feedback control.

import { h } from "../dom.js";
import { featureValues, spaced, titleOf, words } from "../format.js";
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

/** A reply's `unknown`. A new visitor or item is no fault, unlike a feature's unknown value. */
export function unknownNote(unknown) {
  const features = unknown.filter((name) => name !== "user_id" && name !== "item_id");
  return [
    unknown.includes("user_id") && "This visitor is new since the fit. ",
    features.length > 0 && `The model does not know a value of ${features.join(", ")}. `,
  ];
}

/** What the user's stored history holds of an item. The rating control shows a rating. */
export function storedNote({ trial }, { item_id }) {
  const others = trial.stored(item_id).filter((past) => past.type !== "rating");
  const counts = [...Map.groupBy(others, (past) => past.type)].map(([type, all]) => `${spaced(type)} × ${all.length}`);
  return counts.length > 0 && h("p.muted", `In the history: ${counts.join(", ")}`);
}

export const titleButton = (stage, item, place) =>
  h("button.title", { "aria-haspopup": "dialog", "data-focus": `${place}-title`, onclick: () => stage.inspect(item) },
    h("bdi", titleOf(item)));

export function itemList(stage, items, name) {
  const features = featuresOn(stage.model, "item");
  return h("ul.items", items.map((item, at) => {
    const summary = featureValues(item, features).map(([, value]) => value).join(" · ");
    return h("li",
      h("div", titleButton(stage, item, `${name}-${at}`), summary && h("p.muted.one-line", summary), storedNote(stage, item)),
      feedbackControl(stage, item, `${name}-${at}`));
  }));
}
