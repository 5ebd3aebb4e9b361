// The reviewed photo at full resolution: its boxes, the chosen catch, and adding or correcting a box.

import { address, post } from "./api.js";
import { $, button, note, show, svg } from "./dom.js";
import { byClass, moment } from "./format.js";
import { go, here, varied } from "./place.js";
import { ADDED, askName, isAccepted, isLeftOut, isRejected, look, repaint, restate, step, toggle, undo } from "./verdicts.js";
import { Zoom, centreOf, isUnderFinger, nearestBox } from "./zoom.js";

const zoom = new Zoom($("zoom"));
const [image, canvas] = ["img", "svg"].map((tag) => $("zoom").querySelector(tag));
const draftLayer = svg("g", { class: "draft" });
const boxLayer = svg("g");
canvas.append(boxLayer, draftLayer);

/** With `boxes`: each an `insect` and its `xyxy` on this photo. */
let photo = null;
let opened = 0;
let isAdding = false;
/** The box being corrected, and its `xyxy` so far. */
let draft = null;

export let chosen = null;

const boxes = () => photo?.boxes.filter(({ insect }) => !insect.isGone) ?? [];
const boxOf = (insect) => boxes().find((box) => box.insect === insect);
const rectangle = ([x, y, right, bottom], attributes) => svg("rect", { x, y, width: right - x, height: bottom - y, ...attributes });

/** A box stays one object while the page is open, so that an undo finds it. */
function place(insect, photoId, xyxy) {
  if (!insect.boxes.has(photoId)) insect.boxes.set(photoId, { insect });
  return Object.assign(insect.boxes.get(photoId), { xyxy });
}

/** `path` names a photo in one of the API's ways. Resolves to whether it is now shown. */
async function open(path, fields) {
  const asked = ++opened;
  const answer = await look(path, fields).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (asked !== opened) return false;
  if (answer && answer.found.id === photo?.id && (draft || !answer.isCurrent)) return true;
  const before = photo?.id;
  photo = answer && { ...answer.found, boxes: answer.found.boxes.map((box) => place(answer.own(box), answer.found.id, box.xyxy)) };
  if (photo && photo.id !== before) {
    // Until it has loaded, the last photo must not lie under this one's boxes.
    image.removeAttribute("src");
    image.src = address(`photos/${photo.id}/image`);
    zoom.open(photo.width, photo.height);
  }
  return true;
}

export function dropChoice() {
  [chosen, draft, isAdding] = [null, null, false];
}

/** The photo that the address names, or else the newest of the source or card. */
export async function showPhoto(source, isNew) {
  const { photo: id, card, catch: wanted } = here();
  const known = isNew ? id : chosen || isAdding ? photo?.id : id;
  if (!isNew && chosen && !boxOf(chosen)) return;
  if (known) await open(`photos/${known}`);
  else if (wanted && isNew) await open(`catches/${wanted}/photo`);
  else await open("photos/latest", { source, card });
  const box = isNew && boxes().find(({ insect }) => String(insect.id) === wanted);
  if (box) choose(box.insect, true);
  repaint();
}

/** `isFromPhoto`: it was picked there, so the list is to follow. */
export async function choose(insect, isFromPhoto = false) {
  [chosen, draft] = [insect, null];
  repaint();
  if (isFromPhoto) dispatchEvent(new Event("picked"));
  if (boxOf(insect)) opened++; // an earlier choice's photo is no longer wanted
  else if (!(await open(insect.id ? `catches/${insect.id}/photo` : `photos/${[...insect.boxes.keys()][0]}`))) return;
  if (boxOf(insect) && !isAdding) zoom.focus(boxOf(insect).xyxy);
  history.replaceState(null, "", varied({ photo: photo?.id, catch: insect.id }));
  repaint();
}

const inside = (box) => box.map((value, at) => Math.min(Math.max(value, 0), at % 2 ? photo.height : photo.width));

/** It gets the size and the name that are usual on this photo. */
function addInsect([x, y]) {
  if (x < 0 || y < 0 || x > photo.width || y > photo.height) return;
  const others = boxes().filter(({ insect }) => !isLeftOut(insect));
  const sides = others.map(({ xyxy: [x0, y0, x1, y1] }) => Math.max(x1 - x0, y1 - y0)).sort((a, b) => a - b);
  const reach = (sides[sides.length >> 1] ?? photo.width / 50) / 2;
  const xyxy = inside([x - reach, y - reach, x + reach, y + reach]);
  const { id, source, time, default_class: name } = photo;
  const insect = { ...ADDED, source, time, class: name, boxes: new Map(), isGone: true };
  photo.boxes.push(place(insect, id, xyxy));
  chosen = insect;
  step([[insect, { isGone: false }]], () => restate(insect));
  dispatchEvent(new Event("picked"));
}

function saveDraft() {
  const [{ box, xyxy }, { id }] = [draft, photo];
  draft = null;
  step([[box, { xyxy }]], () => (box.insect.id ? post(`photos/${id}/boxes`, { catch: box.insect.id, xyxy }) : restate(box.insect)));
}

function reshape([x0, y0, x1, y1]) {
  const xyxy = inside([Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)]);
  if (xyxy[2] - xyxy[0] >= 2 && xyxy[3] - xyxy[1] >= 2) draft.xyxy = xyxy;
  paintDraft();
}

const cornersOf = ([x0, y0, x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

function paintDraft() {
  show(draftLayer, draft && [rectangle(draft.xyxy), cornersOf(draft.xyxy).map(([cx, cy]) => svg("circle", { cx, cy, r: 7 / zoom.scale }))]);
}

function setMode(adding, box = null) {
  [isAdding, draft] = [adding, box && { box, xyxy: box.xyxy }];
  if (box) zoom.focus(box.xyxy);
  if (adding || box) $("zoom").focus({ preventScroll: true });
  repaint();
}

/** The ✓ and ✕ of the catch that `which` gives. */
export const verdictButtons = (which, attributes = {}) => [
  button("✓", () => toggle(which(), "confirmed"), { class: "confirm", "aria-label": "Confirm", title: "Confirm", "aria-pressed": isAccepted(which()), ...attributes }),
  button("✕", () => toggle(which(), "rejected"), { class: "reject", "aria-label": "Reject", title: "Not an insect", "aria-pressed": isRejected(which()), ...attributes }),
];

function tools() {
  if (draft) return [note("Drag a corner, or the middle."), button("Save box", saveDraft, { class: "primary" }), button("Cancel", () => setMode(false))];
  if (isAdding) return [note("Tap each insect that has no box."), button("Done", () => setMode(false), { class: "primary" })];
  if (!chosen || chosen.isGone) return note("Tap a crop to see its place, or a box to find its catch.");
  return [
    verdictButtons(() => chosen),
    button(chosen.class, () => askName([chosen]), { class: "name", title: "Name it" }),
    boxOf(chosen) && button("Correct box", () => setMode(false, boxOf(chosen))),
    chosen.crop && button("More like this", () => go(varied({ like: chosen.id, catch: chosen.id }))),
  ];
}

export function paintPhoto() {
  const kind = (insect) => [isLeftOut(insect) ? "rejected" : isAccepted(insect) && "accepted", insect === chosen && "chosen"].filter(Boolean).join(" ");
  show(boxLayer, boxes().map((box) => box !== draft?.box && rectangle(box.xyxy, { class: kind(box.insect), "data-id": box.insect.id })));
  paintDraft();
  image.hidden = $("zoom-buttons").hidden = $("photo-note").hidden = !photo;
  $("add-insect").hidden = !photo || isAdding || Boolean(draft);
  $("zoom").classList.toggle("adding", isAdding);
  Object.assign($("no-photo"), { hidden: Boolean(photo), textContent: chosen ? "The photo of this one is no longer kept." : "No photo is kept." });
  const counted = boxes().filter(({ insect }) => !isLeftOut(insect)).map(({ insect }) => [insect.class, 1]);
  $("photo-note").textContent = photo ? `${moment(photo.time)} · ${byClass(counted) || "none"}` : "";
  const focused = [...$("tools").children].indexOf(document.activeElement);
  show($("tools"), tools());
  if (focused >= 0) $("tools").children[focused]?.focus();
}

zoom.onmove = paintDraft;
zoom.ontap = (point) => {
  if (!photo || draft) return;
  const box = !isAdding && nearestBox(boxes(), point, zoom.scale);
  if (isAdding) addInsect(point);
  else if (box) choose(box.insect, true);
};
zoom.ongrab = (start) => {
  if (!draft) return null;
  const [box, corners] = [draft.xyxy, cornersOf(draft.xyxy)];
  const handles = [...corners, centreOf(box)];
  const away = ([x, y]) => Math.hypot(x - start[0], y - start[1]);
  const nearest = handles.indexOf([...handles].sort((a, b) => away(a) - away(b))[0]);
  const moved = (values, point) => values.map((value, at) => value + point[at % 2] - start[at % 2]);
  if (nearest < 4 && isUnderFinger(start, corners[nearest], zoom.scale)) return (point) => reshape([...corners[(nearest + 2) % 4], ...moved(corners[nearest], point)]);
  return nearestBox([draft], start, zoom.scale) && ((point) => reshape(moved(box, point)));
};
// Before the zoom's own keys: arrows move the box, and with Shift its far corner.
$("inspector").addEventListener("keydown", (event) => {
  const [dx, dy] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
  if (event.key === "Escape") return setMode(false);
  if (!draft || event.target !== $("zoom") || (dx === undefined && event.key !== "Enter")) return;
  event.preventDefault();
  if (dx === undefined) saveDraft();
  else reshape(draft.xyxy.map((value, at) => value + (at < 2 && event.shiftKey ? 0 : (3 * [dx, dy][at % 2]) / zoom.scale)));
}, true);
$("undo").onclick = () => undo();
$("add-insect").onclick = () => setMode(true);
$("zoom-in").onclick = () => zoom.by(2);
$("zoom-out").onclick = () => zoom.by(1 / 2);
