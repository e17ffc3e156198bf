// Calls the admin API.

import { stored } from "./dom.js";

// Relative, so that the dashboard also works under a reverse proxy's prefix.
const base = new URL("../admin/v1/", import.meta.url);
const patience = 20e3;

let key = stored("sessionStorage", "berth-key");

export const hasKey = () => key !== "";

export function setKey(text) {
  key = stored("sessionStorage", "berth-key", text.trim());
}

// Refusal is an answer other than success. Any other error means that Berth was not reached.
export class Refusal extends Error {
  constructor(status, body) {
    super(body?.error ?? `HTTP status ${status}`);
    this.denied = status === 401 || status === 403;
    this.plan = body?.plan;
  }
}

async function send(path, options) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(new URL(path, base), { ...options, headers, cache: "no-store" });
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  return response;
}

export const get = async (path) => (await send(path, { signal: AbortSignal.timeout(patience) })).json();

export const modelPath = (name, action) => `models/${encodeURIComponent(name)}/${action}`;

// A browser opens six connections to a host, and a load holds one until it ends. These leave some for refreshes.
const lanes = Array.from({ length: 3 }, () => ({ length: 0, last: Promise.resolve() }));

export function post(path, body) {
  const lane = lanes.reduce((a, b) => (b.length < a.length ? b : a));
  const call = lane.last.then(async () => (await send(path, { method: "POST", body: JSON.stringify(body) })).json());
  lane.length++;
  lane.last = call.catch(() => {}).then(() => lane.length--);
  return call;
}

// events yields the kept events and then live ones, in batches, of which the first is empty.
// EventSource would not do, since it cannot send a key.
export async function* events(signal) {
  const reader = (await send("events", { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  yield [];
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}
