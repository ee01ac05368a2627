// What the ranking is for. Some purposes have a subject, such as a basket, which a storefront sends with each request.

import { fill, h, newId } from "../dom.js";
import { titleOf } from "../format.js";
import { token } from "../parts.js";
import { itemPicker, lookUp, searchInput } from "../search.js";
import { announce } from "./fields.js";
import { isShop } from "./wording.js";

/** A subject is {element, value()}. */
function pickedItems(label, given = []) {
  const items = new Map(given.map((id) => [String(id), { item_id: String(id) }]));
  const chips = h("div.chips");
  const draw = () => fill(chips, [...items.values()].map((item) => token(titleOf(item), () => change(() => items.delete(item.item_id)))));
  const picker = itemPicker(label, (item) => change(() => items.set(item.item_id, item)));

  function change(action) {
    action();
    picker.querySelector("input").focus();
    draw();
    announce(chips);
  }

  for (const item of items.values()) lookUp(item.item_id).then(({ title }) => (item.title = title) && draw());
  draw();
  return { element: [picker, chips], value: () => (items.size ? [...items.keys()] : undefined) };
}

function searchText(given) {
  const input = searchInput("What the visitor searches for");
  input.value = given ?? "";
  return { element: input, value: () => input.value.trim() || undefined };
}

// `field` is the request's field that asks for it, with either a fixed `value` or a `subject`'s.
const purposes = (model) => [
  { title: "For you" },
  { title: "Trending", field: "order_by", value: "trending" },
  { title: "Search", field: "query", subject: searchText, lacking: ["No search yet", "Type a few words above."] },
  { title: "Similar items", field: "similar_to", subject: (given) => pickedItems("Add an item to match", given),
    lacking: ["No item yet", "Add one above to see what is like it."] },
  { title: "Basket", field: "goes_with", subject: (given) => pickedItems("Add an item to the basket", given),
    lacking: ["The basket is empty", "Add an item above to see what goes with it."] },
  { title: isShop(model) ? "Buy it again" : "Seen before", field: "only_seen", value: true },
];

/**
 * `given` holds /rank's fields. Returns {element, value(), perRequest(), lacking()}: the fields for the ranking,
 * the one of them that a scenario leaves to each request, and what to say while the subject is empty.
 */
export function purposeField(model, given) {
  const all = purposes(model);
  const name = newId();
  const editor = h("div.stack.tight.subject");
  const kept = h("input", { type: "checkbox" });
  let chosen, subject;

  function choose(purpose, stored) {
    [chosen, subject, kept.checked] = [purpose, purpose.subject?.(stored), Boolean(stored)];
    fill(editor, subject && [subject.element, h("label.check", kept, "Keep this when saving a scenario")]);
    announce(editor);
  }

  const first = all.find(({ field, value }) => (value ? given[field] === value : given[field]?.length)) ?? all[0];
  const radios = all.map((one) =>
    h("label", h("input", { type: "radio", name, checked: one === first, onchange: () => choose(one) }), one.title));
  choose(first, given[first.field]);
  return {
    element: h("div", h("div.chips.purposes", { role: "radiogroup", "aria-label": "Purpose" }, radios), editor),
    value: () => (chosen.field ? { [chosen.field]: chosen.value ?? subject.value() } : {}),
    perRequest: () => (subject && !(kept.checked && subject.value()) ? chosen.field : undefined),
    lacking: () => subject && !subject.value() && chosen.lacking,
  };
}
