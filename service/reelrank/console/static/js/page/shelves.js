// The shelves that a page can be made of, and how each is drawn.

import { path } from "../api.js";
import { h } from "../dom.js";
import { spaced, titleOf, words } from "../format.js";
import { picture } from "../images.js";
import { card } from "../parts.js";
import { isShop } from "../try/wording.js";
import { featuresOn, holdsLinks, isMoney, valueText } from "../values.js";

const LENGTH = 6;
const PER_VALUE = 2;

/** Each is {name, shelf, usual}: its request, and whether a page starts with it. */
export function offers(model, scenarios) {
  const grouping = [...featuresOn(model, "item"), ...model.attributes]
    .filter((one) => ["categorical", "list"].includes(one.kind) && one.name !== "group_id" && !holdsLinks(one));
  const own = (name, fields, usual = false) => ({ name, shelf: { ...fields, k: LENGTH }, usual });
  return [
    own("For you", {}, true),
    own("Because you liked", { for_each: "history", count: PER_VALUE }, true),
    own("Trending", { order_by: "trending" }, true),
    own(isShop(model) ? "Buy it again" : "Seen before", { only_seen: true }),
    ...grouping.map(({ name }, at) => own(`By ${spaced(name)}`, { for_each: name, count: PER_VALUE }, at === 0)),
    ...Object.keys(scenarios).map((scenario) => ({ name: `Scenario ${scenario}`, shelf: { scenario }, usual: false })),
  ];
}

export const priceField = (model) => [...featuresOn(model, "item"), ...model.attributes].find(({ name }) => isMoney(name))?.name;

function heading({ name, shelf }, { value, title }, scenarios) {
  if (value === undefined) return name;
  const { for_each } = shelf.scenario ? scenarios[shelf.scenario] : shelf;
  return for_each === "history" ? ["Because you liked ", h("bdi", title || value)] : [`${words(for_each)}: `, h("bdi", valueText(for_each, value))];
}

const tile = (item, { image, price }) =>
  h("li",
    h("a.title", { href: path`#items/${item.item_id}` }, image && picture(item.fields[image]), h("bdi", titleOf(item))),
    price && item.fields[price] !== null && h("p.muted", valueText(price, item.fields[price])));

/** `names` are those of the fields {image, price} that the items carry. */
export const shelfCard = (offer, shelf, scenarios, names) =>
  card(heading(offer, shelf, scenarios), shelf.items.length
    ? h("ul.shelf", shelf.items.map((item) => tile(item, names)))
    : h("p.muted", "Nothing is left for this visitor on this shelf."));
