// Where must I act? Every trap and camera, worst first.

import { $, html, meter, note, show, svg } from "./dom.js";
import { ago, duration, number, sameName, secondsSince } from "./format.js";
import { faultsOf } from "./health.js";
import { link } from "./place.js";
import { chip, doubtsOf, faultBanners, levelOf, shareOf, showAlerts, tile } from "./standing.js";

const MOST_PESTS = 3;
const TRENDS = { rising: "↗ rising", falling: "↘ falling", steady: "→ steady" };
const SHORT_UNITS = { trap: " a day", visits: " visits a day", present: " in view" };

function pestRow([name, value, threshold], { mode, truncated }) {
  // A threshold in other terms than the rate is given with its own figure.
  const words = ({ value: reading, measure, limit }) =>
    number(reading) === number(value) && measure.startsWith("a day") ? `threshold ${number(limit)} a day` : `${number(reading)} ${measure}; threshold ${number(limit)}`;
  return html("li", { class: threshold ? levelOf(shareOf(threshold)) : "" },
    html("span", {}, name),
    html("b", {}, truncated && value ? "≥" : "", number(value), value !== null && html("small", {}, SHORT_UNITS[mode])),
    threshold && html("div", { title: threshold.rule }, meter(shareOf(threshold)), note(words(threshold))));
}

/** Those with a threshold first, the nearest to it on top, and then the most numerous. */
function pestRows(source) {
  const { rates, rate, thresholds } = source;
  const known = Object.entries(rates ?? {});
  const nearest = thresholds.filter((threshold, at) => at === thresholds.findIndex((each) => sameName(each.class, threshold.class)));
  const rateOf = (pest) => rates && (known.find(([name]) => sameName(name, pest))?.[1] ?? 0);
  const watched = nearest.map((threshold) => [threshold.class ?? "all insects", threshold.class ? rateOf(threshold.class) : rate, threshold]);
  const others = known.filter(([name, value]) => value && !nearest.some((each) => sameName(name, each.class)));
  const pests = [...watched, ...others.sort((a, b) => b[1] - a[1])];
  if (!pests.length) pests.push(["all insects", rate]);
  const shown = pests.filter(([, , threshold], at) => at < MOST_PESTS || (threshold && shareOf(threshold) >= 1));
  return [shown.map((pest) => pestRow(pest, source)), pests.length > shown.length && html("li", { class: "note" }, `and ${pests.length - shown.length} more`)];
}

function sparkline(weeks) {
  const top = Math.max(...weeks, 1e-9);
  const bar = (rate, at) => {
    const height = Math.max((26 * rate) / top, 1.5).toFixed(1);
    return rate === null ? svg("circle", { cx: 10 * at + 4, cy: 25, r: 1 }) : svg("rect", { x: 10 * at, width: 8, y: 26 - height, height, rx: 1 });
  };
  return svg("svg", { class: "sparkline", viewBox: `0 0 ${10 * weeks.length} 26`, role: "img", "aria-label": "The last weeks' rates" }, weeks.map(bar));
}

function row(source) {
  const { name, card_change: change, last_seen: seen } = source;
  const card = change ? { since: change.time, coverage: 0 } : source.card;
  return html("li", { class: `standing ${source.state}${source.stale ? " old" : ""}` },
    html("div", { class: "who" }, html("a", { href: link({ source: name }) }, name), chip(source)),
    html("div", { class: "pests" },
      html("ul", {}, pestRows(source)),
      doubtsOf(source).map((text) => html("p", { class: "note doubt" }, text))),
    html("div", {}, sparkline(source.weeks), note(TRENDS[source.trend] ?? "")),
    html("div", {}, card && [secondsSince(card.since) < 7200 ? "Fresh card" : `Card ${duration(secondsSince(card.since))} old`, note(`${Math.round(100 * card.coverage)}% covered`)]),
    html("div", { class: "seen" }, seen ? `Seen ${ago(seen)}` : "Not seen yet"));
}

export function showOverview(state) {
  const { sources, counts_photos: countsPhotos } = state.overview;
  const [over, full] = [(each) => each.state === "over", (each) => each.card?.saturated && !each.card_change].map((test) => sources.filter(test).length);
  const faults = faultsOf(state).length;
  const outOf = (count) => [String(count), html("small", {}, `of ${sources.length}`)];
  const isWatched = sources.some((each) => each.thresholds.length);
  show($("banners"), faultBanners(state));
  $("tiles").classList.add("brief");
  show($("tiles"), sources.length && [
    tile("Over threshold", isWatched ? outOf(over) : "–", !isWatched && note("None is set"), over ? "over" : ""),
    sources.some((each) => each.card) && tile("Cards to change", String(full), null, full ? "near" : ""),
    tile("Faults", String(faults), null, faults ? "over" : ""),
  ]);
  const begin = countsPhotos && html("a", { href: link({ view: "round" }) }, " Photograph a trap.");
  show($("standings"), sources.length ? sources.map(row) : html("li", { class: "empty" }, "Nothing has been counted yet.", begin));
  showAlerts(state);
}
