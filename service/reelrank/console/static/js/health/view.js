// Health: asked for again every two seconds while it is on screen.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { Panel } from "../panel.js";
import { intro } from "../parts.js";
import { problems, routesCard, servingCard, tiles, unknownCard } from "./sections.js";
import { Trend } from "./trend.js";

const CALLS = [{ path: "traffic" }, { path: "model" }];
const INTERVAL_MS = 2000;

export function healthView() {
  const panel = new Panel();
  const curl = curlBox();
  const pause = h("input", { type: "checkbox" });
  const footer = h("div");
  let trend, timer;
  // Without a key, asking again would only bring the prompt back.
  let declined = false;

  function draw([traffic, model]) {
    declined = false;
    trend.add(traffic);
    curl.show(...CALLS);
    if (!footer.hasChildNodes()) fill(footer, curl.element);
    panel.show(h("div.stack",
      problems(model),
      tiles(traffic, model, trend),
      h("div.columns", routesCard(traffic), h("div.stack", unknownCard(traffic), servingCard(model)))));
  }

  async function refresh() {
    const error = await panel.load((signal) => Promise.all(CALLS.map((call) => send(call, signal))), draw);
    declined = error?.status === 401;
  }

  const tick = () => declined || document.hidden || pause.checked || panel.busy || refresh();
  panel.element.classList.add("live");
  return {
    title: "Health",
    element: h("div",
      h("div.spread", intro("Health", "Live traffic, summed over this server's workers."), h("label.check", pause, "Pause updates")),
      panel.element,
      footer),
    enter() {
      trend = new Trend();
      timer = setInterval(tick, INTERVAL_MS);
      refresh();
    },
    leave() {
      clearInterval(timer);
      panel.cancel();
    },
  };
}
