// The ranking, asked for again on every change.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { percent, titleOf } from "../format.js";
import { Panel } from "../panel.js";
import { card, empty, meter } from "../parts.js";
import { feedbackControl } from "./feedback.js";
import { titleButton } from "./items.js";
import { changeSummary, movementBadge, slide } from "./movement.js";
import { optionsForm } from "./options.js";

const SHOWN = 10;

function reason({ because }) {
  if (!because) return null;
  const rated = because.rating !== null;
  return h("p.muted", rated ? "Because you rated " : "Because you clicked ",
    h("bdi.cause", titleOf(because)), rated && ` a\u00a0${because.rating}`);
}

const row = (stage, item, at, before) =>
  h("li",
    h("span.place", { "aria-hidden": "true" }, at + 1),
    h("div.what", titleButton(stage, item, `ranked-${at}`), movementBadge(before, item, at), reason(item)),
    h("span.chance", h("span", percent(item.probability), h("span.unseen", " click chance")), meter(item.probability)),
    feedbackControl(stage, item, `ranked-${at}`));

function footnotes({ degraded, unknown, model_version }, model) {
  const meaning = model.feedback === "positive"
    ? "Percentages compare items; a log of clicks alone gives no true click rate."
    : `Percentages are the chance of ${model.rating_range ? `a rating of ${model.click_threshold} or more` : "a click"}.`;
  return [
    degraded && h("p.notice.warn", "The store is down or refilling, so this ranking may miss recent history."),
    h("p.muted.footnote",
      `${meaning} Best match also weighs how likely an item is to be chosen at all. Select an item to see why. `,
      unknown.length > 0 && `Unknown to the model: ${unknown.join(", ")}. `,
      h("span.whole", `Version ${model_version}.`)),
  ];
}

/** `onChange` gets a few words on what moved. */
export function rankingCard(stage, onChange) {
  const { model, trial } = stage;
  const panel = new Panel(SHOWN);
  const status = h("p.muted.changes", { role: "status" });
  const curl = curlBox();
  let options = {};
  let before = null;

  function draw(reply) {
    const { items } = reply;
    const list = h("ol.ranking", items.map((item, at) => row(stage, item, at, before)));
    panel.show(items.length ? list : empty("Nothing to rank", "No unseen item passes these filters."), footnotes(reply, model));
    if (before) {
      slide(list, before, items);
      status.textContent = changeSummary(before, items);
      onChange(status.textContent);
    }
    before = items.map((item) => item.item_id);
  }

  function rank() {
    const call = { path: "rank", body: { ...trial.visit(), ...options, k: SHOWN, explain: true } };
    curl.show(call);
    panel.load((signal) => send(call, signal), draw);
  }

  const form = optionsForm(model, ({ user, context, ...others }) => {
    trial.overrides = { user, context };
    options = others;
    rank();
  });
  trial.on("entries", rank);
  trial.on("user", rank);
  rank();
  const element = card("Recommended", status, form, panel.element, curl.element);
  element.classList.add("recommended");
  return element;
}
