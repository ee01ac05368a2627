// An input for a feature of any kind. Each is {element, value()}, and an empty one gives undefined.

import { h, newId } from "../dom.js";
import { words } from "../format.js";

// Beyond this many values, typing beats choosing. /model lists more, so a shorter list is complete.
const FEW = 24;

const amountInput = ({ kind }, attributes) =>
  h("input", { ...(kind === "date" ? { type: "date" } : { type: "number", step: "any" }), ...attributes });
const amountIn = (input) => (input.value ? (input.type === "date" ? input.value : input.valueAsNumber) : undefined);
const isAmount = ({ kind }) => kind === "numeric" || kind === "date";
const hasFewValues = ({ kind, examples }) => kind !== "text" && examples.length > 0 && examples.length <= FEW;
const labelled = ({ name }, ...controls) => h("label.field", words(name), controls);

function typed(feature, placeholder) {
  const list = h("datalist", { id: newId() }, feature.examples.map((value) => h("option", { value })));
  const input = h("input", { list: list.id, maxlength: 256, autocomplete: "off", placeholder });
  return { element: labelled(feature, input, list), value: () => input.value.trim() || undefined };
}

function range(feature) {
  const { name } = feature;
  const [min, max] = ["from", "to"].map((end) => amountInput(feature, { placeholder: end, "aria-label": `${words(name)} ${end}` }));
  return {
    element: h("fieldset", h("legend", words(name)), h("div.inline", min, max)),
    value: () => (min.value || max.value ? { min: amountIn(min), max: amountIn(max) } : undefined),
  };
}

function chips({ name, examples }) {
  const boxes = examples.map((value) => h("input", { type: "checkbox", value }));
  return {
    element: h("fieldset.wide", h("legend", words(name)),
      h("div.chips", boxes.map((box) => h("label", box, box.value)))),
    value() {
      const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
      return chosen.length ? chosen : undefined;
    },
  };
}

export function filterField(feature) {
  if (isAmount(feature)) return range(feature);
  return hasFewValues(feature) ? chips(feature) : typed(feature, "any");
}

export function valueField(feature) {
  const placeholder = feature.side === "user" ? "as stored" : "not given";
  if (isAmount(feature)) {
    const input = amountInput(feature, { placeholder });
    return { element: labelled(feature, input), value: () => amountIn(input) };
  }
  if (!hasFewValues(feature)) return typed(feature, placeholder);
  if (feature.kind === "list") return chips(feature);
  const select = h("select", h("option", { value: "" }, placeholder),
    feature.examples.map((value) => h("option", { value }, value)));
  return { element: labelled(feature, select), value: () => select.value || undefined };
}
