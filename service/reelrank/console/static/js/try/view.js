// Try it. Its parts share a stage: the model's description, the trial, the latest ranking, and what any part may ask for.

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

function workspace(stage) {
  const closeUp = inspector(stage);
  stage.inspect = closeUp.open;
  // On a phone the ranking is further down, so its changes are told where the events are given.
  const jump = h("button.jump", { onclick: () => list.scrollIntoView() }, "See the ranking");
  const { list, editor } = rankingCards(stage, (change) => {
    jump.textContent = `${change} · see the ranking`;
    closeUp.explain();
  });
  return h("div.workspace",
    h("div.stack", whoCard(stage), editor, givingCard(stage), jump, triedCard(stage)),
    list,
    closeUp.element);
}

export function tryView() {
  const panel = new Panel(8);
  let stage, element;

  /** Everything is built anew, so nothing of the last visitor can stay. */
  function start(model) {
    stage = { model, trial: new Trial(eventTypes(model)[0]), restart: () => start(stage.model) };
    element = workspace(stage);
    panel.show(element);
  }

  /** The catalogue, the model and the user may all have changed while another view was open. */
  function resume(model) {
    stage.model = model;
    panel.show(element);
    stage.trial.resume();
  }

  return {
    title: "Try it",
    element: h("div", intro("Try it", "Tell the model what you like, and watch the ranking change."), panel.element),
    enter: () => panel.load((signal) => send({ path: "model" }, signal), (model) => (stage ? resume : start)(model)),
  };
}
