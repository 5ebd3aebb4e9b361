// Times arrive as the site's clock shows them, and are shown so wherever the viewer is.

const onSiteClock = (iso) => new Date(`${iso.slice(0, 19)}Z`);

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, { timeZone: "UTC", ...options });
  return (iso) => format.format(onSiteClock(iso));
}

export const day = formatter({ day: "numeric", month: "short" });
export const fullDay = formatter({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
export const dayOfYear = formatter({ day: "numeric", month: "short", year: "numeric" });
export const clock = (iso) => iso.slice(11, 16);
export const moment = (iso) => `${day(iso)}, ${clock(iso)}`;

export function addDays(date, days) {
  return new Date(Date.parse(date) + days * 86400e3).toISOString().slice(0, 10);
}

export function number(value, unit = "") {
  return value === null ? "–" : value.toLocaleString(undefined, { maximumFractionDigits: 1 }) + unit;
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const bytes = (count) => (count >= 1e9 ? number(count / 1e9, " GB") : number(count / 1e6, " MB"));

export function duration(seconds) {
  if (seconds >= 2 * 86400) return number(Math.round(seconds / 86400), " days");
  if (seconds >= 3600) return number(seconds / 3600, " h");
  return seconds >= 120 ? number(Math.round(seconds / 60), " min") : number(seconds, " s");
}

/** From [class, count] pairs, such as "5 whitefly · 1 thrips". */
export function byClass(counts) {
  const totals = new Map();
  for (const [name, count] of counts) {
    if (count) totals.set(name, (totals.get(name) ?? 0) + count);
  }
  const parts = [...totals].sort((a, b) => b[1] - a[1]).map(([name, count]) => `${number(count)} ${name}`);
  return parts.slice(0, 5).join(" · ") + (parts.length > 5 ? " …" : "");
}
