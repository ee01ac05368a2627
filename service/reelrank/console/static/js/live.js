// A view that asks again while it is on screen, and says so when what it shows has grown old.

import { send } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { Panel } from "./panel.js";
import { intro } from "./parts.js";

const INTERVAL_MS = 2000;
const OLD_MS = 5000;

/** `draw(...replies)` gives the content for the replies to `calls`. It is only called when they have changed. */
export function liveView({ title, summary, calls, draw }) {
  const panel = new Panel();
  const curl = curlBox();
  const pause = h("input", { type: "checkbox" });
  const age = h("p.notice.warn.age", { hidden: true });
  let timer, shown, answeredAt;
  // Without a key, asking again would only bring the prompt back.
  let declined = false;

  function markAge() {
    const waited = Date.now() - answeredAt;
    age.hidden = !shown || waited < OLD_MS;
    const cause = pause.checked ? "Updates are paused." : "The server has not answered since.";
    age.textContent = `These figures are ${count(waited / 1000)} s old. ${cause}`;
  }

  function show(replies) {
    const text = JSON.stringify(replies);
    if (text !== shown) panel.show(draw(...replies));
    [shown, answeredAt, declined] = [text, Date.now(), false];
    markAge();
  }

  async function refresh() {
    const error = await panel.load((signal) => Promise.all(calls.map((call) => send(call, signal))), show);
    if (!error) return;
    [shown, declined] = [null, error.status === 401];
    markAge();
  }

  function tick() {
    if (document.hidden) return;
    if (pause.checked || panel.busy) markAge();
    else if (!declined) refresh();
  }

  panel.element.classList.add("live");
  curl.show(...calls);
  return {
    title,
    element: h("div",
      h("div.spread", intro(title, summary), h("label.check", pause, "Pause updates")),
      age, panel.element, curl.element),
    enter() {
      timer = setInterval(tick, INTERVAL_MS);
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
