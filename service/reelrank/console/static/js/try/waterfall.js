// A sum as a waterfall: each bar starts where the one above ends, and the last is their total.

import { h } from "../dom.js";
import { signed } from "../format.js";

/** Each term is {name, value, kind}. Without a kind, its sign gives its colour. */
export function waterfall(label, terms, totalName) {
  let reached = 0;
  const steps = terms.map((term) => ({ ...term, from: reached, to: (reached += term.value) }));
  const rows = [...steps, { name: totalName, value: reached, from: 0, to: reached, kind: "total" }];
  const ends = [0, ...rows.map((row) => row.to)];
  const low = Math.min(...ends);
  const position = (value) => (value - low) / (Math.max(...ends) - low || 1);
  return h("table.waterfall", { "aria-label": label, "--zero": position(0) },
    h("tbody", rows.map(({ name, value, from, to, kind }) =>
      h(`tr.${kind ?? (value < 0 ? "lowers" : "raises")}`,
        h("th", { scope: "row" }, name),
        h("td.track", h("span", { "--from": position(Math.min(from, to)), "--to": position(Math.max(from, to)) })),
        h("td", signed(value))))));
}
