// One version: a line that opens into its figures, verdict and live click rate.

import { address, path } from "../api.js";
import { h } from "../dom.js";
import { count, counted, moment, perCent, percent } from "../format.js";
import { hasKeys } from "../keys.js";
import { gate } from "./gate.js";
import { decimal, metricsTable } from "./metrics.js";

const section = (title, ...children) => h("div.stack.tight", h("h4.label", title), children);

function clickRate(live, unavailable) {
  if (unavailable) return h("p.muted", "Unavailable while the store is down.");
  if (!live) return h("p.muted", "None yet. Send impressions and clicks to /events with their ranking's request_id.");
  const { rate, low, high, clicks, shown } = live;
  return [
    h("p.headline", h("strong", percent(rate, 1)), ` ${counted(clicks, "click")} on ${count(shown)} shown`),
    h("p.muted", `95% interval: ${percent(low, 1)} to ${percent(high, 1)}. It covers this version's whole life; only an experiment compares two.`),
  ];
}

function figures({ version, metrics: { model, most_liked }, replay, against_rules }) {
  if (!model) return section("Validation", h("p.muted", "No figures: the fit had no log, or too few rows to hold any out."));
  return [
    against_rules && section("In live time",
      h("p.against-rules", against_rules),
      metricsTable(`Live-time figures of ${version}`, replay),
      h("p.muted", "The end of the log, replayed in order. A ranking knows the events before it, and is judged by the next visit alone.")),
    section("With no live events",
      metricsTable(`Validation figures of ${version}`, { model, ...(most_liked && { most_liked }) }),
      h("p.muted", "One ranking per user, judged by all their held-out likes. Compare figures only within a table: ",
        "each version holds out other rows, and the gate or an experiment compares two."),
      h("div.actions", reportLink(version))),
  ];
}

// The opener's keys reach a new tab only with rel="opener".
const reportLink = (version) =>
  h("a.button", {
    href: address(hasKeys() ? path`static/report.html?version=${version}` : path`models/${version}/report`),
    target: "_blank",
    rel: "opener",
    "data-focus": `report ${version}`,
  }, "Open the training report");

/** As [tone, words]. What the server says that it serves counts, whatever the registry wants. */
function standing({ version, role }, { model_version, canary, canary_share, error }) {
  if (version === canary) return ["new", `canary · ${perCent(canary_share)} of users`];
  if (version === model_version) {
    return ["good", `${role === "active" ? "active" : "still serving"} · ${perCent(100 - canary_share)} of users`];
  }
  if (!role) return null;
  return error ? ["bad", `named ${role}, but not serving`] : ["new", `named ${role}, loading`];
}

function headline({ version, verdict, error, model, as_of, counts, metrics, replay }, badge) {
  const [ranked, name] = replay.model ? [replay, "Live-time NDCG@10"] : [metrics, "NDCG@10"];
  const glance = [[name, ranked.model?.["ndcg@10"]], ["AUC", metrics.model?.auc]];
  const sizes = ["row", "user", "item"].map((noun) => counted(counts[`${noun}s`] ?? 0, noun));
  return h("summary", { "data-focus": `${version} ${badge?.[0]}` },
    h("div",
      h("h3", version),
      badge && h(`span.badge.${badge[0]}`, badge[1]),
      verdict && h(verdict.passed ? "span.badge" : "span.badge.bad", verdict.passed ? "passed the gate" : "rejected"),
      error && h("span.badge.bad", "unreadable"),
      model && h("p.muted", [model, moment(as_of), ...sizes].join(" · "))),
    glance.map(([name, value]) => value != null && h("p.glance", h("span.label", name), decimal(value))));
}

export function versionCard(summary, served, storeIsDown) {
  const { version, error, click_rate } = summary;
  const badge = standing(summary, served);
  return h("details.card.entry.version", { open: Boolean(badge) },
    headline(summary, badge),
    error
      ? h("p.notice.bad", error)
      : h("div.columns.even",
          figures(summary),
          section("Click rate in service", clickRate(click_rate, storeIsDown)),
          section("Gate", gate(summary))));
}
