// Turn /traffic's running totals into recent rates, and draw them.

import { svg } from "../dom.js";

const KEPT = 30;
// After a longer gap between replies, the earlier points are no longer recent.
const GAP_SECONDS = 20;

export const total = (routes, name) => routes.reduce((sum, route) => sum + route[name], 0);

export class Trend {
  /** Per interval between two replies: requests per second, and their mean time. */
  points = [];
  #last;

  add({ time, routes }) {
    const now = { time, requests: total(routes, "requests"), seconds: total(routes, "seconds") };
    const last = this.#last;
    this.#last = now;
    // Totals fall when the server restarts.
    if (!last || now.time <= last.time || now.time > last.time + GAP_SECONDS || now.requests < last.requests) {
      this.points = [];
      return;
    }
    const requests = now.requests - last.requests;
    const point = { rate: requests / (now.time - last.time), latency: requests && (now.seconds - last.seconds) / requests };
    this.points = [...this.points, point].slice(-KEPT);
  }
}

/** One bar per value, the newest at the right. */
export function sparkline(values) {
  const highest = Math.max(...values) || 1;
  return svg("svg", { class: "sparkline", viewBox: `0 0 ${KEPT} 30`, preserveAspectRatio: "none", "aria-hidden": "true" },
    values.map((value, at) => {
      const height = Math.max(0.6, (30 * value) / highest);
      return svg("rect", { x: KEPT - values.length + at, y: 30 - height, width: 0.7, height });
    }));
}
