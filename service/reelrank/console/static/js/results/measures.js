// What is counted in a period. A measure is {title, of(figures), text(amount), isUnwanted}.

import { count, money, words } from "../format.js";

// From the first step of a purchase to the last. Other types follow, by their own names.
const TITLES = new Map([
  ["click", "Clicks"], ["view", "Views"], ["rating", "Ratings"], ["cart", "Carts"], ["purchase", "Purchases"], ["return", "Returns"],
]);

const ofType = (type) => ({
  title: TITLES.get(type) ?? words(type),
  of: ({ events }) => (Object.hasOwn(events, type) ? events[type] : 0),
  text: count,
  isUnwanted: type === "return",
});

/** Those that either period has, and money only if some event had a value. */
export function measuresIn({ total, previous }) {
  const totals = [total, previous.total];
  const types = totals.flatMap(({ events }) => Object.keys(events));
  return [
    { title: "Impressions", of: ({ impressions }) => impressions, text: count },
    ...[...new Set([...TITLES.keys(), ...types])].filter((type) => types.includes(type)).map(ofType),
    ...(totals.some(({ value, credited_value }) => value || credited_value)
      ? [{ title: "Value", of: ({ value }) => value, text: money }, { title: "Credited value", of: ({ credited_value }) => credited_value, text: money }]
      : []),
  ];
}
