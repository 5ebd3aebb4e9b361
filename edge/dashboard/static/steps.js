// What users have told the store: treatments, and every other step, each with its way back.

import { get, post } from "./api.js";
import { answer, ask, field, menu } from "./dialog.js";
import { $, button, line, showLines, toast } from "./dom.js";
import { moment } from "./format.js";
import { refresh } from "./place.js";
import { placesOf } from "./thresholds.js";

const TREATMENTS = [["spray", "Spray"], ["release", "Release of natural enemies"], ["lure", "Lure change"], ["note", "Something else"]];

export const undo = (step) => post("undo", { step }).then(refresh);

/** Tells the store something, and offers to take it back. */
export async function declare(path, body, confirmation) {
  const { step } = await post(path, body);
  toast(confirmation, () => undo(step));
  refresh();
}

export const timeField = (text, iso) => field(text, "time", { type: "datetime-local", value: iso.slice(0, 16), required: "" });

function noteTreatment(state) {
  ask({
    question: "Note a treatment",
    hint: "It is marked on charts and in reports.",
    fields: [
      menu("What", "kind", TREATMENTS),
      field("Product, dose or species", "text", { maxlength: 200 }),
      timeField("When", state.overview.now),
      menu("Where", "source", placesOf(state)),
    ],
    answers: answer("Note it"),
    act: ({ kind, text, time, source }) => declare("treatments", { kind, text, time, source: source || null }, "Noted."),
  });
}

export async function showSteps(state) {
  $("add-treatment").onclick = () => noteTreatment(state);
  $("add-treatment").hidden = state.overview.collector;
  const fields = { source: state.source?.name };
  const [treatments, steps] = await Promise.all([get("treatments", fields), get("steps", fields)]);
  const row = (verb) => ({ step, description, time, source }) =>
    line(description, [moment(time), !state.source && source].filter(Boolean).join(" · "),
      step && button(verb, () => undo(step), { "data-step": step, "aria-label": `${verb}: ${description}` }));
  showLines($("treatment-list"), treatments.map(row("Remove")), "None noted.");
  showLines($("step-list"), steps.map(row("Undo")), "Verdicts, names and card changes are listed here, and can be undone.");
}
