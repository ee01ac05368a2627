// A view that asks again while it is on screen, and says so when what it shows has grown old.

import { send } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { Panel } from "./panel.js";
import { intro } from "./parts.js";

const TICK_MS = 1000;
// How late a reply may be before the last one counts as old.
const GRACE_MS = 3000;

/** Show the content, with the disclosures as the reader left them. */
function redraw(panel, content) {
  const summaries = (root) => [...root.querySelectorAll("summary[data-focus]")];
  const wasOpen = new Map(summaries(panel.element).map((one) => [one.dataset.focus, one.parentElement.open]));
  for (const one of summaries(content)) one.parentElement.open = wasOpen.get(one.dataset.focus) ?? one.parentElement.open;
  panel.show(content);
}

/** `draw(...replies)` gives the element for the replies to `calls`. It is only called when they have changed. */
export function liveView({ title, summary, calls, everyMs, draw }) {
  const panel = new Panel();
  const curl = curlBox();
  const pause = h("input", { type: "checkbox" });
  const age = h("p.notice.warn.age", { hidden: true });
  let timer, shown, askedAt, answeredAt;
  // Without a key, asking again would only bring the prompt back.
  let declined = false;

  function markAge() {
    const waited = Date.now() - answeredAt;
    age.hidden = !shown || waited < everyMs + GRACE_MS;
    const cause = pause.checked ? "Updates are paused." : "The server has not answered since.";
    age.textContent = `These figures are ${count(waited / 1000)} s old. ${cause}`;
  }

  function show(replies) {
    const text = JSON.stringify(replies);
    if (text !== shown) redraw(panel, draw(...replies));
    [shown, answeredAt, declined] = [text, Date.now(), false];
    markAge();
  }

  async function refresh() {
    askedAt = Date.now();
    const error = await panel.load((signal) => Promise.all(calls.map((call) => send(call, signal))), show);
    if (!error) return;
    [shown, declined] = [null, error.status === 401];
    markAge();
  }

  function tick() {
    if (document.hidden) return;
    if (pause.checked || panel.busy) markAge();
    else if (!declined && Date.now() - askedAt > everyMs - TICK_MS / 2) refresh();
  }

  panel.element.classList.add("live");
  curl.show(...calls);
  return {
    title,
    element: h("div",
      h("div.spread", intro(title, summary), h("label.check", pause, "Pause updates")),
      age, panel.element, curl.element),
    enter() {
      timer = setInterval(tick, TICK_MS);
      refresh();
    },
    leave() {
      clearInterval(timer);
      panel.cancel();
      panel.reset();
      [shown, age.hidden] = [null, true];
    },
  };
}
