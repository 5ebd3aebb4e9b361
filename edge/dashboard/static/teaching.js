// Groups of look-alikes, named in one tap, and what the station has learnt from the names so far.

import { get } from "./api.js";
import { $, button, html, line, note, show } from "./dom.js";
import { plural } from "./format.js";
import { askName, reject, rename } from "./verdicts.js";

/** It acts on those with no verdict yet, so an odd one out is judged first and then left alone. */
export function groupHeading({ catches, likely_class: likely, likely_no_insects: isDirt, isOdd }, example) {
  if (isOdd) return html("b", {}, "Like no other");
  const open = () => catches.filter((insect) => !insect.verdict && !insect.isGone);
  if (!open().length) return note(example && catches.length === 1 ? "No unreviewed one is like it yet." : "All of these are reviewed.");
  const name = example?.named_by === "user" && example.verdict !== "rejected" ? example.class : likely;
  return [
    html("b", {}, example ? `${open().length} like it` : plural(open().length, "look-alike")),
    name && button(`All ${name}`, () => rename(open(), name), { class: "primary" }),
    button("Name all…", () => askName(open())),
    button("Reject all", () => reject(open()), { class: isDirt ? "primary" : null }),
  ];
}

export async function showLearnt() {
  const names = await get("names");
  const figures = ({ examples, recall, advice }) =>
    [plural(examples, "example"), recall !== null && `${Math.round(100 * recall)}% of them recognised`, advice].filter(Boolean).join(" · ");
  $("learnt-summary").textContent = names.length ? `Taught names: ${names.filter((each) => each.in_use).length} of ${names.length} in use` : "Name ten of each pest, and the rest are named for you";
  show($("learnt"), names.map((each) => line(each.name, figures(each), html("span", { class: each.in_use ? "chip fine" : "chip" }, each.in_use ? "In use" : "Not yet"))));
}
