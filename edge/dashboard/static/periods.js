// What the charts and the table share: the dates shown, the pest chosen, and the downloads.

import { address, download } from "./api.js";
import { html, show, showMenu } from "./dom.js";
import { addDays, today } from "./format.js";
import { go, here, varied } from "./place.js";
import { shareOf } from "./standing.js";

/** Shows the links to earlier and later days, and returns the last day to show. */
export function showPager(holder, sources, days) {
  // A past season's store opens on its last days, not on an empty today.
  const lastSeen = sources.map((each) => each.last_seen ?? "").sort().at(-1)?.slice(0, 10);
  const opening = lastSeen && lastSeen <= addDays(today(), -days) ? lastSeen : today();
  const until = Date.parse(here().until) ? here().until : opening;
  const page = (text, sign, date) => html("a", { class: "button", "aria-label": text, href: date && varied({ until: date }) }, sign);
  show(holder, page("Earlier", "‹", addDays(until, -days)), page("Later", "›", until < today() ? [addDays(until, days), today()].sort()[0] : null));
  return until;
}

export const pestsOf = ({ sources, relabels }) =>
  [...new Map([...relabels, ...sources.flatMap((each) => [...each.classes, ...Object.keys(each.rates ?? {})])].map((name) => [name.toLowerCase(), name])).values()].sort();

/** Returns the pest chosen, or "" for all. Until one is, it is the one nearest to its threshold. */
export function showPestMenu(select, overview, sources) {
  const pests = pestsOf(overview);
  const worst = sources.flatMap((each) => each.thresholds).sort((a, b) => shareOf(b) - shareOf(a))[0];
  const wanted = here().class ?? worst?.class ?? "";
  showMenu(select, [["", "All pests"], ...pests.map((name) => [name])], pests.find((name) => name.toLowerCase() === wanted.toLowerCase()) ?? "");
  select.hidden = pests.length < 2 && !select.value;
  select.onchange = () => go(varied({ class: select.value }));
  return select.value;
}

export const switchLinks = (field, choices, chosen) =>
  Object.entries(choices).map(([value, text]) => html("a", { href: varied({ [field]: value }), "aria-current": value === chosen ? "true" : null }, text));

export function downloadLink(text, path, fields) {
  const href = address(path, fields);
  const onclick = (event) => {
    event.preventDefault();
    download(href);
  };
  return html("a", { href, onclick }, text);
}

/** `fields` has the source, if it is one's, and how to count. */
export function downloadsOf(fields) {
  const { source } = fields;
  return [
    html("span", { class: "note" }, `Download every date of ${source ?? "all traps and cameras"}:`),
    downloadLink("Report", "report.html", { source, by: "week" }),
    downloadLink("Counts, CSV", "counts.csv", fields),
    downloadLink("Each insect, CSV", "insects.csv", { source }),
  ];
}
