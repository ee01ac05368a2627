// The dates between which a boost or a pin holds. They are in UTC, as the server reads a time without a zone.

import { h } from "../dom.js";

const DAY_MS = 86_400_000;
// From here up, the server reads a number as milliseconds.
const LARGEST_SECONDS = 1e11;
const isDay = (value) => /^\d{4}-\d\d-\d\d$/.test(value);

function milliseconds(value) {
  if (!Number.isNaN(Number(value))) return Number(value) * (value < LARGEST_SECONDS ? 1000 : 1);
  return Date.parse(isDay(value) || /(Z|[+-]\d\d:?\d\d)$/i.test(value) ? value : `${value}Z`);
}

/** As [start, end] in milliseconds. A day in `until` lasts to its end. */
const span = ({ from, until }) => [
  from == null ? -Infinity : milliseconds(from),
  until == null ? Infinity : milliseconds(until) + (isDay(until) ? DAY_MS : 0),
];

export function overlap(...rules) {
  const spans = rules.map(span);
  return Math.max(...spans.map(([start]) => start)) < Math.min(...spans.map(([, end]) => end));
}

/** Why a rule does not hold at the time of a request, if it does not. */
export function whyNotNow(rule, { timestamp }) {
  const [[start, end], now] = [span(rule), timestamp ? 1000 * timestamp : Date.now()];
  if (now < start) return "It has not started yet.";
  return now >= end ? "It has ended." : null;
}

/** A stored time stays as it was typed, unless it is changed here. */
function dateField(label, given) {
  const hasTime = given != null && !isDay(given);
  const shown = hasTime ? new Date(milliseconds(given)).toJSON()?.slice(0, 16) : given;
  const input = h("input", { type: hasTime ? "datetime-local" : "date", value: shown, max: hasTime ? "9999-12-31T23:59" : "9999-12-31" });
  return { input, element: h("label.field", label, input), value: () => (input.value === (shown ?? "") ? given : input.value) || undefined };
}

/** Returns {element, value(), problem()}. */
export function periodField(given) {
  const [from, until] = [dateField("From", given.from), dateField("Until", given.until)];
  const value = () => ({ from: from.value(), until: until.value() });
  return {
    element: h("details", { open: Boolean(given.from || given.until) },
      h("summary", "Dates (UTC)"), h("div.period", from.element, until.element)),
    value,
    problem() {
      if (![from, until].every(({ input }) => input.validity.valid)) return "Finish the date, or clear it.";
      return !overlap(value()) && "It must end after it starts.";
    },
  };
}
