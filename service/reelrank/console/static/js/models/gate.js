// The gate's verdict on a version, with how much worse each figure was allowed to be.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { table } from "../parts.js";
import { measureTitle, metricsTable } from "./metrics.js";

const ROWS = { new: "on new rows", live: "in live time", older: "on older rows" };
const exact = (value) => value.toFixed(4);

function outcome({ loss, allowance }) {
  if (loss <= 0) return "No worse";
  return h(loss <= allowance ? "span" : "span.beyond", `${exact(loss)} worse, ${loss <= allowance ? "within" : "beyond"} ${exact(allowance)}`);
}

const checksTable = (version, checks) =>
  table(`The gate's checks of ${version}`, ["Check", "This version", "Then active", "Against the allowance"], checks.map((check) =>
    [[measureTitle(check.measure), h("span.hint", ROWS[check.rows])], exact(check.candidate), exact(check.active), outcome(check)]));

export function gate({ version, verdict }) {
  if (!verdict) return h("p.muted", "None. Only retrained versions go through the gate.");
  const { reason, rows, compared_with, checks, figures } = verdict;
  return [
    h("p", reason),
    rows > 0 && h("p.muted", `Compared with ${compared_with} on ${counted(rows, "row")}. `,
      "A figure may be worse by an allowance: what chance and the difference between two fits account for."),
    checks.length ? checksTable(version, checks) : Object.keys(figures).length > 0 && metricsTable(`The gate's figures of ${version}`, figures),
  ];
}
