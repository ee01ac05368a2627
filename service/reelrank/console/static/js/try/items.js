// A compact list of items, each with its feedback control.

import { h } from "../dom.js";
import { titleOf, words } from "../format.js";
import { featureSummary } from "../values.js";
import { feedbackControl } from "./feedback.js";
import { eventWords } from "./wording.js";

/** What the user's stored history holds of an item. The rating control shows a rating. */
export function storedNote({ model, trial }, { item_id }) {
  const others = Map.groupBy(trial.stored(item_id).filter((past) => past.type !== "rating"), (past) => eventWords(model, past.type).done);
  const times = (count) => ["once", "twice"][count - 1] ?? `${count} times`;
  const counts = [...others].map(([done, all]) => `${done} ${times(all.length)}`);
  return counts.length > 0 && h("p.muted", words(counts.join(", ")));
}

export const titleButton = (stage, item, place) =>
  h("button.title", { "aria-haspopup": "dialog", "data-focus": `${place}-title`, onclick: () => stage.inspect(item) },
    h("bdi", titleOf(item)));

export const itemList = (stage, items, name) =>
  h("ul.items", items.map((item, at) =>
    h("li",
      h("div", titleButton(stage, item, `${name}-${at}`), h("p.muted.one-line", featureSummary(stage.model, item)), storedNote(stage, item)),
      feedbackControl(stage, item, `${name}-${at}`))));
