// A trap's last photos, with what can be put right: a date, or a card taken for a new one.

import { get } from "./api.js";
import { answer, ask } from "./dialog.js";
import { $, button, html, line, showLines } from "./dom.js";
import { isFuture, moment } from "./format.js";
import { link } from "./place.js";
import { declare, timeField } from "./steps.js";

function correctTime(photo, now) {
  ask({
    question: `When was ${photo.name || "this photo"} taken?`,
    hint: "Its card is counted again with the right time.",
    fields: timeField("Taken on", isFuture(photo.time) ? now : photo.time),
    answers: answer("Correct it"),
    act: ({ time }) => declare(`photos/${photo.id}/time`, { time }, "The time is corrected."),
  });
}

export async function showPhotos({ overview, source }) {
  $("photos").hidden = source.mode !== "trap" || overview.collector;
  if ($("photos").hidden) return;
  const row = (photo) => {
    const { id, name, time, problem } = photo;
    const remarks = [
      name,
      problem && `not counted: ${problem}`,
      isFuture(time) ? "dated in the future" : photo.doubtful && "date in doubt",
      photo.begins_card && "first of a card",
    ];
    const when = photo.kept ? html("a", { href: link({ view: "review", source: source.name, photo: id }) }, moment(time)) : moment(time);
    return line(when, remarks.filter(Boolean).join(" · "),
      photo.begins_card && photo.follows_card && button("Same card as before", () => declare(`photos/${id}/same-card`, {}, "The two cards are one again."), { "data-photo": id }),
      button("Correct date", () => correctTime(photo, overview.now), { "data-photo": id }));
  };
  showLines($("photo-list"), (await get("photos", { source: source.name })).map(row), "None yet.");
}
