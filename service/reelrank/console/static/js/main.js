// Show the view that the address names. A view is {title, element, enter(), leave()}.

import { fill } from "./dom.js";
import { healthView } from "./health/view.js";
import { forgetKeys, hasKeys, keyChanges } from "./keys.js";
import { modelsView } from "./models/view.js";
import { tryView } from "./try/view.js";

const views = new Map([["#try", tryView()], ["#models", modelsView()], ["#health", healthView()]]);
let current;

function route() {
  const name = views.has(location.hash) ? location.hash : "#try";
  current?.leave?.();
  current = views.get(name);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === name ? "page" : null;
  document.title = `${current.title} · reelrank`;
  fill(document.querySelector("main"), current.element);
  current.enter();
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
