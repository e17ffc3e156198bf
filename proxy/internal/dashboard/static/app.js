// Keeps the state up with Berth, and the page up with the state.

import * as api from "./api.js";
import { refreshDetail } from "./detail.js";
import { drawDevices } from "./devices.js";
import { $, set, text } from "./dom.js";
import { nameDevices } from "./format.js";
import { askForKey } from "./header.js";
import { drawModels } from "./models.js";
import { changed, on, stale, state } from "./state.js";
import { drawSummary } from "./summary.js";
import { drawTimeline } from "./timeline.js";

const pollEvery = 2000;
const keptEvents = 1000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let frame;
on("changed", () => {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    if (!state.loaded) return;
    drawSummary();
    drawDevices();
    drawModels();
    drawTimeline();
  });
});

let wake;
on("stale", () => wake());
document.addEventListener("visibilitychange", stale);

// poll rests in proportion to how long Berth took, so that a large or busy one is asked less.
async function poll() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const begun = performance.now();
    if (!document.hidden) await refresh().then(showLink, showLink);
    await sleep(Math.min(Math.max(3 * (performance.now() - begun), 200), pollEvery));
    await Promise.race([woken, sleep(pollEvery)]);
  }
}

async function refresh() {
  const [{ models }, { devices }, latency] = await Promise.all(["models", "devices", "latency"].map(api.get));
  nameDevices(devices);
  Object.assign(state, { loaded: true, models, devices, latency: new Map(latency.models.map((l) => [l.name, l])) });
  changed();
  follow();
  await refreshDetail();
}

function showLink(error) {
  const label = !error ? "Live" : error.denied ? "Locked" : "Offline";
  set($("link"), { textContent: label, className: `pill push ${error ? "bad" : "good"}` });
  document.body.classList.toggle("stale", Boolean(error));
  const why = error instanceof api.Refusal ? error.message : "Berth does not answer. This page keeps trying.";
  set($("trouble"), { hidden: !error, textContent: error ? why : "" });
  if (error?.denied) {
    stream?.abort();
    askForKey(error.message);
  }
}

let stream;
document.addEventListener("visibilitychange", () => stream?.abort()); // a hidden tab should not hold a connection

// follow reads events until the stream ends. It starts from the first each time, since Berth may have restarted.
async function follow() {
  if (stream || document.hidden) return;
  stream = new AbortController();
  try {
    text($("version"), (await api.get("version")).version);
    let events = [];
    for await (const batch of api.events(stream.signal)) {
      state.events = events = events.concat(batch).slice(-keptEvents);
      changed();
      if (batch.length) stale();
    }
  } catch {
    // The next refresh says what is wrong, and follows again.
  }
  stream = null;
}

poll();
