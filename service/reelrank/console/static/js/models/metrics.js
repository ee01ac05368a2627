// A version's figures as a table. Any figure or contender may be missing.

import { h } from "../dom.js";
import { count, percent, words } from "../format.js";
import { table } from "../parts.js";

export const decimal = (value) => value.toFixed(3);

const MEASURES = new Map([
  ["ndcg@10", ["NDCG@10", "higher is better", decimal]],
  ["recall@10", ["Recall@10", "higher is better", decimal]],
  ["coverage", ["Coverage", "of the catalogue", (share) => percent(share, 1)]],
  ["ndcg@10, no history", ["NDCG@10", "for new visitors", decimal]],
  ["ndcg@10, 1-4 rows", ["NDCG@10", "after 1 to 4 events", decimal]],
  ["ndcg@10, 5+ rows", ["NDCG@10", "after 5 or more", decimal]],
  ["auc", ["AUC", "higher is better", decimal]],
  ["log_loss", ["Log loss", "lower is better", decimal]],
  ["ece", ["Calibration error", "lower is better", decimal]],
  ["rmse", ["RMSE", "lower is better", decimal]],
  ["rows", ["Rows", "", count]],
  ["users", ["Users ranked", "", count]],
  ["moments", ["Rankings", "", count]],
]);

const contenderTitle = (name) => (name === "session_knn" ? "Session kNN" : words(name));
export const measureTitle = (name) => MEASURES.get(name)?.[0] ?? name;

/** `metrics` is by contender, then by measure. */
export function metricsTable(label, metrics) {
  const contenders = Object.values(metrics);
  const present = new Set(contenders.flatMap(Object.keys));
  const names = [...new Set([...MEASURES.keys(), ...present])].filter((name) => present.has(name));
  return table(label, ["Measure", ...Object.keys(metrics).map(contenderTitle)], names.map((name) => {
    const [title, hint, format] = MEASURES.get(name) ?? [name, "", decimal];
    return [
      [title, h("span.hint", hint)],
      ...contenders.map((figures) => (figures[name] == null ? "–" : format(figures[name]))),
    ];
  }));
}
