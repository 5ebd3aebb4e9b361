// One trap's or camera's chart.

import { latestOnly } from "./api.js";
import { chartOf, legendOf, plotIn } from "./chart.js";
import { $, html, show } from "./dom.js";
import { number, span, sum } from "./format.js";
import { downloadsOf, pestsOf, showPager, showPestMenu, switchLinks } from "./periods.js";
import { bind, here } from "./place.js";

const DAYS = { hour: 2, day: 28, week: 182 };
const HEADINGS = { trap: "Catches", visits: "Visits", present: "In view", zones: "Zones", lines: "Crossings" };

const get = latestOnly();
const plot = plotIn($("plot"), $("readout"));

function summary({ periods }, mode) {
  if (!periods.some(({ isSeen }) => isSeen)) return "Nothing observed";
  const [found, undated] = ["found", "undated"].map((key) => sum(periods.map((period) => period[key])));
  return mode === "present" ? "Mean number in view" : `${number(found)} in all${undated ? `, and ${undated} on the card already` : ""}`;
}

export async function showCounts({ overview, source }) {
  const by = Object.hasOwn(DAYS, here().by) ? here().by : "day";
  const what = source.mode !== "trap" && ["zones", "lines"].includes(here().what) ? here().what : "insects";
  Object.assign($("what"), { hidden: source.mode === "trap", value: what });
  show($("by"), switchLinks("by", { hour: "Hours", day: "Days", week: "Weeks" }, by));
  const fields = { source: source.name, by, what };
  show($("downloads"), downloadsOf(fields));
  const pest = showPestMenu($("counts-class"), overview, [source]);
  const counts = await get("counts", { ...fields, days: DAYS[by], until: showPager($("counts-pages"), [source], DAYS[by]) });
  if (!counts) return;
  const chart = chartOf(counts, source, { by, what, pest, palette: pestsOf(overview) });
  $("counts-heading").textContent = (HEADINGS[what] ?? HEADINGS[source.mode]) + chart.unit;
  plot(chart, [html("b", {}, span(counts.starts, counts.ends)), summary(chart, source.mode)]);
  show($("legend"), legendOf([chart]));
}

bind($("what"), "what");
