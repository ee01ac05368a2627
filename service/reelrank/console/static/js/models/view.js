// Models: every version in the registry, newest first.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { Panel } from "../panel.js";
import { empty, intro } from "../parts.js";
import { versionCard } from "./version.js";

const CALL = { path: "models" };

export function modelsView() {
  const panel = new Panel();
  const curl = curlBox();

  function draw({ versions }) {
    const clickScale = Math.min(1, 1.2 * Math.max(0, ...versions.map((one) => one.click_rate?.high ?? 0)));
    curl.show(CALL);
    panel.show(
      versions.length
        ? h("div.stack", versions.toReversed().map((summary) => versionCard(summary, clickScale)))
        : empty("No versions", "The registry is empty. Fit one with reelrank-train fit."),
      curl.element);
  }

  return {
    title: "Models",
    element: h("div", intro("Models", "Every version in the registry, newest first."), panel.element),
    enter: () => panel.load((signal) => send(CALL, signal), draw),
  };
}
