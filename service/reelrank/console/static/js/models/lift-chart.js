// An experiment's lift over time, inside the band of its interval.

import { h, svg } from "../dom.js";
import { moment, signedPercent } from "../format.js";

// The first intervals are so wide that they would flatten the rest: show this many of the last one's widths.
const REACH = 1.5;

export function liftChart(allLooks) {
  const looks = allLooks.filter(({ lift }) => lift.estimate !== null);
  if (looks.length < 2) return null;
  const [first, last] = [looks[0], looks.at(-1)];
  const margin = REACH * (last.lift.high - last.lift.low);
  const ends = (name) => looks.map(({ lift }) => lift[name]);
  const low = Math.min(0, ...ends("estimate"), Math.max(Math.min(...ends("low")), last.lift.low - margin));
  const high = Math.max(0, ...ends("estimate"), Math.min(Math.max(...ends("high")), last.lift.high + margin));
  const y = (value) => (high - value) / (high - low || 1);
  const points = (name) => looks.map(({ at, lift }) => `${(at - first.at) / (last.at - first.at || 1)},${y(lift[name])}`);
  // A label too near to zero's would cover it.
  const ticks = [0, ...[low, high].filter((value) => Math.abs(y(value) - y(0)) > 0.12)];
  const description = `The lift went from ${signedPercent(first.lift.estimate)} to ${signedPercent(last.lift.estimate)}`;
  return h("figure.chart.lift",
    h("div.ticks", { "aria-hidden": "true" }, ticks.map((value) => h("span", { "--at": y(value) }, value ? signedPercent(value) : "0"))),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": description },
      svg("polygon", { points: [...points("high"), ...points("low").reverse()].join(" ") }),
      svg("line", { x2: 1, y1: y(0), y2: y(0) }),
      svg("polyline", { points: points("estimate").join(" ") })),
    h("div.spread.muted", h("span", moment(first.at)), h("span", moment(last.at))),
    h("figcaption.muted", "The lift and its interval. It holds however often you look; a verdict comes once it is clear of 0."));
}
