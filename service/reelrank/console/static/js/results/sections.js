// The parts of the Results view, from /results by day and by scenario, and from /models.

import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { count, counted, money, perCent, signedPercent, titleOf } from "../format.js";
import { card, table, tile } from "../parts.js";
import { dayChart } from "./chart.js";
import { daysText } from "./days.js";

const TOP = 10;

function change(measure, figures, earlier) {
  const [now, before] = [measure.of(figures), earlier ? measure.of(earlier) : 0];
  if (before <= 0 || now === before) return null;
  return h(now > before === !measure.isUnwanted ? "span.rose" : "span.fell", signedPercent(now / before - 1));
}

export const totals = ({ total, previous }, measures) =>
  h("div.tiles.totals", measures.map((measure) =>
    tile(measure.title, measure.text(measure.of(total)), [change(measure, total, previous.total), ` from ${measure.text(measure.of(previous.total))}`])));

export const creditNote = ({ credit_days }) =>
  h("p.muted", `Value is net of returns. It is credited to a list if the user clicked or was shown the item there within ${counted(credit_days, "day")} before. `,
    "Some of it would have come anyway: only a holdout says how much personalisation adds.");

const figuresTable = (label, first, measures, rows) => table(label, [first, ...measures.map(({ title }) => title)], rows);

/** `chart` is {title}, the measure that the reader chose last. */
export function daysCard(reply, measures, chart) {
  const plot = h("div");
  const first = measures.find(({ title }) => title === chart.title) ?? measures.at(-1);

  function choice(measure) {
    const choose = () => {
      chart.title = measure.title;
      fill(plot, dayChart(reply, measure));
    };
    return h("label", h("input", { type: "radio", name: "measure", checked: measure === first, onchange: choose }), measure.title);
  }

  fill(plot, dayChart(reply, first));
  return card("By day",
    h("div.chips", { role: "radiogroup", "aria-label": "Measure" }, measures.map(choice)),
    plot,
    reply.rows.length > 0 && h("details", h("summary", "Show as a table"),
      figuresTable("Results by day", "Day", measures, reply.rows.toReversed().map((row) =>
        [daysText(row.day), ...measures.map((measure) => measure.text(measure.of(row)))]))));
}

const NOTHING = { impressions: 0, events: {}, value: 0, credited_value: 0 };
const scenarioTitle = (name) => (name ? h("code", name) : name === "" ? "Lists without a scenario" : "Not from a list");

export function scenariosCard({ rows, previous }, measures) {
  const [now, before] = [rows, previous.rows].map((some) => new Map(some.map((row) => [row.scenario ?? null, row])));
  // A scenario that has stopped keeps its row.
  const names = [...new Set([...now.keys(), ...before.keys()])].sort((a, b) => (a === null) - (b === null));
  return card("By scenario", figuresTable("Results by scenario", "Scenario", measures, names.map((name) => {
    const figures = now.get(name) ?? NOTHING;
    return [scenarioTitle(name), ...measures.map((measure) =>
      [measure.text(measure.of(figures)), h("span.hint", change(measure, figures, before.get(name)))])];
  })));
}

const itemLink = (item) => h("a.title", { href: path`#items/${item.item_id}` }, h("bdi", titleOf(item)));

const topCard = (title, columns, rows, none) =>
  card(title, rows.length ? table(title, columns, rows.slice(0, TOP)) : h("p.muted", none));

export const topLists = ({ most_recommended, best_earning, empty_searches }) =>
  h("div.columns.thirds",
    topCard("Most recommended", ["Item", "Impressions"], most_recommended.map((item) => [itemLink(item), count(item.impressions)]),
      "No impression had a request_id."),
    topCard("Best earning", ["Item", "Credited value"], best_earning.map((item) => [itemLink(item), money(item.value)]),
      "No event with a value followed a list."),
    topCard("Searches that found nothing", ["Search", "Times"], empty_searches.map((one) => [h("bdi", one.query), count(one.count)]), "None."));

export function holdoutCard({ experiments }) {
  const holdout = experiments.findLast(({ kind }) => kind === "holdout");
  const since = ({ started, ended }) => daysText(...[1000 * started, ended ? 1000 * ended : Date.now()].map((time) => new Date(time).toISOString()));
  return card("What personalisation adds", holdout
    ? [h("p.verdict", holdout.results.summary?.replaceAll("`", "")),
        h("p.muted", `${perCent(100 - holdout.share)} of users ${holdout.ended ? "got" : "get"} the popular list. `,
          `This covers the whole holdout, ${since(holdout)}, and every scenario. `, h("a", { href: "#models" }, "Models"), " has its figures.")]
    : h("p.muted", "Not measured yet. ", h("code", "reelrank models holdout --share 5"),
        " gives 5% of users the plain popular list, and compares what the two groups bring."));
}
