// Words that fit the model's own data, and the reasons for a ranking in them.

import { h } from "../dom.js";
import { spaced, titleOf, words } from "../format.js";
import { isMoney } from "../values.js";

// By type: its button, its name, what the visitor did, and what an item had done to it.
const EVENTS = new Map([
  ["purchase", ["Buy", "purchase", "bought", "bought"]],
  ["view", ["View", "view", "viewed", "viewed"]],
  ["cart", ["Add to cart", "cart", "added to the cart", "added to the cart"]],
  ["return", ["Return", "return", "returned", "returned"]],
  ["click", ["Click", "click", "clicked", "clicked"]],
  ["rating", ["Rate", "rating", "rated", "rated"]],
]);
const CHOICE = ["Choose", "choice", "chose", "chosen"];

export const isShop = ({ features, attributes, event_types, rating_range }) =>
  !rating_range && ("purchase" in event_types || [...features, ...attributes].some(({ name }) => isMoney(name)));

// The rows of a log without types or labels are stored as clicks. Where items have prices, they are purchases.
const isUntyped = ({ feedback, event_types }) => feedback === "positive" && !Object.keys(event_types).length;

/** The types of event to offer, the most telling first. Every model takes a shop's, but only a shop has a use for them. */
export function eventTypes(model) {
  const weights = model.event_types;
  const own = isUntyped(model) ? ["click"] : Object.keys(weights).sort((a, b) => weights[b] - weights[a]);
  const shops = isShop(model) ? [...(isUntyped(model) ? [] : ["purchase"]), "cart", "view", "return"] : [];
  const others = [...shops, "click", "impression"].filter((type) => !own.some((name) => name.toLowerCase() === type));
  return [...new Set([...(model.rating_range ? ["rating"] : []), ...own, ...others])];
}

export function eventWords(model, type) {
  const known = type === "click" && isUntyped(model) ? (isShop(model) ? EVENTS.get("purchase") : CHOICE) : EVENTS.get(type.toLowerCase());
  const [verb, noun, past, done] = known ?? [words(type), spaced(type), null, spaced(type)];
  return { verb, noun, past, done };
}

/** What the model's probability stands for, in short. A log of likes alone gives no true rate. */
export function chanceName({ feedback, click_threshold, target }) {
  if (feedback === "rating") return `chance of rating ${click_threshold}+`;
  return feedback === "positive" ? "relative chance" : `${spaced(target ?? "click")} chance`;
}

/** A reply's `unknown`. A new visitor or item is no fault, unlike a feature's unknown value. */
export function unknownNote(unknown) {
  const features = unknown.filter((name) => name !== "user_id" && name !== "item_id");
  return [
    unknown.includes("user_id") && "This visitor is new since the fit. ",
    features.length > 0 && `The model does not know a value of ${features.join(", ")}. `,
  ];
}

const named = (item) => h("bdi.cause", titleOf(item));

function fromHistory({ model }, { why, because }) {
  if (!because) return "Suits your history as a whole";
  if (because.type === "rating") return ["Because you rated ", named(why), ` ${because.rating}/${model.rating_range?.[1] ?? 5}`];
  const { past, noun } = eventWords(model, because.type);
  return [past ? `Because you ${past} ` : `Because of your ${noun}: `, named(why)];
}

const CAUSES = {
  history: fromHistory,
  similar: (_, { why }) => ["Similar to ", why.item_id ? named(why) : "these items together"],
  basket: (_, { why }) => ["Goes with ", why.item_id ? named(why) : "the basket as a whole"],
  search: (_, { why }) => (why.matched?.length ? ["Matches ", h("bdi.cause", why.matched.join(", "))] : "Close to what you searched for"),
  repeat: () => "You have had it before",
  trend: () => "Often chosen of late",
  new: () => "New in the catalogue",
  popularity: () => "Popular overall",
  probability: ({ model }) => `Has a high ${chanceName(model)}`,
  other: () => "No single reason stands out",
};

export const cause = (stage, item) => CAUSES[item.why.cause]?.(stage, item) ?? words(item.why.cause);

function ruleNote(rule, { boost }) {
  const [name, at] = rule.split(".");
  if (name === "boost") return `${boost[at].by < 1 ? "buried" : "boosted"} × ${boost[at].by}`;
  return { pin: "pinned", max_per: "moved up by a limit" }[name] ?? name;
}

/** What the rules of the request's `body` did to a ranked item, a phrase each. */
export const ruleNotes = ({ explored, rules = [] }, body) =>
  [...rules.map((rule) => ruleNote(rule, body)), ...(explored ? ["given a chance by Explore"] : [])];
