// Find items or users: as a card of results, or as suggestions to pick from.

import { path, send } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { counted, titleOf } from "./format.js";
import { Panel } from "./panel.js";
import { debounced, empty } from "./parts.js";

const SUGGESTED = 6;

const itemsCall = (query, k) => ({ path: path`items?query=${query}&k=${k}` });
export const withdrawnCall = (query, k) => ({ path: path`items?withdrawn=true&query=${query}&k=${k}` });
export const searchInput = (label) =>
  h("input", { type: "search", maxlength: 256, autocomplete: "off", "aria-label": label, placeholder: label });

/**
 * Returns {elements, redraw(), refresh()}. `list(items)` draws the results. An empty query gives the most popular.
 * With `withdrawnToo`, a search also finds withdrawn items, and puts them first.
 */
export function catalogueSearch(shown, list, withdrawnToo = false) {
  const input = searchInput("Search the catalogue");
  const status = h("p.label", { role: "status" });
  const results = new Panel(shown);
  const curl = curlBox();
  let found = null;

  const redraw = () => found && results.show(found.length ? list(found) : empty("Nothing found", "Try fewer words."));

  async function search() {
    const query = input.value.trim();
    const calls = [...(withdrawnToo && query ? [withdrawnCall(query, shown)] : []), itemsCall(query, shown)];
    found = null;
    curl.show(...calls);
    const error = await results.load((signal) => Promise.all(calls.map((call) => send(call, signal))), (replies) => {
      found = replies.flatMap(({ items }) => items);
      const matches = found.length < shown ? counted(found.length, "result") : "Best results";
      status.textContent = query ? matches : "Most popular";
      redraw();
    });
    if (error) status.textContent = "";
  }

  input.addEventListener("input", debounced(search));
  search();
  return { elements: [input, status, results.element, curl.element], redraw, refresh: search };
}

/** Buttons for what is typed into `input`. `find(query, k, signal)` gives [name, choose] pairs. Returns {element, clear()}. */
export function suggestions(input, find) {
  const panel = new Panel(0);
  let typed = "";

  function clear() {
    typed = "";
    panel.cancel();
    panel.show();
  }

  const button = ([name, choose]) => {
    const pick = () => {
      input.focus();
      clear();
      choose();
    };
    return h("button", { type: "button", onclick: pick }, h("bdi", name));
  };
  const draw = (found) =>
    panel.show(found.length ? h("div.chips", { role: "group", "aria-label": "Suggestions" }, found.map(button)) : h("p.muted", "No match"));
  const search = debounced(() => (typed ? panel.load((signal) => find(typed, SUGGESTED, signal), draw) : clear()));
  input.addEventListener("input", (event) => {
    // Searching changes nothing in the form around it.
    event.stopPropagation();
    typed = input.value.trim();
    search();
  });
  clear();
  return { element: panel.element, clear };
}

/** A scenario names its items by id alone, and they may have been withdrawn. One that cannot be looked up keeps its id. */
export const lookUp = (item_id) => send({ path: path`items/${item_id}/activity` }).then(({ item }) => item, () => ({ item_id }));

export function itemPicker(label, choose) {
  const input = searchInput(label);
  const pick = (item) => {
    input.value = "";
    choose(item);
  };
  const found = suggestions(input, async (query, k, signal) =>
    (await send(itemsCall(query, k), signal)).items.map((item) => [titleOf(item), () => pick(item)]));
  return h("div.stack.tight", input, found.element);
}
