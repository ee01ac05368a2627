// Choose a user, and show what the store knows of them.

import { path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { Panel } from "../panel.js";
import { card } from "../parts.js";
import { suggestions } from "../search.js";
import { describe, featuresOn } from "../values.js";
import { historyList } from "./history.js";

const RANDOM = { path: "users?random=true&k=1" };

/** Asking for a user who does not exist would count as a refused request in Health. A search puts the exact id first. */
async function userOrNull(call, userId, signal) {
  const { users } = await send({ path: path`users?query=${userId}&k=1` }, signal);
  return users[0]?.user_id === userId ? send(call, signal) : null;
}

function profile(model, user) {
  if (!user) return h("p.muted", "No such user yet. Saving creates them.");
  const features = describe(user, featuresOn(model, "user"));
  return [
    features && h("p.muted", features),
    user.history.length ? historyList(model, user.history) : h("p.muted", "This user has no history yet."),
  ];
}

export function whoCard({ model, trial, restart }) {
  const input = h("input", { maxlength: 256, autocomplete: "off", autocapitalize: "off", spellcheck: "false",
    "aria-label": "User id", placeholder: "Search for a user id" });
  const panel = new Panel();
  const curl = curlBox();
  const found = suggestions(input, async (query, k, signal) => {
    const call = { path: path`users?query=${query}&k=${k}` };
    curl.show(call);
    return (await send(call, signal)).users.map(({ user_id }) => [user_id, () => trial.become(user_id)]);
  });
  panel.element.ariaLive = "polite";

  function load() {
    const { userId } = trial;
    input.value = userId ?? "";
    found.clear();
    if (userId === null) {
      panel.cancel();
      panel.show(h("p.muted", "A new visitor, of whom nothing is known."));
      curl.show(RANDOM);
      return;
    }
    const call = { path: path`users/${userId}` };
    curl.show(call);
    panel.load((signal) => userOrNull(call, userId, signal), (user) => {
      panel.show(profile(model, user));
      trial.remember(user?.history ?? []);
    });
  }

  const choose = (event) => {
    event.preventDefault();
    trial.become(input.value.trim() || null);
  };
  const pickAny = () =>
    panel.load((signal) => send(RANDOM, signal), ({ users }) =>
      (users.length ? trial.become(users[0].user_id) : panel.show(h("p.muted", "This version was fitted without users."))));
  trial.on("user", load);
  load();
  return card("Who is visiting",
    h("div.stack.tight",
      h("form.inline", { onsubmit: choose }, input, h("button", "Load")),
      found.element,
      h("div.actions",
        h("button", { onclick: pickAny }, "Random user"),
        h("button", { onclick: restart, "data-focus": "restart" }, "New visitor"))),
    panel.element, curl.element);
}
