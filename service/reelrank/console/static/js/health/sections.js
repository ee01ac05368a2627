// The parts of the Health view, from /traffic and /model.

import { h } from "../dom.js";
import { count, counted, milliseconds, moment, percent, words } from "../format.js";
import { card, empty, meter, table } from "../parts.js";
import { sparkline, total } from "./trend.js";

const CONDITIONS = { ok: "good", refilling: "warn", down: "bad" };

const tile = (title, figure, note, chart) =>
  h("div.card.tile", h("h2.label", title), h("strong", figure), h("p.muted", note), chart);

function latency(recent, overall) {
  if (recent) return [milliseconds(recent), `${milliseconds(overall)} since the start`];
  return overall ? [milliseconds(overall), "Since the start"] : ["–", "No requests yet"];
}

export function tiles({ routes }, { store }, { points }) {
  const [requests, failed] = [total(routes, "requests"), total(routes, "failed")];
  const latest = points.at(-1);
  return h("div.tiles",
    tile("Requests / s", latest ? latest.rate.toFixed(1) : "…", `${count(requests)} since the start`,
      sparkline(points.map((point) => point.rate))),
    tile("Mean latency", ...latency(latest?.latency, total(routes, "seconds") / requests),
      sparkline(points.map((point) => point.latency))),
    tile("Failed requests", percent(failed / (requests || 1)),
      `${count(failed)} failed, ${count(total(routes, "degraded"))} degraded`),
    tile("Store", h(`span.condition.${CONDITIONS[store.condition]}`, store.condition === "ok" ? "OK" : words(store.condition)),
      `${words(store.kind)}; ${counted(store.backlog, "event")} to archive`));
}

export const problems = ({ error, store }) =>
  [error, store.error].map((text) => text && h("p.notice.bad", text));

export const routesCard = ({ routes }) =>
  card("Routes since the start", routes.length
    ? table("Requests by route", ["Route", "Requests", "Median", "p99", "4xx", "5xx"], routes.map((one) =>
        [h("code", one.route), count(one.requests), milliseconds(one.p50), milliseconds(one.p99),
          count(one.refused), count(one.failed)]))
    : empty("No requests yet", "Rank something under Try it, and it shows here."),
    routes.length > 0 && h("p.muted.footnote", "Medians and p99 are estimated from histogram buckets."));

export function unknownCard({ scored, unknown }) {
  const shares = Object.entries(unknown).map(([name, times]) => [name, times / scored]).sort((a, b) => b[1] - a[1]);
  return card("Unknown values",
    h("p.muted", `Share of rankings and predictions (${count(scored)} so far) with a value that the model has not seen.`),
    shares.length
      ? h("ul.shares", shares.map(([name, share]) => h("li", h("code", name), meter(share), percent(share))))
      : empty("None", "Every value so far was known."));
}

export function servingCard(model) {
  const facts = [
    ["Active", model.model_version],
    ["Canary", model.canary ? `${model.canary}, for ${model.canary_share}% of users` : "None"],
    ["Data read", moment(model.as_of)],
    ["Runs on", model.provider],
  ];
  return card("Serving", h("dl", facts.map(([name, value]) => [h("dt", name), h("dd", value)])));
}
