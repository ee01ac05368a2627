// Find items or users: as a card of results, or as suggestions to pick from.

import { path, send } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { counted, titleOf } from "./format.js";
import { Panel } from "./panel.js";
import { debounced, empty } from "./parts.js";

const SUGGESTED = 6;

const itemsCall = (query, k) => ({ path: path`items?query=${query}&k=${k}` });
const searchInput = (label) =>
  h("input", { type: "search", maxlength: 256, autocomplete: "off", "aria-label": label, placeholder: label });

/** Returns {elements, redraw()}. `list(items)` draws the results. An empty query gives the most popular. */
export function catalogueSearch(shown, list) {
  const input = searchInput("Search the catalogue");
  const status = h("p.label", { role: "status" });
  const results = new Panel(shown);
  const curl = curlBox();
  let found = null;

  const redraw = () => found && results.show(found.length ? list(found) : empty("Nothing found", "Try fewer words."));

  async function search() {
    const query = input.value.trim();
    const call = itemsCall(query, shown);
    found = null;
    curl.show(call);
    const error = await results.load((signal) => send(call, signal), ({ items }) => {
      found = items;
      const matches = items.length < shown ? counted(items.length, "result") : "Best results";
      status.textContent = query ? matches : "Most popular";
      redraw();
    });
    if (error) status.textContent = "";
  }

  input.addEventListener("input", debounced(search));
  search();
  return { elements: [input, status, results.element, curl.element], redraw };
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

/** A scenario names its items by id alone. One that cannot be looked up keeps its id. */
export const lookUp = (item_id) => send({ path: path`items/${item_id}` }).catch(() => ({ item_id }));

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
