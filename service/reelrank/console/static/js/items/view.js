// Items: a search, and the page of the item that the address names.

import { send } from "../api.js";
import { fill, h } from "../dom.js";
import { Panel } from "../panel.js";
import { card, empty, intro } from "../parts.js";
import { catalogueSearch } from "../search.js";
import { itemLinks, itemPage } from "./page.js";

const SHOWN = 8;

export function itemsView() {
  const panel = new Panel(8);
  const page = h("div.item-page");
  let model;

  const open = (itemId) =>
    fill(page, itemId ? itemPage(model, itemId) : h("div.card", empty("Choose an item", "Its page shows what the service knows of it.")));

  function build(reply, itemId) {
    model = reply;
    const search = catalogueSearch(SHOWN, (items) => itemLinks(model, items));
    panel.show(h("div.workspace", card("Catalogue", search.elements), page));
    open(itemId);
  }

  return {
    title: "Items",
    element: h("div", intro("Items", "Look an item up, withdraw it, or offer it again."), panel.element),
    enter(itemId) {
      if (model) open(itemId);
      else panel.load((signal) => send({ path: "model" }, signal), (reply) => build(reply, itemId));
    },
  };
}
