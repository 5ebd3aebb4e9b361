// How a trap or camera stands, in the words and marks that the overview, its own page and a round share.

import { $, html, line, showLines } from "./dom.js";
import { moment, plural } from "./format.js";
import { faultsOf } from "./health.js";
import { link } from "./place.js";

const MOST_BANNERS = 3;
const STATES = { over: "Over threshold", overdue: "Overdue", full: "Card full", near: "Near threshold", unrated: "No rate yet", fine: "Fine" };

export const UNITS = { trap: "catches a day", visits: "visits a day", present: "in view, on average" };

export const shareOf = ({ value, limit }) => (value ?? 0) / limit;
export const levelOf = (share) => (share >= 1 ? "over" : share >= 0.8 ? "near" : "");

/** With no threshold, nobody has said what is fine. */
export const chip = ({ state, thresholds }) =>
  state === "fine" && !thresholds.length ? html("span", { class: "chip" }, "No threshold") : html("span", { class: `chip ${state}` }, STATES[state]);

export function tile(heading, figure, rest, kind = "") {
  return html("div", { class: `tile ${kind}` }, html("h3", {}, heading), html("p", { class: "figure" }, figure), rest);
}

export const banner = (kind, ...text) => html("p", { class: `banner ${kind}` }, text);

export function faultBanners(state) {
  const faults = faultsOf(state).filter(({ source }) => !source || !state.source || source === state.source.name);
  const shown = faults.length > MOST_BANNERS ? faults.slice(0, MOST_BANNERS - 1) : faults;
  const rest = faults.length - shown.length;
  return [
    shown.map(({ text, since }) => banner("bad", text, since && ` Since ${moment(since)}.`)),
    rest && banner("bad", html("a", { href: link({ view: "health" }) }, `And ${rest} more faults`)),
  ];
}

/** Why its figures may mislead. */
export const doubtsOf = (source) => [
  source.truncated && "The model reached its most boxes a picture, so there are at least this many.",
  source.doubtful_photos && `${plural(source.doubtful_photos, "photo has", "photos have")} no date, or one in the future, and cannot give a rate.`,
].filter(Boolean);

export function showAlerts({ overview, source }) {
  const alerts = overview.alerts.filter((alert) => !source || [source.name, ""].includes(alert.source));
  const when = ({ time, ended }) => (ended ? `${moment(time)} to ${moment(ended)}` : `Since ${moment(time)}`);
  showLines($("alert-list"), alerts.map((alert) => line(alert.message, when(alert))), "None.");
}
