// Why a pinned item is not in its place. A pin never overrides what keeps an item out of a list.

import { orMissing, path, send } from "../api.js";
import { counted, spaced } from "../format.js";

/** The server judges each condition, so that the answer is the ranking's own. */
async function failedConditions(item_id, filter, signal) {
  const passes = async (condition) =>
    (await send({ path: "rank", body: { candidates: [item_id], filter: Object.fromEntries([condition]) } }, signal)).items.length > 0;
  const passed = await Promise.all(Object.entries(filter).map(passes));
  return Object.keys(filter).filter((_, at) => !passed[at]);
}

/** Resolves to a sentence, or to null if the pin holds. */
export async function whyNotPinned(trial, { item_id, position }, { body, items }, signal) {
  if (position > body.k) return `The list has only ${counted(body.k, "place")}.`;
  if (items.some((item) => item.item_id === item_id)) return null;

  const names = (field) => (body[field] ?? []).map(String).includes(item_id);
  if (names("similar_to") || names("goes_with")) return "The list starts from this item, and so leaves it out.";
  if (names("exclude")) return "The scenario excludes this item.";
  if (body.candidates && !names("candidates")) return "The item is not among the scenario's candidates.";

  const record = await send({ path: path`items/${item_id}/activity` }, signal).catch(orMissing);
  if (!record) return "The catalogue has no such item.";
  if (record.withdrawn) return "The item is withdrawn.";
  const failed = await failedConditions(item_id, body.filter ?? {}, signal);
  if (failed.length) return `The item does not pass the filter on ${failed.map((name) => `“${spaced(name)}”`).join(" and ")}.`;

  const isSeen = trial.stored(item_id).length > 0 || body.history?.some((past) => past.item_id === item_id);
  if (body.only_seen) return "The list holds only what this visitor has had.";
  if (isSeen && (body.exclude_seen ?? !(body.query || body.candidates))) return "This visitor has had the item, and seen items are left out.";
  return body.query ? "The item does not match the search." : "The item does not belong in this list.";
}
