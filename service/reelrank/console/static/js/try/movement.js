// Show how a ranking differs from the one before it. `before` lists that one's item ids.

import { h } from "../dom.js";

/** Places gained, or null for a newcomer. */
function gain(before, item, at) {
  const was = before.indexOf(item.item_id);
  return was < 0 ? null : was - at;
}

export function movementBadge(before, item, at) {
  const places = before ? gain(before, item, at) : 0;
  if (places === null) return h("span.badge.new", "new");
  if (places === 0) return null;
  const way = places > 0 ? "up" : "down";
  return h(`span.badge.${way}`, h("span.unseen", `${way} `), Math.abs(places));
}

export function changeSummary(before, items) {
  if (!items.length) return "No items";
  const gains = items.map((item, at) => gain(before, item, at));
  const fresh = gains.filter((places) => places === null).length;
  const moved = gains.filter(Boolean).length;
  return [fresh && `${fresh} new`, moved && `${moved} moved`].filter(Boolean).join(", ") || "Same order";
}

export function slide(list, before, items) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  items.forEach((item, at) => {
    const [row, places] = [list.children[at], gain(before, item, at)];
    const from = places === null ? { opacity: 0 } : { translate: `0 ${100 * places}%` };
    if (places !== 0) row.animate([{ ...from, offset: 0 }], { duration: 450, easing: "cubic-bezier(0.2, 0.7, 0.2, 1)" });
  });
}
