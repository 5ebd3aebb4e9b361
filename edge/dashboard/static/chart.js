// Stacked bars over time, with gaps, a threshold and treatments. The pointer or the arrow keys read them out.

import { html, show, svg } from "./dom.js";
import { byClass, clock, dayOfYear, fullDay, isFuture, number, sameName, shortDay, sum } from "./format.js";

const COLOURS = 8;
const MARGIN = { left: 38, right: 4, top: 20, bottom: 22 };

const colour = (index) => `var(--series-${index % COLOURS})`;

/**
 * What to draw of one source's answer from /api/counts. A trap's bars are rates, since a photo finds the
 * catches of all the days since the one before; a camera's are what it saw.
 */
export function chartOf(counts, source, { by, what = "insects", pest, palette }) {
  const { starts, ends } = counts;
  const isRate = source.mode === "trap";
  const perDay = { hour: 24, day: 1, week: isRate ? 1 : 1 / 7 }[by];
  const series = counts.series.filter((one) => !pest || sameName(one.class, pest));
  const added = (parts, key, divisor = 1) => starts.map((_, at) => sum(parts.map((part) => part[key][at] ?? 0)) / divisor);
  const layer = (name, parts) => ({ name, values: isRate ? added(parts, "spread_per_day", perDay) : added(parts, "count") });
  const nameOf = (one) => [one.class, one.place && `at ${one.place}`, one.direction].filter(Boolean).join(" ");
  let layers = series.map((one) => layer(nameOf(one), [one])).filter(({ values }) => sum(values));
  if (layers.length > COLOURS) {
    layers.sort((a, b) => sum(b.values) - sum(a.values));
    layers.push({ name: "other", values: added(layers.splice(COLOURS - 1), "values") });
  }
  // A pest keeps its colour from chart to chart, while there are colours enough.
  const isShared = palette.length <= COLOURS && layers.every(({ name }) => palette.includes(name));
  layers = layers.map((each, at) => ({ ...each, colour: colour(isShared ? palette.indexOf(each.name) : at) }));
  const [found, undated, doubtful, truncated] = ["count", "undated", "doubtful", "truncated"].map((key) => added(series, key));
  const periods = starts.map((start, at) => ({
    start,
    total: sum(layers.map(({ values }) => values[at])),
    isSeen: counts.observed[at],
    isKnown: isRate ? counts.series.some((one) => one.spread_per_day[at] !== null) : counts.observed[at],
    isPart: isFuture(ends[at]) && !isFuture(start),
    found: found[at] - undated[at],
    undated: undated[at],
    doubtful: doubtful[at],
    truncated: truncated[at],
    treatments: counts.treatments.filter(({ time }) => Date.parse(time) >= Date.parse(start) && Date.parse(time) < Date.parse(ends[at])),
  }));
  const watched = source.thresholds.filter((each) => what === "insects" && each.per_day && (sameName(each.class, pest) || (!each.class && !pest)));
  const limits = watched.map((each) => (source.mode === "present" ? each.limit : each.per_day / perDay));
  const unit = isRate ? (by === "hour" ? " an hour" : " a day") : source.mode === "present" ? " on average" : "";
  return { by, layers, periods, limits, unit, isRate, top: Math.max(...periods.map(({ total }) => total), ...limits, 0) };
}

function describe({ by, layers, periods, unit, isRate }, at) {
  const period = periods[at];
  const when = { hour: `${fullDay(period.start)}, ${clock(period.start)}`, week: `Week of ${dayOfYear(period.start)}` }[by] ?? fullDay(period.start);
  const amounts = byClass(layers.map(({ name, values }) => [name, values[at]]));
  const text = [
    period.isKnown ? (amounts ? `${period.truncated ? "At least " : ""}${amounts}${unit}` : "None") : period.isSeen ? "No rate" : "Not observed",
    isRate && (period.isSeen ? `photos found ${number(period.found)} new` : period.isKnown && "no photo, so from the next one"),
    period.undated && `${period.undated} on the card already`,
    period.doubtful && `${period.doubtful} of doubtful date`,
    period.treatments.map((each) => each.description),
  ];
  return [html("b", {}, when + (period.isPart ? ", so far" : "")), text.flat().filter(Boolean).join("; ")];
}

function roundStep(highest, rules) {
  const rough = Math.max(highest / rules, 0.01);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function shapes({ by, layers, periods, limits, top }, width, height) {
  const step = roundStep(top || 4, height > 180 ? 5 : 3);
  const rules = Math.max(Math.ceil(top / step - 1e-9), 1);
  const [floor, right] = [height - MARGIN.bottom, width - MARGIN.right];
  const y = (value) => floor - (value / (step * rules)) * (floor - MARGIN.top);
  const pitch = Math.max(right - MARGIN.left, 0) / periods.length;
  const left = (at) => MARGIN.left + at * pitch;
  const column = (at) => ({ x: left(at), y: MARGIN.top, width: pitch, height: floor - MARGIN.top });
  const bar = (at, from, to) => ({ x: left(at + 0.13), width: 0.74 * pitch, y: y(to), height: y(from) - y(to) });
  const text = (x, top, words, attributes) => svg("text", { x, y: top, "text-anchor": "middle", ...attributes }, words);
  const across = (kind, value) => svg("line", { class: kind, x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) });

  const gaps = periods.map(({ isSeen, start }, at) => !isSeen && !isFuture(start) && svg("rect", { class: "gap", ...column(at) }));
  const grid = Array.from({ length: rules + 1 }, (_, rule) => [
    across("rule", rule * step),
    text(MARGIN.left - 6, y(rule * step) + 4, (rule * step).toLocaleString(undefined, { notation: "compact" }), { "text-anchor": "end" }),
  ]);
  const bars = periods.map(({ total, isSeen, isKnown, isPart }, at) => {
    if (!total) return isSeen && isKnown && svg("rect", { class: "zero", ...bar(at, 0, 0), y: floor - 2, height: 2 });
    let sofar = 0;
    const kind = isSeen ? "bar" : "bar spread";
    return [
      layers.map(({ values, colour: fill }) => values[at] && svg("rect", { class: kind, rx: 1.5, fill, ...bar(at, sofar, (sofar += values[at])) })),
      isPart && svg("rect", { class: "part", ...bar(at, 0, total) }),
    ];
  });
  const marks = periods.map(({ total, undated, doubtful, truncated, treatments }, at) => [
    (undated || doubtful || truncated) && text(left(at + 0.5), y(total) - 4, doubtful ? "?" : truncated ? "≥" : `+${undated}`, { class: "mark" }),
    treatments.length && svg("path", { class: "treatment", d: `M${left(at + 0.5)} ${floor}V11l-5 -9h10l-5 9` }),
  ]);
  const every = (by === "hour" ? [6, 12] : [1, 2, 4, 7, 14]).find((count) => count * pitch > 58) ?? 24;
  const labels = periods.map(({ start }, at) =>
    at % every === 0 && left(at + 0.5) + 22 < width && text(left(at + 0.5), height - 5, by === "hour" && clock(start) !== "00:00" ? clock(start) : shortDay(start)));
  const thresholds = limits.map((limit) => [across("limit", limit), text(MARGIN.left + 4, y(limit) - 4, `threshold ${number(limit)}`, { class: "limit", "text-anchor": "start" })]);
  return [gaps, grid, bars, thresholds, marks, labels, periods.map((_, at) => svg("rect", { class: "period", "data-at": at, ...column(at) }))];
}

/** Makes a chart of an element. Returns the function that gives it something to draw, and a summary to read out. */
export function plotIn(holder, readout) {
  const canvas = svg("svg", { tabindex: 0, role: "application", "aria-label": "Chart. The arrow keys read out each bar." });
  let [chart, summary, cursor] = [null, null, null];
  function point(at) {
    cursor = at === null ? null : Math.min(Math.max(at, 0), chart.periods.length - 1);
    canvas.querySelector(".pointed")?.classList.remove("pointed");
    canvas.querySelector(`[data-at="${cursor}"]`)?.classList.add("pointed");
    show(readout, cursor === null ? summary : describe(chart, cursor));
  }
  function draw() {
    if (!chart || !holder.clientWidth) return;
    show(canvas, shapes(chart, holder.clientWidth, holder.clientHeight));
    point(cursor);
  }
  canvas.onpointerover = ({ target }) => target.dataset.at && point(Number(target.dataset.at));
  canvas.onpointerleave = ({ pointerType }) => pointerType === "mouse" && point(null);
  canvas.onblur = () => point(null);
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    point((cursor ?? (step < 0 ? chart.periods.length : -1)) + step);
  };
  holder.append(canvas);
  new ResizeObserver(draw).observe(holder);
  return (next, words) => {
    if (next.periods[0]?.start !== chart?.periods[0]?.start) cursor = null;
    [chart, summary] = [next, words];
    draw();
  };
}

export const legendKey = (text, attributes, sign) => html("li", {}, html("i", attributes, sign), text);

export function legendOf(charts) {
  const layers = new Map(charts.flatMap(({ layers }) => layers.map(({ name, colour: background }) => [`${name} ${background}`, [name, background]])));
  const any = (test) => charts.some(({ periods }) => periods.some(test));
  return [
    [...layers.values()].map(([name, background]) => legendKey(name, { style: { background } })),
    any(({ isSeen, start }) => !isSeen && !isFuture(start)) && legendKey("not observed", { class: "gap" }),
    any(({ isSeen, total }) => !isSeen && total) && legendKey("rate from the next photo", { class: "spread" }),
    any(({ isPart, total }) => isPart && total) && legendKey("not over yet", { class: "part" }),
    any(({ undated }) => undated) && legendKey("on the card already, date unknown", {}, "+"),
    any(({ doubtful }) => doubtful) && legendKey("date in doubt", {}, "?"),
    any(({ truncated }) => truncated) && legendKey("at least this many", {}, "≥"),
    any(({ treatments }) => treatments.length) && legendKey("treatment", { class: "treatment" }, "▼"),
  ];
}
