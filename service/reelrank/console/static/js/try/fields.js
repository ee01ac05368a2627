// An input for a feature of any kind. Each is {element, value()}, and an empty one gives undefined.

import { h, newId } from "../dom.js";
import { words } from "../format.js";

// Beyond this many values, typing beats choosing. /model lists more, so a shorter list is complete.
const FEW = 24;

const numberInput = (attributes) => h("input", { type: "number", step: "any", ...attributes });
const numberIn = (input) => (Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : undefined);
const hasFewValues = ({ examples }) => examples.length > 0 && examples.length <= FEW;
const labelled = ({ name }, ...controls) => h("label.field", words(name), controls);

function typed(feature, placeholder) {
  const list = h("datalist", { id: newId() }, feature.examples.map((value) => h("option", { value })));
  const input = h("input", { list: list.id, maxlength: 256, autocomplete: "off", placeholder });
  return { element: labelled(feature, input, list), value: () => input.value.trim() || undefined };
}

function range({ name }) {
  const [min, max] = ["from", "to"].map((end) => numberInput({ placeholder: end, "aria-label": `${words(name)} ${end}` }));
  return {
    element: h("fieldset", h("legend", words(name)), h("div.inline", min, max)),
    value: () => (min.value || max.value ? { min: numberIn(min), max: numberIn(max) } : undefined),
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
  if (feature.kind === "numeric") return range(feature);
  return hasFewValues(feature) ? chips(feature) : typed(feature, "any");
}

export function valueField(feature) {
  const placeholder = feature.side === "user" ? "as stored" : "not given";
  if (feature.kind === "numeric") {
    const input = numberInput({ placeholder });
    return { element: labelled(feature, input), value: () => numberIn(input) };
  }
  if (!hasFewValues(feature)) return typed(feature, placeholder);
  if (feature.kind === "list") return chips(feature);
  const select = h("select", h("option", { value: "" }, placeholder),
    feature.examples.map((value) => h("option", { value }, value)));
  return { element: labelled(feature, select), value: () => select.value || undefined };
}
