// The feedback given so far, and saving it.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { card } from "../parts.js";
import { describe, featuresOn } from "../values.js";
import { feedbackControl } from "./feedback.js";
import { titleButton } from "./items.js";

function entryList(stage) {
  const contextFeatures = featuresOn(stage.model, "context");
  return h("ul.items", stage.trial.entries.reverse().map((entry, at) =>
    h("li",
      h("div", titleButton(stage, entry, `tried-${at}`), entry.context && h("p.muted", describe(entry.context, contextFeatures))),
      feedbackControl(stage, entry, `tried-${at}`, entry.type))));
}

export function triedCard(stage) {
  const { model, trial } = stage;
  const nounFor = (events) => (model.rating_range && events.every(({ type }) => type === "rating") ? "rating" : "event");
  const noun = nounFor([]);
  const body = h("div.stack");
  const outcome = h("div", { role: "status" });
  const curl = curlBox();
  const saveCall = () => ({ path: "events", scope: "write", body: { events: trial.events() } });
  let saving = false;

  async function save() {
    if (saving) return;
    const [call, { userId }] = [saveCall(), trial];
    saving = true;
    fill(outcome, h("p.muted", "Saving…"));
    try {
      await send(call);
      trial.saved(call.body.events);
      fill(outcome, h("p.notice.good", `Saved ${counted(call.body.events.length, nounFor(call.body.events))} for user ${userId}.`));
    } catch (error) {
      fill(outcome, h("p.notice.bad", `The save was not confirmed. ${error.message}`));
    } finally {
      saving = false;
    }
  }

  function draw() {
    fill(outcome);
    if (!trial.entries.length) {
      fill(body, h("p.muted", `Your ${noun}s change the ranking at once. Nothing is stored unless you save it.`));
      return;
    }
    const known = trial.userId !== null;
    if (known) curl.show(saveCall());
    fill(body,
      entryList(stage),
      h("p.muted", known
        ? `Not stored. Saving adds these to the history of user ${trial.userId}, and to the training log.`
        : "Not stored. To save these, load a user id: a known one or a new one."),
      h("div.actions",
        known && h("button.primary", { onclick: save, "data-focus": "save" }, "Save to history"),
        h("button", { onclick: () => trial.clear() }, "Clear")),
      known && curl.element);
  }

  trial.on("entries", draw);
  trial.on("user", draw);
  draw();
  return card(`Your ${noun}s`, body, outcome);
}
