// Everything about a ranking that can be set: its purpose, its rules, and the visitor's own values.

import { fill, h } from "../dom.js";
import { day, featuresOn } from "../format.js";
import { card, debounced } from "../parts.js";
import { conditionSet, fieldSet, valueField } from "./fields.js";
import { purposeField } from "./purpose.js";
import { rulesField } from "./rules.js";
import { scenariosGroup } from "./scenarios.js";

const size = (value) => Object.keys(value ?? {}).length;

// An attribute's examples are only a sample of its values.
const asFeature = (one) => (one.kind === "boolean" ? { ...one, examples: ["true", "false"] } : { ...one, sampled: true });

/** A disclosure around a field, which says how many of its parts are in use. */
function group(title, field, used = size) {
  const badge = h("span.badge.good");
  const count = () => ([badge.hidden, badge.textContent] = [!used(field.value()), `${used(field.value())} set`]);
  count();
  return h("details", { oninput: count, open: !badge.hidden }, h("summary", title, badge), field.element);
}

function slider(title, given = 0) {
  const amount = h("span.amount", { "aria-hidden": "true" });
  const input = h("input", { type: "range", min: 0, max: 1, step: 0.1, value: given });
  // A stored value may lie between the steps.
  let value = given;
  const show = () => (amount.textContent = value.toLocaleString("en", { minimumFractionDigits: 1 }));
  input.addEventListener("input", () => {
    value = input.valueAsNumber;
    show();
  });
  show();
  return { element: h("label", title, input, amount), value: () => value || undefined };
}

/** The controls for the fields that a scenario may hold, filled with `given`. */
function rankingControls(stage, given) {
  const features = [...featuresOn(stage.model, "item"), ...stage.model.attributes.map(asFeature)];
  const [purpose, filter, rules] = [purposeField(stage, given), conditionSet(features, given.filter ?? {}), rulesField(features, given)];
  const [diversity, explore] = [slider("Diversity", given.diversity ?? 0), slider("Explore", given.explore ?? 0)];
  const order = h("select", h("option", { value: "" }, "Best match"),
    h("option", { value: "probability", selected: given.order_by === "probability" }, "Highest chance"));
  const seen = h("input", { type: "checkbox", checked: given.exclude_seen === false });

  function edited() {
    const { only_seen, ...decidesOrder } = purpose.value();
    order.disabled = size(decidesOrder) > 0;
    seen.disabled = Boolean(only_seen);
    // Leaving seen items out is the server's default, so only a scenario that spells it out does so here.
    const excludeSeen = seen.checked ? false : given.exclude_seen || undefined;
    return {
      exclude_seen: only_seen ? undefined : excludeSeen,
      order_by: (!order.disabled && order.value) || undefined,
      ...purpose.value(),
      filter: filter.value(),
      ...rules.value(),
      diversity: diversity.value(),
      explore: explore.value(),
    };
  }

  const shown = edited();
  const others = Object.fromEntries(Object.entries(given).filter(([name]) => !Object.hasOwn(shown, name)));
  const ruleCount = (value) => Object.values(value).reduce((sum, one) => sum + size(one), 0);
  return {
    purpose: purpose.element,
    tools: [h("label", "Order", order), diversity.element, explore.element],
    seen: h("label", seen, "Include seen items"),
    groups: [(features.length > 0 || shown.filter) && group("Filters", filter), group("Rules", rules, ruleCount)],
    note: size(others) > 0 && h("p.muted", "Also from the scenario: ", h("code", JSON.stringify(others))),
    value: () => ({ ...others, ...edited() }),
  };
}

function visitorControls(model) {
  const [context, user] = [["context", "Context"], ["user", "User features"]].map(([side, title]) => {
    const features = featuresOn(model, side);
    const fields = fieldSet(features, valueField);
    return { element: features.length > 0 && group(title, fields), value: fields.value };
  });
  // By today, the trends and recent purchases of an old log have faded to nothing.
  const then = h("input", { type: "checkbox" });
  return {
    clock: model.log_end > 0 && h("label", then, `As of the log's end, ${day(model.log_end)}`),
    groups: [context.element, user.element],
    value: () => ({ user: user.value(), context: context.value(), timestamp: then.checked ? model.log_end : undefined }),
  };
}

/** Returns {toolbar, editor, options()}: the options as /rank takes them, without those left at their defaults. */
export function optionsForm(stage, onChange) {
  const { model, trial } = stage;
  const settle = debounced(onChange, 150);
  const toolbar = h("div", { role: "group", "aria-label": "Ranking options", oninput: changed });
  const groups = h("div.groups", { oninput: changed });
  const options = () => ranking.value();
  const reset = h("button.quiet", { onclick: startOver }, "Reset");
  const scenarios = scenariosGroup(trial, options, load);
  let ranking, visitor;

  function changed() {
    trial.overrides = visitor.value();
    scenarios.showCurl();
    settle();
  }

  function build(given) {
    ranking = rankingControls(stage, given);
    fill(toolbar, ranking.purpose, h("div.toolbar", ranking.tools), h("div.toolbar", ranking.seen, visitor.clock, reset));
    fill(groups, ranking.groups, visitor.groups, scenarios.element, ranking.note);
  }

  function clear() {
    visitor = visitorControls(model);
    trial.overrides = {};
    build(model.full_of_repeats ? { exclude_seen: false } : {});
    scenarios.showCurl();
  }

  function startOver() {
    clear();
    changed();
  }

  function load(fields) {
    build(fields);
    changed();
  }

  trial.on("restart", clear);
  for (const topic of ["user", "entries"]) trial.on(topic, scenarios.showCurl);
  clear();
  return { toolbar, editor: card("Shape the list", groups), options };
}
