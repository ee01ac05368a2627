// A user's whole stored history: latest first, a page at a time, with a search.

import { fill, h } from "../dom.js";
import { count, day, titleOf, words } from "../format.js";
import { eventWords } from "./wording.js";

const PAGE = 10;

// As in the catalogue, case, accents and punctuation do not count: spiderman finds Spider-Man.
const wordsOf = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

function row(model, past) {
  const action = past.type === "rating" ? `Rated ${past.rating}` : words(eventWords(model, past.type).done);
  return h("li", h("bdi", titleOf(past)),
    h("span.muted", [action, past.timestamp > 0 && day(past.timestamp)]
      .filter(Boolean).join(" · ")));
}

export function historyList(model, history) {
  const input = h("input", { type: "search", "aria-label": "Search the history", placeholder: "Search the history" });
  const list = h("ul.history", { "aria-label": "Latest first" });
  const status = h("span.muted", { role: "status" });
  const [newer, older] = [["Newer", -PAGE], ["Older", PAGE]].map(([name, step]) =>
    h("button", { onclick: () => turnTo(start + step) }, name));
  let found, start;

  function turnTo(first) {
    if (first < 0 || (first > 0 && first >= found.length)) return;
    start = first;
    const page = found.slice(start, start + PAGE);
    fill(list, page.map((past) => row(model, past)));
    status.textContent = page.length ? `${count(start + 1)} to ${count(start + page.length)} of ${count(found.length)}` : "Nothing found";
    // A disabled button would drop the keyboard's focus.
    [newer.ariaDisabled, older.ariaDisabled] = [start === 0, start + PAGE >= found.length];
  }

  function search() {
    const wanted = wordsOf(input.value);
    const matches = (text) => wanted.every((word) => text.includes(word));
    found = history.filter((past) => matches(wordsOf(`${titleOf(past)} ${past.item_id}`).join(""))).reverse();
    turnTo(0);
  }

  input.addEventListener("input", search);
  search();
  const long = history.length > PAGE;
  return h("details",
    h("summary", `Stored history (${count(history.length)})`),
    h("div.stack.tight", long && input, list, long && h("div.actions", newer, older, status)));
}
