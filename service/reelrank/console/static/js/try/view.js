// Try it. Its parts share a stage: the model's description, the trial, the latest ranking, and a way to inspect an item.

import { send } from "../api.js";
import { h } from "../dom.js";
import { Panel } from "../panel.js";
import { intro } from "../parts.js";
import { givingCard } from "./giving.js";
import { inspector } from "./inspector.js";
import { rankingCards } from "./ranking.js";
import { Trial } from "./trial.js";
import { triedCard } from "./tried.js";
import { whoCard } from "./who.js";
import { eventTypes } from "./wording.js";

function workspace(model) {
  const stage = { model, trial: new Trial(eventTypes(model)[0]), inspect: (item) => closeUp.open(item) };
  const closeUp = inspector(stage);
  // On a phone the ranking is below the fold, so its changes are announced at the screen's edge.
  const jump = h("button.primary.jump", { hidden: true, onclick: () => list.scrollIntoView() });
  const { list, editor } = rankingCards(stage, (change) => {
    jump.textContent = `${change} · see the ranking`;
    jump.hidden = false;
    closeUp.explain();
  });
  return h("div.workspace",
    h("div.stack", whoCard(stage), editor, givingCard(stage), triedCard(stage), jump),
    list,
    closeUp.element);
}

export function tryView() {
  const panel = new Panel(8);
  let built = false;
  return {
    title: "Try it",
    element: h("div", intro("Try it", "Tell the model what you like, and watch the ranking change."), panel.element),
    enter() {
      if (built) return;
      panel.load((signal) => send({ path: "model" }, signal), (model) => {
        built = true;
        panel.show(workspace(model));
      });
    },
  };
}
