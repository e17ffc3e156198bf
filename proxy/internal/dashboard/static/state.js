// What the page knows. Whoever changes it calls changed().

export const state = {
  loaded: false,
  models: [],
  devices: [],
  latency: new Map(), // by model
  events: [], // oldest first
  pending: new Map(), // by model, the button whose call is under way
  words: [], // of the search, in lower case
};

const bus = new EventTarget();

export const on = (name, listener) => bus.addEventListener(name, listener);

// changed has the page drawn again, and stale has Berth asked again.
export const changed = () => bus.dispatchEvent(new Event("changed"));
export const stale = () => bus.dispatchEvent(new Event("stale"));

export function matches(...texts) {
  const all = texts.join(" ").toLowerCase();
  return state.words.every((word) => all.includes(word));
}
