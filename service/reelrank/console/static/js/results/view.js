// Results: what the lists earned in a period, beside the period before.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { Panel } from "../panel.js";
import { debounced, empty, intro } from "../parts.js";
import { daysText, shifted, today } from "./days.js";
import { measuresIn } from "./measures.js";
import { creditNote, daysCard, holdoutCard, scenariosCard, topLists, totals } from "./sections.js";

const LENGTHS = [7, 30, 90, 365];
const USUAL_LENGTH = 30;

/** Returns {elements, value()}. The value is {from, to}, or null while the dates make no period. */
function periodField(onChange) {
  const length = h("select", { onchange: onChange },
    LENGTHS.map((days) => h("option", { value: days, selected: days === USUAL_LENGTH }, `Last ${days} days`)), h("option", { value: "" }, "Other dates"));
  const settle = debounced(onChange, 400);
  const typed = () => {
    length.value = "";
    settle();
  };
  const [from, to] = [0, 1].map(() => h("input", { type: "date", required: true, min: "1900-01-01", max: "9999-12-31", oninput: typed }));
  return {
    elements: [h("label.field", "Period", length), h("label.field", "From", from), h("label.field", "To", to)],
    value() {
      if (length.value) [from.value, to.value] = [shifted(today(), 1 - length.value), today()];
      return from.validity.valid && to.validity.valid && from.value <= to.value ? { from: from.value, to: to.value } : null;
    },
  };
}

function draw(byDay, byScenario, overview, chart) {
  const { from, to, rows, previous, warning, empty_searches } = byDay;
  const measures = measuresIn(byDay);
  const hasEvents = rows.length + previous.rows.length > 0;
  return h("div.stack",
    warning && h("p.notice.warn", warning.replaceAll("`", "")),
    h("p.muted", `${daysText(from, to)}, beside ${daysText(previous.from, previous.to)}. Days are in UTC`, to === today() ? ", and today is not over." : "."),
    hasEvents
      ? [totals(byDay, measures), measures.some(({ title }) => title === "Value") && creditNote(byDay), daysCard(byDay, measures, chart)]
      : h("div.card", empty("No events in this period", "Send impressions, clicks and orders to /events, with their ranking's request_id.")),
    holdoutCard(overview),
    byScenario.rows.length > 0 && scenariosCard(byScenario, measuresIn(byScenario)),
    (hasEvents || empty_searches.length > 0) && topLists(byDay));
}

export function resultsView() {
  const [panel, curl, chart] = [new Panel(8), curlBox(), {}];
  const period = periodField(load);
  const scenario = h("select", { onchange: load }, h("option", { value: "" }, "All"));
  const problem = h("p.problem", { role: "status" });

  function offerScenarios({ rows, previous }) {
    const names = [...new Set([scenario.value, ...[...rows, ...previous.rows].map((row) => row.scenario)])].filter(Boolean).sort();
    fill(scenario, ["", ...names].map((name) => h("option", { value: name, selected: name === scenario.value }, name || "All")));
  }

  function load() {
    const days = period.value();
    problem.textContent = days ? "" : "Choose a first day, and a last day that is not before it.";
    if (!days) return;
    const results = (query) => ({ path: `results?${new URLSearchParams({ ...days, ...query })}` });
    const calls = [results({ by: "day", ...(scenario.value && { scenario: scenario.value }) }), results({ by: "scenario" }), { path: "models" }];
    curl.show(...calls);
    panel.load((signal) => Promise.all(calls.map((call) => send(call, signal))), (replies) => {
      offerScenarios(replies[1]);
      panel.show(draw(...replies, chart));
    });
  }

  return {
    title: "Results",
    element: h("div",
      intro("Results", "Clicks, orders and revenue, by day and by scenario."),
      h("div.choosing", period.elements, h("label.field", "Scenario", scenario)),
      problem, panel.element, curl.element),
    enter: load,
    leave: () => panel.cancel(),
  };
}
