// Elements are built from nodes and text, never from markup, so that no name can become HTML.

export const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children unless they are the same, which keeps focus and open menus through a refresh. */
export function show(element, ...children) {
  const fresh = element.cloneNode(false);
  fresh.append(...present(children));
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

let toastTimer;

export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 5000);
}

/** Resolves to false on Cancel; else to true, or with `typed` to what was typed. */
export function ask(question, note, yes, typed = false) {
  $("question-text").textContent = question;
  $("question-note").textContent = note;
  Object.assign($("answer"), { hidden: !typed, required: typed, value: "" });
  const dialog = $("question");
  dialog.querySelector(".primary").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" && (!typed || $("answer").value.trim()));
  });
}
