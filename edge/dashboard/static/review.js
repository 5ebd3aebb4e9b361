// The list of catches to review, by finger or by keyboard.

import { address, get } from "./api.js";
import { $, button, html, meter, note, show, showMenu } from "./dom.js";
import { day, duration, moment, plural } from "./format.js";
import { choose, chosen, dropChoice, paintPhoto, showPhoto, verdictButtons } from "./inspector.js";
import { downloadLink, pestsOf } from "./periods.js";
import { bind, here, query, refresh } from "./place.js";
import { groupHeading, showLearnt } from "./teaching.js";
import { askName, confirm, isLeftOut, look, names, reject, undo } from "./verdicts.js";

const PAGE = 48;
const MOST_AT_ONCE = 500;
const SHOWN = { "": "Newest first", unreviewed: "Not yet reviewed", uncertain: "Least certain first", alike: "Groups of look-alikes" };

/** Each has its `catches`. */
let groups = [];
let filter = {};
let lastLoaded;
let totalAtLoad = 0;
let loads = 0;
let shownFor = null;
const tiles = new WeakMap();

const listed = () => groups.flatMap(({ catches }) => catches).filter((insect) => !insect.isGone);

/** A tile is made once and then changed in place, so that neither its picture nor the focus is lost. */
function tileOf(insect) {
  if (!tiles.has(insect)) {
    const crop = insect.crop ? html("img", { src: address(`catches/${insect.id}/crop`), alt: "", loading: "lazy" }) : html("span", { class: "no-crop note" }, insect.added ? "Added" : "No crop");
    const tile = html("li", {}, html("div", { class: "crop", onclick: () => choose(insect) }, crop), html("div"));
    tile.onfocus = () => tile.matches(":focus-visible") && insect !== chosen && choose(insect);
    tiles.set(insect, tile);
  }
  const tile = tiles.get(insect);
  const details = [
    insect.time && (insect.undated ? "by " : "") + moment(insect.time),
    insect.added ? "added by you" : { user: "named by you", taught: "taught name" }[insect.named_by] ?? `${Math.round(100 * insect.score)}%`,
    insect.dwell_seconds && duration(insect.dwell_seconds),
    !filter.source && insect.source,
  ].filter(Boolean).join(" · ");
  const state = JSON.stringify([insect.id, insect.class, insect.verdict, details]);
  if (tile.state !== state) {
    tile.state = state;
    tile.dataset.id = insect.id;
    tile.ariaLabel = `${insect.class}, ${insect.verdict ?? "not reviewed"}`;
    show(tile.lastChild, verdictButtons(() => insect, { tabindex: -1 }), button(insect.class, () => askName([insect]), { class: "name", tabindex: -1 }), note(details));
  }
  tile.className = ["catch", isLeftOut(insect) && "rejected", insect === chosen && "chosen"].filter(Boolean).join(" ");
  return tile;
}

/** Moves as few children as it can, since a move drops the focus. */
function arrange(holder, children) {
  [...holder.children].filter((child) => !children.includes(child)).forEach((child) => child.remove());
  children.forEach((child, at) => holder.children[at] === child || holder.insertBefore(child, holder.children[at]));
}

function paint() {
  paintPhoto();
  const all = listed();
  for (const group of groups) {
    group.element ??= html("div", { class: "group" }, html("div", { class: "fields" }), html("ul", { class: "gallery" }));
    show(group.element.firstChild, filter.alike && groupHeading(group, filter.like && group.example));
    arrange(group.element.lastChild, group.catches.filter((insect) => !insect.isGone).map(tileOf));
  }
  const first = all.includes(chosen) ? chosen : all[0];
  for (const insect of all) tiles.get(insect).tabIndex = insect === first ? 0 : -1;
  const none = html("p", { class: "empty" }, filter.alike ? "No unreviewed catch is ready to be compared." : filter.unreviewed ? "All are reviewed." : "There are none.");
  arrange($("gallery"), all.length ? groups.map(({ element }) => element) : [none]);
}

async function loadGroups() {
  const [asked, { source, card, like }] = [++loads, filter];
  const { found, own } = await look("lookalikes", { source, card, like });
  if (asked !== loads) return;
  groups = found.map((group) => ({ ...group, catches: group.catches.map(own), example: own(group.catches[0]) }));
  // Those like no other share one row, with nothing to name together.
  const odd = like ? [] : groups.filter(({ catches }) => catches.length === 1);
  if (odd.length) groups = [{ catches: odd.map(({ example }) => example), isOdd: true }, ...groups.filter((group) => !odd.includes(group))];
  $("more").hidden = !groups.length;
  paint();
}

async function load(after) {
  if (filter.alike) return loadGroups();
  const asked = ++loads;
  const { found, own } = await look("catches", { ...filter, after, limit: PAGE });
  if (asked !== loads) return;
  if (!after) groups = [{ catches: [] }];
  const before = listed();
  groups[0].catches.push(...found.map(own).filter((insect) => !before.includes(insect)));
  lastLoaded = found.at(-1)?.id;
  $("more").hidden = found.length < PAGE;
  paint();
}

/** Those in the list keep their places, and take on taught names and other browsers' verdicts. */
async function follow() {
  if (filter.alike) return;
  const { found, own } = await look("catches", { ...filter, limit: Math.min(listed().length || 1, MOST_AT_ONCE) });
  found.forEach(own);
  paint();
}

export async function showReview({ overview, source }) {
  const { card, class: pest, show: order = "", like } = here();
  const reviewable = overview.sources.filter(({ mode }) => mode !== "present").map(({ name }) => [name]).sort();
  const name = source?.name ?? (reviewable.length === 1 ? reviewable[0][0] : null);
  const next = like || order === "alike"
    ? { source: name, card, like, alike: true }
    : { source: name, card, class: pest, unreviewed: order ? true : null, order: order === "uncertain" ? order : null };
  const wanted = here().catch;
  const isNew = String(query(next)) !== shownFor;
  const isOtherCatch = Boolean(wanted) && wanted !== String(chosen?.id) && !chosen?.added;
  // Now, since the list can be used before the other answers come.
  if (isNew || isOtherCatch) dropChoice();
  [filter, shownFor] = [next, String(query(next))];
  names.push(...pestsOf(overview).filter((each) => !names.includes(each)));
  showMenu($("review-source"), [["", "All traps and cameras"], ...reviewable], name);
  showMenu($("review-class"), [["", "All pests"], ...names.map((each) => [each])], pest);
  showMenu($("review-show"), [...Object.entries(SHOWN), ...(like ? [["like", "Like this one"]] : [])], like ? "like" : order);
  $("review-class").disabled = Boolean(filter.alike);
  $("teaching").hidden = overview.collector;
  show($("export"), !overview.collector && [downloadLink("Export for training", "dataset.zip"), html("span", { class: "note" }, "Every verdict, of all traps and cameras")]);
  try {
    const [{ reviewed, total, cards }] = await Promise.all([get("review", { source: name, card }), isNew ? load() : follow(), showLearnt()]);
    showMenu($("review-card"), [["", "All cards"], ...cards.map((each) => [each.id, `Card of ${day(each.since)} (${each.total})`])], card);
    $("review-card").hidden = !cards.length;
    show($("progress"), meter(total && reviewed / total), note(`${reviewed} of ${total} reviewed`));
    // New catches are offered, since they must not shift the pictures under a finger.
    const found = total - listed().filter((insect) => insect.isGone === false && insect.id).length;
    if (isNew || found < totalAtLoad) totalAtLoad = found;
    Object.assign($("offer"), { hidden: found <= totalAtLoad, textContent: `Show ${plural(found - totalAtLoad, "new catch", "new catches")}` });
    await showPhoto(name, (isNew || isOtherCatch) && !chosen);
  } catch (error) {
    if (isNew) shownFor = null;
    throw error;
  }
}

function reload() {
  shownFor = null;
  refresh();
}

function moveTo(insect) {
  if (!insect || !tiles.has(insect)) return;
  tiles.get(insect).focus();
  if (insect !== chosen) choose(insect);
}

/** The tile straight above or below. */
function vertically(all, at, direction) {
  const place = (insect) => tiles.get(insect).getBoundingClientRect();
  const from = place(all[at]);
  const beyond = (direction > 0 ? all.slice(at) : all.slice(0, at).reverse()).filter((insect) => place(insect).top !== from.top);
  return beyond.find((insect) => place(insect).left === from.left) ?? beyond[0];
}

addEventListener("keydown", async (event) => {
  const { target, ctrlKey, metaKey, altKey } = event;
  if (!$("review").offsetParent || altKey || $("question").open || target.matches("select, input")) return;
  const key = (ctrlKey || metaKey ? "Control+" : "") + (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const all = listed();
  const at = all.indexOf(chosen);
  const onward = () => {
    moveTo(all[at + 1] ?? all[at]);
    if (at + 8 > all.length && !$("more").hidden && !filter.alike) load(lastLoaded);
  };
  const decide = (verdict) => () => {
    verdict(chosen);
    onward();
  };
  const moves = at < 0 ? { ArrowRight: () => moveTo(all[0]) } : {
    ArrowRight: onward,
    ArrowLeft: () => moveTo(all[at - 1]),
    ArrowDown: () => moveTo(vertically(all, at, 1)),
    ArrowUp: () => moveTo(vertically(all, at, -1)),
  };
  const verdicts = at >= 0 && { y: decide(confirm), x: decide((insect) => reject([insect])), n: async () => (await askName([chosen])) && onward() };
  const act = { ...(!target.closest("#zoom") && moves), ...verdicts, u: () => moveTo(undo()), "Control+z": () => moveTo(undo()) }[key];
  if (!act) return;
  event.preventDefault();
  act();
});
addEventListener("verdict", paint);
addEventListener("undone", reload);
// A box leads to its catch, even one that the list has not come to.
addEventListener("picked", () => {
  // Not into a group, which may be named all at once.
  if (!listed().includes(chosen) && !filter.alike) groups[0]?.catches.unshift(chosen);
  paint();
  tiles.get(chosen)?.scrollIntoView({ block: "nearest" });
});
$("offer").onclick = reload;
$("more").onclick = () => load(lastLoaded).then(() => filter.alike && scrollTo(0, 0));
const elsewhere = { photo: null, catch: null, like: null };
bind($("review-source"), "source", { ...elsewhere, card: null });
bind($("review-card"), "card", elsewhere);
bind($("review-class"), "class", elsewhere);
bind($("review-show"), "show", elsewhere);
