// Health: this server's traffic and state.

import { h } from "../dom.js";
import { liveView } from "../live.js";
import { newcomersCard, problems, routesCard, servingCard, tiles, unknownCard } from "./sections.js";
import { Trend } from "./trend.js";

export function healthView() {
  const trend = new Trend();
  return liveView({
    title: "Health",
    summary: "Live traffic, summed over this server's workers.",
    calls: [{ path: "traffic" }, { path: "model" }],
    everyMs: 2000,
    draw(traffic, model) {
      trend.add(traffic);
      return h("div.stack",
        problems(model),
        tiles(traffic, model, trend),
        h("div.columns",
          h("div.stack", routesCard(traffic), servingCard(model)),
          h("div.stack", newcomersCard(traffic), unknownCard(traffic))));
    },
  });
}
