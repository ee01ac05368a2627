// Find items to rate. An empty query lists the most popular.

import { path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { Panel } from "../panel.js";
import { card, debounced, empty } from "../parts.js";
import { itemList } from "./items.js";

const SHOWN = 5;

export function searchCard(stage) {
  const input = h("input", { type: "search", maxlength: 256, autocomplete: "off",
    "aria-label": "Search the catalogue", placeholder: "Search the catalogue" });
  const status = h("p.label", { role: "status" });
  const results = new Panel(SHOWN);
  const curl = curlBox();
  let found = null;

  const draw = () =>
    results.show(found.length ? itemList(stage, found, "found") : empty("Nothing found", "Try fewer words."));

  async function search() {
    const query = input.value.trim();
    const call = { path: path`items?query=${query}&k=${SHOWN}` };
    found = null;
    curl.show(call);
    const error = await results.load((signal) => send(call, signal), ({ items }) => {
      found = items;
      const matches = items.length < SHOWN ? counted(items.length, "result") : "Best results";
      status.textContent = query ? matches : "Most popular";
      draw();
    });
    if (error) status.textContent = "";
  }

  input.addEventListener("input", debounced(search));
  stage.trial.on("controls", () => found && draw());
  search();
  return card(stage.model.rating_range ? "Rate a few" : "Choose a few", input, status, results.element, curl.element);
}
