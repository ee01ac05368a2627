// One item up close: why it gets its probability, and what is like it.

import { path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h, newId } from "../dom.js";
import { percent, titleOf } from "../format.js";
import { Panel } from "../panel.js";
import { empty, showAsStep } from "../parts.js";
import { chanceName, describe, featuresOn, itemList, unknownNote } from "./items.js";
import { waterfall } from "./waterfall.js";

const SIMILAR = 7;

const explanation = (reply, model) => [
  h("p.headline", h("strong", percent(reply.probability)), ` ${chanceName(model)}, for this visitor`),
  waterfall(reply),
  h("p.muted.footnote", "These are the model's own terms, and they add up exactly. A × B is how two fields fit together. ",
    unknownNote(reply.unknown)),
];

/** Returns {element, open(item)}. */
export function inspector(stage) {
  const heading = h("h2", { id: newId(), tabindex: -1 });
  const features = h("p.muted");
  const [why, alike] = [new Panel(), new Panel()];
  const curl = curlBox();
  const closeOnBackdrop = ({ target }) => target === dialog && dialog.close();
  const dialog = h("dialog.inspector", { "aria-labelledby": heading.id, onclick: closeOnBackdrop },
    h("div.stack",
      h("header", h("div", heading, features), h("button", { onclick: () => dialog.close() }, "Close")),
      h("div.columns",
        h("section", h("h3.label", "Why"), why.element),
        h("section", h("h3.label", "Similar items"), alike.element)),
      curl.element));
  let itemId, similar, opener;

  const similarCall = () => ({ path: path`items/${itemId}/similar?k=${SIMILAR}` });
  const drawSimilar = () =>
    alike.show(similar.length ? itemList(stage, similar, "similar") : empty("None", "The catalogue has no other item."));

  function explain() {
    const call = { path: "explain", body: { ...stage.trial.visit(), item_id: itemId } };
    curl.show(call, similarCall());
    why.load((signal) => send(call, signal), (reply) => why.show(explanation(reply, stage.model)));
  }

  function open(item) {
    [itemId, similar] = [item.item_id, null];
    heading.textContent = titleOf(item);
    features.textContent = "";
    if (!dialog.open) {
      opener = document.activeElement.dataset.focus;
      showAsStep(dialog);
    }
    heading.focus();
    why.reset();
    alike.reset();
    explain();
    alike.load(
      (signal) => Promise.all([similarCall(), { path: path`items/${itemId}` }].map((call) => send(call, signal))),
      ([{ items }, record]) => {
        features.textContent = describe(record, featuresOn(stage.model, "item"));
        similar = items;
        drawSimilar();
      },
    );
  }

  stage.trial.on("entries", () => dialog.open && explain());
  stage.trial.on("controls", () => dialog.open && similar && drawSimilar());
  // Rating in here redraws the list behind, and with it the button that the browser would return to.
  dialog.addEventListener("close", () => document.querySelector(`[data-focus="${opener}"]`)?.focus());
  return { element: dialog, open };
}
