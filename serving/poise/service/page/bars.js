// A reply's Q-values, branch by branch. They are large and close together, so the bars show how they differ.

import { branchesOf, colourOf, isDiscrete, nameOf, partsOf, placeOf } from "./actions.js";
import { digitsFor, short } from "./numbers.js";
import { element, note } from "./view.js";

const MOST_IN_ORDER = 12; // with more choices, the chosen one could be out of sight
const MOST_ROWS = 200;

export function barsFor(policy, reply, mask) {
  const parts = partsOf(policy, reply.action);
  return branchesOf(policy).map((branch, i) => {
    const node = element("div", { className: "branch" });
    if (!isDiscrete(policy)) node.append(element("h3", {}, `${branch.name} = `, element("b", {}, nameOf(branch, parts[i]))));
    if (!reply.q_values) return node;
    const choices = choicesOf(branch, reply.q_values, mask, placeOf(branch, parts[i]));
    node.append(...(branch.ordered && choices.length > MOST_IN_ORDER ? asLevels(choices) : asRows(choices)));
    return node;
  });
}

function choicesOf(branch, qValues, mask, chosen) {
  const choices = branch.labels.map((label, place) => ({
    label,
    q: qValues[branch.first + place],
    isAllowed: Boolean(mask?.[branch.first + place] ?? true),
    isChosen: place === chosen,
    colour: colourOf(branch, place),
  }));
  const allowed = choices.filter(({ isAllowed }) => isAllowed).map(({ q }) => q);
  const best = choices[chosen].q;
  const worst = allowed.reduce((least, q) => Math.min(least, q));
  const span = Math.max(best - worst, Math.abs(best) / 100) || 1;
  const digits = digitsFor(allowed);
  return choices.map((choice) => ({
    ...choice,
    length: choice.isAllowed ? `${100 - (85 * (best - choice.q)) / span}%` : "0",
    words: choice.isAllowed ? short(choice.q, digits) : "not allowed",
  }));
}

const bestFirst = (choices) => choices.toSorted((a, b) => b.isAllowed - a.isAllowed || b.q - a.q);

function asRows(choices) {
  const isLong = choices.length > MOST_IN_ORDER;
  const listed = isLong ? bestFirst(choices).slice(0, MOST_ROWS) : choices;
  const rows = listed.map(({ label, isAllowed, isChosen, colour, length, words }) =>
    element(
      "div",
      { className: isChosen ? "chosen" : isAllowed ? "" : "forbidden" },
      element("span", {}, label),
      element("span", { className: "bar", style: { width: length, background: colour } }),
      element("span", { className: "value" }, words),
    ));
  const which = listed.length < choices.length ? `The best ${listed.length} of` : "All";
  const preface = isLong ? [note(`${which} ${short(choices.length)}, best first`)] : [];
  return [...preface, element("div", { className: "bars" }, ...rows)];
}

// Side by side, from the lowest level to the highest.
function asLevels(choices) {
  const bars = choices.map(({ label, isChosen, colour, length, words }) => {
    const className = isChosen ? "bar chosen" : "bar";
    return element("span", { className, title: `${label}: ${words}`, style: { height: length, background: colour } });
  });
  const ends = [choices[0], choices.at(-1)].map(({ label }) => element("span", {}, label));
  const ranked = bestFirst(choices.filter(({ isAllowed }) => isAllowed));
  return [
    element("div", { className: "levels" }, ...bars),
    element("div", { className: "ticks" }, ...ends),
    note(`Q-values from ${ranked.at(-1).words} to ${ranked[0].words}`),
  ];
}
