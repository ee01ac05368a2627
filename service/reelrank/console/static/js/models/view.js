// Models: every version in the registry, newest first.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { Panel } from "../panel.js";
import { empty, intro } from "../parts.js";
import { canaryCard, clickScale } from "./click-rates.js";
import { versionCard } from "./version.js";

const CALL = { path: "models" };

export function modelsView() {
  const panel = new Panel();
  const curl = curlBox();

  function draw({ versions }) {
    const scale = clickScale(versions);
    curl.show(CALL);
    panel.show(
      versions.length
        ? h("div.stack", canaryCard(versions, scale), versions.toReversed().map((one) => versionCard(one, scale)))
        : empty("No versions", "The registry is empty. Fit one with reelrank-train fit."),
      curl.element);
  }

  return {
    title: "Models",
    element: h("div", intro("Models", "Every version in the registry, newest first."), panel.element),
    enter: () => panel.load((signal) => send(CALL, signal), draw),
  };
}
