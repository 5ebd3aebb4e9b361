import { $, button, html, note, options } from "./dom.js";

export const field = (text, name, attributes = {}) => html("label", {}, text, html("input", { name, ...attributes }));

export const menu = (text, name, pairs) => html("label", {}, text, html("select", { name, "aria-label": text }, options(pairs)));

export const answer = (text, value = "yes", kind = "primary") => html("button", { name: "answer", value, class: kind }, text);

/**
 * Resolves to what `act` makes of the form's fields, or to null on Cancel.
 * If `act` fails, the dialog stays open with the reason, and nothing typed is lost.
 */
export function ask({ question, hint, fields, answers, act = (given) => given }) {
  const dialog = $("question");
  const problem = html("p", { class: "problem", role: "alert" });
  const actions = html("div", { class: "actions" }, answers, button("Cancel", () => dialog.close()));
  const form = html("form", {}, html("h2", { id: "question-text" }, question), hint && note(hint), fields, problem, actions);
  dialog.replaceChildren(form);
  dialog.showModal();
  // A phone's keyboard would cover the answers that can be tapped.
  if (matchMedia("(hover: none)").matches) document.activeElement.blur();
  return new Promise((resolve) => {
    dialog.onclose = () => dialog.open || resolve(null);
    form.onsubmit = async (event) => {
      event.preventDefault();
      const given = Object.fromEntries(new FormData(form, event.submitter));
      form.inert = true; // a second tap on a slow link must not do it twice
      try {
        resolve(await act(given));
        if (form.isConnected) dialog.close();
      } catch (error) {
        problem.textContent = error.message;
      }
      form.inert = false;
    };
  });
}
