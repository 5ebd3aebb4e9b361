// Stacked bars. A period that was not observed is hatched; one with no insects has a flat mark.

import { address, get } from "./api.js";
import { $, html, show, svg } from "./dom.js";
import { addDays, byClass, clock, day, dayOfYear, fullDay, number, sum } from "./format.js";

const DAYS = { hour: 2, day: 28, week: 182 };
const COLOURS = 8;
const MARGIN = { left: 38, right: 4, top: 10, bottom: 22 };

let by = "day";
let pagesBack = 0;
let shown = null;
let context = null;
let newest = 0;

const colour = (index) => `var(--series-${index})`;

/** One series a name, summed over sources. Beyond the colours, the rarest become "other". */
function stack({ starts, series }) {
  // Numbers in view do not add to numbers caught.
  const summable = series.some((one) => one.mode !== "present") ? series.filter((one) => one.mode !== "present") : series;
  const merged = (name, parts) => ({
    name,
    count: starts.map((_, at) => sum(parts.map((part) => part.count[at] ?? 0))),
    undated: starts.map((_, at) => sum(parts.map((part) => part.undated[at]))),
  });
  const groups = new Map();
  for (const one of summable) {
    const name = [one.class, one.place && `at ${one.place}`, one.direction].filter(Boolean).join(" ");
    groups.set(name, [...(groups.get(name) ?? []), one]);
  }
  let layers = [...groups].map(([name, parts]) => merged(name, parts));
  if (layers.length > COLOURS) {
    layers = layers.filter((layer) => sum(layer.count)).sort((a, b) => sum(b.count) - sum(a.count));
    if (layers.length > COLOURS) layers.push(merged("other", layers.splice(COLOURS - 1)));
  }
  const observed = starts.map((_, at) => summable.some((one) => one.count[at] !== null));
  return { starts, layers, observed, isMean: summable[0]?.mode === "present" };
}

function roundStep(highest) {
  const rough = Math.max(highest / 4, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function readOut(at) {
  const { starts, layers, observed, isMean } = shown;
  if (at === undefined) {
    const total = sum(layers.map((layer) => sum(layer.count)));
    const text = !observed.includes(true) ? "Nothing observed" : isMean ? "Mean number in view" : `${number(total)} in all`;
    return show($("readout"), html("b", {}, `${day(starts[0])} to ${dayOfYear(starts.at(-1))}`), text);
  }
  const when = { hour: `${fullDay(starts[at])}, ${clock(starts[at])}`, week: `Week of ${dayOfYear(starts[at])}` };
  const text = observed[at] ? byClass(layers.map((layer) => [layer.name, layer.count[at]])) || "None" : "Not observed";
  show($("readout"), html("b", {}, when[by] ?? fullDay(starts[at])), text);
}

function draw() {
  if (!shown) return;
  const { starts, layers, observed } = shown;
  const { clientWidth: width, clientHeight: height } = $("plot");
  const totals = starts.map((_, at) => sum(layers.map((layer) => layer.count[at])));
  const step = roundStep(Math.max(...totals));
  const rules = Math.max(Math.ceil(Math.max(...totals) / step), 1);
  const floor = height - MARGIN.bottom;
  const y = (value) => floor - (value / (step * rules)) * (floor - MARGIN.top);
  const pitch = Math.max(width - MARGIN.left - MARGIN.right, 0) / starts.length;
  const left = (at) => MARGIN.left + at * pitch;
  const column = (at) => ({ x: left(at), y: MARGIN.top, width: pitch, height: floor - MARGIN.top });
  const bar = (at, from, to) => ({ x: left(at) + 0.13 * pitch, width: 0.74 * pitch, y: y(to), height: y(from) - y(to) });

  const isFuture = (start) => Date.parse(start) > Date.parse(context.now);
  const gaps = starts.map((start, at) => !observed[at] && !isFuture(start) && svg("rect", { class: "gap", ...column(at) }));
  const grid = Array.from({ length: rules + 1 }, (_, rule) => [
    svg("line", { class: "rule", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(rule * step), y2: y(rule * step) }),
    svg("text", { x: MARGIN.left - 6, y: y(rule * step) + 4, "text-anchor": "end" },
      (rule * step).toLocaleString(undefined, { notation: "compact" })),
  ]);
  const bars = starts.map((_, at) => {
    if (!totals[at]) return observed[at] && svg("rect", { class: "zero", ...bar(at, 0, 0), y: floor - 2, height: 2 });
    let top = 0;
    return layers.map(({ count, undated }, index) =>
      [["bar", count[at] - undated[at]], ["bar undated", undated[at]]].map(([kind, amount]) =>
        amount > 0 && svg("rect", { class: kind, rx: 1.5, fill: colour(index), ...bar(at, top, (top += amount)) })));
  });
  const every = [2, 4, 7, 14].map((days) => (by === "hour" ? 6 * Math.ceil(days / 2) : days)).find((n) => n * pitch > 58) ?? 24;
  const labels = starts.map((start, at) => {
    const text = by === "hour" && clock(start) !== "00:00" ? clock(start) : day(start);
    const fits = at % every === 0 && left(at) + 24 < width;
    return fits && svg("text", { x: left(at + 0.5), y: height - 5, "text-anchor": "middle" }, text);
  });
  const periods = starts.map((_, at) => svg("rect", { class: "period", ...column(at), onpointerenter: () => readOut(at) }));
  const hatch = { id: "hatch", width: 7, height: 7, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  show($("chart"), svg("pattern", hatch, svg("line", { y2: 7 })), gaps, grid, bars, labels, periods);

  const key = (text, attributes) => html("li", {}, html("i", attributes), text);
  show(
    $("legend"),
    layers.map((layer, index) => key(layer.name, { style: { background: colour(index) } })),
    layers.some((layer) => sum(layer.undated)) && key("there at first, date unknown", { class: "undated" }),
    gaps.some(Boolean) && key("not observed", { class: "gap" }),
  );
}

async function load() {
  const asked = ++newest;
  const query = { by, what: $("what").value, source: context.source };
  // A past season's store opens on its last days, not on an empty today.
  const today = context.now.slice(0, 10);
  const lastSeen = context.lastSeen?.slice(0, 10) ?? today;
  const end = lastSeen > addDays(today, -DAYS[by]) && lastSeen < today ? today : lastSeen;
  const counts = await get("counts", { ...query, days: DAYS[by], until: addDays(end, -pagesBack * DAYS[by]) });
  if (asked !== newest) return;
  for (const button of $("by").children) button.setAttribute("aria-pressed", button.value === by);
  $("later").disabled = pagesBack === 0;
  $("csv").href = address("counts.csv", query);
  $("report").href = address("report.html", query);
  const before = JSON.stringify(shown);
  shown = stack(counts);
  if (JSON.stringify(shown) !== before) readOut();
  draw();
}

export function showChart(overview, source) {
  const sources = source ? [source] : overview.sources;
  $("what").hidden = sources.every((each) => each.mode === "trap");
  if ($("what").hidden) $("what").value = "insects";
  const lastSeen = sources.map((each) => each.last_seen).filter(Boolean).sort().at(-1);
  context = { now: overview.now, source: source?.name, lastSeen };
  return load();
}

for (const button of $("by").children) {
  button.onclick = () => {
    [by, pagesBack] = [button.value, 0];
    load();
  };
}
for (const [id, pages] of [["earlier", 1], ["later", -1]]) {
  $(id).onclick = () => {
    pagesBack = Math.max(pagesBack + pages, 0);
    load();
  };
}
$("what").onchange = load;
$("chart").onpointerleave = (event) => shown && event.pointerType === "mouse" && readOut();
new ResizeObserver(draw).observe($("plot"));
