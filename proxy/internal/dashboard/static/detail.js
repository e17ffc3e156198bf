// The drawer that explains a model, a device, an event or a refusal.

import { createActions } from "./actions.js";
import { get, modelPath, Refusal } from "./api.js";
import { $, h, text } from "./dom.js";
import { bytes, clock, count, device, duration, firstLine, plain, plural, rate } from "./format.js";
import { on, state } from "./state.js";

const eventTitles = {
  loading: "Loading", load: "Loaded", eviction: "Evicted", failure: "Failed", adoption: "Adopted",
  leak: "Leak from", thrashing: "Thrashing", warning: "Warning about", server_up: "Started", server_down: "Lost",
};

export const eventTitle = (e) => eventTitles[e.kind] ?? e.kind;

export function statePill(m) {
  const tone = { ready: "good", loading: "busy", unloading: "busy", failed: "bad" }[m.state] ?? "";
  return { className: `pill ${tone}`, textContent: m.waiting ? `${count(m.waiting)} waiting` : m.state };
}

// shown is the model that the drawer keeps up with, if any.
let shown;

function open(title, ...content) {
  shown = null;
  text($("detail-title"), title);
  $("detail-body").replaceChildren(...content.filter(Boolean));
  $("detail-body").scrollTop = 0;
  if (!$("detail").open) $("detail").showModal();
  $("detail-body").focus();
}

$("detail").addEventListener("click", (event) => event.target === $("detail") && $("detail").close());

function facts(...pairs) {
  return h("dl.facts-list", pairs.filter(([, value]) => value).flatMap(([name, value]) => [h("dt.quiet", name), h("dd", value)]));
}

function table(titles, rows) {
  if (!rows.length) return null;
  return h("table", h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title)))), h("tbody", rows.map((row) => h("tr", row.map((cell) => h("td", cell))))));
}

const pill = (tone, word) => h("span", { className: `pill ${tone}` }, word);

function planSection(title, plan) {
  if (!plan?.summary) return null;
  const steps = [
    ...(plan.evict ?? []).map((e) => [pill("busy", "evict"), h("b", e.model), bytes(e.bytes), plain(e.reason)]),
    ...(plan.load ?? []).map((l) => [pill("good", "load"), h("b", l.model), bytes(l.bytes), `on ${device(l.device)}; its footprint is ${l.source}`]),
  ];
  const devices = (plan.devices ?? []).map((d) => [pill(d.chosen ? "good" : "", d.chosen ? "chosen" : "no"), h("b", device(d.device)), bytes(d.room_bytes), plain(d.reason)]);
  return h("section.plan", h("h3", title), h("p", plain(plan.summary)), table(["Step", "Model", "Memory", "Why"], steps), table(["Choice", "Device", "Room", "Why"], devices));
}

export function showEvent(e) {
  const about = e.model && h("button", { type: "button", onclick: () => showModel(e.model) }, "Open the model");
  open(
    `${eventTitle(e)} ${e.model ?? e.server ?? ""}`,
    h(e.kind === "failure" ? "pre.banner" : "p.lead", plain(e.message)),
    facts(
      ["Time", new Date(e.time).toLocaleString()], ["Server", e.server], ["Device", e.device], ["Memory", e.bytes && bytes(e.bytes)],
      [e.kind === "loading" ? "Should take" : "Took", e.duration_ms && duration(e.duration_ms)],
    ),
    planSection("The decision", e.plan),
    about && h("div.actions", about),
  );
}

export function showRefusal(title, error) {
  open(title, h("pre.banner", plain(error.message)), planSection("The decision", error.plan));
}

export function showDevice(id) {
  const d = state.devices.find((d) => d.id === id);
  const { ledger } = d;
  const size = (n) => (n === null ? "unknown" : bytes(n));
  const model = (name) => h("button.link", { type: "button", onclick: () => showModel(name) }, name);
  open(
    device(id),
    d.note && h("pre.banner", d.note),
    facts(["ID", id], ["Name", d.name], ["Library", d.library], ["PCI", d.pci], ["Server", d.server], ["Health", d.health + (d.draining ? ", draining" : "")]),
    h("h3", "Memory"),
    facts(
      ["Total", size(d.total_bytes)], ["Reported free", size(d.free_bytes)], ["Models", size(ledger.model_bytes)], ["Loading", size(ledger.reserved_bytes)],
      ["Triton", size(ledger.server_bytes)], ["Other processes", size(ledger.other_bytes)], ["Leaked", size(ledger.leaked_bytes)],
      ["Kept free", size(ledger.reserve_bytes)], ["Free for loads", size(ledger.room_bytes)],
    ),
    table(["State", "Model", "Memory", "Running"], d.replicas.map((r) => [r.state, model(r.model), bytes(r.bytes), count(r.in_flight)])),
  );
}

export function showModel(name) {
  const actions = createActions(showRefusal);
  const body = h("div.detail-part");
  open(name, actions.element, body);
  shown = { name, actions, body };
  drawActions();
  refreshDetail();
}

function drawActions() {
  const model = shown && state.models.find((m) => m.name === shown.name);
  if (model) shown.actions.update(model);
  if (shown) shown.actions.element.hidden = !model;
}
on("changed", drawActions);

export async function refreshDetail() {
  const view = shown;
  if (!view || !$("detail").open) return;
  const content = await get(modelPath(view.name, "explain")).then(explanation, (error) =>
    [h("pre.banner", error instanceof Refusal ? error.message : "Berth does not answer.")]);
  const selection = getSelection();
  if (selection.isCollapsed || !view.body.contains(selection.anchorNode)) view.body.replaceChildren(...content.filter(Boolean));
}

function explanation({ model: m, last_plan, next_plan, events }) {
  const l = state.latency.get(m.name);
  const settings = [
    m.pinned && "pinned", m.priority && `priority ${m.priority}`, m.min_replicas && `at least ${plural(m.min_replicas, "replica")}`,
    m.max_replicas > 1 && `at most ${plural(m.max_replicas, "replica")}`, m.idle_ttl && `evicted after ${m.idle_ttl} idle`,
  ];
  return [
    ...[m.error, ...(m.warnings ?? [])].map((message) => message && h("pre.banner", plain(message))),
    facts(
      ["State", h("span", statePill(m))], ["Devices", m.replicas.map((r) => device(r.device)).join(", ")],
      ["Footprint", `${bytes(m.footprint_bytes)}, ${m.footprint_source}`], ["Backend", m.backend], ["Versions", m.versions.join(", ")],
      ["Parts", m.parts?.join(", ")], ["Settings", settings.filter(Boolean).join(", ")], ["Load time", m.load_ms && duration(m.load_ms)],
      ["Requests", m.rate_per_second >= 0.005 && `${rate(m.rate_per_second)} a second, ${count(m.in_flight)} running`],
      ["Latency", l && `p50 ${duration(l.p50_ms)}, p95 ${duration(l.p95_ms)}, p99 ${duration(l.p99_ms)}`],
      ["Last used", m.last_used && new Date(m.last_used).toLocaleString()],
    ),
    planSection("On a request now", next_plan),
    last_plan && planSection(`Last decision, at ${clock(last_plan.time)}`, last_plan),
    events.length && h("h3", "Recent events"),
    table(["Time", "Event", "Memory", "Message"], events.toReversed().map((e) => [clock(e.time), e.kind, e.bytes && bytes(e.bytes), plain(firstLine(e.message))])),
  ];
}
