// CartPole, played in real time with every action asked of the service.

import * as cartpole from "./cartpole.js";
import { act } from "./service.js";
import { $, showBars, showFacts } from "./view.js";

const SHOVE = 0.5; // radians a second, added to the pole's spin
const EPISODE_STEPS = 500;

let policy = null, state = cartpole.start(), steps = 0, shoved = 0, roundTrip = 0;
let paused = matchMedia("(prefers-reduced-motion: reduce)").matches;

export function showLive(described) {
  const { env, state_space: space } = described;
  const fits = /^CartPole-v\d$/.test(env?.id) && !env.wrappers.length && !described.history && `${space.shape}` === "4";
  policy = fits ? described : null;
  $("live").hidden = !fits;
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function advance(acting) {
  state[3] += shoved;
  shoved = 0;
  const asked = performance.now();
  const reply = await act(acting, { state });
  const took = performance.now() - asked;
  roundTrip = roundTrip ? 0.85 * roundTrip + 0.15 * took : took;

  if (steps % 5 === 0) { // figures that change on every step cannot be read
    showBars($("live-bars"), acting, reply);
    showFacts($("live-state"), state.map((value, i) => [acting.features[i], value.toFixed(3)]));
    $("round-trip").textContent = `${roundTrip.toFixed(1)} ms`;
  }
  state = cartpole.step(state, reply.action);
  $("return").textContent = ++steps;
  $("cart").setAttribute("transform", `translate(${state[0]})`);
  $("pole").setAttribute("transform", `rotate(${(state[2] * 180) / Math.PI})`);
  if (cartpole.hasFallen(state) || steps === EPISODE_STEPS) {
    $("last-return").textContent = steps;
    await sleep(800);
    [state, steps, shoved] = [cartpole.start(), 0, 0];
  }
}

async function run() {
  for (let due = 0; ; ) {
    due = Math.max(due + 1000 * cartpole.SECONDS_PER_STEP, performance.now());
    await sleep(due - performance.now());
    const resting = paused || document.hidden || document.body.classList.contains("gone");
    if (policy && !resting) await advance(policy).catch(() => sleep(1000)); // the header says why
  }
}

function shove(strength) {
  if (!paused) shoved += SHOVE * strength;
}

function setPaused(value) {
  paused = value;
  $("pause").textContent = paused ? "Play" : "Pause";
}

$("shove-left").onclick = () => shove(-1);
$("shove-right").onclick = () => shove(1);
$("pause").onclick = () => setPaused(!paused);
$("scene").onpointermove = (event) => event.buttons && shove((8 * event.movementX) / $("scene").clientWidth);
addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (direction && !event.repeat && !event.target.matches("input, select, textarea")) shove(direction);
});
setPaused(paused);
run();
