// Page: a storefront's shelves for one visitor, from one call.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { imageField, unlistedNote } from "../images.js";
import { Panel } from "../panel.js";
import { card, empty, intro } from "../parts.js";
import { Trial } from "../try/trial.js";
import { whoCard } from "../try/who.js";
import { offers, priceField, shelfCard } from "./shelves.js";

/** Returns {element, show(model, scenarios)}. */
function storefront(firstModel) {
  const trial = new Trial();
  const [panel, curl, choices] = [new Panel(), curlBox(), h("div.chips")];
  // The names of the chosen shelves, from the top of the page.
  let chosen, model, scenarios;

  function draw(asked, names, { shelves, degraded }) {
    const links = names.image ? shelves.flatMap(({ items }) => items.map((item) => item.fields[names.image])) : [];
    panel.show(h("div.stack",
      degraded && h("p.notice.warn", "The store is down or refilling, so this page may miss recent history."),
      shelves.map((shelf) => shelfCard(asked[shelf.shelf], shelf, scenarios, names)),
      !shelves.length && h("div.card", empty("No shelves", "Choose some, or load a user who has a history.")),
      unlistedNote(links)));
  }

  function load() {
    const all = offers(model, scenarios);
    const asked = chosen.flatMap((name) => all.filter((offer) => offer.name === name));
    const names = { image: imageField(model), price: priceField(model) };
    const fields = Object.values(names).filter(Boolean);
    const shelves = asked.map(({ shelf }) => ({ ...shelf, fields: fields.length ? fields : undefined }));
    const call = { path: "page", body: { ...trial.visit(), shelves } };
    curl.show(call);
    panel.load((signal) => (shelves.length ? send(call, signal) : { shelves }), (reply) => draw(asked, names, reply));
  }

  function choice({ name }) {
    const toggle = ({ target }) => {
      chosen = target.checked ? [...chosen, name] : chosen.filter((other) => other !== name);
      load();
    };
    return h("label", h("input", { type: "checkbox", checked: chosen.includes(name), onchange: toggle }), name);
  }

  trial.on("user", load);
  return {
    element: h("div.workspace",
      h("div.stack",
        whoCard({ model: firstModel, trial, restart: () => trial.become(null) }),
        card("Shelves", choices, h("p.muted", "A shelf that you add goes last. Earlier shelves choose first, and no item stands on two."))),
      h("div", panel.element, curl.element)),
    show(...replies) {
      [model, scenarios] = replies;
      const all = offers(model, scenarios);
      chosen ??= all.filter(({ usual }) => usual).map(({ name }) => name);
      fill(choices, all.map(choice));
      trial.resume();
    },
  };
}

export function pageView() {
  const panel = new Panel(8);
  let page;
  const fetchAll = (signal) => Promise.all(["model", "scenarios"].map((path) => send({ path }, signal)));
  return {
    title: "Page",
    element: h("div", intro("Page", "A page of shelves, as one visitor would get it."), panel.element),
    enter: () =>
      panel.load(fetchAll, ([model, { scenarios }]) => {
        page ??= storefront(model);
        page.show(model, scenarios);
        panel.show(page.element);
      }),
  };
}
