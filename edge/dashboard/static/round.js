// A round by phone: pick or add a trap, photograph it, and see its count.

import { answer, ask } from "./dialog.js";
import { $, button, html, line, meter, note, showLines, showMenu } from "./dom.js";
import { byClass, day, plural, sameName, sentence, today } from "./format.js";
import { here, link, varied } from "./place.js";
import { chip } from "./standing.js";
import { discard, isWaiting, queue, uploads } from "./uploads.js";

let overview = null;

const isVisited = (name) => uploads.some((each) => each.source === name && (each.result || isWaiting(each)));

function trapNames() {
  const known = overview.sources.filter(({ mode }) => mode === "trap").map(({ name }) => name);
  const names = new Set([...known, ...uploads.map(({ source }) => source)]);
  return [...names].sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
}

function choose(name) {
  history.replaceState(null, "", varied({ source: name }));
  paint();
}

function counted({ source: name, freshCard, result }) {
  const source = overview.sources.find((each) => each.name === name);
  const least = result.truncated ? "At least " : "";
  const headline = result.undated ? `${least}${plural(result.on_card, "insect")} on the card` : `${least}${result.new} new, ${result.on_card} on the card`;
  const remarks = [
    result.undated && "It is this card's first photo, so there is no rate yet",
    source?.rate && `${byClass(Object.entries(source.rates))} a day`,
    result.already_counted && `This photo of ${day(result.time)} was counted before`,
    freshCard && "Hang the fresh card now",
  ];
  return line([html("a", { href: link({ source: name }) }, name), " ", source && chip(source), html("p", { class: "result" }, headline)],
    remarks.filter(Boolean).map(sentence).join(" "),
    html("a", { class: "button", href: link({ view: "review", source: name, photo: result.photo }) }, "Review"));
}

function row(upload) {
  const { source, problem, delay, sent = 0 } = upload;
  if (upload.result) return counted(upload);
  if (problem) return line([html("b", {}, source), html("p", { class: "problem" }, `Not counted. ${sentence(problem)}`)], null, button("Take it again", () => choose(source)));
  if (!isWaiting(upload)) return null;
  if (delay && !sent) {
    return line(html("b", {}, source), `${sentence(delay)} The photo is kept here, and is sent when the link is back.`, button("Discard", () => discard(upload), { "data-queued": upload.queued }));
  }
  return line([html("b", {}, source), meter(sent), note(sent < 1 ? "Sending…" : "Counting…")]);
}

function paint() {
  if (!overview) return;
  const names = trapNames();
  const isDone = (name) => isVisited(name) || overview.sources.some((each) => each.name === name && each.last_seen?.startsWith(today()));
  showMenu($("round-trap"), [...names.map((name) => [name, isDone(name) ? `✓ ${name}` : name]), ["", "Add a trap…"]], here().source ?? names.find((name) => !isDone(name)));
  $("naming-trap").hidden = Boolean($("round-trap").value);
  $("round-progress").textContent = names.length ? `${names.filter(isDone).length} of ${plural(names.length, "trap")} seen today` : "";
  showLines($("uploads"), uploads.map(row).filter(Boolean).reverse(), "Each photo's count appears here.");
}

export function showRound(state) {
  overview = state.overview;
  $("visit").hidden = $("sent").hidden = !overview.counts_photos;
  const why = overview.collector ? "A collector only listens. Use a station's own page." : "This page cannot count photos. Open the store with pestwatch dashboard, where it can be written to.";
  Object.assign($("no-round"), { hidden: overview.counts_photos, textContent: why });
  paint();
}

function trapChosen() {
  const typed = $("new-trap").value.trim().replace(/\s+/g, " ");
  return $("round-trap").value || (trapNames().find((name) => sameName(name, typed)) ?? typed);
}

function pickPhoto(withCamera) {
  $("round-problem").textContent = trapChosen() ? "" : "Give the new trap a name first.";
  if (!trapChosen()) return $("new-trap").focus();
  if (withCamera) $("round-photo").setAttribute("capture", "environment");
  else $("round-photo").removeAttribute("capture");
  $("round-photo").click();
}

$("visit").onsubmit = (event) => event.preventDefault();
$("round-trap").onchange = ({ target }) => choose(target.value);
$("take-photo").onclick = () => pickPhoto(true);
$("choose-photo").onclick = () => pickPhoto(false);
$("round-photo").onchange = async ({ target }) => {
  const [[file], name, most] = [target.files, trapChosen(), overview.largest_upload_bytes];
  if (file?.size > most) $("round-problem").textContent = `That file is too large. A photo may have ${most / 1e6} MB at most.`;
  else if (file) {
    // No default: either wrong answer spoils the next count.
    await ask({
      question: `Does a fresh card go up at ${name}?`,
      hint: `${isVisited(name) ? "This trap has had a photo in this round already. " : ""}After a fresh card, the next photo is counted from none.`,
      answers: [answer("A fresh card goes up", "fresh", ""), answer("This card stays", "stays", "")],
      act: async (given) => {
        await queue(name, file, given.answer === "fresh");
        $("new-trap").value = "";
        choose(name); // not the next trap, since a refused photo is taken again
      },
    });
  }
  target.value = "";
};
addEventListener("upload", paint);
