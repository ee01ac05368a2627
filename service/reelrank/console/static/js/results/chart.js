// One measure by day as bars, with the period before as a line.

import { h, svg } from "../dom.js";
import { daysBetween, daysText, shifted } from "./days.js";

const MOST_BARS = 100;

function sums({ from, rows }, measure, daysPerBar, bars) {
  const found = Array(bars).fill(0);
  for (const row of rows) found[Math.floor(daysBetween(from, row.day) / daysPerBar)] += measure.of(row);
  return found;
}

export function dayChart(reply, measure) {
  const days = daysBetween(reply.from, reply.to) + 1;
  // Whole weeks, so that no bar has more weekends than its neighbour.
  const daysPerBar = days <= MOST_BARS ? 1 : 7 * Math.ceil(days / 7 / MOST_BARS);
  const bars = Math.ceil(days / daysPerBar);
  const [now, before] = [reply, reply.previous].map((period) => sums(period, measure, daysPerBar, bars));
  const [low, high] = [Math.min(0, ...now, ...before), Math.max(0, ...now, ...before)];
  const y = (amount) => (high === low ? 1 : (high - amount) / (high - low));
  const daysOf = (at) => daysText(shifted(reply.from, at * daysPerBar), shifted(reply.from, Math.min(days, (at + 1) * daysPerBar) - 1));
  const bar = (amount, at) =>
    svg("rect", { x: at + 0.12, width: 0.76, y: Math.min(y(0), y(amount)), height: Math.abs(y(amount) - y(0)) },
      svg("title", {}, `${daysOf(at)}: ${measure.text(amount)}`));
  // A label too near to zero's would cover it.
  const ticks = [0, ...[low, high].filter((amount) => Math.abs(y(amount) - y(0)) > 0.12)];
  return h("figure.chart.days",
    h("div.ticks", { "aria-hidden": "true" }, ticks.map((amount) => h("span", { "--at": y(amount) }, amount.toLocaleString("en", { notation: "compact" })))),
    svg("svg", { viewBox: `0 0 ${bars} 1`, preserveAspectRatio: "none", role: "img", "aria-label": `${measure.title} by day` },
      now.map(bar),
      svg("polyline", { points: before.flatMap((amount, at) => [`${at},${y(amount)}`, `${at + 1},${y(amount)}`]).join(" ") })),
    h("div.spread.muted", h("span", daysText(reply.from)), h("span", daysText(reply.to))),
    h("figcaption.muted", daysPerBar > 1 && `A bar is ${daysPerBar} days. `, "The line is the period before."));
}
