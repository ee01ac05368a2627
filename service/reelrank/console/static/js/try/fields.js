// An input for a feature of any kind, filled with `given`. Each is {element, value()}; an empty one gives undefined.

import { fill, h, newId } from "../dom.js";
import { words } from "../format.js";
import { token } from "../parts.js";
import { valueText } from "../values.js";

// Beyond this many values, typing beats choosing. /model lists more, so a shorter list is complete.
const FEW = 24;

const amountInput = ({ kind }, attributes) =>
  h("input", { ...(kind === "date" ? { type: "date" } : { type: "number", step: "any" }), ...attributes });
const amountIn = (input) => (input.value ? (input.type === "date" ? input.value : input.valueAsNumber) : undefined);
const isAmount = ({ kind }) => kind === "numeric" || kind === "date";
const hasFewValues = ({ kind, examples, sampled }) => kind !== "text" && !sampled && examples.length > 0 && examples.length <= FEW;
const labelled = ({ name }, ...controls) => h("label.field", words(name), controls);
const listOf = (given) => [given ?? []].flat().map(String);
const orNothing = (values) => (values.length ? values : undefined);

/** For a control that changes without typing: its form hears of it like of any other. */
export const announce = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

export const numberInput = (label, value, attributes) =>
  h("input.number", { type: "number", required: true, "aria-label": label, value, ...attributes });

function suggesting({ examples }, attributes) {
  const list = h("datalist", { id: newId() }, examples.map((value) => h("option", { value })));
  return [h("input", { list: list.id, maxlength: 256, autocomplete: "off", ...attributes }), list];
}

function range(feature, given) {
  const name = words(feature.name);
  const [min, max] = [["from", given?.min], ["to", given?.max]].map(([end, value]) =>
    amountInput(feature, { value, placeholder: end, "aria-label": `${name} ${end}` }));
  return {
    element: h("fieldset", h("legend", name), h("div.inline", min, max)),
    value: () => (min.value || max.value ? { min: amountIn(min), max: amountIn(max) } : undefined),
  };
}

function chips({ name, examples }, given) {
  const boxes = [...new Set([...examples, ...listOf(given)])].map((value) =>
    h("input", { type: "checkbox", value, checked: listOf(given).includes(value) }));
  return {
    element: h("fieldset.wide", h("legend", words(name)), h("div.chips", boxes.map((box) => h("label", box, valueText(name, box.value))))),
    value: () => orNothing(boxes.filter((box) => box.checked).map((box) => box.value)),
  };
}

/**
 * Several of many values. What is typed counts at once, and becomes a chip on Enter or when picked from the list.
 * Not on leaving the field: the chip would push aside the button that is being pressed.
 */
function tokens(feature, given) {
  const chosen = new Set(listOf(given));
  const [input, list] = suggesting(feature, { "aria-label": words(feature.name), placeholder: "Type a value, then Enter" });
  const shown = h("div.chips");

  function draw() {
    fill(shown, [...chosen].map((value) =>
      token(value, () => {
        chosen.delete(value);
        input.focus();
        draw();
      })));
    announce(shown);
  }

  const typed = () => (input.value.trim() ? [input.value.trim()] : []);

  function keep() {
    for (const value of typed()) chosen.add(value);
    input.value = "";
    draw();
  }

  input.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && keep());
  input.addEventListener("input", ({ inputType }) => [undefined, "insertReplacementText"].includes(inputType) && keep());
  draw();
  return {
    element: h("fieldset", h("legend", words(feature.name)), input, list, shown),
    value: () => orNothing([...new Set([...chosen, ...typed()])]),
  };
}

const several = (feature, given) => (hasFewValues(feature) ? chips : tokens)(feature, given);

/** Several values, which an item must have or must not have. */
function membership(feature, given) {
  const values = several(feature, given?.not ?? given);
  const negated = h("input", { type: "checkbox", checked: given?.not !== undefined, "aria-label": `All but these: ${words(feature.name)}` });
  values.element.append(h("label.check", negated, "All but these"));
  return { element: values.element, value: () => values.value() && (negated.checked ? { not: values.value() } : values.value()) };
}

/** A stored value that no field can show. It stays as it is, or goes. */
export function verbatim({ name }, given) {
  let value = given;
  const element = h("div.chips.wide", token(`${name}: ${JSON.stringify(given)}`, () => {
    value = undefined;
    fill(element);
    announce(element);
  }));
  return { element, value: () => value };
}

function conditionField(feature, given) {
  const isValues = (condition) => condition?.constructor !== Object;
  const isBound = ([end, value]) =>
    ["min", "max"].includes(end) && (feature.kind === "date" ? /^\d{4}-\d\d-\d\d$/.test(value) : typeof value === "number");
  if (isAmount(feature)) {
    return (given === undefined || (!isValues(given) && Object.entries(given).every(isBound)) ? range : verbatim)(feature, given);
  }
  const fits = isValues(given) || (Object.keys(given).join() === "not" && isValues(given.not));
  return (fits ? membership : verbatim)(feature, given);
}

export function valueField(feature) {
  const placeholder = feature.side === "user" ? "as stored" : "not given";
  if (feature.kind === "list") return several(feature);
  if (isAmount(feature)) {
    const input = amountInput(feature, { placeholder });
    return { element: labelled(feature, input), value: () => amountIn(input) };
  }
  if (!hasFewValues(feature)) {
    const [input, list] = suggesting(feature, { placeholder });
    return { element: labelled(feature, input, list), value: () => input.value.trim() || undefined };
  }
  const select = h("select", h("option", { value: "" }, placeholder),
    feature.examples.map((value) => h("option", { value }, valueText(feature.name, value))));
  return { element: labelled(feature, select), value: () => select.value || undefined };
}

/** A field for each feature. The value is by name, and leaves the empty ones out. */
export function fieldSet(features, field, given = {}) {
  const fields = features.map((feature) => [feature.name, field(feature, new Map(Object.entries(given)).get(feature.name))]);
  return {
    element: h("div.fields", fields.map(([, one]) => one.element)),
    value() {
      const filled = fields.map(([name, one]) => [name, one.value()]).filter(([, value]) => value !== undefined);
      return filled.length ? Object.fromEntries(filled) : undefined;
    },
  };
}

/** The fields of a filter. It may name what is no feature, such as `item_id`. */
export function conditionSet(features, given = {}) {
  const others = Object.keys(given).filter((name) => !features.some((feature) => feature.name === name));
  return fieldSet([...features, ...others.map((name) => ({ name, kind: "categorical", examples: [] }))], conditionField, given);
}
