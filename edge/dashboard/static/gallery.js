import { address, get, post, request } from "./api.js";
import { $, ask, html, show } from "./dom.js";
import { duration, moment } from "./format.js";

const PAGE = 24;

let context = null;
let catches = [];
let newest = 0;

const option = (name, text = name) => html("option", { value: name }, text);

function card(insect) {
  const element = html("li", { "data-id": insect.id });
  async function judge(verdict, label) {
    try {
      await post(`catches/${insect.id}`, { verdict, class: label });
      Object.assign(insect, { verdict: verdict === "undone" ? null : verdict, class: label ?? insect.model_class });
      context.changed();
    } finally {
      fill();
    }
  }
  async function relabel({ target }) {
    const label = target.value || (await ask("What is it?", "The name is used in reports.", "Relabel", true));
    if (!label) return fill();
    return label === insect.model_class ? judge("confirmed") : judge("relabelled", label);
  }
  function toggle(kind, text, sign, pressed, verdict) {
    const onclick = () => judge(pressed ? "undone" : verdict);
    return html("button", { class: kind, "aria-label": text, title: text, "aria-pressed": pressed, onclick }, sign);
  }
  const crop = insect.crop
    ? html("img", { src: address(`catches/${insect.id}/crop`), alt: "", loading: "lazy" })
    : html("span", { class: "no-crop note" }, "No crop");
  function fill() {
    const rejected = insect.verdict === "rejected";
    const names = () => [...new Set([insect.class, insect.model_class, ...context.classes])];
    const select = html("select", { "aria-label": "Class", onchange: relabel, onfocus: offer });
    function offer() {
      show(select, names().map((name) => option(name)), option("", "Another…"));
      select.value = insect.class;
    }
    offer();
    const details = [`${Math.round(100 * insect.score)}%`, insect.dwell_seconds !== null && duration(insect.dwell_seconds)];
    element.className = rejected ? "catch rejected" : "catch";
    element.replaceChildren(
      crop,
      toggle("confirm", "Confirm", "✓", Boolean(insect.verdict) && !rejected, "confirmed"),
      toggle("reject", "Reject", "✕", rejected, "rejected"),
      select,
      html("p", {}, (insect.undated ? "by " : "") + moment(insect.time), html("br"),
        [...details, !context.source && insect.source].filter(Boolean).join(" · ")),
    );
  }
  fill();
  return element;
}

async function load(after) {
  const asked = ++newest;
  const query = { source: context.source, class: $("class-filter").value || null, after, limit: PAGE };
  const page = await get("catches", query);
  if (asked !== newest) return;
  if (after || JSON.stringify(page) !== JSON.stringify(catches)) {
    if (!after) $("gallery").replaceChildren();
    catches = after ? [...catches, ...page] : page;
    $("gallery").append(...page.map(card));
  }
  $("more").hidden = page.length < PAGE;
  $("no-catches").hidden = catches.length > 0;
}

// A new catch must not shift the pictures under a finger or a pointer.
let touchedAt = -Infinity;
$("gallery").onpointermove = $("gallery").onpointerdown = $("gallery").onkeydown = () => (touchedAt = performance.now());
const inUse = () => catches.length > PAGE || $("question").open || performance.now() - touchedAt < 30000;

export async function showGallery(overview, source, changed) {
  const sources = source ? [source] : overview.sources;
  $("catches").hidden = sources.every((each) => each.mode === "present");
  $("dataset").hidden = overview.collector;
  const classes = [...new Set([...sources.flatMap((each) => each.classes), ...overview.relabels])];
  const isNew = !context || context.source !== source?.name;
  context = { source: source?.name, classes, changed };
  const chosen = $("class-filter").value;
  show($("class-filter"), option("", "All classes"), classes.map((name) => option(name)));
  $("class-filter").value = classes.includes(chosen) ? chosen : "";
  if (isNew || !inUse()) await load();
}

$("class-filter").onchange = () => load();
$("more").onclick = () => load(catches.at(-1).id);
$("dataset").onclick = async () => {
  const archive = URL.createObjectURL(await (await request(address("dataset.zip"))).blob());
  html("a", { href: archive, download: "pestwatch-reviewed.zip" }).click();
  setTimeout(() => URL.revokeObjectURL(archive), 60000);
};
