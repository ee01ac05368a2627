// The values of features and attributes, as people read them.

import { spaced, words } from "./format.js";

const MONEY = /(^|[\W_])(price|cost|msrp)($|[\W_])/i;
const LONGEST = 120;

const shortened = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text);

// Nobody reads or types an embedding.
export const featuresOn = (model, side) =>
  model.features.filter((feature) => feature.side === side && feature.kind !== "vector");

export const isMoney = (name) => MONEY.test(name);
/** A feature holds these as text, and an attribute as booleans. */
export const isFlag = (value) => [true, false, "true", "false"].includes(value);
export const holdsLinks = ({ examples }) => examples.some((one) => /^https?:\/\//i.test(one));
/** An item may have a feature that is named `attributes`, whose value is never an object. */
export const attributesOf = ({ attributes }) => (attributes?.constructor === Object ? attributes : {});

function flagText(name, value) {
  const said = spaced(name).replace(/^is /i, "");
  if (String(value) === "true") return said;
  return /^has /i.test(said) ? `has no ${said.slice(4)}` : `not ${said}`;
}

export function valueText(name, value) {
  if (isFlag(value)) return flagText(name, value);
  if (typeof value === "number" && isMoney(name)) return value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 });
  return [value].flat().join(", ");
}

const named = (name, value, sign) => `${isFlag(value) ? "" : `${words(name)}${sign}\u00a0`}${shortened(valueText(name, value))}`;

/** Items and users carry their features as further keys. */
const featureValues = (record, features) => features.map(({ name }) => [name, record[name]]).filter(([, value]) => value != null);

export const describe = (record, features) =>
  featureValues(record, features).map(([name, value]) => named(name, value, ":")).join(" · ");

/** One line on an item. A bare number says nothing, so it keeps its name. */
export function featureSummary(model, item) {
  const sold = Object.entries(attributesOf(item)).filter(([name, value]) => isFlag(value) || (isMoney(name) && value != null));
  return [...sold, ...featureValues(item, featuresOn(model, "item"))]
    .map(([name, value]) => (typeof value === "number" ? named(name, value, "") : shortened(valueText(name, value)))).join(" · ");
}
