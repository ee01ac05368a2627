// Days as /results names them: "2026-03-01", in UTC.

const DAY_MS = 86_400_000;

export const today = () => new Date().toISOString().slice(0, 10);
export const shifted = (day, days) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
export const daysBetween = (first, last) => (Date.parse(last) - Date.parse(first)) / DAY_MS;

const FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });
export const daysText = (first, last = first) => FORMAT.formatRange(Date.parse(first), Date.parse(last));
