// One item up close: why it has its place, and what is like it.

import { path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h, newId } from "../dom.js";
import { titleOf } from "../format.js";
import { Panel } from "../panel.js";
import { empty, showAsStep } from "../parts.js";
import { describe, featuresOn } from "../values.js";
import { itemList } from "./items.js";
import { chanceExplained, placeExplained } from "./why.js";

const SIMILAR = 7;

/** Returns {element, open(item), explain()}. */
export function inspector(stage) {
  const heading = h("h2", { id: newId(), tabindex: -1 });
  const features = h("p.muted");
  const [place, chance, alike] = [new Panel(), new Panel(), new Panel()];
  const curl = curlBox();
  // The item's page takes the dialog's step in the history.
  const follow = (event) => {
    event.preventDefault();
    location.replace(pageLink.href);
  };
  const pageLink = h("a.button", { onclick: follow }, "Item page");
  const closeOnBackdrop = ({ target }) => target === dialog && dialog.close();
  const dialog = h("dialog.inspector", { "aria-labelledby": heading.id, onclick: closeOnBackdrop },
    h("div.stack",
      h("header", h("div", heading, features), h("div.actions", pageLink, h("button", { onclick: () => dialog.close() }, "Close"))),
      h("div.columns",
        h("section.stack", h("div", h("h3.label", "Why"), place.element), h("details", h("summary", "How the chance is made up"), chance.element)),
        h("section", h("h3.label", "Similar items"), alike.element)),
      curl.element));
  let itemId, similar, opener;

  const similarCall = () => ({ path: path`items/${itemId}/similar?k=${SIMILAR}` });
  const drawSimilar = () =>
    alike.show(similar.length ? itemList(stage, similar, "similar") : empty("None", "The catalogue has no other item."));

  function explain() {
    if (!dialog.open) return;
    const { ranking = { items: [], body: stage.trial.visit() } } = stage;
    const listed = ranking.items.find((item) => item.item_id === itemId);
    const { query, order_by, within, similar_to, goes_with, boost } = ranking.body;
    const alone = { ...stage.trial.visit(), query, order_by, within, similar_to, goes_with, boost, candidates: [itemId], explain: true };
    const placeCall = { path: "rank", body: listed ? ranking.body : alone };
    const chanceCall = { path: "explain", body: { ...stage.trial.visit(), item_id: itemId } };
    curl.show(placeCall, chanceCall, similarCall());
    place.load(async (signal) => listed ?? (await send(placeCall, signal)).items[0], (item) =>
      place.show(item ? placeExplained(stage, item, ranking) : h("p", query ? "It does not match the search, or it is withdrawn." : "This list starts from it, or it is withdrawn.")));
    chance.load((signal) => send(chanceCall, signal), (reply) => chance.show(chanceExplained(stage.model, reply)));
  }

  function open(item) {
    [itemId, similar] = [item.item_id, null];
    heading.textContent = titleOf(item);
    features.textContent = "";
    pageLink.href = path`#items/${itemId}`;
    if (!dialog.open) {
      opener = document.activeElement.dataset.focus;
      showAsStep(dialog);
    }
    heading.focus();
    for (const panel of [place, chance, alike]) panel.reset();
    explain();
    alike.load(withSimilar, ([record, items]) => {
      features.textContent = describe(record, featuresOn(stage.model, "item"));
      similar = items;
      if (items) drawSimilar();
      else alike.show(empty("Withdrawn", "No ranking holds this item. Its page can offer it again."));
    });
  }

  async function withSimilar(signal) {
    const { item, withdrawn } = await send({ path: path`items/${itemId}/activity` }, signal);
    return [item, withdrawn ? null : (await send(similarCall(), signal)).items];
  }

  stage.trial.on("controls", () => dialog.open && similar && drawSimilar());
  // Rating in here redraws the list behind, and with it the button that the browser would return to.
  dialog.addEventListener("close", () => document.querySelector(`[data-focus="${opener}"]`)?.focus());
  return { element: dialog, open, explain };
}
