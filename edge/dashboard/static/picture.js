// The live view. It asks for a picture only when it has shown the last, and only while it can be seen.

import { get } from "./api.js";
import { answer, ask } from "./dialog.js";
import { $, show, svg } from "./dom.js";
import { byClass, moment } from "./format.js";
import { go, link } from "./place.js";
import { showRegions } from "./regions.js";
import { declare } from "./steps.js";
import { nearestBox } from "./zoom.js";

const QUICKEST_MS = 160;
const SLOWEST_MS = 3000;

let source;
let shown = null;
let pause = QUICKEST_MS;
let inView = true;
let timer;
let busy = false;

/** A trap's photo is kept only if it shows something new. */
function showTime() {
  const isRepeated = shown?.photo && Date.parse(source.last_seen) > Date.parse(shown.time);
  $("picture-note").textContent = (shown ? moment(shown.time) : "") + (isRepeated ? `; nothing new by ${moment(source.last_seen)}` : "");
}

function setPicture(picture) {
  shown = picture;
  $("stage").hidden = !picture;
  $("no-picture").hidden = Boolean(picture);
  showTime();
  if (!picture) return show($("in-view"));
  const { width, height, detections, problem, truncated } = picture;
  $("picture").src = `data:image/jpeg;base64,${picture.jpeg}`;
  $("stage").style.setProperty("--aspect", width / height);
  $("boxes").setAttribute("viewBox", `0 0 ${width} ${height}`);
  const box = ({ class: name, xyxy: [x, y, right, bottom] }) =>
    svg("rect", { x, y, width: right - x, height: bottom - y }, svg("title", {}, name));
  show($("boxes"), detections.map(box));
  const seen = (truncated ? "at least " : "") + (byClass(detections.map((each) => [each.class, 1])) || "none");
  show($("in-view"), problem ? `Not counted: ${problem}` : `In this picture: ${seen}`);
}

async function fetchPicture() {
  const name = source.name;
  const picture = await get("picture", { source: name, unless: shown?.version });
  if (picture && name === source.name) setPicture(picture);
  return Boolean(picture);
}

async function watch() {
  if (busy) return;
  clearTimeout(timer);
  busy = true;
  const wanted = source && !$("view").hidden && inView && !document.hidden;
  // A failure is not shown here: the page's status says when the station is away.
  const changed = wanted && (await fetchPicture().catch(() => false));
  busy = false;
  pause = changed ? QUICKEST_MS : Math.min(1.5 * pause, SLOWEST_MS);
  timer = setTimeout(watch, pause);
}

export async function showPicture(state) {
  const isNew = state.source.name !== source?.name;
  source = state.source;
  $("view").hidden = state.overview.collector;
  if ($("view").hidden) return;
  $("change-card").hidden = source.mode !== "trap";
  $("change-card").disabled = Boolean(source.card_change);
  Object.assign($("to-review"), { hidden: source.mode === "present", href: link({ view: "review", source: source.name }) });
  if (isNew) {
    pause = QUICKEST_MS;
    setPicture(null);
    watch();
  }
  showTime();
  await showRegions(state, isNew);
}

$("change-card").onclick = () => {
  const name = source.name;
  ask({
    question: `A new card in ${name}?`,
    hint: "The next photo starts a new card. The old card's counts are kept.",
    answers: answer("Start a new card"),
    act: () => declare("card", { source: name }, "The next photo starts a new card."),
  });
};
$("boxes").onclick = ({ clientX, clientY }) => {
  if (!shown.photo) return;
  const { left, top, width } = $("stage").getBoundingClientRect();
  const scale = width / shown.width;
  const box = nearestBox(shown.detections, [(clientX - left) / scale, (clientY - top) / scale], scale);
  go(link({ view: "review", source: source.name, photo: shown.photo, catch: box?.id }));
};
new IntersectionObserver((entries) => {
  inView = entries.at(-1).isIntersecting;
  watch();
}).observe($("view"));
