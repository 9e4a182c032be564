// Keep the answers, the map and the code in step with the form. Each is current, marked as busy, or cleared.

import { entriesFor, remember } from "./address.js";
import { showAnswers, showNoAnswer } from "./answers.js";
import { showCode, showNoCode } from "./code.js";
import { featuresOf, stateOf } from "./features.js";
import { formEntries, readForm, showForm, writeField } from "./form.js";
import { Job } from "./job.js";
import { drawMap, mapEntries, onPick, setUpMap, showNoMap } from "./map.js";
import { memory, startEpisode, takeStep } from "./memory.js";
import { act, isRefusal } from "./service.js";
import { flat } from "./space.js";
import { $ } from "./view.js";

const asking = new Job();
let sides = []; // the policy, and perhaps its candidate
let isOpen = false;
let answered = null; // the present state, and the action in it

export function startAsking(described) {
  sides = described;
  isOpen = true;
  const features = featuresOf(sides);
  const entries = entriesFor(sides[0].name);
  showForm(sides[0], features, entries);
  setUpMap(sides, features, entries);
  startEpisode(sides);
  clear("");
  ask();
}

export function stopAsking() {
  isOpen = false;
  asking.stop();
}

function ask() {
  setAnswered(null);
  $("reply").ariaBusy = $("map-result").ariaBusy = true;
  if (isOpen) asking.start(answer);
}

async function answer(signal) {
  const [policy] = sides;
  const { values, wrong, mask } = readForm();
  if (wrong.length) return refuse(`No answer yet: see ${wrong.join(", ")}.`);
  const state = stateOf(policy.state_space, values);
  const body = { state, action_mask: mask, memory: memory() };
  showCode(policy, body);
  try {
    const replies = await Promise.all(sides.map((side) => act(side, body, signal, clear)));
    showAnswers(sides, replies, policy.mask_column === null ? mask : flat(state.action_mask));
    setAnswered({ state, action: replies[0].action });
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return refuse(`Refused: ${error.message}`);
  }
  await drawMap(values, body, signal);
}

function clear(problem) {
  showNoAnswer(problem);
  showNoMap(problem && "No map until the form has an answer.");
}

function refuse(problem) {
  clear(problem);
  showNoCode();
}

function setAnswered(step) {
  answered = step;
  $("next-step").disabled = !step;
}

function edited() {
  ask();
  remember(sides[0].name, [...formEntries(), ...mapEntries()]);
}

$("ask").oninput = $("map-menus").oninput = edited;
$("ask").onsubmit = (event) => event.preventDefault();
onPick((values) => {
  for (const [place, value] of values) writeField(place, value);
  edited();
});
$("next-step").onclick = () => {
  takeStep(answered);
  ask();
};
$("new-episode").onclick = () => {
  startEpisode(sides);
  ask();
};
