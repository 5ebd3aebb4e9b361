// Asks the station for its figures, and hands them to the parts of the view that the address names.

import { Refusal, get, post, remove } from "./api.js";
import { showCounts } from "./counts.js";
import { $, html, show, toast } from "./dom.js";
import { clock, fullDay, setNow } from "./format.js";
import { showHealth, showSilence, showStatus } from "./health.js";
import { showOverview } from "./overview.js";
import { showPhotos } from "./photos.js";
import { showPicture } from "./picture.js";
import { here, link, view } from "./place.js";
import { showReview } from "./review.js";
import { showRound } from "./round.js";
import { showSource } from "./source.js";
import { showSteps } from "./steps.js";
import { showThresholds } from "./thresholds.js";
import { showCompared, showWeeks } from "./weeks.js";

const REFRESH_MS = 4000;
const PATIENCE_MS = 10000;
const VIEWS = {
  overview: { tab: "Traps", parts: [showOverview, showThresholds, showSteps] },
  source: { tab: "Traps", parts: [showSource, showPicture, showCounts, showThresholds, showPhotos, showSteps] },
  weeks: { tab: "Weeks", parts: [showWeeks] },
  compare: { tab: "Weeks", parts: [showCompared] },
  round: { tab: "Round", parts: [showRound] },
  review: { tab: "Review", parts: [showReview] },
  health: { tab: "Health", parts: [showHealth] },
};
const [main, nav] = ["main", "nav"].map((tag) => document.querySelector(tag));

let last = null;
let shownAt;
let newest = 0;
let timer;

function showTabs(current, { overview, source }) {
  const tabs = { Traps: {}, Weeks: { view: "weeks" }, Round: { view: "round" }, Review: { view: "review", source: source?.name }, Health: { view: "health" } };
  if (overview.collector) delete tabs.Round;
  show(nav, Object.entries(tabs).map(([text, to]) => html("a", { href: link(to), "aria-current": text === current ? "page" : null }, text)));
}

/** Each part gets the overview, the health, and the source that the address names, if any. */
async function showView({ overview, health }) {
  const source = overview.sources.find(({ name }) => name === here().source);
  const isLost = !Object.hasOwn(VIEWS, view()) || (view() === "source" && !source);
  const name = isLost ? "overview" : view();
  if (isLost && here().source && shownAt !== location.search) toast(`There is no trap or camera called ${here().source}.`);
  shownAt = location.search;
  const state = { overview, health, source };
  for (const part of document.querySelectorAll("[data-views]")) part.classList.toggle("elsewhere", !part.dataset.views.split(" ").includes(name));
  main.hidden = nav.hidden = false;
  $("sign-in").hidden = true;
  document.title = `${source?.name ?? VIEWS[name].tab} · ${overview.name} · pestwatch`;
  $("name").textContent = overview.name;
  $("clock").textContent = `${fullDay(overview.now)}, ${clock(overview.now)}`;
  showTabs(VIEWS[name].tab, state);
  if (!main.classList.contains("stale")) showStatus(state);
  await Promise.all(VIEWS[name].parts.map((showPart) => showPart(state)));
}

async function refresh() {
  const [asked, began] = [++newest, performance.now()];
  const fallSilent = (reason) => asked === newest && showSilence(last?.overview.now, reason);
  const patience = setTimeout(fallSilent, PATIENCE_MS);
  clearTimeout(timer);
  // Another view opens at once on the figures at hand, so a round goes on where there is no signal.
  if (last && shownAt !== location.search) showView(last).catch(() => {});
  try {
    const [overview, health] = await Promise.all([get("overview", { today_of: here().source ?? "" }), get("health")]).catch((error) => {
      if (error.status !== 401) fallSilent(error.status && error.message);
      throw error;
    }).finally(() => clearTimeout(patience));
    if (asked !== newest) return;
    main.classList.remove("stale");
    $("silence").hidden = true;
    setNow(overview.now);
    await showView((last = { overview, health }));
  } catch (error) {
    if (error.status === 401) return askForToken();
    if (!(error instanceof Refusal)) console.error(error);
    else if ($("silence").hidden) toast(error.message);
  }
  // A large store or a slow board is asked less often, so that counting keeps most of the processor.
  const pause = Math.min(Math.max(REFRESH_MS, 10 * (performance.now() - began)), $("silence").hidden ? 60000 : REFRESH_MS);
  if (asked === newest) timer = setTimeout(() => document.hidden || refresh(), pause);
}

function askForToken() {
  last = null;
  main.hidden = nav.hidden = $("status").hidden = $("silence").hidden = true;
  $("sign-in").hidden = false;
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  post("session", { token: $("token").value }).then(
    () => location.reload(),
    (error) => ($("sign-in-problem").textContent = error.message),
  );
};
$("sign-out").onclick = () => remove("session").then(() => location.reload());
addEventListener("refresh", refresh);
document.onvisibilitychange = () => document.hidden || refresh();
window.onunhandledrejection = (event) => {
  if (event.reason instanceof Refusal) {
    event.preventDefault();
    toast(event.reason.message);
  }
};
refresh();
