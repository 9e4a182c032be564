// An action as one choice in each of its branches, with a label and a colour for each choice.

import { numbersIn } from "./space.js";

const COLOURS = ["#3b74e8", "#e8833a", "#1fa588", "#c256c9", "#d9b021", "#e0566b", "#35b4d8", "#7f9c35", "#8a74f0", "#98806b"];
const GOLDEN_ANGLE = 137.5;

export const isDiscrete = ({ action_space: space }) => !space || "n" in space;

// `first` is a branch's place among the Q-values. Another tool's file may have none, and so no choices.
export function branchesOf(policy) {
  const hasNames = isDiscrete(policy) || policy.settings.action_names;
  let columns = 0;
  return policy.branches.map((branch) => {
    const first = columns;
    columns += branch.choices.length;
    const labels = branch.choices.map((choice, i) => (hasNames ? policy.actions[first + i] : String(choice)));
    return { ...branch, first, labels };
  });
}

// Its value in each branch.
export const partsOf = (policy, action) => (isDiscrete(policy) ? [action] : numbersIn(action, policy.action_space));

// A level at a Box's bound may be written with more digits than the branch lists.
export function placeOf({ choices }, value) {
  if (choices.includes(value)) return choices.indexOf(value);
  const gaps = choices.map((choice) => Math.abs(choice - value));
  return gaps.indexOf(Math.min(...gaps));
}

export const nameOf = (branch, value) => branch.labels[placeOf(branch, value)] ?? String(value);

// From the lowest level, at 0, to the highest, at 1.
export const ramp = (share) => `oklch(${0.5 + 0.35 * share} 0.13 ${280 - 185 * share})`;

export function colourOf({ ordered, choices }, place) {
  if (ordered) return ramp(place / (choices.length - 1 || 1));
  return COLOURS[place] ?? `hsl(${place * GOLDEN_ANGLE} 55% ${40 + 15 * (place % 3)}%)`;
}
