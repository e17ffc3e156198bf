// The table of models: searched, filtered, sorted, and shown a page at a time.

import { createActions } from "./actions.js";
import { showModel, showRefusal, statePill } from "./detail.js";
import { $, h, keyed, rove, set, text } from "./dom.js";
import { bytes, count, device, duration, hue, none, rate } from "./format.js";
import { changed, matches, state } from "./state.js";

const pageSize = 50;
const states = ["loading", "ready", "unloading", "failed", "cold", "off"];
const collator = new Intl.Collator("en", { numeric: true });

const places = (m) => m.replicas.map((r) => device(r.device)).join(", ");
const byName = (a, b) => collator.compare(a.name, b.name);
const most = (of) => (a, b) => of(b) - of(a);

const columns = [
  { title: "Model", compare: byName },
  { title: "State", compare: most((m) => -states.indexOf(m.state)) },
  { title: "Device", compare: (a, b) => !places(a) - !places(b) || collator.compare(places(a), places(b)) },
  { title: "Footprint", number: true, compare: most((m) => m.footprint_bytes) },
  { title: "Req/s", number: true, compare: most((m) => m.rate_per_second) },
  { title: "p50", number: true, compare: most((m) => state.latency.get(m.name)?.p50_ms ?? 0) },
  { title: "p95", number: true, compare: most((m) => state.latency.get(m.name)?.p95_ms ?? 0) },
];

const filters = [
  { title: "All", has: () => true },
  { title: "Loaded", has: (m) => m.replicas.length > 0 },
  { title: "Cold", has: (m) => m.state === "cold" },
  { title: "Pinned", has: (m) => m.pinned },
  { title: "Failed", has: (m) => m.state === "failed" },
];

const view = { column: columns[1], reversed: false, filter: filters[0], page: 0, shown: null };

function look(change) {
  Object.assign(view, { page: 0, shown: null }, change);
  changed();
}

for (const column of columns) {
  const onclick = () => look({ column, reversed: view.column === column && !view.reversed });
  column.element = h(column.number ? "th.number" : "th", { scope: "col" }, h("button.link", { type: "button", onclick }, column.title));
}
$("columns").append(...columns.map((c) => c.element), h("th", { scope: "col" }, h("span.unseen", "Actions")));

for (const filter of filters) {
  filter.element = h("button", { type: "button", onclick: () => look({ filter }) }, filter.title, " ", h("span.quiet"));
}
$("filters").append(...filters.map((f) => f.element));

$("previous").addEventListener("click", () => look({ page: Math.max(view.page - 1, 0) }));
$("next").addEventListener("click", () => look({ page: view.page + 1 }));
$("search").addEventListener("input", () => {
  state.words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  look();
});
$("search").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  $("models").querySelector("button")?.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, dialog")) return;
  event.preventDefault();
  $("search").focus();
  $("search").select();
});

function createRow({ name }) {
  const swatch = h("i");
  swatch.style.setProperty("--hue", hue(name));
  const pinned = h("span.tag", "pinned");
  const warned = h("span.tag.alarm", "warning");
  const pill = h("span");
  const [where, size, busy, p50, p95] = [h("td.name"), h("td.number"), h("td.number"), h("td.number"), h("td.number")];
  const actions = createActions(showRefusal);
  const open = h("button.link.name", { type: "button", title: name, onclick: () => showModel(name) }, name);
  return {
    element: h("tr", h("th", { scope: "row" }, h("div", swatch, open, pinned, warned)), h("td", pill), where, size, busy, p50, p95, h("td", actions.element)),
    update(m) {
      const latency = state.latency.get(name);
      set(swatch, { className: m.replicas.length ? "model" : "" });
      set(pinned, { hidden: !m.pinned });
      set(warned, { hidden: !m.warnings && (!m.error || m.state === "failed") });
      set(pill, statePill(m));
      set(where, { textContent: places(m) || none, title: places(m) });
      set(size, { textContent: (m.footprint_source === "estimated" ? "~" : "") + bytes(m.footprint_bytes), title: m.footprint_source });
      text(busy, rate(m.rate_per_second));
      text(p50, latency ? duration(latency.p50_ms) : none);
      text(p95, latency ? duration(latency.p95_ms) : none);
      actions.update(m);
    },
  };
}

const drawRows = keyed($("models"), (m) => m.name, createRow);
const syncFocus = rove($("models"), "ArrowUp", "ArrowDown");

function drawControls(found) {
  for (const filter of filters) {
    set(filter.element, { ariaPressed: String(filter === view.filter) });
    text(filter.element.lastChild, count(found.filter(filter.has).length));
  }
  for (const column of columns) {
    const order = Boolean(column.number) === view.reversed ? "ascending" : "descending";
    set(column.element, { ariaSort: column === view.column ? order : null });
  }
}

function turnPage(all) {
  const last = Math.max(Math.ceil(all.length / pageSize) - 1, 0);
  view.page = Math.min(view.page, last);
  const from = view.page * pageSize;
  const page = all.slice(from, from + pageSize);
  set($("pager"), { hidden: last === 0 });
  text($("range"), `${count(from + 1)} to ${count(from + page.length)} of ${count(all.length)}`);
  set($("previous"), { ariaDisabled: String(view.page === 0) });
  set($("next"), { ariaDisabled: String(view.page === last) });
  set($("no-models"), { hidden: all.length > 0, textContent: state.models.length ? "No model matches." : "The repository has no models yet." });
  return page;
}

export function drawModels() {
  const found = state.models.filter((m) => matches(m.name, m.state, m.backend, places(m), ...m.replicas.map((r) => r.device)));
  drawControls(found);
  // Rows stay where they are while someone is about to press one of their buttons.
  if (view.shown && $("models").matches(":hover, :has(:focus-visible)")) {
    const now = new Map(state.models.map((m) => [m.name, m]));
    view.shown = view.shown.map((m) => now.get(m.name)).filter(Boolean);
  } else {
    const sign = view.reversed ? -1 : 1;
    view.shown = turnPage(found.filter(view.filter.has).sort((a, b) => sign * view.column.compare(a, b) || byName(a, b)));
  }
  drawRows(view.shown);
  syncFocus();
}
