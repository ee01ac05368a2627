// The ranking, asked for again on every change.

import { send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { day, percent, titleOf, words } from "../format.js";
import { Panel } from "../panel.js";
import { card, empty, meter } from "../parts.js";
import { feedbackControl } from "./feedback.js";
import { storedNote, titleButton } from "./items.js";
import { changeSummary, movementBadge, slide } from "./movement.js";
import { optionsForm } from "./options.js";
import { cause, chanceName, ruleNotes, unknownNote } from "./wording.js";

const RULES = ["filter", "boost", "pin", "max_per", "diversity", "explore"];

const ids = (items) => items.map((item) => item.item_id);
const withoutRules = (body) => Object.fromEntries(Object.entries(body).filter(([name]) => !RULES.includes(name)));
const control = (stage, item, at) => feedbackControl(stage, item, `ranked-${at}`);

const row = (stage, item, at, before) =>
  h("li",
    h("span.place", h("span", { "aria-hidden": "true" }, at + 1), movementBadge(before, item, at)),
    h("div.what", titleButton(stage, item, `ranked-${at}`),
      h("p.muted", ruleNotes(item, stage.ranking.body).map((note) => [h("span.badge.good", note), " "]), cause(stage, item)),
      h("div.stored", storedNote(stage, item))),
    h("span.chance",
      h("span", percent(item.probability), h("span.unseen", ` ${chanceName(stage.model)}`)),
      meter(item.probability)),
    h("div.control", control(stage, item, at)));

const legend = (model) =>
  h("p.legend.muted", h("span", "Select a title to see why"), h("span", { "aria-hidden": "true" }, words(chanceName(model))));

function nothing({ query, only_seen, filter }) {
  if (query) return empty("Nothing found", filter ? "No item matches under these filters." : "No item matches these words.");
  return empty("Nothing to rank", only_seen && !filter
    ? "This visitor has had nothing yet. Load a user, or give a few events."
    : "No item is left for this visitor under these filters.");
}

function dropped(plain, items) {
  const gone = plain.filter((item) => !ids(items).includes(item.item_id));
  return gone.length > 0 && h("p.muted.footnote", "Without the rules, the list would also hold ",
    gone.map((item, at) => [at > 0 && "; ", h("bdi.cause", titleOf(item))]), ".");
}

const warnings = ({ order_by, timestamp }, { items, degraded, held_out, unmatched = [] }) => [
  held_out && h("p.notice.warn", "This user is in the holdout, and so gets the plain popular list."),
  timestamp && h("p.notice.warn", `This is the list as of ${day(timestamp)}. A request made today can get another.`),
  order_by === "trending" && items.length > 0 && items.every(({ why }) => why.cause !== "trend") &&
    h("p.notice.warn", "Nothing stands out in the latest events, so these are the favourites of the whole log."),
  degraded && h("p.notice.warn", "The store is down or refilling, so this ranking may miss recent history."),
  unmatched.map(({ rule, value }) => h("p.notice.warn", `No item has ${JSON.stringify(value)}, which ${rule} names.`)),
];

const footnote = ({ unknown, model_version }, model) =>
  h("p.muted.footnote",
    `${model.probability.replace("The", "The percentage is the")} Best match also weighs how likely an item is to be chosen next. `,
    unknownNote(unknown),
    h("span.whole", `Version ${model_version}.`));

/** Returns the cards {list, editor}, and keeps `stage.ranking` up to date. `onChange` gets a few words on what moved. */
export function rankingCards(stage, onChange) {
  const { trial } = stage;
  const panel = new Panel(10);
  const status = h("p.muted.changes", { role: "status" });
  const refusal = h("p.notice.warn", { role: "alert", hidden: true });
  const curl = curlBox();

  /** Moves are shown against the `plain` ranking if there are rules, and else against the last one. */
  function draw(body, reply, plain) {
    const { items } = reply;
    const last = stage.ranking && ids(stage.ranking.items);
    const before = plain ? ids(plain.items) : last;
    stage.ranking = { items, body };
    const list = h("ol.ranking", items.map((item, at) => row(stage, item, at, before)));
    panel.show(
      warnings(body, reply),
      items.length ? [legend(stage.model), list] : nothing(body),
      plain && dropped(plain.items, items),
      footnote(reply, stage.model));
    form.review(stage.ranking);
    if (last) slide(list, last, items);
    if (before) {
      status.textContent = `${plain ? "By the rules: " : ""}${changeSummary(before, items)}`;
      onChange(status.textContent);
    }
  }

  /** Options that the server refuses leave the last list in view. */
  function keepList(error) {
    if (error.status !== 422 || !stage.ranking) throw error;
    [refusal.hidden, refusal.textContent] = [false, `The list does not follow your last change. ${error.message}`];
  }

  async function rank() {
    refusal.hidden = true;
    if (form.lacking()) {
      [stage.ranking, status.textContent] = [undefined, ""];
      panel.cancel();
      panel.show(empty(...form.lacking()));
      curl.show();
      return;
    }
    const body = { ...trial.visit(), ...form.options(), explain: true };
    const call = { path: "rank", body };
    const plain = RULES.some((name) => body[name]) && { path: "rank", body: { ...withoutRules(body), explain: false } };
    curl.show(call);
    const error = await panel.load(
      (signal) => Promise.all([send(call, signal), plain && send(plain, signal)]).catch(keepList),
      (replies) => replies && draw(body, ...replies));
    if (error) status.textContent = "";
  }

  const form = optionsForm(stage, rank);
  trial.on("entries", rank);
  trial.on("user", rank);
  // Only those parts, so that a row which is sliding into its place goes on.
  trial.on("controls", () =>
    panel.element.querySelectorAll(".ranking > li").forEach((line, at) => {
      const item = stage.ranking.items[at];
      fill(line.querySelector(".stored"), storedNote(stage, item));
      fill(line.querySelector(".control"), control(stage, item, at));
    }));
  rank();
  const element = card("Recommended", status, form.toolbar, refusal, panel.element, curl.element);
  element.classList.add("recommended");
  return { list: element, editor: form.editor };
}
