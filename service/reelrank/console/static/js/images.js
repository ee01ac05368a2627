// Items' pictures. The page's policy lets them load only from the origins that the operator lists.

import { h } from "./dom.js";
import { featuresOn, holdsLinks } from "./values.js";

const NAMED_LIKE_ONE = /image|img|thumb|photo|picture|poster|cover/i;
const LISTED = document.querySelector('meta[name="image-origins"]').content.split(" ");

function linkIn(value) {
  const [first] = [value].flat();
  return /^https?:\/\//i.test(first) && URL.canParse(first) ? new URL(first) : null;
}

const isListed = ({ origin }) => origin === location.origin || LISTED.includes(origin) || LISTED.includes("*");

/** The feature or attribute that holds links to pictures, if there is one. */
export const imageField = (model) =>
  [...model.attributes, ...featuresOn(model, "item")].find((one) => NAMED_LIKE_ONE.test(one.name) && holdsLinks(one))?.name;

/** The title stands beside it, so it needs no text of its own. One that fails to load goes. */
export function picture(value) {
  const link = linkIn(value);
  return link && isListed(link) &&
    h("img.picture", { alt: "", loading: "lazy", referrerpolicy: "no-referrer", src: link.href, onerror: ({ target }) => target.remove() });
}

/** Tells the operator how to see the pictures that were left out. */
export function unlistedNote(values) {
  const origins = [...new Set(values.map(linkIn).filter((link) => link && !isListed(link)).map(({ origin }) => origin))];
  return origins.length > 0 &&
    h("p.muted.unlisted", `Pictures from ${origins.slice(0, 3).join(", ")} are shown once the server lists that origin in `, h("code", "REELRANK_IMAGE_ORIGINS"), ".");
}
