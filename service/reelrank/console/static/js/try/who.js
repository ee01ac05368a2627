// Choose a user, and show what the store knows of them.

import { orMissing, path, send } from "../api.js";
import { h } from "../dom.js";
import { count, titleOf } from "../format.js";
import { Panel } from "../panel.js";
import { card } from "../parts.js";
import { describe, featuresOn } from "./items.js";

const RECENT = 8;

function profile(model, user) {
  const features = describe(user, featuresOn(model, "user"));
  const latest = user.history.slice(-RECENT).reverse();
  return [
    features && h("p.muted", features),
    latest.length
      ? h("details",
          h("summary", `Stored history (${count(user.history.length)})`),
          h("ul.history", { "aria-label": "Latest first" }, latest.map((past) =>
            h("li", h("bdi", titleOf(past)), h("span.muted", past.rating === null ? "clicked" : `rated ${past.rating}`)))))
      : h("p.muted", "This user has no history yet."),
  ];
}

export function whoCard({ model, trial }) {
  const input = h("input", { maxlength: 256, autocomplete: "off", autocapitalize: "off", spellcheck: "false",
    "aria-label": "User id", placeholder: "User id" });
  const panel = new Panel();
  panel.element.ariaLive = "polite";

  function load() {
    const { userId } = trial;
    if (userId === null) {
      panel.cancel();
      panel.show(h("p.muted", "A new visitor. Or load a user from your data: the demo's are 1, 2, 3 and so on."));
      return;
    }
    panel.load(
      (signal) => send({ path: path`users/${userId}` }, signal).catch(orMissing),
      (user) => panel.show(user ? profile(model, user) : h("p.muted", "No such user yet. Saving creates them.")),
    );
  }

  const choose = (event) => {
    event.preventDefault();
    trial.become(input.value.trim() || null);
  };
  const startAfresh = () => {
    input.value = "";
    trial.clear();
    trial.become(null);
  };
  trial.on("user", load);
  load();
  return card("Who is visiting",
    h("form.inline", { onsubmit: choose },
      input, h("button", "Load"), h("button", { type: "button", onclick: startAfresh }, "New visitor")),
    panel.element);
}
