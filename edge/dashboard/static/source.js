// The top of one trap's or camera's page: today, this week, its card and its thresholds.

import { $, button, html, meter, note, show, showMenu } from "./dom.js";
import { byClass, day, moment, number, sum } from "./format.js";
import { bind } from "./place.js";
import { banner, chip, doubtsOf, faultBanners, levelOf, shareOf, showAlerts, tile } from "./standing.js";
import { undo } from "./steps.js";

const HEADINGS = { trap: "New catches today", visits: "Visits today", present: "In view today, on average" };

function todayTile({ mode, today, today_undated: undated, today_doubtful: doubtful, last_seen: seen }) {
  if (today === undefined) return tile(HEADINGS[mode], "…");
  if (!today) return tile(HEADINGS[mode], "–", note(seen ? `Last seen ${moment(seen)}` : "Not observed today"));
  const total = number(sum(Object.values(today)));
  return tile(HEADINGS[mode], doubtful ? `${total}?` : total, [
    note(byClass(Object.entries(today)) || "None so far"),
    undated && note(`${undated} more were on the card already`),
    doubtful && note(`The date of ${doubtful} is in doubt`),
  ]);
}

function rateTile({ mode, rate, rates, trend, truncated, stale, last_seen: seen }) {
  const figure = [truncated && rate ? "≥" : "", number(rate), rates && html("small", {}, mode === "present" ? "in view" : "a day")];
  const text = rates ? [byClass(Object.entries(rates)), trend].filter(Boolean).join(", ") : "A rate takes two dated photos of a card, or a while of video";
  return tile(stale ? `7 days to ${day(seen)}` : "Last 7 days", figure, note(text), stale ? "old" : "");
}

function thresholdTile(threshold, isStale) {
  const share = shareOf(threshold);
  const figure = [number(threshold.value), html("small", {}, `of ${number(threshold.limit)}`)];
  return tile(share >= 1 ? "Threshold reached" : "Threshold", figure, [meter(share), note(threshold.rule)], isStale ? "old" : levelOf(share));
}

function cardTile(card) {
  const state = card.saturated ? "nearly full" : `${Math.round(100 * card.coverage)}% covered`;
  return tile("On this card", number(card.total), note(`Since ${day(card.since)} · ${state}`), card.saturated ? "near" : "");
}

export function showSource(state) {
  const { overview, source } = state;
  const { name, card, thresholds, card_change: change } = source;
  $("source-name").textContent = name;
  show($("source-state"), chip(source));
  showMenu($("source"), [["", "All traps and cameras"], ...overview.sources.map((each) => [each.name]).sort()], name);
  show($("banners"),
    faultBanners(state),
    thresholds.filter((each) => !source.stale && shareOf(each) >= 1).map(({ rule }) => banner("bad", `${name} has reached its threshold of ${rule}.`)),
    card?.saturated && !change && banner("", `The card of ${name} is nearly full. Change it soon.`),
    doubtsOf(source).map((text) => banner("", text)),
    change && banner("plain", `A fresh card went up on ${moment(change.time)}. It waits for its first photo.`,
      button("Undo", () => undo(change.step), { "data-step": change.step })));
  $("tiles").classList.remove("brief");
  show($("tiles"), todayTile(source), rateTile(source), card && cardTile(card), thresholds.map((each) => thresholdTile(each, source.stale)));
  showAlerts(state);
}

bind($("source"), "source", { class: null, what: null });
