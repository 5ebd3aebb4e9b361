// All traps by weeks: a table shaded by rate, or charts on one scale.

import { get, latestOnly } from "./api.js";
import { chartOf, legendKey, legendOf, plotIn } from "./chart.js";
import { $, html, show } from "./dom.js";
import { isFuture, number, shortDay, span } from "./format.js";
import { downloadsOf, pestsOf, showPager, showPestMenu, switchLinks } from "./periods.js";
import { here, link, varied, view } from "./place.js";
import { UNITS } from "./standing.js";

const WEEKS = 12;
const CHARTS_A_PAGE = 12;

const getLatest = latestOnly();
const plots = [];

function showControls({ overview }) {
  show($("weeks-form"), switchLinks("view", { weeks: "Table", compare: "Charts" }, view()));
  show($("all-downloads"), downloadsOf({ by: "week" }));
  return [showPestMenu($("weeks-class"), overview, overview.sources), showPager($("weeks-pages"), overview.sources, 7 * WEEKS)];
}

/** Catches, visits and numbers in view are not alike, so each kind has its own table and scale. */
function table(mode, rows, { starts, ends }, pest) {
  const top = Math.max(...rows.map((row) => Math.max(...row.rate)), 1e-9);
  const cell = (row, rate, at) => {
    const treatments = row.treatments[at];
    const [title, mark] = [treatments.join("; ") || null, treatments.length && html("i", {}, "▼")];
    if (rate === null) return html("td", { class: row.observed[at] ? "" : "gap", title: title ?? (row.observed[at] ? "No rate" : "Not observed") }, row.observed[at] && "?", mark);
    const kind = row.limit !== null && rate >= row.limit ? "over" : null;
    return html("td", { class: kind, title, style: { "--shade": `${Math.round((70 * rate) / top)}%` } }, row.truncated[at] && "≥", number(rate), mark);
  };
  const heading = (start, at) => html("th", { scope: "col" }, shortDay(start), isFuture(ends[at]) && html("small", {}, "so far"));
  const name = ({ source }) => html("th", { scope: "row" }, html("a", { href: link({ source, by: "week", class: pest }) }, source));
  return html("table", {},
    html("thead", {}, html("tr", {}, html("th", { scope: "row" }, UNITS[mode]), starts.map(heading))),
    html("tbody", {}, rows.map((row) => html("tr", {}, name(row), row.rate.map((rate, at) => cell(row, rate, at))))));
}

export async function showWeeks(state) {
  const [pest, until] = showControls(state);
  const weeks = await getLatest("weeks", { weeks: WEEKS, until, class: pest || null });
  if (!weeks || view() !== "weeks") return;
  show($("weeks-span"), html("b", {}, span(weeks.starts, weeks.ends)), "A rate stands in the week of the photo that found it.");
  const tables = Object.keys(UNITS).map((mode) => {
    const rows = weeks.rows.filter((row) => row.mode === mode);
    return rows.length && table(mode, rows, weeks, pest);
  });
  const isFirst = !$("weeks").firstChild;
  show($("weeks"), weeks.rows.length ? tables : html("p", { class: "empty" }, "Nothing has been counted yet."));
  if (isFirst) $("weeks").scrollLeft = $("weeks").scrollWidth; // a phone shows the newest weeks
  const any = (test) => weeks.rows.some((row) => row.rate.some((rate, at) => test(row, rate, at)));
  show($("weeks-legend"),
    legendKey("higher rate", { class: "shade" }), legendKey("at or over threshold", { class: "over" }), legendKey("not observed", { class: "gap" }),
    any((row, rate, at) => rate === null && row.observed[at]) && legendKey("seen, but no rate", {}, "?"),
    any((row, _, at) => row.truncated[at]) && legendKey("at least this many", {}, "≥"),
    any((row, _, at) => row.treatments[at].length) && legendKey("treatment", { class: "treatment" }, "▼"));
}

function smallPlot() {
  const [title, readout, holder] = [html("a"), html("p", { class: "readout" }), html("div", { class: "plot" })];
  return { title, element: html("div", {}, title, readout, holder), plot: plotIn(holder, readout) };
}

export async function showCompared(state) {
  const [[pest, until], asked, all] = [showControls(state), location.search, state.overview.sources];
  const first = Number(here().from) || 0;
  const sources = all.slice(first, first + CHARTS_A_PAGE);
  const [weeks, ...answers] = await Promise.all([
    get("weeks", { weeks: WEEKS, until, class: pest || null }),
    ...sources.map(({ name }) => get("counts", { source: name, by: "week", days: 7 * WEEKS - 6, until })),
  ]);
  if (asked !== location.search) return;
  const charts = sources.map((source, at) => chartOf(answers[at], source, { by: "week", pest, palette: pestsOf(state.overview) }));
  while (plots.length < sources.length) $("compared").append(plots[plots.push(smallPlot()) - 1].element);
  plots.forEach(({ element }, at) => (element.hidden = at >= sources.length));
  sources.forEach(({ name, mode }, at) => {
    // Traps on other pages count too, so that the scale holds from page to page.
    const rates = weeks.rows.filter((row) => row.mode === "trap" && mode === "trap").flatMap((row) => [...row.rate, row.limit]);
    const top = Math.max(...rates, ...charts.filter((_, other) => sources[other].mode === mode).map((chart) => chart.top));
    Object.assign(plots[at].title, { textContent: name, href: link({ source: name, by: "week", class: pest }) });
    plots[at].plot({ ...charts[at], top }, mode === "visits" ? "visits a week" : UNITS[mode]);
  });
  const page = (text, from) => html("a", { href: varied({ from: from || null }) }, text);
  show($("weeks-span"), html("b", {}, span(weeks.starts, weeks.ends)), "Worst first, on one scale. ",
    first > 0 && page("Previous traps ", Math.max(first - CHARTS_A_PAGE, 0)), first + CHARTS_A_PAGE < all.length && page("Next traps", first + CHARTS_A_PAGE));
  show($("weeks-legend"), legendOf(charts));
}
