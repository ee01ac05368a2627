// The editor of boosts, pins and caps. A rule is {field, title, element, value(), problem(earlier), idle(ranking, signal)}.
// `problem` says what keeps it from being sent after the `earlier` values of its field, and `idle` why it did nothing.

import { h, newId } from "../dom.js";
import { spaced, titleOf } from "../format.js";
import { itemPicker, lookUp } from "../search.js";
import { announce, conditionSet, numberInput } from "./fields.js";
import { overlap, periodField, whyNotNow } from "./period.js";
import { whyNotPinned } from "./pinning.js";

function boost(features, { filter, by, ...dates }) {
  const period = periodField(dates);
  const conditions = conditionSet(features, filter);
  const factor = numberInput("Factor", by, { min: 1e-9, max: 1e9, step: "any" });
  return {
    field: "boost",
    title: ["Boost ×", factor, h("span.muted", "Below 1 buries")],
    element: [conditions.element, period.element],
    value: () => ({ filter: conditions.value(), by: factor.valueAsNumber, ...period.value() }),
    problem() {
      if (factor.validity.rangeOverflow) return "The factor can be a billion at most.";
      if (!factor.validity.valid) return "The factor must be above 0. To hide items, use a filter.";
      return conditions.value() ? period.problem() : "Choose which items to boost.";
    },
    idle: ({ body }) => whyNotNow(period.value(), body),
  };
}

function pin(stage, { position, ...given }) {
  const period = periodField(given);
  const place = numberInput("Place", position, { min: 1 });
  const name = h("bdi.cause", given.item_id);
  let item_id = given.item_id?.toString();
  if (item_id !== undefined) lookUp(item_id).then((item) => item_id === item.item_id && (name.textContent = titleOf(item)));
  const picker = itemPicker("Find the item to pin", (item) => {
    item_id = item.item_id;
    name.textContent = titleOf(item);
    announce(name);
  });
  const value = () => ({ item_id, position: place.valueAsNumber, ...period.value() });
  return {
    field: "pin",
    title: ["Pin at place", place, name],
    element: [picker, period.element],
    value,
    problem(earlier) {
      if (!place.validity.valid) return "The place must be a whole number, from 1.";
      if (item_id === undefined) return "Find the item to pin.";
      const rivals = earlier.filter((one) => overlap(one, value()));
      if (rivals.some((one) => one.position === place.valueAsNumber)) return `Another pin has place ${place.value}.`;
      return rivals.some((one) => one.item_id === item_id) ? "Another pin has this item." : period.problem();
    },
    idle: (ranking, signal) => whyNotNow(value(), ranking.body) ?? whyNotPinned(stage.trial, value(), ranking, signal),
  };
}

function cap(name, most) {
  const limit = numberInput("Most items", most, { min: 1 });
  return {
    field: "max_per",
    title: ["At most", limit, `alike in ${spaced(name)}`],
    value: () => [name, limit.valueAsNumber],
    problem(earlier) {
      if (earlier.some(([other]) => other === name)) return `There is a limit by ${spaced(name)} already. Change that one, and remove this.`;
      return !limit.validity.valid && "The limit must be a whole number, from 1.";
    },
  };
}

/** Returns {element, value(), review(ranking)}. `given` and the value hold /rank's fields; a rule with a problem is left out. */
export function rulesField(stage, features, given) {
  const notes = new Map();
  const list = h("ul.rules", { oninput: check });
  let sound, reviewing;
  const valuesOf = (field) => sound.filter((rule) => rule.field === field).map((rule) => rule.value());

  function freePlace() {
    const taken = [...notes.keys()].filter(({ field }) => field === "pin").map((rule) => rule.value().position);
    let place = 1;
    while (taken.includes(place)) place++;
    return place;
  }

  const offers = new Map([
    ...features.map((one) => [`Boost by ${spaced(one.name)}`, () => boost([one], { by: 2 })]),
    ["Pin an item", () => pin(stage, { position: freePlace() })],
    ...features.filter(({ kind }) => !["text", "numeric", "date"].includes(kind)).map(({ name }) => [`Limit by ${spaced(name)}`, () => cap(name, 2)]),
  ]);
  const offer = h("select", { "aria-label": "Kind of rule" }, [...offers.keys()].map((name) => h("option", { value: name }, name)));

  function check() {
    sound = [];
    for (const [rule, { problem, idle }] of notes) {
      const found = rule.problem(valuesOf(rule.field));
      problem.textContent = found ? `${found} Until then, this rule does nothing.` : "";
      if (found) idle.textContent = "";
      else sound.push(rule);
    }
  }

  function add(rule) {
    const remove = () => {
      notes.delete(rule);
      offer.focus();
      row.remove();
      announce(list);
    };
    const [problem, idle, id] = [h("p.problem"), h("p.idle"), newId()];
    const row = h("li.stack.tight",
      h("div.inline", h("div.actions", rule.title), h("button.quiet", { onclick: remove }, "Remove")),
      rule.element,
      h("div", { id, role: "status" }, problem, idle));
    row.querySelector("input").setAttribute("aria-describedby", id);
    notes.set(rule, { problem, idle });
    list.append(row);
    return row;
  }

  function addChosen() {
    add(offers.get(offer.value)()).querySelector("input").focus();
    announce(list);
  }

  function review(ranking) {
    reviewing?.abort();
    const { signal } = (reviewing = new AbortController());
    sound.forEach(async (rule) => {
      // A server that does not answer is reported by the ranking.
      const reason = await Promise.resolve(rule.idle?.(ranking, signal)).catch(() => null);
      if (!signal.aborted && sound.includes(rule)) notes.get(rule).idle.textContent = reason ? `This does nothing here. ${reason}` : "";
    });
  }

  for (const one of given.boost ?? []) add(boost(features.filter(({ name }) => Object.hasOwn(one.filter, name)), one));
  for (const one of given.pin ?? []) add(pin(stage, one));
  for (const [name, most] of Object.entries(given.max_per ?? {})) add(cap(name, most));
  check();
  return {
    element: h("div.stack.tight.editor", list, h("div.inline.adding", offer, h("button", { onclick: addChosen }, "Add rule"))),
    review,
    value() {
      const [boosts, pins, caps] = ["boost", "pin", "max_per"].map(valuesOf);
      return {
        boost: boosts.length ? boosts : undefined,
        pin: pins.length ? pins : undefined,
        max_per: caps.length ? Object.fromEntries(caps) : undefined,
      };
    },
  };
}
