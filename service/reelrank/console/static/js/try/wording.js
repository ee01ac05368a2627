// Words that fit the model's own data, and the reasons for a ranking in them.

import { h } from "../dom.js";
import { spaced, titleOf, words } from "../format.js";

/** The types of event that the model takes, the most telling first. */
export function eventTypes({ event_types, rating_range }) {
  const weighed = Object.keys(event_types).sort((a, b) => event_types[b] - event_types[a]);
  return [...new Set([...(rating_range ? ["rating"] : []), ...weighed, "click", "impression"])];
}

export function eventWords({ feedback, event_types }, type) {
  // A log without types or labels may hold purchases, plays or anything else.
  if (type === "click" && feedback === "positive" && !Object.keys(event_types).length) {
    return { verb: "Choose", noun: "choice", past: "chose" };
  }
  return { verb: words(type), noun: spaced(type), past: { click: "clicked", rating: "rated" }[type] };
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
  if (because.type === "rating") return ["Because you rated ", named(why), ` ${because.rating}/${model.rating_range?.[1] ?? 5}`];
  const { past, noun } = eventWords(model, because.type);
  return [past ? `Because you ${past} ` : `Because of your ${noun}: `, named(why)];
}

const CAUSES = {
  history: fromHistory,
  similar: (_, { why }) => ["Similar to ", named(why)],
  basket: (_, { why }) => ["Goes with ", named(why)],
  repeat: () => "You have had it before",
  trend: () => "Often chosen of late",
  new: () => "New in the catalogue",
  popularity: () => "Popular overall",
};

export const cause = (stage, item) => CAUSES[item.why.cause](stage, item);

function ruleNote(rule, { boost }) {
  const [name, at] = rule.split(".");
  if (name === "boost") return `${boost[at].by < 1 ? "buried" : "boosted"} × ${boost[at].by}`;
  return { pin: "pinned", max_per: "moved up by a limit" }[name] ?? name;
}

/** What the rules of the request's `body` did to a ranked item, a phrase each. */
export const ruleNotes = ({ explored, rules = [] }, body) =>
  [...rules.map((rule) => ruleNote(rule, body)), ...(explored ? ["given a chance by Explore"] : [])];
