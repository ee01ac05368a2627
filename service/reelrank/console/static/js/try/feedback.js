// The control that gives an event for an item: a rating on the model's scale, or a button for another type.

import { h } from "../dom.js";
import { titleOf } from "../format.js";
import { eventWords } from "./wording.js";

const MOST_STEPS = 11;
// As in the style sheets, where controls grow to a finger's size.
const byFinger = matchMedia("(pointer: coarse), (width < 36rem)");

/** Every whole or half rating of the scale, or null if there are too many for buttons. */
function steps([low, high]) {
  const step = Number.isInteger(low) && Number.isInteger(high) ? 1 : 0.5;
  const length = (high - low) / step + 1;
  // A scale from 0 to 1 has its values in between.
  const fits = Number.isInteger(length) && length > 2 && length <= MOST_STEPS && Number.isInteger(low / step);
  return fits ? Array.from({ length }, (_, at) => low + at * step) : null;
}

function look(scale) {
  if (scale.at(-1) !== 5 || ![0.5, 1].includes(scale[0])) return "steps";
  return scale[0] === 1 ? "stars" : "stars.halves";
}

// Arrows only move the focus: with radio buttons they would rate, and the row would leave the ranking.
function moveFocus({ key, target, currentTarget }) {
  const buttons = [...currentTarget.children];
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) buttons[buttons.indexOf(target) + step]?.focus();
}

function ratingButtons(scale, label, given, give, place) {
  const becomeTabStop = ({ target, currentTarget }) => {
    for (const button of currentTarget.children) button.tabIndex = button === target ? 0 : -1;
  };
  const tabStop = scale.includes(given) ? given : scale[0];
  return h(`div.${look(scale)}`, { role: "toolbar", "aria-label": label, onkeydown: moveFocus, onfocusin: becomeTabStop },
    scale.map((value) =>
      h(value <= given ? "button.reached" : "button", {
        "aria-label": `${value} of ${scale.at(-1)}`,
        "aria-pressed": String(value === given),
        tabindex: value === tabStop ? 0 : -1,
        "data-focus": `${place}-${value}`,
        onclick: () => give(value),
      }, look(scale) === "steps" && String(value))));
}

function ratingInput([min, max], label, given, give, place) {
  const input = h("input", { type: "number", step: "any", required: true, min, max, value: given,
    placeholder: `${min} to ${max}`, "aria-label": label, "data-focus": `${place}-rating` });
  const submit = (event) => {
    event.preventDefault();
    give(input.valueAsNumber);
  };
  return h("form.inline.rating", { onsubmit: submit }, input, h("button", "Rate"));
}

/** `place` names the row, so that focus stays there when its list is drawn again. */
export function feedbackControl({ model, trial }, item, place, type = trial.type) {
  const entry = trial.entry(item.item_id, type);
  const give = (rating) => trial.toggle(item, type, rating);
  if (type !== "rating") {
    const { verb } = eventWords(model, type);
    return h("button.event", {
      "aria-label": `${verb} ${titleOf(item)}`,
      "aria-pressed": String(Boolean(entry)),
      "data-focus": `${place}-event`,
      onclick: () => give(undefined),
    }, verb);
  }
  const all = steps(model.rating_range);
  // Half a star is too narrow for a finger.
  const scale = all && look(all) === "stars.halves" && byFinger.matches ? all.filter(Number.isInteger) : all;
  const rest = [`Rate ${titleOf(item)}`, entry?.rating ?? trial.storedRating(item.item_id), give, place];
  return scale ? ratingButtons(scale, ...rest) : ratingInput(model.rating_range, ...rest);
}
