// Find items to give an event for, and choose the type of event.

import { h } from "../dom.js";
import { words } from "../format.js";
import { card } from "../parts.js";
import { catalogueSearch } from "../search.js";
import { itemList } from "./items.js";
import { eventTypes, eventWords } from "./wording.js";

const SHOWN = 5;

export function givingCard(stage) {
  const { model, trial } = stage;
  const search = catalogueSearch(SHOWN, (items) => itemList(stage, items, "found"));
  const type = h("select", { onchange: () => trial.giveAs(type.value) },
    eventTypes(model).map((name) => h("option", { value: name }, words(eventWords(model, name).noun))));
  trial.on("controls", search.redraw);
  trial.on("resume", search.refresh);
  const element = card(model.rating_range ? "Rate a few" : "Choose a few", h("label.corner", "Event", type), search.elements);
  element.classList.add("giving");
  return element;
}
