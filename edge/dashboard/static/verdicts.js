// What the reviewer says of catches. It shows at once, is sent in order, and is taken back if it fails.

import { get, post } from "./api.js";
import { answer, ask, field } from "./dialog.js";
import { html, toast } from "./dom.js";
import { sameName } from "./format.js";
import { here, refresh } from "./place.js";

const NOT_AN_INSECT = "not an insect";

/** One object a catch, so that the photo and the list agree. */
const catches = new Map();
const done = [];
let sending = Promise.resolve();
let unsent = 0;
let edits = 0;

export const names = [];
export const ADDED = { id: null, verdict: "confirmed", added: true };

const keyOf = ({ id, step }) => id ?? `step ${step}`;

export const repaint = () => dispatchEvent(new Event("verdict"));

/** Asks for something that holds catches. `isCurrent` is false if the answer may predate a verdict given here. */
export async function look(path, fields) {
  const before = unsent ? null : edits;
  const found = await get(path, fields);
  const isCurrent = before === edits;
  function own({ xyxy, ...insect }) {
    const key = keyOf(insect);
    if (!catches.has(key)) catches.set(key, { ...(!insect.id && ADDED), ...insect, boxes: new Map() });
    return isCurrent ? Object.assign(catches.get(key), insect) : catches.get(key);
  }
  return { found, own, isCurrent };
}

function send(request, revert) {
  [unsent, edits] = [unsent + 1, edits + 1];
  repaint();
  sending = sending.then(request).catch((error) => {
    revert();
    toast(`Not saved. ${error.message}`);
  }).then(() => {
    repaint();
    if (--unsent === 0) refresh();
  });
}

/** `changes` pairs each object with its new fields. `request` resolves to the `step` taken, or to a way `back`. */
export function step(changes, request) {
  const before = changes.map(([object, fields]) => [object, Object.fromEntries(Object.keys(fields).map((key) => [key, object[key]]))]);
  const set = (pairs) => pairs.forEach(([object, fields]) => Object.assign(object, fields));
  const entry = { changes, apply: () => set(changes), revert: () => set(before) };
  entry.apply();
  done.push(entry);
  send(async () => Object.assign(entry, await request()), () => {
    entry.revert();
    if (done.includes(entry)) done.splice(done.indexOf(entry), 1);
  });
}

/** Takes back the last step, even one from before a reload. Returns the first catch that it was about. */
export function undo(entry = done.at(-1)) {
  if (!entry) return send(undoEarlier, () => {});
  done.splice(done.indexOf(entry), 1);
  entry.revert();
  send(() => (entry.step ? post("undo", { step: entry.step }) : entry.back?.()), () => {
    entry.apply();
    done.push(entry);
  });
  return entry.changes[0][0];
}

async function undoEarlier() {
  const last = (await get("steps", { source: here().source })).find((each) => each.is_review);
  if (last) await post("undo", { step: last.step });
  toast(last ? `Undone: ${last.description}.` : "There is nothing to undo.");
  dispatchEvent(new Event("undone"));
}

/**
 * Tells the station how an added insect stands now. On a video's frame it is a label and no visit, so it has
 * no id, and is changed by taking it back and adding it again.
 */
export async function restate(insect) {
  const [[photo, { xyxy }]] = insect.boxes;
  if (insect.step) await post("undo", { step: insect.step });
  insect.step = null;
  if (!insect.isGone && !isRejected(insect)) {
    Object.assign(insect, await post(`photos/${photo}/insects`, { xyxy, class: insect.class }));
    catches.set(keyOf(insect), insect);
  }
  return { back: () => restate(insect) };
}

/** An added insect has no id until the station has answered, so ids are read as late as can be. */
const say = (insects, fields, body) =>
  step(insects.map((insect) => [insect, fields]), () =>
    insects[0].id ? post("catches", { ids: insects.map(({ id }) => id), ...body }) : restate(insects[0]));

export const isRejected = (insect) => insect.verdict === "rejected";
export const isAccepted = (insect) => Boolean(insect.verdict) && !isRejected(insect);

/** Rejected, or like those that were. */
export const isLeftOut = (insect) => isRejected(insect) || (!insect.verdict && insect.class === NOT_AN_INSECT);

export const reject = (insects) => say(insects, { verdict: "rejected", tapped: "rejected" }, { verdict: "rejected" });

/** To confirm a taught name is to give it. */
export function confirm(insect) {
  if (insect.named_by === "taught" && insect.class !== NOT_AN_INSECT) return rename([insect], insect.class, "confirmed");
  const name = insect.class === NOT_AN_INSECT ? insect.model_class : insect.class;
  say([insect], { verdict: "confirmed", class: name, tapped: "confirmed" }, { verdict: "confirmed" });
}

/** A second tap restores what was there before the first. */
export function toggle(insect, verdict) {
  if (verdict === "rejected" && !isRejected(insect)) return reject([insect]);
  if (verdict === "confirmed" && !isAccepted(insect)) return confirm(insect);
  const last = done.findLast(({ changes }) => changes.some(([object]) => object === insect));
  if (last?.changes.length === 1 && last.changes[0][1].tapped === verdict) undo(last);
  else if (insect.named_by !== "user") say([insect], { verdict: null }, { verdict: "undone" });
  else if (verdict === "rejected") confirm(insect); // clearing the verdict would clear the name
}

export function rename(insects, typed, tapped = null) {
  const tidy = typed.trim().replace(/\s+/g, " ");
  if (sameName(tidy, NOT_AN_INSECT)) return reject(insects); // as a name, it would be counted
  const name = names.find((each) => sameName(each, tidy)) ?? tidy;
  if (!names.includes(name)) names.push(name);
  say(insects, { verdict: "relabelled", class: name, named_by: "user", tapped }, { verdict: "relabelled", class: name });
}

/** Resolves to whether a name was given. */
export async function askName(insects) {
  const given = await ask({
    question: insects.length > 1 ? `What are these ${insects.length}?` : "What is it?",
    // The answer for what is typed comes first, so that Enter gives it.
    fields: [
      html("div", { class: "fields" }, field("A new name", "typed", { maxlength: 80, autocapitalize: "none" }), answer("Name", "")),
      html("div", { class: "fields" }, names.map((name) => answer(name, name, ""))),
    ],
    act: ({ answer: known, typed }) => {
      if (!known && !typed.trim()) throw new Error("Tap a name, or type a new one.");
      return known || typed;
    },
  });
  if (given) rename(insects, given);
  return Boolean(given);
}

addEventListener("beforeunload", (event) => unsent && event.preventDefault());
