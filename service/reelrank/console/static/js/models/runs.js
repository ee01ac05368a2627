// The last retraining runs, newest first.

import { h } from "../dom.js";
import { count, counted, moment } from "../format.js";
import { card } from "../parts.js";

const IN_VIEW = 5;
const TONES = new Map([
  ["promoted", ".good"], ["canary", ".good"], ["running", ".new"], ["held", ".new"],
  ["rejected", ".bad"], ["bad data", ".bad"], ["failed", ".bad"], ["killed", ".bad"],
]);

const duration = (seconds) => (seconds < 120 ? `${count(seconds)} s` : `${count(seconds / 60)} min`);

const list = (runs) =>
  h("ol.changes-made", runs.map(({ started, ended, outcome, version, reason }) =>
    h("li",
      h("span.muted", moment(started), ended && h("span.hint", `took ${duration(ended - started)}`)),
      h("div", h(`span.badge${TONES.get(outcome) ?? ""}`, outcome), " ", version, reason && h("p.muted.reason", reason)))));

export function runsCard({ runs, held, needs_attention }) {
  const newest = runs.toReversed();
  const older = newest.slice(IN_VIEW);
  return card("Retraining runs",
    needs_attention && h("p.notice.bad", "Retraining needs attention. The reason is below."),
    held && h("p.notice.warn", h("span", "After a rollback, new versions wait until you run ", h("code", "reelrank models promote VERSION"), ".")),
    runs.length ? list(newest.slice(0, IN_VIEW)) : h("p.muted", "None yet. Schedule ", h("code", "reelrank-train retrain"), " to learn from new events."),
    older.length > 0 && h("details", h("summary", { "data-focus": "older runs" }, counted(older.length, "earlier run")), list(older)));
}
