// The editor of boosts, pins and caps. A rule is {title, element, field, value()}.

import { h } from "../dom.js";
import { spaced, titleOf } from "../format.js";
import { itemPicker, lookUp } from "../search.js";
import { announce, conditionSet } from "./fields.js";

const number = (label, value, attributes) => h("input.number", { type: "number", "aria-label": label, value, ...attributes });
const numberIn = (input) => (input.value ? input.valueAsNumber : undefined);

function boost(features, { filter, by }) {
  const conditions = conditionSet(features, filter);
  const factor = number("Factor", by, { min: 0, step: "any" });
  return {
    field: "boost",
    title: ["Boost ×", factor, h("span.muted", "Below 1 buries")],
    element: conditions.element,
    value: () => conditions.value() && numberIn(factor) !== undefined && { filter: conditions.value(), by: numberIn(factor) },
  };
}

function pin({ position, ...given }) {
  const place = number("Place", position, { min: 1 });
  const name = h("bdi.cause", given.item_id);
  let { item_id } = given;
  if (item_id !== undefined) lookUp(item_id).then((item) => item_id === given.item_id && (name.textContent = titleOf(item)));
  const picker = itemPicker("Find the item to pin", (item) => {
    item_id = item.item_id;
    name.textContent = titleOf(item);
    announce(name);
  });
  return {
    field: "pin",
    title: ["Pin at place", place, name],
    element: picker,
    value: () => item_id !== undefined && numberIn(place) !== undefined && { item_id, position: numberIn(place) },
  };
}

function cap(name, most) {
  const limit = number("Most items", most, { min: 1 });
  return {
    field: "max_per",
    title: ["At most", limit, `alike in ${spaced(name)}`],
    value: () => numberIn(limit) !== undefined && [name, numberIn(limit)],
  };
}

/** Returns {element, value()}. `given` and the value hold /rank's fields; an unfinished rule is left out. */
export function rulesField(features, given) {
  const rules = new Set();
  const list = h("ul.rules");
  const offers = new Map([
    ...features.map((one) => [`Boost by ${spaced(one.name)}`, () => boost([one], { by: 2 })]),
    ["Pin an item", () => pin({ position: 1 })],
    ...features.filter(({ kind }) => !["text", "numeric", "date"].includes(kind)).map(({ name }) => [`Limit by ${spaced(name)}`, () => cap(name, 2)]),
  ]);
  const offer = h("select", { "aria-label": "Kind of rule" }, [...offers.keys()].map((name) => h("option", { value: name }, name)));

  function add(rule) {
    const remove = () => {
      rules.delete(rule);
      offer.focus();
      row.remove();
      announce(list);
    };
    const row = h("li.stack.tight",
      h("div.actions", rule.title, h("button.quiet", { onclick: remove }, "Remove")), rule.element);
    rules.add(rule);
    list.append(row);
    return row;
  }

  function addChosen() {
    add(offers.get(offer.value)()).querySelector("input").focus();
    announce(list);
  }

  for (const one of given.boost ?? []) add(boost(features.filter(({ name }) => Object.hasOwn(one.filter, name)), one));
  for (const one of given.pin ?? []) add(pin(one));
  for (const [name, most] of Object.entries(given.max_per ?? {})) add(cap(name, most));
  return {
    element: h("div.stack.tight.editor", list, h("div.inline.adding", offer, h("button", { onclick: addChosen }, "Add rule"))),
    value() {
      const finished = (field) => [...rules].filter((rule) => rule.field === field).map((rule) => rule.value()).filter(Boolean);
      const [boosts, pins, caps] = ["boost", "pin", "max_per"].map(finished);
      return {
        boost: boosts.length ? boosts : undefined,
        pin: pins.length ? pins : undefined,
        max_per: caps.length ? Object.fromEntries(caps) : undefined,
      };
    },
  };
}
