// The chosen action over one or two features, with the others held at the form's values.

import { branchesOf, colourOf, nameOf, partsOf, placeOf, ramp } from "./actions.js";
import { labelOf, stateOf } from "./features.js";
import { gridOf } from "./grid.js";
import { sleep } from "./job.js";
import { clamp, range } from "./numbers.js";
import { act, isRefusal } from "./service.js";
import { $, element, option } from "./view.js";

const MENUS = ["across", "up", "part", "side"];
const TYPING_MS = 80;
const MOST_CELLS = 5000;
const FEWEST_CELLS = 36;
const MAP_BYTES = 4e6; // sent and received
const BATCH_BYTES = 5e5;
const Q_VALUE_BYTES = 10;

let sides = [];
let features = [];
let batchSize = Infinity; // the most states that the service and any proxy may take at once
let pick; // it is given the clicked cell's value for each axis

export function setUpMap(described, offered, entries) {
  sides = described;
  features = offered;
  batchSize = Infinity;
  const axes = features.flatMap(({ name, leaf, isMask }, i) => (leaf || isMask ? [] : [[i, name]]));
  $("map-card").hidden = !axes.length;
  const fill = (id, items, usual) => {
    $(id).replaceChildren(...items.map(([value, label]) => option(value, label)));
    $(id).value = entries.get(id);
    if (!$(id).value) $(id).selectedIndex = Math.max(usual, 0);
    $(id).parentNode.hidden = items.length < 2 && id !== "across";
  };
  const upward = [[-1, "(nothing)"], ...(axes.length > 1 ? axes : [])];
  fill("across", axes, axes.length - 2);
  fill("up", upward, upward.length - 1);
  fill("part", sides[0].branches.map(({ name }, i) => [i, name]), 0);
  fill("side", sides.map(({ role, version }, i) => [i, `${role} ${version}`]), 0);
}

export const mapEntries = () => MENUS.filter((id) => $(id).options.length > 1).map((id) => [id, $(id).value]);

export function onPick(listener) {
  pick = listener;
}

export function showNoMap(why) {
  $("plot").hidden = true;
  $("legend").replaceChildren();
  finish(why);
}

// `body` is the form's own request.
export async function drawMap(values, body, signal) {
  if ($("map-card").hidden) return;
  if ($("up").value === $("across").value) $("up").value = -1;
  const [across, up, part, side] = MENUS.map((id) => Number($(id).value));
  const policy = sides[side];
  const bytesEach = JSON.stringify(body).length * (policy.history ? 2 : 1) + Q_VALUE_BYTES * policy.actions.length;
  const mostCells = Math.min(MOST_CELLS, Math.floor(MAP_BYTES / bytesEach));
  if (mostCells < FEWEST_CELLS) return showNoMap("Its states or its replies are too large for a map.");

  $("map-result").ariaBusy = true;
  await sleep(TYPING_MS, signal);
  const grid = gridOf(features, values, across, up, mostCells);
  const states = grid.cells.map((cell) => stateOf(policy.state_space, cell));
  batchSize = Math.min(batchSize, Math.ceil(BATCH_BYTES / bytesEach));
  try {
    const actions = await actInBatches(policy, states, body, signal);
    const branch = branchesOf(policy)[part];
    const chosen = actions.map((action) => partsOf(policy, action)[part]);
    paint(grid, branch, chosen);
    followPointer(grid, up < 0 ? [across] : [across, up], (cell) => nameOf(branch, chosen[cell]));
  } catch (error) {
    if (!isRefusal(error)) throw error;
    showNoMap(`No map: ${error.message}`);
  }
}

async function actInBatches(policy, states, { action_mask: mask, memory }, signal) {
  const actions = [];
  while (actions.length < states.length) {
    const batch = states.slice(actions.length, actions.length + batchSize);
    const forEach = (value) => (value === undefined ? undefined : batch.map(() => value));
    try {
      const reply = await act(policy, { states: batch, action_masks: forEach(mask), memories: forEach(memory) }, signal, showNoMap);
      actions.push(...reply.actions);
    } catch (error) {
      if (error.status !== 413 || batch.length === 1) throw error;
      batchSize = Math.floor(batch.length / 2);
    }
  }
  return actions;
}

function paint(grid, branch, chosen) {
  const { width, height, dot } = grid;
  const { colour, legend } = branch.ordered ? shades(branch, chosen) : swatches(branch, chosen);
  const pen = Object.assign($("map"), { width, height }).getContext("2d");
  chosen.forEach((value, cell) => {
    pen.fillStyle = colour(value);
    pen.fillRect(cell % width, height - 1 - Math.floor(cell / width), 1, 1);
  });
  $("dot").hidden = dot < 0;
  $("dot").style.left = `${(100 * ((dot % width) + 0.5)) / width}%`;
  $("dot").style.bottom = `${(100 * (Math.floor(dot / width) + 0.5)) / height}%`;
  showTicks($("across-ticks"), grid.acrossTicks, width);
  showTicks($("up-ticks"), grid.upTicks, height);
  $("legend").replaceChildren(...legend);
  $("plot").hidden = false;
  finish([...grid.remarks, "All else is as in the form. Click to ask at another place."].filter(Boolean).join(" "));
}

function followPointer({ cells }, axes, answerIn) {
  const valuesIn = (cell) => (cell < cells.length ? axes.map((i) => [i, cells[cell][i]]) : []);
  $("map").onclick = (event) => pick(valuesIn(cellAt(event)));
  $("map").onpointermove = (event) => {
    const cell = cellAt(event);
    const where = valuesIn(cell).map(([i, value]) => `${features[i].name} = ${labelOf(value)}`).join(", ");
    $("map").title = where && `${where}: ${answerIn(cell)}`;
  };
}

function swatches(branch, chosen) {
  const present = [...new Set(chosen)].sort((a, b) => placeOf(branch, a) - placeOf(branch, b) || a - b);
  const colour = (value) => colourOf(branch, branch.choices.length ? placeOf(branch, value) : present.indexOf(value));
  const item = (value) => element("li", {}, element("i", { style: { background: colour(value) } }), nameOf(branch, value));
  return { colour, legend: present.map(item) };
}

function shades(branch, chosen) {
  const levels = branch.choices.length ? branch.choices : chosen.toSorted((a, b) => a - b);
  const [low, high] = [levels[0], levels.at(-1)];
  const colour = (value) => ramp((value - low) / (high - low || 1));
  const stops = range(9, (i) => colour(low + ((high - low) * i) / 8));
  const scale = element("i", { className: "ramp", style: { background: `linear-gradient(to right, ${stops})` } });
  return { colour, legend: [element("li", {}, nameOf(branch, low), scale, nameOf(branch, high))] };
}

function showTicks(node, ticks, cells) {
  node.replaceChildren(...ticks.map((tick) => element("span", {}, tick)));
  node.classList.toggle("each", ticks.length === cells);
}

function cellAt({ clientX, clientY }) {
  const { width, height } = $("map");
  const box = $("map").getBoundingClientRect();
  const along = (share, cells) => clamp(Math.floor(share * cells), 0, cells - 1);
  return along((box.bottom - clientY) / box.height, height) * width + along((clientX - box.left) / box.width, width);
}

function finish(words) {
  $("map-note").textContent = words;
  $("map-result").ariaBusy = false;
}
