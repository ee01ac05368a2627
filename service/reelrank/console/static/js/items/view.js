// Items: a search, the withdrawn items, and the page of the item that the address names.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { Panel } from "../panel.js";
import { card, empty, intro } from "../parts.js";
import { catalogueSearch, withdrawnCall } from "../search.js";
import { itemLinks, itemPage } from "./page.js";

const SHOWN = 8;
const SHOWN_WITHDRAWN = 50;

function withdrawnList(model) {
  const [panel, curl] = [new Panel(1), curlBox()];
  const call = withdrawnCall("", SHOWN_WITHDRAWN);
  const draw = ({ items }) =>
    panel.show(items.length ? itemLinks(model, items) : h("p.muted", "None. Every item is on offer."),
      items.length === SHOWN_WITHDRAWN && h("p.muted", `These are the first ${SHOWN_WITHDRAWN}. A search finds the others.`));
  const refresh = () => panel.load((signal) => send(call, signal), draw);
  curl.show(call);
  refresh();
  return { elements: [panel.element, curl.element], refresh };
}

export function itemsView() {
  const panel = new Panel(8);
  const page = h("div.item-page");
  let model, lists;

  const refresh = () => lists.forEach((list) => list.refresh());
  const open = (itemId) =>
    fill(page, itemId ? itemPage(model, itemId, refresh) : h("div.card", empty("Choose an item", "Its page shows what the service knows of it.")));

  function build(reply, itemId) {
    model = reply;
    lists = [catalogueSearch(SHOWN, (items) => itemLinks(model, items), true), withdrawnList(model)];
    panel.show(h("div.workspace", h("div.stack", card("Catalogue", lists[0].elements), card("Withdrawn items", lists[1].elements)), page));
    open(itemId);
  }

  return {
    title: "Items",
    element: h("div", intro("Items", "Look an item up, withdraw it, or offer it again."), panel.element),
    enter(itemId) {
      if (!model) return panel.load((signal) => send({ path: "model" }, signal), (reply) => build(reply, itemId));
      refresh();
      open(itemId);
    },
  };
}
