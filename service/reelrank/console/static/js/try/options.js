// Order, diversity, filters, and the values of user and context features.

import { h } from "../dom.js";
import { debounced } from "../parts.js";
import { filterField, valueField } from "./fields.js";
import { featuresOn } from "./items.js";

const GROUPS = [
  { key: "filter", side: "item", title: "Filters", field: filterField },
  { key: "context", side: "context", title: "Context", field: valueField },
  { key: "user", side: "user", title: "User features", field: valueField },
];

function group(model, { key, side, title, field }) {
  const fields = featuresOn(model, side).map((feature) => [feature.name, field(feature)]);
  const inUse = h("span.badge.good", { hidden: true });
  return {
    key,
    element: fields.length > 0 &&
      h("details", h("summary", title, inUse), h("div.fields", fields.map(([, one]) => one.element))),
    values() {
      const given = fields.map(([name, one]) => [name, one.value()]).filter(([, value]) => value !== undefined);
      inUse.hidden = !given.length;
      inUse.textContent = `${given.length} set`;
      return given.length ? Object.fromEntries(given) : undefined;
    },
  };
}

/** `onChange` gets the options as /rank takes them, without those left at their defaults. */
export function optionsForm(model, onChange) {
  const groups = GROUPS.map((shape) => group(model, shape));
  const order = h("select", h("option", { value: "" }, "Best match"), h("option", { value: "probability" }, "Highest chance"));
  const diversity = h("input", { type: "range", min: 0, max: 1, step: 0.1, value: 0 });
  const amount = h("span.amount", { "aria-hidden": "true" }, "0.0");
  const reset = h("button.quiet", { type: "reset" }, "Reset");

  const changed = debounced(() => {
    amount.textContent = diversity.valueAsNumber.toFixed(1);
    onChange({
      order_by: order.value || undefined,
      diversity: diversity.valueAsNumber || undefined,
      ...Object.fromEntries(groups.map(({ key, values }) => [key, values()])),
    });
  }, 150);

  return h("form.options",
    { "aria-label": "Ranking options", oninput: changed, onreset: changed, onsubmit: (event) => event.preventDefault() },
    h("div.toolbar", h("label", "Order", order), h("label", "Diversity", diversity, amount), reset),
    h("div.groups", groups.map(({ element }) => element)));
}
