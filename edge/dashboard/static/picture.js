// The live view. It asks for a picture only when it has shown the last, and only while it can be seen.

import { address, patience, post, request } from "./api.js";
import { $, ask, toast } from "./dom.js";
import { moment } from "./format.js";
import { showRegions } from "./regions.js";

const QUICKEST_MS = 160;
const SLOWEST_MS = 3000;

let source;
let version = null;
let pause = QUICKEST_MS;
let inView = true;
let timer;
let busy = false;

function setPicture(blob) {
  URL.revokeObjectURL($("picture").src);
  if (blob) $("picture").src = URL.createObjectURL(blob);
  $("stage").hidden = !blob;
  $("no-picture").hidden = Boolean(blob);
}

async function fetchPicture() {
  const name = source.name;
  const response = await request(address("picture", { source: name, unless: version }), patience());
  const blob = response.status === 200 && (await response.blob());
  if (blob && name === source?.name) {
    version = response.headers.get("Picture-Version");
    setPicture(blob);
  }
  return Boolean(blob);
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
  const isKept = !source.live || version?.startsWith("kept");
  $("picture-note").textContent = isKept ? "the last that was kept" : source.last_seen ? moment(source.last_seen) : "";
  if (isNew) {
    [version, pause] = [null, QUICKEST_MS];
    setPicture(null);
    watch();
  }
  await showRegions(source, isNew);
}

$("picture").onload = ({ target }) => $("stage").style.setProperty("--aspect", target.naturalWidth / target.naturalHeight);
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
