// Zones and lines, drawn on the picture.

import { latestOnly, post, remove } from "./api.js";
import { $, button, html, line, show, svg, toast } from "./dom.js";
import { day, number, sum, today } from "./format.js";
import { link, refresh } from "./place.js";

const HINTS = { zone: "Tap each corner of the zone on the picture.", line: "Tap the line's two ends. The arrow points in." };
const LEAST_POINTS = { zone: 3, line: 2 };

const get = latestOnly();
let source;
let drawn = { shapes: [], names_used: [] };
let draft = null;

const figure = ({ kind, count }) => (kind === "zone" ? number(count?.all) : `${number(count?.in)} in, ${number(count?.out)} out`);

function paint() {
  const { clientWidth: width, clientHeight: height } = $("stage");
  const pixels = (points) => points.map(([x, y]) => [x * width, y * height]);
  const outline = (tag, points) => svg(tag, { points: points.join(" ") });
  // Kept inside the picture, for a shape at its edge.
  const label = (text, [x, y]) =>
    svg("text", { x, y: Math.min(Math.max(y, 10), height - 10), "text-anchor": x < width / 4 ? "start" : x > 0.75 * width ? "end" : "middle" }, text);
  const zone = (text, points) => [outline("polygon", points), label(text, [0, 1].map((axis) => sum(points.map((point) => point[axis])) / points.length))];
  const gate = (text, [[x0, y0], [x1, y1]]) => {
    const length = Math.hypot(x1 - x0, y1 - y0) || 1;
    const [dx, dy] = [(x1 - x0) / length, (y1 - y0) / length];
    const at = (along, inward) => [(x0 + x1) / 2 + along * dx - inward * dy, (y0 + y1) / 2 + along * dy + inward * dx];
    const arrow = [at(0, 0), at(0, 24), at(-6, 16), at(0, 24), at(6, 16)];
    return [outline("polyline", [[x0, y0], [x1, y1]]), outline("polyline", arrow), label(text, at(-28, 0))];
  };
  const shape = (kind, text, points) => (kind === "zone" ? zone : gate)(text, pixels(points));
  const points = draft?.points ?? [];
  show($("overlay"),
    drawn.shapes.filter((each) => each.counts).map((each) => shape(each.kind, `${each.shape.name}: ${figure(each)}`, each.shape.points ?? [each.shape.start, each.shape.end])),
    points.length > 1 && shape(draft.kind, "", points),
    pixels(points).map(([cx, cy]) => svg("circle", { cx, cy, r: 5 })));
  $("overlay").classList.toggle("drawing", Boolean(draft));
  $("drawing").hidden = !draft;
  $("save-region").disabled = !draft || points.length < LEAST_POINTS[draft.kind];
  $("undo-corner").disabled = !points.length;
  $("draw-zone").disabled = $("draw-line").disabled = $("stage").hidden;
}

const add = (name, kind, shape) => post("shapes", { source: name, [kind]: shape }).then(refresh);

function row(each) {
  const { kind, shape, counts } = each;
  const name = source.name;
  async function drop() {
    await remove("shapes", { source: name, name: shape.name });
    toast(`Removed ${shape.name}. What it counted is kept.`, () => add(name, kind, shape));
    refresh();
  }
  const about = { "data-shape": JSON.stringify([name, shape]) };
  if (!counts) return line(shape.name, "In the settings, but removed on this page, so it does not count.", button("Restore", () => add(name, kind, shape), about));
  const when = drawn.day.startsWith(today()) ? "today" : `on ${day(drawn.day)}`;
  const what = kind === "line" ? "" : source.mode === "present" ? " in view" : " entered";
  return line([html("a", { href: link({ source: name, what: `${kind}s` }) }, shape.name), " ", html("b", {}, figure(each)), `${what} ${when}`], null,
    button("Remove", drop, { ...about, "aria-label": `Remove ${shape.name}` }));
}

function setDraft(next) {
  draft = next;
  $("drawing-problem").textContent = "";
  paint();
}

function begin(kind) {
  let count = 1;
  while (drawn.names_used.includes(`${kind} ${count}`)) count++; // a name that has counted would bring its counts along
  $("region-name").value = `${kind} ${count}`;
  $("drawing-hint").textContent = HINTS[kind];
  setDraft({ kind, points: [] });
}

export async function showRegions(state, isNew) {
  source = state.source;
  $("draw-zone").hidden = source.mode === "trap";
  $("draw-line").hidden = source.mode !== "visits";
  if (isNew) [draft, drawn] = [null, { shapes: [], names_used: [] }];
  if (source.mode !== "trap") {
    const name = source.name;
    const answer = await get("shapes", { source: name });
    if (answer && name === source.name) drawn = answer;
  }
  paint();
  show($("regions"), drawn.shapes.map(row));
  show($("recount"), drawn.recount && ["A shape counts from when it is drawn. To count the finished video with it, run ", html("code", {}, drawn.recount)]);
}

$("draw-zone").onclick = () => begin("zone");
$("draw-line").onclick = () => begin("line");
$("cancel-drawing").onclick = () => setDraft(null);
$("undo-corner").onclick = () => setDraft({ ...draft, points: draft.points.slice(0, -1) });
addEventListener("keydown", ({ key }) => key === "Escape" && draft && setDraft(null));
$("overlay").onclick = ({ clientX, clientY }) => {
  const { left, top, width, height } = $("stage").getBoundingClientRect();
  const point = [(clientX - left) / width, (clientY - top) / height].map((share) => Number(Math.min(Math.max(share, 0), 1).toFixed(4)));
  setDraft({ ...draft, points: [...draft.points.slice(0, draft.kind === "line" ? 1 : undefined), point] });
};
$("region-name").oninput = ({ target }) => {
  const isOld = drawn.names_used.includes(target.value.trim());
  $("drawing-hint").textContent = isOld ? "That name has been used, so its counts so far will be this one's too." : HINTS[draft.kind];
};
$("drawing").onsubmit = (event) => {
  event.preventDefault();
  const [{ kind, points }, name] = [draft, $("region-name").value.trim()];
  const refuse = (text) => ($("drawing-problem").textContent = text);
  if (!name) return refuse(`Give the ${kind} a name.`);
  const shape = kind === "zone" ? { name, points } : { name, start: points[0], end: points[1] };
  add(source.name, kind, shape).then(() => setDraft(null), (error) => refuse(error.message.replace(/^(zone|line)\S*: /, "")));
};
new ResizeObserver(paint).observe($("stage"));
