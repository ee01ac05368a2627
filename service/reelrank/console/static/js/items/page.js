// One item: its values, how it has been liked of late, what is like it, and whether it is on offer.

import { orMissing, path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { amount, day, titleOf, words } from "../format.js";
import { imageField, picture, unlistedNote } from "../images.js";
import { Panel } from "../panel.js";
import { card, confirmed, empty } from "../parts.js";
import { attributesOf, featureSummary, featuresOn, isFlag, valueText } from "../values.js";

const SIMILAR = 8;

export const itemLinks = (model, items) =>
  h("ul.items", items.map((item) =>
    h("li", h("div",
      h("a.title", { href: path`#items/${item.item_id}` }, h("bdi", titleOf(item))),
      item.withdrawn && [" ", h("span.badge.bad", "withdrawn")],
      h("p.muted.one-line", featureSummary(model, item))))));

function beside(name, value) {
  if (isFlag(value)) return String(value) === "true" ? "Yes" : "No";
  return value == null ? "–" : valueText(name, value);
}

const values = (title, pairs, none) =>
  h("div.stack.tight", h("h3.label", title), pairs.length
    ? h("dl", pairs.map(([name, value]) => [h("dt", words(name)), h("dd", beside(name, value))]))
    : h("p.muted", none));

function activityPlot({ as_of, likes_per_day }) {
  const rates = Object.entries(likes_per_day).reverse();
  const highest = Math.max(0, ...rates.map(([, rate]) => rate));
  if (highest < 0.001) return empty("Nothing of late", "Likes show here within seconds of their events.");
  const span = (name) => name.replace(/(\d+)([hd])/, (_, size, unit) => `${size} ${unit === "h" ? "hour" : "day"}${size > 1 ? "s" : ""}`);
  return [
    h("ol.activity", rates.map(([name, rate]) =>
      h("li", { "--share": rate / highest }, h("span", rate < 0.001 ? "0" : amount(Number(rate.toPrecision(2)))), h("span.muted", span(name))))),
    h("p.muted", "Likes per day, averaged over roughly the last 64 days, the last 16, and so on. Bars that rise to the right are a trend. ",
      `The count ends at the latest like of any item, on ${day(as_of)}.`),
  ];
}

/** `onSwitch` is called when the item has been withdrawn or offered again. */
export function itemPage(model, itemId, onSwitch) {
  const panel = new Panel(8);
  const curl = curlBox();
  const outcome = h("div", { role: "status" });
  const activityCall = { path: path`items/${itemId}/activity` };
  const similarCall = { path: path`items/${itemId}/similar?k=${SIMILAR}` };
  const switchCall = (withdrawn) =>
    ({ method: "PATCH", path: "items", scope: "write", body: { items: [{ item_id: itemId, withdrawn: !withdrawn }] } });

  async function switchOffer({ item, withdrawn }) {
    if (!withdrawn && !(await confirmed(`Withdraw ${titleOf(item)}? No ranking will hold it until it is offered again.`))) return;
    try {
      await send(switchCall(withdrawn));
      fill(outcome);
      load();
      onSwitch();
    } catch (error) {
      fill(outcome, h("p.notice.bad", error.message));
    }
  }

  function draw([activity, similar]) {
    if (!activity) {
      panel.show(h("div.card", empty("No such item", "Search the catalogue for it.")));
      return;
    }
    const { item, withdrawn } = activity;
    const image = { ...item, ...attributesOf(item) }[imageField(model)];
    const switchCurl = curlBox();
    switchCurl.show(switchCall(withdrawn));
    curl.show(activityCall, ...(withdrawn ? [] : [similarCall]));
    panel.show(h("div.stack",
      card(h("bdi", titleOf(item)),
        h("div.actions",
          h(withdrawn ? "span.badge.bad" : "span.badge.good", withdrawn ? "withdrawn" : "on offer"),
          h("span.muted", "Id ", h("code", item.item_id)),
          h("button.switch", { "data-focus": "switch", onclick: () => switchOffer(activity) }, withdrawn ? "Offer again" : "Withdraw")),
        outcome,
        picture(image) || unlistedNote([image]),
        h("div.columns.even",
          values("Features", featuresOn(model, "item").map(({ name }) => [name, item[name]]), "The model reads none."),
          values("Attributes", Object.entries(attributesOf(item)), "None. PATCH /items adds values for rules, such as stock.")),
        switchCurl.element),
      h("div.columns.even",
        card("Recent likes", activityPlot(activity)),
        card("Similar items", similar?.items.length
          ? itemLinks(model, similar.items)
          : h("p.muted", withdrawn ? "A withdrawn item has none." : "The catalogue has no other item."))),
      curl.element));
  }

  async function fetchAll(signal) {
    const activity = await send(activityCall, signal).catch(orMissing);
    return [activity, activity && !activity.withdrawn ? await send(similarCall, signal).catch(orMissing) : null];
  }

  const load = () => panel.load(fetchAll, draw);
  load();
  return panel.element;
}
