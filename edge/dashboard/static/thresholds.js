import { get, post, remove } from "./api.js";
import { answer, ask, field, menu } from "./dialog.js";
import { $, button, line, showLines, toast } from "./dom.js";
import { pestsOf } from "./periods.js";
import { refresh } from "./place.js";

const RULES = {
  "a day, over 7 days": (limit) => ({ per_day: limit, window: "7d" }),
  "in 7 days": (limit) => ({ count: limit, window: "7d" }),
  "in 1 day": (limit) => ({ count: limit, window: "1d" }),
  "on one card": (limit) => ({ count: limit, window: "card" }),
};

/** The menu of where something applies. It opens on the trap whose page this is. */
export const placesOf = ({ overview, source }) => [
  ...(source ? [[source.name]] : []),
  ["", "All traps and cameras"],
  ...overview.sources.filter((each) => each !== source).map(({ name }) => [name]).sort(),
];

const add = (threshold) => post("thresholds", { threshold }).then(refresh);

function setOne(state) {
  ask({
    question: "Set a threshold",
    hint: "An alert is raised when a trap reaches it.",
    fields: [
      menu("Pest", "pest", [["", "All insects together"], ...pestsOf(state.overview).map((name) => [name])]),
      field("Number", "limit", { type: "number", min: 0.01, step: "any", required: "", inputmode: "decimal" }),
      menu("Counted", "rule", Object.keys(RULES).map((text) => [text])),
      menu("Where", "camera", placesOf(state)),
    ],
    answers: answer("Set"),
    act: ({ pest, limit, rule, camera }) => add({ class: pest || null, camera: camera || null, ...RULES[rule](Number(limit)) }),
  });
}

async function drop({ key, rule, threshold }) {
  await remove("thresholds", { key });
  toast(`Removed the threshold of ${rule}.`, () => add(threshold));
  refresh();
}

export async function showThresholds(state) {
  $("add-threshold").onclick = () => setOne(state);
  const all = await get("thresholds");
  const lines = all.filter(({ threshold }) => !state.source || [null, state.source.name].includes(threshold.camera)).map((each) =>
    line(each.rule, (each.threshold.camera ?? "Each trap and camera") + (each.removable ? "" : " · from the settings"),
      each.removable && button("Remove", () => drop(each), { "aria-label": `Remove ${each.rule}` })));
  showLines($("threshold-list"), lines, "None is set, so no count raises an alert.");
}
