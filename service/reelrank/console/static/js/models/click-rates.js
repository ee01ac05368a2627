// Live click rates. `scale` is the rate at an interval's right edge, the same for all so that they compare.

import { h } from "../dom.js";
import { count, counted, percent } from "../format.js";
import { card } from "../parts.js";

export const clickScale = (versions) => Math.min(1, 1.2 * Math.max(0, ...versions.map((one) => one.click_rate?.high ?? 0)));

export function clickRate(live, scale) {
  if (!live) return h("p.muted", "None yet. Send impressions and clicks to /events with their ranking's request_id.");
  const { rate, low, high, clicks, shown } = live;
  return [
    h("p.headline", h("strong", percent(rate, 1)), ` ${counted(clicks, "click")} on ${count(shown)} shown`),
    h("div.interval", { "aria-hidden": "true", "--from": low / scale, "--to": high / scale, "--at": rate / scale }),
    h("p.muted", `95% interval: ${percent(low, 1)} to ${percent(high, 1)}`),
  ];
}

/** The two that serve, one above the other. Nothing without a canary. */
export function canaryCard(versions, scale) {
  const pair = ["canary", "active"].map((role) => versions.find((one) => one.role === role));
  return pair.every(Boolean) && card("Canary against active", pair.map(({ role, version, click_rate }) =>
    h("div.contender",
      h("div", h("h3.label", role), h("p", version)),
      h("div.stack", clickRate(click_rate, scale)))));
}
