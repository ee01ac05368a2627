// The parts of the Health view, from /traffic and /model.

import { h } from "../dom.js";
import { count, counted, milliseconds, moment, perCent, percent, words } from "../format.js";
import { card, empty, meter, table, tile } from "../parts.js";
import { sparkline, total } from "./trend.js";

const CONDITIONS = { ok: "good", refilling: "warn", "read-only": "bad", down: "bad" };
const NEWCOMERS = new Map([["user_id", "New visitors"], ["item_id", "New items"]]);

function latency(recent, overall) {
  if (recent) return [milliseconds(recent), `${milliseconds(overall)} since the start`];
  return overall ? [milliseconds(overall), "Since the start"] : ["–", "No requests yet"];
}

export function tiles({ routes }, { store }, { points }) {
  const [requests, refused, failed, degraded] = ["requests", "refused", "failed", "degraded"].map((name) => total(routes, name));
  const latest = points.at(-1);
  return h("div.tiles",
    tile("Requests / s", latest ? latest.rate.toFixed(1) : "…", `${count(requests)} since the start`,
      sparkline(points.map((point) => point.rate))),
    tile("Mean latency", ...latency(latest?.latency, total(routes, "seconds") / requests),
      sparkline(points.map((point) => point.latency))),
    tile("Refused or failed", percent((refused + failed) / (requests || 1)),
      `${count(refused)} refused (4xx), ${count(failed)} failed (5xx)${degraded ? `. ${count(degraded)} more answered without the store` : ""}`),
    tile("Store", h(`span.condition.${CONDITIONS[store.condition]}`, store.condition === "ok" ? "OK" : words(store.condition)),
      `${words(store.kind)}; ${counted(store.backlog, "event")} to archive`));
}

export const problems = ({ error, store }) =>
  [error, store.error, store.lost_writes > 0 && `Redis has lost ${counted(store.lost_writes, "acknowledged write")} that could not be sent again.`]
    .map((text) => text && h("p.notice.bad", text));

export const routesCard = ({ routes }) =>
  card("Routes since the start", routes.length
    ? table("Requests by route", ["Route", "Requests", "Median", "p99", "Refused", "Failed"], routes.map((one) =>
        [h("code", one.route), count(one.requests), ...[one.p50, one.p99].map((time) => (time ? milliseconds(time) : "–")),
          count(one.refused), count(one.failed)]))
    : empty("No requests yet", "Rank something under Try it, and it shows here."),
    routes.length > 0 && h("p.muted.footnote", "Medians and p99 are estimated from histogram buckets. ",
      routes.some((one) => one.route === "other") && "Other is what was refused before it reached a route: for its key, size or path."));

const shareList = (shares) =>
  h("ul.shares", shares.map(([name, share]) => h("li", name, meter(share), percent(share))));

export const newcomersCard = ({ scored, unknown }) =>
  card("New since the fit",
    h("p.muted", `The share of rankings and predictions (${count(scored)} so far) with an id that the fit did not have. `,
      "This is no fault: they are served from their live events and features. A visitor without an id does not count as new."),
    shareList([...NEWCOMERS].map(([field, name]) => [h("span", name), (unknown[field] ?? 0) / (scored || 1)])));

export function unknownCard({ scored, unknown }) {
  const fields = Object.keys(unknown).filter((field) => !NEWCOMERS.has(field)).sort((a, b) => unknown[b] - unknown[a]);
  return card("Unknown values", fields.length
    ? [h("p.muted", "Share with a feature's value that the model has not seen. A high one suggests a client that spells it differently."),
        shareList(fields.map((field) => [h("code", field), unknown[field] / scored]))]
    : empty("None", "Every feature's value so far was known."));
}

export function servingCard(model) {
  const facts = [
    ["Active", model.model_version],
    ["Canary", model.canary ? `${model.canary}, for ${perCent(model.canary_share)} of users` : "None"],
    ["Data read", moment(model.as_of)],
    ["Runs on", model.provider],
  ];
  return card("Serving", h("dl", facts.map(([name, value]) => [h("dt", name), h("dd", value)])));
}
