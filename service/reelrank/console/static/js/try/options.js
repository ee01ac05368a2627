// Order, diversity, filters, and the values of user and context features.

import { fill, h } from "../dom.js";
import { debounced } from "../parts.js";
import { fieldSet, filterField, valueField } from "./fields.js";
import { featuresOn } from "./items.js";

/** A disclosure around a set of fields, which says how many of them are in use. */
function group(title, features, field) {
  const fields = fieldSet(features, field);
  const inUse = h("span.badge.good", { hidden: true });
  const count = () => {
    const set = Object.keys(fields.value() ?? {}).length;
    [inUse.hidden, inUse.textContent] = [!set, `${set} set`];
  };
  return {
    element: features.length > 0 && h("details", { oninput: count }, h("summary", title, inUse), fields.element),
    value: fields.value,
  };
}

function controls(model, reset) {
  const filter = group("Filters", featuresOn(model, "item"), filterField);
  const context = group("Context", featuresOn(model, "context"), valueField);
  const user = group("User features", featuresOn(model, "user"), valueField);
  const order = h("select", h("option", { value: "" }, "Best match"), h("option", { value: "probability" }, "Highest chance"));
  const amount = h("span.amount", { "aria-hidden": "true" }, "0.0");
  const diversity = h("input", { type: "range", min: 0, max: 1, step: 0.1, value: 0,
    oninput: () => (amount.textContent = diversity.valueAsNumber.toFixed(1)) });
  return {
    elements: [
      h("div.toolbar", h("label", "Order", order), h("label", "Diversity", diversity, amount),
        h("button.quiet", { type: "button", "data-focus": "reset", onclick: reset }, "Reset")),
      h("div.groups", filter.element, context.element, user.element),
    ],
    overrides: () => ({ user: user.value(), context: context.value() }),
    options: () => ({ order_by: order.value || undefined, diversity: diversity.valueAsNumber || undefined, filter: filter.value() }),
  };
}

/** Returns {element, options()}: the options as /rank takes them, without those left at their defaults. */
export function optionsForm({ model, trial }, onChange) {
  const settle = debounced(onChange, 150);
  const element = h("div.options", { role: "group", "aria-label": "Ranking options", oninput: changed });
  let current;

  function changed() {
    trial.overrides = current.overrides();
    settle();
  }

  function build() {
    current = controls(model, () => {
      build();
      changed();
    });
    trial.overrides = {};
    fill(element, current.elements);
  }

  trial.on("restart", build);
  build();
  return { element, options: () => current.options() };
}
