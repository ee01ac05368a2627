// Models: what serves, the experiments, how it came to be so, and every version in the registry.

import { h } from "../dom.js";
import { liveView } from "../live.js";
import { empty } from "../parts.js";
import { experimentCard } from "./experiment.js";
import { historyCard } from "./history.js";
import { runsCard } from "./runs.js";
import { versionCard } from "./version.js";

const heading = (title) => h("h2.part", title);

function problems({ versions, store_error }, { model_version, error }) {
  const named = versions.find((one) => one.role === "active")?.version;
  const instead = named && named !== model_version ? ` The registry names ${named}, which this server cannot load` : " This server cannot follow the registry";
  return [
    error && h("p.notice.bad", `${model_version} serves.${instead}: ${error}`),
    store_error && h("p.notice.warn", `Click rates are unavailable, and experiments show their last recorded results: ${store_error}`),
  ];
}

function draw(overview, model) {
  const { versions, experiments, history, store_error } = overview;
  const runningFirst = experiments.toReversed().sort((a, b) => Boolean(a.ended) - Boolean(b.ended));
  return h("div.stack",
    problems(overview, model),
    runsCard(overview),
    heading("Experiments"),
    experiments.length
      ? runningFirst.map((one) => experimentCard(one, model))
      : h("p.card.muted", "None yet. Start one with ", h("code", "reelrank models promote VERSION --share 10"),
          ", or compare with another system by sending its events with a ", h("code", "variant"), "."),
    heading("Versions"),
    versions.length
      ? versions.toReversed().map((one) => versionCard(one, model, Boolean(store_error)))
      : empty("No versions", "The registry is empty. Fit one with reelrank-train fit."),
    history.length > 0 && historyCard(history));
}

export const modelsView = () =>
  liveView({
    title: "Models",
    summary: "Retraining runs, experiments and versions, newest first.",
    calls: [{ path: "models" }, { path: "model" }],
    // A reply reads every manifest in the registry.
    everyMs: 5000,
    draw,
  });
