// An episode of a policy with memory, one step at a time.

import { counted } from "./numbers.js";
import { $, element } from "./view.js";

const LONGEST_STATE = 120; // in letters, as it is listed

let history = 0; // the longest among the sides
let taken = 0;
let steps = []; // the latest, oldest first

// As `/act` takes it: undefined where it is not needed, and null at an episode's start.
export function memory() {
  if (!history) return undefined;
  return taken ? steps : null;
}

export function startEpisode(sides) {
  history = Math.max(...sides.map((policy) => policy.history));
  taken = 0;
  steps = [];
  const seeing = sides.length > 1 ? "Both versions are sent" : "The policy sees";
  const whose = sides.length > 1 ? "incumbent's " : "";
  $("episode").hidden = !history;
  $("memory-note").textContent =
    `${seeing} up to ${counted(history, "earlier step")}. “Next step” takes the ${whose}action; then enter the state that followed.`;
  show();
}

export function takeStep(step) {
  taken++;
  steps = [...steps, step].slice(-history);
  show();
}

function show() {
  $("step").textContent = `Step ${taken + 1}`;
  $("new-episode").disabled = !taken;
  $("memory").start = taken - steps.length + 1;
  $("memory").replaceChildren(...steps.map(({ state, action }) => {
    const text = JSON.stringify(state);
    const shortened = text.length > LONGEST_STATE ? `${text.slice(0, LONGEST_STATE)}…` : text;
    return element("li", {}, `${shortened} → `, element("b", {}, JSON.stringify(action)));
  }));
}
