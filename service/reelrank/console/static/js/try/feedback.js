// The control that rates or clicks an item, whichever the model was fitted on.

import { h } from "../dom.js";
import { titleOf } from "../format.js";

const STARS = [1, 2, 3, 4, 5];

function steps([low, high]) {
  if (low >= 0 && high === 5) return STARS;
  const digits = Number.isInteger(low) && Number.isInteger(high) ? 0 : 1;
  const spread = STARS.map((_, at) => Number((low + ((high - low) * at) / 4).toFixed(digits)));
  return [...new Set(spread.map((value) => Math.min(high, Math.max(low, value))))];
}

// Arrows only move the focus: with radio buttons they would rate, and the row would leave the ranking.
function moveFocus({ key, target, currentTarget }) {
  const buttons = [...currentTarget.children];
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) buttons[buttons.indexOf(target) + step]?.focus();
}

function ratingButtons(scale, item, given, give, place) {
  const becomeTabStop = ({ target, currentTarget }) => {
    for (const button of currentTarget.children) button.tabIndex = button === target ? 0 : -1;
  };
  return h(scale === STARS ? "div.stars" : "div.steps",
    { role: "toolbar", "aria-label": `Rate ${titleOf(item)}`, onkeydown: moveFocus, onfocusin: becomeTabStop },
    scale.map((value) =>
      h(value <= given ? "button.reached" : "button", {
        "aria-label": `${value} of ${scale.at(-1)}`,
        "aria-pressed": String(value === given),
        tabindex: value === (given ?? scale[0]) ? 0 : -1,
        "data-focus": `${place}-${value}`,
        onclick: () => give(value),
      }, scale !== STARS && value)));
}

/** `place` names the row, so that focus stays there when its list is drawn again. */
export function feedbackControl({ model, trial }, item, place) {
  const entry = trial.entries.get(item.item_id);
  const give = (rating) => trial.toggle(item, rating);
  if (model.rating_range) return ratingButtons(steps(model.rating_range), item, entry?.rating, give, place);
  const label = entry ? "Clicked" : "Click";
  return h("button.click", {
    "aria-label": `${label} ${titleOf(item)}`,
    "aria-pressed": String(Boolean(entry)),
    "data-focus": `${place}-click`,
    onclick: () => give(undefined),
  }, label);
}
