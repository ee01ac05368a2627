// Why an item stands where it does, and how its probability is made up.

import { h } from "../dom.js";
import { counted, percent, spaced, titleOf, words } from "../format.js";
import { waterfall } from "./waterfall.js";
import { cause, chanceName, ruleNotes, unknownNote } from "./wording.js";

// The groups of the ranker's features. Any other is shown by its own name.
const SIGNALS = new Map([
  ["base", "The same for every item"],
  ["taste", "Fit with this visitor's taste"],
  ["habits", "Fit with this visitor's habits"],
  ["steering", "Like what this visitor has just chosen"],
  ["neighbours", "Chosen by the same people"],
  ["sequence", "What others chose next"],
  ["content", "Alike in words and features"],
  ["search", "Match with the search"],
  ["basket", "In the same baskets"],
  ["repeats", "Had before"],
  ["fatigue", "Shown before in vain"],
  ["trend", "Chosen of late"],
  ["new", "Time in the catalogue"],
  ["popularity", "Popularity overall"],
  ["boost", "Boosts"],
]);
const FIELDS = new Map([
  ["deep", "deep part"], ["user_id", "this user"], ["item_id", "this item"],
  ["last_item", "latest item"], ["history_ratings", "liked items"], ["activity", "length of history"],
]);
const NAMED_TERMS = 8;

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** By how much each signal puts the item above the list's average, the largest first. */
function leads(model, item, list) {
  const found = new Map();
  for (const [{ why }, weight] of [[item, 1], ...list.map((one) => [one, -1 / list.length])]) {
    for (const [signal, value] of Object.entries(why.terms)) {
      const name = signal === "click" ? words(chanceName(model)) : (SIGNALS.get(signal) ?? words(signal));
      found.set(name, (found.get(name) ?? 0) + weight * value);
    }
  }
  return [...found].map(([name, value]) => ({ name, value })).sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
}

function standing(terms) {
  const lead = sum(terms.map(({ value }) => value));
  const [ahead, behind] = [1, -1].map((sign) => terms.find(({ value }) => sign * value >= 0.005)?.name);
  return [
    `Its score is ${Math.abs(lead).toFixed(2)} ${lead < 0 ? "below" : "above"} the list's average.`,
    ahead && ` It gains most on the others by “${ahead}”.`,
    behind && ` It loses most by “${behind}”.`,
  ];
}

const neighbours = (items, at) =>
  [at - 1, at + 1].filter((other) => items[other]).map((other) =>
    [` Place ${other + 1}, `, h("bdi", titleOf(items[other])), `, has ${items[other].score.toFixed(2)}.`]);

/** `item` has been ranked with `explain`, in `ranking` or alone. */
export function placeExplained(stage, item, { items, body }) {
  const at = items.indexOf(item);
  const terms = leads(stage.model, item, items);
  const notes = ruleNotes(item, body);
  const passedOver = at < 0 && items.some(({ score }) => score < item.score);
  return h("div.stack.tight",
    h("p.headline", h("strong", at < 0 ? "Not in the list" : `Place ${at + 1}`), " ", at >= 0 && cause(stage, item)),
    notes.length > 0 && h("p", `A rule acted on it: ${notes.join(", ")}.`),
    passedOver && h("p", "Its score would earn it a place. It is left out as seen before, or by an option or a rule."),
    body.order_by === "probability" && h("p", "This list is ordered by the chance alone, not by the score."),
    body.diversity && h("p", "Diversity lets an item pass higher scores if it is unlike those above it."),
    items.some((one) => one !== item) && [
      h("p", standing(terms)),
      waterfall("Its score against the list's average", terms.filter(({ value }) => Math.abs(value) >= 0.0005), "Against the average"),
    ],
    h("p.muted", `Its score is ${item.score.toFixed(2)}.`, at >= 0 && neighbours(items, at)));
}

const termName = (name) => words(name.split(" x ").map((field) => FIELDS.get(field) ?? spaced(field.replace(".", " "))).join(" × "));

/** From a reply of /explain. */
export function chanceExplained(model, { base, contributions, probability, unknown }) {
  const rest = contributions.slice(NAMED_TERMS);
  const terms = [
    { name: "Base", value: base, kind: "base" },
    ...contributions.slice(0, NAMED_TERMS).map(({ name, value }) => ({ name: termName(name), value })),
    ...(rest.length ? [{ name: counted(rest.length, "smaller term"), value: sum(rest.map(({ value }) => value)) }] : []),
  ];
  return [
    h("p.headline", h("strong", percent(probability)), ` ${chanceName(model)}, for this visitor`),
    waterfall("Contributions to the logit", terms, `Logit (${percent(probability)})`),
    h("p.muted.footnote", "These are the model's own terms, and they add up exactly. A × B is how two fields fit together. ",
      unknownNote(unknown)),
  ];
}
