// The live view. It asks for a picture only when it has shown the last, and only while it can be seen.

import { address, patience, post, request } from "./api.js";
import { $, ask, show, svg, toast } from "./dom.js";
import { byClass, moment } from "./format.js";
import { showRegions } from "./regions.js";

const QUICKEST_MS = 160;
const SLOWEST_MS = 3000;

let source;
let version;
let pause = QUICKEST_MS;
let inView = true;
let timer;
let busy = false;

function setPicture(picture) {
  version = picture?.version;
  $("stage").hidden = !picture;
  $("no-picture").hidden = Boolean(picture);
  $("picture-note").textContent = picture ? moment(picture.time) : "";
  if (!picture) return show($("in-view"));
  const { width, height, detections } = picture;
  $("picture").src = `data:image/jpeg;base64,${picture.jpeg}`;
  $("stage").style.setProperty("--aspect", width / height);
  $("boxes").setAttribute("viewBox", `0 0 ${width} ${height}`);
  const box = ({ class: name, xyxy: [x, y, right, bottom] }) =>
    svg("rect", { x, y, width: right - x, height: bottom - y }, svg("title", {}, name));
  show($("boxes"), detections.map(box));
  show($("in-view"), `In this picture: ${byClass(detections.map((each) => [each.class, 1])) || "none"}`);
}

async function fetchPicture() {
  const name = source.name;
  const response = await request(address("picture", { source: name, unless: version }), patience());
  const picture = response.status === 200 && (await response.json());
  if (picture && name === source?.name) setPicture(picture);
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

export async function showPicture(overview, chosen) {
  const isNew = chosen?.name !== source?.name;
  source = chosen;
  $("view").hidden = !source || overview.collector;
  if ($("view").hidden) return;
  $("change-card").hidden = source.mode !== "trap";
  if (isNew) {
    pause = QUICKEST_MS;
    setPicture(null);
    watch();
  }
  await showRegions(source, isNew);
}

$("change-card").onclick = async () => {
  const name = source.name;
  if (await ask(`A new card in ${name}?`, "The next photo starts a new card. The old card's counts are kept.", "Start a new card")) {
    await post("card", { source: name });
    toast("The next photo starts a new card.");
  }
};
new IntersectionObserver((entries) => {
  inView = entries.at(-1).isIntersecting;
  watch();
}).observe($("view"));
