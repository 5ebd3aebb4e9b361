// Zones and lines, drawn on the picture.

import { get, post } from "./api.js";
import { $, ask, html, show, svg } from "./dom.js";
import { sum } from "./format.js";

const HINTS = { zones: "Tap each corner of the zone on the picture.", lines: "Tap the line's two ends. The arrow points in." };

let source;
let regions = { zones: [], lines: [] };
let draft = null;

function paint() {
  const { clientWidth: width, clientHeight: height } = $("stage");
  const pixels = (points) => points.map(([x, y]) => [x * width, y * height]);
  const outline = (tag, points) => svg(tag, { points: points.join(" ") });
  const zone = (name, points) => {
    const [x, y] = [0, 1].map((axis) => sum(points.map((point) => point[axis])) / points.length);
    return [outline("polygon", points), svg("text", { x, y }, name)];
  };
  const line = (name, [[x0, y0], [x1, y1]]) => {
    const length = Math.hypot(x1 - x0, y1 - y0) || 1;
    const [dx, dy] = [(x1 - x0) / length, (y1 - y0) / length];
    const at = (along, inward) => [(x0 + x1) / 2 + along * dx - inward * dy, (y0 + y1) / 2 + along * dy + inward * dx];
    const [x, y] = at(-28, 0);
    const arrow = [at(0, 0), at(0, 24), at(-6, 16), at(0, 24), at(6, 16)];
    return [outline("polyline", [[x0, y0], [x1, y1]]), outline("polyline", arrow), svg("text", { x, y }, name)];
  };
  const points = pixels(draft?.points ?? []);
  show(
    $("overlay"),
    regions.zones.map((each) => zone(each.name, pixels(each.points))),
    regions.lines.map((each) => line(each.name, pixels([each.start, each.end]))),
    points.length > 1 && (draft.kind === "zones" ? zone : line)("", points),
    points.map(([cx, cy]) => svg("circle", { cx, cy, r: 5 })),
  );
  $("overlay").classList.toggle("drawing", Boolean(draft));
  $("drawing").hidden = !draft;
  $("save-region").disabled = points.length < (draft?.kind === "zones" ? 3 : 2);
  $("draw-zone").disabled = $("draw-line").disabled = $("stage").hidden;

  const chip = (kind, { name }) =>
    html("li", {}, name, html("button", { "aria-label": `Remove ${name}`, onclick: () => remove(kind, name) }, "✕"));
  show($("regions"), ["zones", "lines"].map((kind) => regions[kind].map((each) => chip(kind, each))));
}

async function save(changes) {
  regions = await post("regions", { source: source.name, regions: { ...regions, ...changes } });
  draft = null;
  paint();
}

async function remove(kind, name) {
  if (await ask(`Remove ${name}?`, "What it has counted is kept.", "Remove")) {
    await save({ [kind]: regions[kind].filter((each) => each.name !== name) });
  }
}

function begin(kind, noun) {
  draft = { kind, points: [] };
  const taken = [...regions.zones, ...regions.lines].map((each) => each.name);
  let number = 1;
  while (taken.includes(`${noun} ${number}`)) number++;
  $("region-name").value = `${noun} ${number}`;
  $("drawing-hint").textContent = HINTS[kind];
  paint();
}

export async function showRegions(chosen, isNew) {
  source = chosen;
  $("draw-zone").hidden = source.mode === "trap";
  $("draw-line").hidden = source.mode !== "visits";
  if (isNew) [draft, regions] = [null, { zones: [], lines: [] }];
  const before = regions;
  const stored = source.mode === "trap" ? regions : await get("regions", { source: source.name });
  if (regions === before) regions = stored;
  paint();
}

$("draw-zone").onclick = () => begin("zones", "zone");
$("draw-line").onclick = () => begin("lines", "line");
$("cancel-drawing").onclick = () => {
  draft = null;
  paint();
};
$("overlay").onclick = ({ clientX, clientY }) => {
  if (!draft) return;
  const { left, top, width, height } = $("stage").getBoundingClientRect();
  const point = [(clientX - left) / width, (clientY - top) / height];
  if (draft.kind === "lines" && draft.points.length === 2) draft.points = [];
  draft.points.push(point.map((share) => Number(Math.min(Math.max(share, 0), 1).toFixed(4))));
  paint();
};
$("drawing").onsubmit = (event) => {
  event.preventDefault();
  const { kind, points } = draft;
  const shape = kind === "zones" ? { points } : { start: points[0], end: points[1] };
  save({ [kind]: [...regions[kind], { name: $("region-name").value, ...shape }] });
};
new ResizeObserver(paint).observe($("stage"));
