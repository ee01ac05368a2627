// Choose a user, and show what the store knows of them.

import { orMissing, path, send } from "../api.js";
import { h } from "../dom.js";
import { Panel } from "../panel.js";
import { card } from "../parts.js";
import { historyList } from "./history.js";
import { describe, featuresOn } from "./items.js";

function profile(model, user) {
  if (!user) return h("p.muted", "No such user yet. Saving creates them.");
  const features = describe(user, featuresOn(model, "user"));
  return [
    features && h("p.muted", features),
    user.history.length ? historyList(user.history) : h("p.muted", "This user has no history yet."),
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
      panel.show(h("p.muted", "A new visitor. Or load a user from your data."));
      return;
    }
    panel.load(
      (signal) => send({ path: path`users/${userId}` }, signal).catch(orMissing),
      (user) => {
        panel.show(profile(model, user));
        trial.remember(user?.history ?? []);
      },
    );
  }

  const choose = (event) => {
    event.preventDefault();
    trial.become(input.value.trim() || null);
  };
  const startAfresh = () => {
    input.value = "";
    trial.restart();
  };
  trial.on("user", load);
  load();
  return card("Who is visiting",
    h("form.inline", { onsubmit: choose },
      input, h("button", "Load"), h("button", { type: "button", onclick: startAfresh }, "New visitor")),
    panel.element);
}
