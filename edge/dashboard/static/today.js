// Today's counts against the thresholds, the list of sources, and alerts.

import { $, html, show } from "./dom.js";
import { byClass, day, moment, number, sum } from "./format.js";

const HEADINGS = { trap: "New catches today", visits: "Visits today", present: "In view today, on average" };
const MOST_BANNERS = 3;

const total = (source) => source.today && sum(Object.values(source.today));
const isOver = ({ value, limit }) => value !== null && value >= limit;

function tile(heading, figure, rest, kind = "") {
  return html("div", { class: `tile ${kind}` }, html("h3", {}, heading), html("p", { class: "figure" }, figure), rest);
}

const note = (text) => html("p", { class: "note" }, text);

function todayTile(mode, sources) {
  const seen = sources.filter((source) => source.today);
  if (!seen.length) return tile(HEADINGS[mode], "–", note("Not observed today"));
  const text = byClass(seen.flatMap((source) => Object.entries(source.today)));
  return tile(HEADINGS[mode], number(sum(seen.map(total))), note(text || "None so far"));
}

function thresholdTile(threshold) {
  const share = (threshold.value ?? 0) / threshold.limit;
  const figure = [number(threshold.value), html("small", {}, `of ${number(threshold.limit)}`)];
  const meter = html("div", { class: "meter" }, html("div", { style: { width: `${100 * Math.min(share, 1)}%` } }));
  const kind = share >= 1 ? "over" : share >= 0.75 ? "near" : "";
  return tile(share >= 1 ? "Threshold reached" : "Threshold", figure, [meter, note(threshold.rule)], kind);
}

function cardTile(card) {
  const state = card.saturated ? "nearly full" : `${Math.round(100 * card.coverage)}% covered`;
  return tile("On this card", number(card.total), note(`Since ${day(card.since)} · ${state}`), card.saturated ? "over" : "");
}

function sourceButton(source, choose) {
  const seen = source.last_seen ? `seen ${moment(source.last_seen)}` : "not seen yet";
  return html(
    "button",
    { class: source.thresholds.some(isOver) ? "over" : "", onclick: () => choose(source.name) },
    html("span", {}, source.name, html("span", { class: "note" }, seen)),
    html("b", {}, number(total(source))),
  );
}

/** `source` is the one chosen, or undefined for all. */
export function showToday(overview, source, choose) {
  const sources = source ? [source] : overview.sources;
  const tiles = Object.keys(HEADINGS).map((mode) => {
    const ofMode = sources.filter((each) => each.mode === mode);
    return ofMode.length > 0 && todayTile(mode, ofMode);
  });
  if (source) {
    tiles.push(source.card && cardTile(source.card), source.thresholds.map(thresholdTile));
  } else if (sources.length) {
    const outOf = html("small", {}, `of ${sources.length}`);
    const over = sources.filter((each) => each.thresholds.some(isOver)).length;
    tiles.push(tile("Observed today", [number(sources.filter((each) => each.today).length), outOf]));
    if (sources.some((each) => each.thresholds.length)) {
      tiles.push(tile("At a threshold", [number(over), outOf.cloneNode(true)], null, over ? "over" : ""));
    }
  }
  show($("tiles"), tiles);
  $("sources").hidden = Boolean(source) || !sources.length;
  show($("source-list"), !source && sources.map((each) => sourceButton(each, choose)));

  const alerts = overview.alerts.filter((alert) => !source || [source.name, ""].includes(alert.source));
  const line = ({ message, time, ended }) =>
    html("li", {}, message, note(moment(time) + (ended ? ` to ${moment(ended)}` : "")));
  show($("alert-list"), alerts.length ? alerts.map(line) : html("li", { class: "empty" }, "No alerts."));
}

export function showBanners(overview, source, faults) {
  const warnings = (source ? [source] : overview.sources).flatMap((each) => [
    ...each.thresholds.filter(isOver).map(({ rule }) => `${each.name} has reached its threshold of ${rule}.`),
    ...(each.card?.saturated ? [`The card of ${each.name} is nearly full. Change it soon.`] : []),
  ]);
  const banners = (texts, kind) => {
    const rest = texts.length - MOST_BANNERS;
    const shown = rest > 1 ? [...texts.slice(0, MOST_BANNERS), `And ${rest} more.`] : texts;
    return shown.map((text) => html("p", { class: `banner ${kind}` }, text));
  };
  show($("banners"), banners(faults, "bad"), banners(warnings, ""));
}
