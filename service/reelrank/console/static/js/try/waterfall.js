// An explanation as a waterfall: each bar starts where the one above ends, and the last is their sum.

import { h } from "../dom.js";
import { counted, percent, signed, words } from "../format.js";

const NAMED = 8;

const PLAIN = new Map([["deep", "deep part"], ["user_id", "this user"], ["item_id", "this item"]]);

const termName = (name) =>
  words(name.split(" x ").map((field) => PLAIN.get(field) ?? field.replace(".", " ")).join(" × "));

function steps({ base, contributions }) {
  const rest = contributions.slice(NAMED);
  const terms = [
    { name: "Base", value: base, kind: "base" },
    ...contributions.slice(0, NAMED).map(({ name, value }) => ({ name: termName(name), value })),
  ];
  if (rest.length) {
    terms.push({ name: counted(rest.length, "smaller term"), value: rest.reduce((sum, { value }) => sum + value, 0) });
  }
  let reached = 0;
  return terms.map((term) => ({ ...term, from: reached, to: (reached += term.value) }));
}

export function waterfall(explanation) {
  const { logit, probability } = explanation;
  const total = { name: `Logit (${percent(probability)})`, value: logit, from: 0, to: logit, kind: "total" };
  const rows = [...steps(explanation), total];
  const ends = [0, ...rows.map((row) => row.to)];
  const low = Math.min(...ends);
  const position = (value) => (value - low) / (Math.max(...ends) - low || 1);
  return h("table.waterfall", { "aria-label": "Contributions to the logit", "--zero": position(0) },
    h("tbody", rows.map(({ name, value, from, to, kind }) =>
      h(`tr.${kind ?? (value < 0 ? "lowers" : "raises")}`,
        h("th", { scope: "row" }, name),
        h("td.track", h("span", { "--from": position(Math.min(from, to)), "--to": position(Math.max(from, to)) })),
        h("td", signed(value))))));
}
