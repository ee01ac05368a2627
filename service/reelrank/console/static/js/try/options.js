// Everything about a ranking that can be set: its purpose, its rules, and the visitor's own values.

import { fill, h } from "../dom.js";
import { day } from "../format.js";
import { card, debounced } from "../parts.js";
import { featuresOn, holdsLinks } from "../values.js";
import { conditionSet, fieldSet, numberInput, valueField, verbatim } from "./fields.js";
import { purposeField } from "./purpose.js";
import { rulesField } from "./rules.js";
import { scenariosGroup } from "./scenarios.js";

// What /rank gives when `k` is left out.
const USUAL_LENGTH = 10;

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

function lengthField(given) {
  const problem = h("span.problem", { role: "status" });
  const check = () => (problem.textContent = input.validity.valid ? "" : "A whole number, from 1");
  const input = numberInput("Length", given ?? USUAL_LENGTH, { min: 1, oninput: check });
  const isSet = () => input.validity.valid && (given !== undefined || input.valueAsNumber !== USUAL_LENGTH);
  return { element: [h("label", "Length", input), problem], value: () => (isSet() ? input.valueAsNumber : undefined) };
}

const itemValues = (model) => [...featuresOn(model, "item"), ...model.attributes.map(asFeature)].filter((one) => !holdsLinks(one));

/** The controls for the fields that a scenario may hold, filled with `given`. */
function rankingControls(stage, given) {
  const features = itemValues(stage.model);
  const [purpose, filter, rules] = [purposeField(stage.model, given), conditionSet(features, given.filter ?? {}), rulesField(stage, features, given)];
  const [length, diversity, explore] = [lengthField(given.k), slider("Diversity", given.diversity ?? 0), slider("Explore", given.explore ?? 0)];
  const order = h("select", h("option", { value: "" }, "Best match"),
    h("option", { value: "probability", selected: given.order_by === "probability" }, "Highest chance"));
  // With candidates or a search, the server keeps seen items in unless it is told otherwise.
  const seenByDefault = () => Boolean(given.candidates) || "query" in purpose.value();
  // A scenario may hold a list of the types that count as seen. It stays until the box is touched.
  let excludeSeen = given.exclude_seen ?? undefined;
  const seen = h("input", { type: "checkbox", oninput: () => (excludeSeen = seen.checked === seenByDefault() ? undefined : !seen.checked) });

  function edited() {
    const { only_seen, ...decidesOrder } = purpose.value();
    order.disabled = size(decidesOrder) > 0;
    [seen.disabled, seen.checked] = [Boolean(only_seen), excludeSeen === undefined ? seenByDefault() : !excludeSeen];
    return {
      k: length.value(),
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
  const others = fieldSet(Object.keys(given).filter((name) => !Object.hasOwn(shown, name)).map((name) => ({ name })), verbatim, given);
  const ruleCount = (value) => Object.values(value).reduce((sum, one) => sum + size(one), 0);
  return {
    purpose,
    rules,
    offered: JSON.stringify(features),
    tools: [h("label", "Order", order), diversity.element, explore.element, length.element],
    seen: h("label", seen, "Include seen items"),
    groups: [
      (features.length > 0 || shown.filter) && group("Filters", filter),
      group("Rules", rules, ruleCount),
      others.value() && group("Also from the scenario", others),
    ],
    value: () => ({ ...others.value(), ...edited() }),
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
    returnToToday: () => (then.checked = false),
    value: () => ({ user: user.value(), context: context.value(), timestamp: then.checked ? model.log_end : undefined }),
  };
}

/** Returns {toolbar, editor, options(), lacking(), review(ranking)}. The options are the fields of /rank that are set. */
export function optionsForm(stage, onChange) {
  const { trial } = stage;
  const settle = debounced(onChange, 150);
  const toolbar = h("div", { role: "group", "aria-label": "Ranking options", oninput: changed });
  const groups = h("div.groups", { oninput: changed });
  const reset = h("button.quiet", { onclick: startOver }, "Reset");
  let ranking, visitor;

  const scenarios = scenariosGroup(trial, {
    options: () => ranking.value(),
    perRequest: () => ranking.purpose.perRequest(),
    firstProblem: () => [toolbar, groups].map((part) => part.querySelector(".problem:not(:empty)")).find(Boolean),
    showAsServed,
    load(fields) {
      build(fields);
      showAsServed();
    },
  });

  function changed() {
    trial.overrides = visitor.value();
    scenarios.edited();
    settle();
  }

  /** A scenario is served by today's clock, so that is how it is shown. */
  function showAsServed() {
    visitor.returnToToday();
    changed();
  }

  function build(given) {
    ranking = rankingControls(stage, given);
    fill(toolbar, ranking.purpose.element, h("div.toolbar", ranking.tools), h("div.toolbar", ranking.seen, visitor.clock, reset));
    fill(groups, ranking.groups, visitor.groups, scenarios.element);
  }

  function clear() {
    visitor = visitorControls(stage.model);
    build({});
  }

  function startOver() {
    clear();
    changed();
  }

  for (const topic of ["user", "entries"]) trial.on(topic, scenarios.showCurl);
  trial.on("resume", () => ranking.offered !== JSON.stringify(itemValues(stage.model)) && build(JSON.parse(JSON.stringify(ranking.value()))));
  clear();
  scenarios.showCurl();
  return {
    toolbar,
    editor: card("Shape the list", groups),
    options() {
      // A scenario's `for_each` and `count` make shelves of a page, and /rank gives one list.
      const { k = USUAL_LENGTH, for_each, count, ...rest } = ranking.value();
      return { ...rest, k };
    },
    lacking: () => ranking.purpose.lacking(),
    review: (shown) => ranking.rules.review(shown),
  };
}
