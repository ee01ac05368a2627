// Numbers, times and names as people read them.

const fixed = (value, digits) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = (value) => fixed(value, 0);
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const money = (value) => fixed(value, 2);
export const signed = (value) => `${value < 0 ? "−" : "+"}${fixed(Math.abs(value), 3)}`;
export const percent = (share, digits = share > 0 && share < 0.1 ? 1 : 0) => `${fixed(100 * share, digits)}%`;
export const signedPercent = (share) => `${share < 0 ? "−" : "+"}${percent(Math.abs(share), 1)}`;
export const amount = (value) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
export const milliseconds = (seconds) => `${fixed(1000 * seconds, seconds < 0.1 ? 1 : 0)} ms`;
export const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const day = (seconds) => new Date(1000 * seconds).toLocaleDateString(undefined, { dateStyle: "medium" });
/** A share that is already in per cent, with no more digits than it needs. */
export const perCent = (value) => `${value.toLocaleString("en", { maximumFractionDigits: 2 })}%`;

export const spaced = (name) => name.replaceAll("_", " ");
export const words = (name) => name.charAt(0).toUpperCase() + spaced(name.slice(1));
export const titleOf = (item) => item.title || item.item_id;
