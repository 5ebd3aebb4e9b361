import { $, html, show } from "./dom.js";
import { bytes, duration, number, sum } from "./format.js";

const state = (text, bad) => html("span", { class: bad ? "state bad" : "state" }, text);
const milliseconds = (value) => number(value === null ? null : Math.round(value), " ms");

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
    readings({
      "Frames a second": number(camera.fps),
      Latency: milliseconds(camera.latency_ms),
      "Latency, p99": milliseconds(camera.latency_p99_ms),
      "Dropped frames": number(camera.dropped),
    }),
  ]);
  return [readings(stationReadings(station)), cameras];
}

function asTable(stations) {
  const rows = stations.map((station) => ({
    Station: station.station,
    State: state(station.ok ? "in order" : Object.keys(station.faults).join(", "), !station.ok),
    "Frames a second": number(sum(station.cameras.map((camera) => camera.fps))),
    ...stationReadings(station),
  }));
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const lines = [line("th", Object.keys(rows[0])), rows.map((row) => line("td", Object.values(row)))];
  return html("div", { class: "scroll" }, html("table", {}, lines));
}

export function showStatus(text, bad) {
  Object.assign($("status"), { textContent: text, className: bad ? "pill bad" : "pill", hidden: !text });
}

/** Returns the faults' messages. */
export function showHealth({ stations, faults }) {
  const several = stations.length > 1;
  const named = (station) => Object.values(station.faults).map((text) => (several ? `${station.station}: ${text}` : text));
  const messages = [...Object.values(faults), ...stations.flatMap(named)];
  const problems = `${messages.length} ${messages.length === 1 ? "fault" : "faults"}`;
  showStatus(messages.length ? problems : stations.length ? "In order" : "", messages.length);
  $("health").hidden = !stations.length;
  const scrolled = $("stations").firstChild?.scrollTop;
  show($("stations"), several ? asTable(stations) : stations.map(inDetail));
  if (scrolled) $("stations").firstChild.scrollTop = scrolled;
  return messages;
}
