// Promotions, canaries and rollbacks, newest first.

import { h } from "../dom.js";
import { moment, perCent } from "../format.js";
import { card } from "../parts.js";

function sentence({ action, version, replaced, share }) {
  if (action === "rollback") return `Rolled back from ${replaced} to ${version}`;
  const what = action === "canary" ? `${version} became the canary, for ${perCent(share)} of users` : `${version} became active`;
  return replaced && replaced !== version ? `${what}, in place of ${replaced}` : what;
}

export const historyCard = (history) =>
  card("History", h("ol.changes-made", history.toReversed().map((change) =>
    h("li", h("span.muted", moment(change.at)), h("div", sentence(change), change.reason && h("p.muted", change.reason))))));
