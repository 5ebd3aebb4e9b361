// Is it working? Faults, each station's readings, and what the page looks like when the station is silent.

import { get } from "./api.js";
import { $, html, line, note, show, showLines } from "./dom.js";
import { bytes, clock, duration, moment, number, plural, sentence, siteTime, sum } from "./format.js";

const state = (text, bad) => html("span", { class: bad ? "state bad" : "state" }, text);
const milliseconds = (value) => number(value === null ? null : Math.round(value), " ms");

/** Each has its `text`, and perhaps `since` and the `source` that it is about. */
export function faultsOf({ overview, health }) {
  const listed = ({ faults, faults_since: since = {} }, prefix = "") =>
    Object.entries(faults)
      .filter(([subject]) => !subject.startsWith("photos of ")) // overdue traps follow, with more to say
      .map(([subject, text]) => ({ text: prefix + sentence(text), since: since[subject] && siteTime(since[subject]) }));
  const overdue = overview.sources.filter((source) => source.overdue).map(({ name, last_seen: since, usual_wait_seconds: wait }) => ({
    source: name,
    since,
    text: `${name} is overdue for a photo${wait ? `; it usually has one every ${duration(wait)}` : ""}. Photograph it, or check its camera and folder.`,
  }));
  return [...listed(health), ...health.stations.flatMap((each) => listed(each, overview.collector ? `${each.station}: ` : "")), ...overdue];
}

function readings(values) {
  const pairs = Object.entries(values).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  return html("dl", { class: "readings" }, pairs);
}

const stationReadings = (station) => ({
  Temperature: number(station.temperature_c, " °C"),
  "Free disk": bytes(station.disk_free_bytes),
  Store: bytes(station.store_bytes),
  "Running for": duration(station.uptime_seconds),
});

function inDetail(station) {
  const cameras = station.cameras.map((camera) => [
    html("h3", {}, camera.name, state(camera.state, ["away", "failing"].includes(camera.state))),
    camera.mode === "trap" ? note(camera.last_frame ? `Last photo: ${moment(siteTime(camera.last_frame))}` : "No new photo since the station started") : readings({
      "Frames a second": number(camera.fps),
      Latency: milliseconds(camera.latency_ms),
      "Latency, p99": milliseconds(camera.latency_p99_ms),
      "Dropped frames": number(camera.dropped),
    }),
  ]);
  const engine = station.engine && `Engine: ${station.engine}${station.engine_building ? ", while the GPU's is being built" : ""}. ${station.engine_note ?? ""}`;
  return [readings(stationReadings(station)), note(engine), cameras];
}

function asTable(stations) {
  const cells = (station) => ({
    Station: station.station,
    State: state(station.faults.link ? "silent" : station.ok ? "in order" : plural(Object.keys(station.faults).length, "fault"), !station.ok),
    "Frames a second": number(sum(station.cameras.map((camera) => camera.fps))),
    ...stationReadings(station),
  });
  const row = (tag, texts, isOld) => html("tr", { class: isOld ? "old" : null }, texts.map((text) => html(tag, {}, text)));
  return html("table", {}, row("th", Object.keys(cells(stations[0]))), stations.map((each) => row("td", Object.values(cells(each)), each.faults.link)));
}

function setStatus(text, kind, href = "?view=health") {
  Object.assign($("status"), { textContent: text, className: `pill ${kind}`, href, hidden: !text });
}

/** "In order" only if no trap wants attention either. */
export function showStatus(state) {
  const faults = faultsOf(state).length;
  const over = state.overview.sources.filter((source) => source.state === "over").length;
  if (faults) setStatus(plural(faults, "fault"), "bad");
  else if (over) setStatus(`${over} over threshold`, "bad", "?");
  else setStatus(state.health.stations.length ? "In order" : "", "");
}

/** `since` is the last answer's time, and `reason` the station's own, if it answers only with failures. */
export function showSilence(since, reason) {
  const text = since ? `No ${reason ? "figures" : "answer"} since ${clock(since)}; these figures are old.` : "No answer yet.";
  Object.assign($("silence"), { textContent: `${text} ${reason || "Check the station's power and this device's link."}`, hidden: false });
  document.querySelector("main").classList.add("stale");
  setStatus(reason ? "Failing" : "No answer", "bad");
  for (const each of $("stations").querySelectorAll(".state")) each.replaceWith(state("unknown", true));
}

export async function showHealth(state) {
  const { stations } = state.health;
  const isSilent = !$("silence").hidden;
  const none = isSilent ? "Unknown, while the station does not answer." : "None.";
  showLines($("fault-list"), faultsOf(state).map(({ text, since }) => line(text, since && `Since ${moment(since)}`)), none);
  $("health").hidden = !stations.length || (isSilent && !$("stations").firstChild);
  if (isSilent) return;
  show($("stations"), state.overview.collector && stations.length ? asTable(stations) : stations.map(inDetail));
  $("sign-out").hidden = !(await get("session")).signed_in;
}
