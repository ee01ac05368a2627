// What the ranking is for. Two purposes start from items, which are picked here.

import { fill, h, newId } from "../dom.js";
import { titleOf } from "../format.js";
import { token } from "../parts.js";
import { itemPicker, lookUp } from "../search.js";
import { announce } from "./fields.js";

// `field` is the request's field that asks for it. Without a `value`, it takes the picked items.
const purposes = ({ rating_range }) => [
  { title: "For you" },
  { title: "Trending", field: "order_by", value: "trending" },
  { title: "Similar items", field: "similar_to", picker: "Add an item to match" },
  { title: "Basket", field: "goes_with", picker: "Add an item to the basket" },
  { title: rating_range ? "Seen before" : "Buy it again", field: "only_seen", value: true },
];

/** Returns {element, value()}. `given` holds /rank's fields. */
export function purposeField(stage, given) {
  const all = purposes(stage.model);
  const name = newId();
  const picking = h("div.stack.tight.seeds");
  const chips = h("div.chips");
  let chosen = all.find(({ field, value }) => (value ? given[field] === value : given[field]?.length)) ?? all[0];
  const seeds = new Map((chosen.picker ? given[chosen.field] : []).map((id) => [String(id), { item_id: String(id) }]));

  function drawSeeds() {
    fill(chips, [...seeds.values()].map((item) =>
      token(titleOf(item), () => {
        seeds.delete(item.item_id);
        picking.querySelector("input").focus();
        drawSeeds();
        announce(chips);
      })),
      !seeds.size && h("p.muted", "Until you add an item, this is the ranking for you."));
  }

  function add(item) {
    seeds.set(item.item_id, item);
    drawSeeds();
    announce(chips);
  }

  function choose(purpose) {
    chosen = purpose;
    fill(picking, purpose.picker && [itemPicker(purpose.picker, add), chips]);
    // So that there is something to see at once.
    const start = stage.trial.entries.at(-1) ?? stage.ranking?.items[0];
    if (purpose.picker && !seeds.size && start) seeds.set(start.item_id, start);
    drawSeeds();
    announce(chips);
  }

  const radios = all.map((one) =>
    h("label", h("input", { type: "radio", name, checked: one === chosen, onchange: () => choose(one) }), one.title));
  for (const seed of seeds.values()) lookUp(seed.item_id).then(({ title }) => (seed.title = title) && drawSeeds());
  choose(chosen);
  return {
    element: h("div", h("div.chips.purposes", { role: "radiogroup", "aria-label": "Purpose" }, radios), picking),
    value() {
      const { field, value, picker } = chosen;
      if (picker) return seeds.size ? { [field]: [...seeds.keys()] } : {};
      return field ? { [field]: value } : {};
    },
  };
}
