// Show the view that the address names. A view is {title, element, enter(subject), leave()}.
// The subject is what follows a slash, as in #items/31.

import { fill } from "./dom.js";
import { healthView } from "./health/view.js";
import { itemsView } from "./items/view.js";
import { forgetKeys, hasKeys, keyChanges } from "./keys.js";
import { modelsView } from "./models/view.js";
import { pageView } from "./page/view.js";
import { resultsView } from "./results/view.js";
import { tryView } from "./try/view.js";

const views = new Map([
  ["#try", tryView()],
  ["#page", pageView()],
  ["#items", itemsView()],
  ["#results", resultsView()],
  ["#models", modelsView()],
  ["#health", healthView()],
]);
let current;

function route() {
  const [, asked, subject] = location.hash.match(/^([^/]*)\/?(.*)$/);
  const name = views.has(asked) ? asked : "#try";
  current?.leave?.();
  current = views.get(name);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === name ? "page" : null;
  document.title = `${current.title} · reelrank`;
  fill(document.querySelector("main"), current.element);
  // Unlike decodeURIComponent, this takes a stray % as it is.
  current.enter(new URLSearchParams(`id=${subject}`).get("id"));
}

const forget = document.querySelector("#forget-keys");
const offerForgetting = () => (forget.hidden = !hasKeys());
forget.addEventListener("click", forgetKeys);
keyChanges.addEventListener("change", offerForgetting);
offerForgetting();

addEventListener("hashchange", () => {
  route();
  current.element.querySelector("h1").focus();
});
route();
