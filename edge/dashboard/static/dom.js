// Elements are built from nodes and text, never from markup, so that no name can become HTML.

export const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else if (value !== null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Replaces only the children that differ, which keeps focus and open menus through a refresh.
 * A child that is kept keeps its handlers, so its text or attributes must tell what they act on.
 */
export function show(element, ...children) {
  const holder = document.createDocumentFragment();
  holder.append(...present(children));
  const [fresh, old] = [[...holder.childNodes], [...element.childNodes]];
  fresh.forEach((node, at) => (old[at] ? node.isEqualNode(old[at]) || old[at].replaceWith(node) : element.append(node)));
  old.slice(fresh.length).forEach((node) => node.remove());
}

export const note = (...text) => html("p", { class: "note" }, text);

export const button = (text, onclick, attributes = {}) => html("button", { type: "button", onclick, ...attributes }, text);

/** From [value, text] pairs. */
export const options = (pairs) => pairs.map(([value, text]) => html("option", { value }, text ?? value));

export function showMenu(select, pairs, chosen) {
  show(select, options(pairs));
  select.value = pairs.some(([value]) => String(value) === String(chosen)) ? chosen : pairs[0]?.[0];
}

export function meter(share, kind = "") {
  return html("div", { class: `meter ${kind}` }, html("div", { style: { width: `${Math.round(100 * Math.min(share, 1))}%` } }));
}

/** A row of a list of `lines`. */
export const line = (text, detail, ...controls) => html("li", {}, html("div", {}, text, detail && note(detail)), controls);

export const showLines = (list, lines, none) => show(list, lines.length ? lines : html("li", { class: "note" }, none));

let toastTimer;

export function toast(text, undo) {
  const hide = () => ($("toast").hidden = true);
  $("toast").replaceChildren(text, undo ? button("Undo", () => hide() && undo()) : "");
  $("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hide, 8000);
}
