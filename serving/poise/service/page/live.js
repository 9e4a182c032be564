// CartPole, played in real time with every action asked of the service.

import { barsFor } from "./bars.js";
import { SECONDS_PER_STEP, episodeLimit, hasFailed, hasFallen, start, step } from "./cartpole.js";
import { Job, sleep } from "./job.js";
import { clamp, counted } from "./numbers.js";
import { allowDragging, draw, drawShove, isHeld, onDrag } from "./scene.js";
import { act } from "./service.js";
import { $, note, say, showFacts } from "./view.js";

const SHOVE = 0.5; // radians a second, added to the pole's spin
const STEP_MS = 1000 * SECONDS_PER_STEP;
const FIGURES_MS = 100; // figures that change more often cannot be read
const BREAK_MS = 1200; // between episodes
const FLAT = Math.PI / 2;
const NONE = "–";

const playing = new Job();
let policy = null;
let state = start(); // replaced and never changed, so that a reply's own state can be recognised
let isPaused = matchMedia("(prefers-reduced-motion: reduce)").matches;
let isAnswered = false; // an episode is under way, and the service keeps up
let figuresDue = 0;

export function startPlaying(described) {
  const limit = episodeLimit(described);
  policy = described;
  $("live").hidden = !limit;
  $("last-return").textContent = $("round-trip").textContent = NONE;
  $("player").textContent = `The ${policy.role?.toLowerCase() ?? "service"} chooses every move.`;
  say($("outcome"), "");
  if (!limit) return;
  playing.start(async (signal) => {
    for (;;) await showEnd(await playEpisode(limit, signal), signal);
  });
}

export function stopPlaying() {
  playing.stop();
  setAnswered(false);
}

async function playEpisode(limit, signal) {
  let steps = 0;
  let memory = policy.history ? null : undefined;
  let due = 0;
  moveTo(start());
  showUnanswered("");
  $("return").textContent = steps;
  while (steps < limit && !hasFailed(state)) {
    const asked = state;
    const sent = performance.now();
    const reply = await act(policy, { state, memory }, signal, showUnanswered);
    const now = performance.now();
    setAnswered(true);
    if (now > figuresDue) showFigures(asked, reply, now - sent);
    due = Math.max(due + STEP_MS, now);
    await sleep(due - now, signal);

    if (isResting()) showFigures(asked, reply, now - sent);
    while (isResting() && state === asked) await sleep(STEP_MS, signal);
    if (state !== asked) continue; // shoved or dragged since
    memory = reply.memory;
    moveTo(step(state, reply.action));
    $("return").textContent = ++steps;
  }
  return steps;
}

async function showEnd(steps, signal) {
  const failure = hasFallen(state) ? "The pole fell" : "The cart ran off the track";
  const isFailure = hasFailed(state);
  showUnanswered("The episode is over.");
  say($("outcome"), isFailure ? `${failure} after ${counted(steps, "step")}.` : `Balanced for all ${counted(steps, "step")}.`, isFailure);
  $("last-return").textContent = steps;
  for (let falling = state; isFailure && Math.abs(falling[2]) < FLAT; ) {
    falling = step(falling).with(0, state[0]);
    draw(falling.with(2, clamp(falling[2], -FLAT, FLAT)), true);
    await sleep(STEP_MS, signal);
  }
  do await sleep(BREAK_MS, signal);
  while (isResting());
  say($("outcome"), `Last episode: ${$("outcome").textContent.toLowerCase()}`, false);
}

const isResting = () => isPaused || isHeld() || document.hidden;

function moveTo(next) {
  state = next;
  draw(state);
}

function showState(shown) {
  showFacts($("live-state"), shown.map((value, i) => [policy.features[i], value.toFixed(3)]));
}

function showFigures(asked, reply, roundTrip) {
  figuresDue = performance.now() + FIGURES_MS;
  showState(asked);
  $("live-bars").replaceChildren(...barsFor(policy, reply));
  $("round-trip").textContent = `${roundTrip.toFixed(roundTrip < 10 ? 1 : 0)} ms`;
}

function showUnanswered(why) {
  setAnswered(false);
  showState(state);
  $("live-bars").replaceChildren(note(why));
  figuresDue = 0;
}

function setAnswered(value) {
  isAnswered = value;
  showControls();
}

const mayShove = () => isAnswered && !isPaused;

function showControls() {
  say($("pause"), isPaused ? "Play" : "Pause");
  $("shove-left").disabled = $("shove-right").disabled = !mayShove();
  allowDragging(mayShove());
}

function shove(direction) {
  if (!mayShove()) return;
  moveTo(state.with(3, state[3] + direction * SHOVE));
  drawShove(direction);
}

$("shove-left").onclick = () => shove(-1);
$("shove-right").onclick = () => shove(1);
$("pause").onclick = () => {
  isPaused = !isPaused;
  showControls();
};
onDrag(() => state, moveTo);
addEventListener("keydown", ({ key, repeat, altKey, metaKey, target }) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (direction && !repeat && !altKey && !metaKey && !target.matches("input, select, textarea")) shove(direction);
});
