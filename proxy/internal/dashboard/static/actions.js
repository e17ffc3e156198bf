// A model's buttons, and what they report.

import { modelPath, post, Refusal } from "./api.js";
import { $, h, set } from "./dom.js";
import { changed, stale, state } from "./state.js";

const isLoaded = (m) => m.replicas.length > 0;

// Each slot keeps its button whatever the state, so that neither the pointer nor the focus ends up on another.
const slots = [
  () => ({ label: "Load", done: "Loaded", call: "load", body: {}, usable: (m) => m.state !== "ready" }),
  (m) => ({ label: m.pinned ? "Unpin" : "Pin", done: m.pinned ? "Unpinned" : "Pinned", call: "load", body: { pinned: !m.pinned }, usable: () => true }),
  () => ({ label: "Evict", done: "Evicted", call: "evict", body: {}, usable: isLoaded }),
];

// createActions returns a view of the buttons. A call that fails is passed to refused(title, error).
export function createActions(refused) {
  let model;
  const usable = (slot) => slot(model).usable(model) && !state.pending.has(model.name);
  const buttons = slots.map((slot) => h("button", { type: "button", onclick: () => usable(slot) && act(model, slot, refused) }));
  return {
    element: h("div.actions", buttons),
    update(m) {
      model = m;
      slots.forEach((slot, i) => {
        const { label } = slot(m);
        // Not disabled outright, which would drop the focus.
        set(buttons[i], {
          textContent: label, ariaLabel: `${label} ${m.name}`, ariaDisabled: String(!usable(slot)), ariaBusy: String(state.pending.get(m.name) === slot),
        });
      });
    },
  };
}

async function act(model, slot, refused) {
  const { label, done, call, body } = slot(model);
  state.pending.set(model.name, slot);
  changed();
  try {
    const now = await post(modelPath(model.name, call), body);
    state.models = state.models.map((m) => (m.name === now.name ? now : m));
    toast(`${done} ${model.name}`);
  } catch (error) {
    refused(`Cannot ${label.toLowerCase()} ${model.name}`, error instanceof Refusal ? error : new Error("Berth does not answer."));
  }
  state.pending.delete(model.name);
  changed();
  stale();
}

function toast(message) {
  const element = h("p.toast.name", message);
  $("toasts").append(element);
  setTimeout(() => element.remove(), 4000);
}
