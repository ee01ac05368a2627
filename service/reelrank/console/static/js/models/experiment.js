// One experiment: its verdict in words, the lift over time, and both sides' figures over the same period.

import { h } from "../dom.js";
import { amount, count, moment, perCent, percent, signedPercent, spaced, words } from "../format.js";
import { table } from "../parts.js";
import { liftChart } from "./lift-chart.js";

const TONES = { better: "good", worse: "bad", "too early": "new" };

const measureName = (name) => (name === "positive" ? "likes" : spaced(name).replace(/\.value$/, " value"));
const interval = ({ low, high }) => `${signedPercent(low)} to ${signedPercent(high)}`;

function verdict({ treatment, control, goal, ended, results: { lift, note } }) {
  const opening = {
    better: `${treatment} is better than ${control}.`,
    worse: `${treatment} is worse than ${control}.`,
    "too early": ended ? "It ended before there was a verdict." : "It is too early to tell.",
  }[lift.verdict];
  if (lift.estimate === null) return [h("strong", opening), " ", note];
  return [
    h("strong", opening),
    ` The lift in ${measureName(goal)} is ${signedPercent(lift.estimate)}, with a 95% interval from ${interval(lift)}.`,
    !ended && lift.more_traffic !== null &&
      ` To confirm a lift of this size takes about ${amount(lift.more_traffic)} times the traffic so far, on top of it.`,
  ];
}

const side = ({ total, shown, rate }, name) => [
  amount(total),
  // A sum of money per item shown is no share.
  rate !== null && h("span.hint", name === "revenue" || name.endsWith(".value") ? `${amount(rate)} per item shown` : `${percent(rate, 1)} of ${count(shown)} shown`),
];

function sides({ id, kind, treatment, control, results }) {
  const rows = [["", results.measures], ...Object.entries(results.scenarios)].flatMap(([scenario, measures]) =>
    Object.entries(measures).map(([name, one]) => [
      [words(measureName(name)), scenario && h("span.hint", `in ${scenario}`)],
      side(one.treatment, name),
      side(one.control, name),
      one.lift.estimate === null ? "–" : [signedPercent(one.lift.estimate), h("span.hint", interval(one.lift))],
      [words(one.lift.verdict), one.note && h("span.hint", one.note)],
    ]));
  const names = kind === "canary" ? ["Canary", "Active"] : [treatment, control];
  return rows.length > 0 && table(`Both sides of experiment ${id}`, ["Measure", ...names, "Lift", "Verdict"], rows);
}

function period({ kind, started, ended, share, automatic }) {
  const since = started ? `from ${moment(started)}` : "over the experiment alone";
  return [
    `Both sides are counted ${since}${ended ? ` to ${moment(ended)}` : ""}`,
    share && (kind === "holdout" ? `${perCent(100 - share)} of users get the popular list` : `${perCent(share)} of users on the canary`),
    automatic && !ended && "retraining acts on the verdict",
  ].filter(Boolean).join(" · ");
}

export function experimentCard(experiment, model) {
  const { id, kind, treatment, control, ended, outcome, results } = experiment;
  const unserved = kind === "canary" && !ended && model.canary !== treatment && model.error;
  return h("details.card.entry.experiment", { open: !ended },
    h("summary", { "data-focus": `${id} ${outcome}` },
      h("div",
        h("h3", `${{ canary: "Canary ", holdout: "Holdout: " }[kind] ?? ""}${treatment} against ${control}`),
        h(`span.badge.${TONES[results.lift.verdict]}`, ended && results.lift.verdict === "too early" ? "no verdict" : results.lift.verdict),
        h("span.badge", outcome ?? "running"),
        h("p.muted", period(experiment)))),
    h("div.stack",
      unserved && h("p.notice.bad", "This server does not serve the canary."),
      h("p.verdict", results.summary?.replaceAll("`", "") ?? verdict(experiment)),
      liftChart(results.looks),
      sides(experiment)));
}
