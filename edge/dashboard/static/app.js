import { Refusal, get, post } from "./api.js";
import { showChart } from "./chart.js";
import { $, html, show, toast } from "./dom.js";
import { clock, fullDay } from "./format.js";
import { showGallery } from "./gallery.js";
import { showHealth, showStatus } from "./health.js";
import { showPicture } from "./picture.js";
import { showBanners, showToday } from "./today.js";

const REFRESH_MS = 4000;
const main = document.querySelector("main");

/** A source's name, "" for all, or null until the first answer says which suits. */
let chosen = new URLSearchParams(location.search).get("source");
let newest = 0;
let timer;

function choose(name) {
  chosen = name;
  history.replaceState(null, "", `?${new URLSearchParams({ source: name })}`);
  refresh();
}

async function showAll(overview, health) {
  const { sources } = overview;
  const isOnly = sources.length === 1;
  const running = health.stations.flatMap((station) => station.cameras.map(({ name }) => name));
  const likeliest = sources.find(({ name }) => running.includes(name)) ?? sources[0];
  const first = isOnly || (chosen === null && !overview.collector) ? likeliest : undefined;
  const source = sources.find((each) => each.name === chosen) ?? first;
  main.hidden = false;
  $("sign-in").hidden = true;
  document.title = `${overview.name} · pestwatch`;
  $("name").textContent = overview.name;
  $("clock").textContent = `${isOnly ? `${source.name} · ` : ""}${fullDay(overview.now)}, ${clock(overview.now)}`;
  const options = sources.map(({ name }) => html("option", { value: name }, name));
  show($("source"), html("option", { value: "" }, "All cameras and traps"), options);
  Object.assign($("source"), { value: source?.name ?? "", hidden: sources.length < 2 });
  showToday(overview, source, choose);
  showBanners(overview, source, showHealth(health));
  await Promise.all([showPicture(overview, source), showChart(overview, source), showGallery(overview, source, refresh)]);
}

async function refresh() {
  const [asked, began] = [++newest, performance.now()];
  clearTimeout(timer);
  try {
    const answers = await Promise.all([get("overview"), get("health")]);
    if (asked === newest) await showAll(...answers);
  } catch (error) {
    if (error.status === 401) {
      [main.hidden, $("sign-in").hidden] = [true, false];
      return;
    }
    showStatus(error.status ? "Failing" : "Offline", true);
    if (error.status) toast(error.message);
    if (!(error instanceof Refusal)) console.error(error);
  }
  // A large store or a slow board is asked less often, so that counting keeps most of the processor.
  const pause = Math.min(Math.max(REFRESH_MS, 10 * (performance.now() - began)), 60000);
  if (asked === newest) timer = setTimeout(() => document.hidden || refresh(), pause);
}

$("source").onchange = ({ target }) => choose(target.value);
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  post("session", { token: $("token").value }).then(refresh, (error) => ($("sign-in-problem").textContent = error.message));
};
document.onvisibilitychange = () => document.hidden || refresh();
window.onunhandledrejection = (event) => {
  if (event.reason instanceof Refusal) {
    event.preventDefault();
    toast(event.reason.message);
  }
};
refresh();
