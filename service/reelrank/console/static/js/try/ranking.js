// The ranking, asked for again on every change.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { percent, titleOf, words } from "../format.js";
import { Panel } from "../panel.js";
import { card, empty, meter } from "../parts.js";
import { feedbackControl } from "./feedback.js";
import { chanceName, titleButton, unknownNote } from "./items.js";
import { changeSummary, movementBadge, slide } from "./movement.js";
import { optionsForm } from "./options.js";

const SHOWN = 10;

function reason({ because }, { rating_range }) {
  if (!because) return null;
  const rated = because.rating !== null;
  return h("p.muted", rated ? "Because you rated " : "Because you clicked ",
    h("bdi.cause", titleOf(because)), rated && ` ${because.rating}/${rating_range?.[1] ?? 5}`);
}

const row = (stage, item, at, before) =>
  h("li",
    h("span.place", h("span", { "aria-hidden": "true" }, at + 1), movementBadge(before, item, at)),
    h("div.what", titleButton(stage, item, `ranked-${at}`), reason(item, stage.model)),
    h("span.chance",
      h("span", percent(item.probability), h("span.unseen", ` ${chanceName(stage.model)}`)),
      meter(item.probability)),
    h("div.control", feedbackControl(stage, item, `ranked-${at}`)));

const legend = (model) =>
  h("p.legend.muted", h("span", "Select a title to see why"), h("span", { "aria-hidden": "true" }, words(chanceName(model))));

function footnotes({ degraded, unknown, model_version }, model) {
  return [
    degraded && h("p.notice.warn", "The store is down or refilling, so this ranking may miss recent history."),
    h("p.muted.footnote",
      "Best match weighs the chance with how likely an item is to be chosen at all. ",
      model.feedback === "positive" && "A log of clicks alone gives no true click rate. ",
      unknownNote(unknown),
      h("span.whole", `Version ${model_version}.`)),
  ];
}

/** `onChange` gets a few words on what moved. */
export function rankingCard(stage, onChange) {
  const { model, trial } = stage;
  const panel = new Panel(SHOWN);
  const status = h("p.muted.changes", { role: "status" });
  const curl = curlBox();
  let shown = null;

  function draw(reply) {
    const { items } = reply;
    const before = shown?.map((item) => item.item_id);
    const list = h("ol.ranking", items.map((item, at) => row(stage, item, at, before)));
    panel.show(
      items.length ? [legend(model), list] : empty("Nothing to rank", "No unseen item passes these filters."),
      footnotes(reply, model));
    if (before) {
      slide(list, before, items);
      status.textContent = changeSummary(before, items);
      onChange(status.textContent);
    }
    shown = items;
  }

  async function rank() {
    const call = { path: "rank", body: { ...trial.visit(), ...form.options(), k: SHOWN, explain: true } };
    curl.show(call);
    const error = await panel.load((signal) => send(call, signal), draw);
    if (error) status.textContent = "";
  }

  const form = optionsForm(stage, rank);
  trial.on("entries", rank);
  trial.on("user", rank);
  // Only the controls, so that a row which is sliding into its place goes on.
  trial.on("controls", () => panel.element.querySelectorAll(".control").forEach((cell, at) =>
    fill(cell, feedbackControl(stage, shown[at], `ranked-${at}`))));
  rank();
  const element = card("Recommended", status, form.element, panel.element, curl.element);
  element.classList.add("recommended");
  return element;
}
