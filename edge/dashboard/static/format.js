// Times arrive as the site's clock shows them, and are shown so wherever the viewer is.

const onSiteClock = (iso) => new Date(`${iso.slice(0, 19)}Z`);

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, { timeZone: "UTC", ...options });
  return (iso) => format.format(onSiteClock(iso));
}

let now;

export const setNow = (iso) => (now = iso);
export const today = () => now.slice(0, 10);
export const isFuture = (iso) => Date.parse(iso) > Date.parse(now);
/** From Unix seconds. */
export const siteTime = (seconds) => new Date(1000 * seconds + (onSiteClock(now) - Date.parse(now))).toISOString().slice(0, 19) + now.slice(19);
export const secondsSince = (iso) => (Date.parse(now) - Date.parse(iso)) / 1000;

export const shortDay = formatter({ day: "numeric", month: "short" });
export const fullDay = formatter({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
export const dayOfYear = formatter({ day: "numeric", month: "short", year: "numeric" });
export const day = (iso) => (iso.slice(0, 4) === now.slice(0, 4) ? shortDay : dayOfYear)(iso);
export const clock = (iso) => iso.slice(11, 16);
export const moment = (iso) => `${day(iso)}, ${clock(iso)}`;
export const ago = (iso) => (secondsSince(iso) < 120 ? "just now" : `${duration(secondsSince(iso))} ago`);

export const addDays = (date, days) => new Date(Date.parse(date.slice(0, 10)) + days * 86400e3).toISOString().slice(0, 10);

/** Such as "1 Jun to 28 Jun 2026". The last period's end is the first moment after it. */
export const span = (starts, ends) => `${day(starts[0])} to ${dayOfYear(`${addDays(ends.at(-1), -1)}T00:00:00`)}`;

const DECIMALS = [1, 2].map((digits) => new Intl.NumberFormat(undefined, { maximumFractionDigits: digits }));

/** One insect in a month is not shown as none. */
export const number = (value, unit = "") => (value === null || value === undefined ? "–" : DECIMALS[+(value < 0.1)].format(value) + unit);

export const plural = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const bytes = (count) => (count >= 1e9 ? number(count / 1e9, " GB") : number(count / 1e6, " MB"));

export function duration(seconds) {
  if (seconds >= 2 * 86400) return number(Math.round(seconds / 86400), " days");
  if (seconds >= 7200) return number(Math.round(seconds / 3600), " h");
  return seconds >= 120 ? number(Math.round(seconds / 60), " min") : number(seconds, " s");
}

/** From [class, count] pairs, such as "5 whitefly · 1 thrips". A species' name has no plural that we could know. */
export function byClass(counts) {
  const totals = new Map();
  for (const [name, count] of counts) {
    if (count) totals.set(name, (totals.get(name) ?? 0) + count);
  }
  const parts = [...totals].sort((a, b) => b[1] - a[1]).map(([name, count]) => plural(count, name, name === "insect" ? "insects" : name));
  return parts.slice(0, 5).join(" · ") + (parts.length > 5 ? " …" : "");
}

export const sameName = (one, other) => one?.toLowerCase() === other?.toLowerCase();

export const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);
