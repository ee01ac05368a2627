// A version's figures as a table. Any figure or contender may be missing.

import { h } from "../dom.js";
import { count, percent, words } from "../format.js";
import { table } from "../parts.js";

export const decimal = (value) => value.toFixed(3);

const MEASURES = new Map([
  ["ndcg@10", ["NDCG@10", "higher is better", decimal]],
  ["recall@10", ["Recall@10", "higher is better", decimal]],
  ["coverage", ["Coverage", "of the catalogue", (share) => percent(share, 1)]],
  ["auc", ["AUC", "higher is better", decimal]],
  ["log_loss", ["Log loss", "lower is better", decimal]],
  ["ece", ["Calibration error", "lower is better", decimal]],
  ["rmse", ["RMSE", "lower is better", decimal]],
  ["rows", ["Rows", "", count]],
  ["users", ["Users ranked", "", count]],
]);

export const measureTitle = (name) => MEASURES.get(name)?.[0] ?? name;

/** `metrics` is by contender, then by measure. */
export function metricsTable(label, metrics) {
  const contenders = Object.values(metrics);
  const present = new Set(contenders.flatMap(Object.keys));
  const names = [...new Set([...MEASURES.keys(), ...present])].filter((name) => present.has(name));
  if (!names.length) return h("p.muted", "No figures: too few rows were held out.");
  return table(label, ["Measure", ...Object.keys(metrics).map(words)], names.map((name) => {
    const [title, hint, format] = MEASURES.get(name) ?? [name, "", decimal];
    return [
      [title, h("span.hint", hint)],
      ...contenders.map((figures) => (figures[name] == null ? "–" : format(figures[name]))),
    ];
  }));
}
