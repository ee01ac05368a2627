// One version: a line that opens into its figures, verdict and live click rate.

import { address, path } from "../api.js";
import { h } from "../dom.js";
import { counted, moment } from "../format.js";
import { hasKeys } from "../keys.js";
import { clickRate } from "./click-rates.js";
import { decimal, metricsTable } from "./metrics.js";

const section = (title, ...children) => h("div.stack", h("h3.label", title), children);

function gate(verdict) {
  if (!verdict) return h("p.muted", "None. Only retrained versions go through the gate.");
  return [
    h("p", verdict.reason),
    verdict.rows > 0 && h("p.muted", `Compared with ${verdict.compared_with} on ${counted(verdict.rows, "row")}.`),
    Object.keys(verdict.figures).length > 0 && metricsTable("The gate's figures", verdict.figures),
  ];
}

// The opener's keys reach a new tab only with rel="opener".
const reportLink = (version) =>
  h("a.button", {
    href: address(hasKeys() ? path`static/report.html?version=${version}` : path`models/${version}/report`),
    target: "_blank",
    rel: "opener",
  }, "Open the training report");

function headline({ version, role, share, verdict, error, model, as_of, counts, metrics }) {
  const glance = [["NDCG@10", metrics.model?.["ndcg@10"]], ["AUC", metrics.model?.auc]];
  const sizes = ["row", "user", "item"].map((noun) => counted(counts[`${noun}s`] ?? 0, noun));
  return h("summary",
    h("div",
      h("h2", version),
      role && h(role === "active" ? "span.badge.good" : "span.badge.new", `${role} · ${share}% of users`),
      verdict && h(verdict.passed ? "span.badge" : "span.badge.bad", verdict.passed ? "passed the gate" : "rejected"),
      error && h("span.badge.bad", "unreadable"),
      model && h("p.muted", [model, moment(as_of), ...sizes].join(" · "))),
    glance.map(([name, value]) => value != null && h("p.glance", h("span.label", name), decimal(value))));
}

export const versionCard = (summary, clickScale) =>
  h("details.card.version", { open: Boolean(summary.role) },
    headline(summary),
    summary.error
      ? h("p.notice.bad", summary.error)
      : h("div.columns",
          section("On held-out rows", metricsTable("Validation figures", summary.metrics),
            h("div.actions", reportLink(summary.version))),
          h("div.stack.loose",
            section("Live click rate", clickRate(summary.click_rate, clickScale)),
            section("Gate", gate(summary.verdict)))));
