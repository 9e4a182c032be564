// A state as the features that a person fills in, each with its range and a typical value.
//
// A feature's `kind` is "number", "menu", "picture" or "list". The last two stand for a whole leaf.

import { clamp, range, rounded } from "./numbers.js";
import { layoutOf } from "./picture.js";
import { assemble, flat, leavesOf, nest, sizeOf } from "./space.js";

const MOST_FIELDS = 64; // for one leaf
const LONGEST_MENU = 32; // of numbers
const NO_BOUND = 1e15; // a dtype's own limit says nothing
const UNKNOWN_TEXT = "(another text)";

const isBulk = (leaf) => leaf.picture || sizeOf(leaf) > MOST_FIELDS;

// A trial's sides take the same states, but may know different texts.
export function featuresOf(sides) {
  const [features, others] = sides.map(ownFeatures);
  return features.map((feature, i) => {
    if (!feature.isText) return feature;
    return { ...feature, choices: [...new Set([...feature.choices, ...(others?.[i].choices ?? []), UNKNOWN_TEXT])] };
  });
}

// From a value for each feature.
export function stateOf(space, values) {
  const rest = values.values();
  return assemble(space, (leaf) => {
    const isSingle = leaf !== space && `${leaf.shape}` === "1";
    return nest(isBulk(leaf) || isSingle ? [] : (leaf.shape ?? []), rest);
  });
}

export function labelOf(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return value === null ? "(missing)" : String(value);
}

function ownFeatures(policy) {
  let named = 0; // a picture's pixels have no names, and no place in `seen`
  return leavesOf(policy.state_space).flatMap((leaf) => {
    const name = leaf.path.join(".") || "state";
    if (isBulk(leaf) && layoutOf(leaf)) {
      named += leaf.picture ? 0 : sizeOf(leaf);
      return { kind: "picture", name, leaf };
    }
    const isMask = policy.mask_column !== null && name === "action_mask";
    const bounds = [flat(leaf.low), flat(leaf.high)];
    const singles = range(sizeOf(leaf), (i) => {
      const column = named++;
      const [least, most] = bounds.map((all) => all[i % all.length]).map((end) => (Math.abs(end) < NO_BOUND ? end : null));
      const feature = single(leaf, least, most, seenIn(policy, column));
      if (isMask) feature.typical = feature.choices?.findLast(Boolean) ?? 1;
      return { ...feature, name: policy.features[column] ?? `${name}[${i}]`, isMask };
    });
    if (!isBulk(leaf)) return singles;
    return { kind: "list", name, leaf, typical: nest(leaf.shape, singles.map(({ typical }) => typical).values()) };
  });
}

function seenIn({ seen }, column) {
  if (seen?.mean[column] === undefined) return null;
  return Object.fromEntries(Object.entries(seen).map(([measure, values]) => [measure, values[column]]));
}

function single(leaf, least, most, seen) {
  const usualPlace = Math.round(seen?.mean ?? 0);
  if (leaf.type === "Text") {
    return { kind: "menu", isText: true, choices: leaf.categories, typical: leaf.categories[usualPlace] ?? leaf.categories[0] };
  }
  const gap = leaf.missing ? [null] : [];
  if (leaf.dtype === "bool" || leaf.type === "MultiBinary") {
    return { kind: "menu", choices: [false, true, ...gap], typical: usualPlace > 0 };
  }
  if (leaf.type === "Box") return measurement(leaf, least, most, seen);
  const typical = clamp(usualPlace, least, most);
  const count = most - least + 1;
  if (count <= LONGEST_MENU) return { kind: "menu", choices: [...range(count, (i) => least + i), ...gap], typical };
  const hint = `${least} to ${most}`;
  return { kind: "number", isCategory: true, isWhole: true, mayBeMissing: leaf.missing, low: least, high: most, typical, hint };
}

// A Box's number. `low` and `high` are what a map of it spans.
function measurement(leaf, least, most, seen) {
  const isWhole = !leaf.dtype.startsWith("float");
  const guess = clamp(0, least ?? -Infinity, most ?? Infinity);
  const ends = seen ? [seen.low, seen.high] : [least ?? guess - 1, most ?? guess + 1];
  const isTwoValued = Boolean(seen) && hasTwoValues(seen);
  const tolerance = seen && !isTwoValued ? (seen.high - seen.low) / 500 : 0;
  const [low, high] = ends.map((end) => (Number.isInteger(end) ? end : rounded(end, Math.min(tolerance, Math.abs(end) / 100))));
  let typical = clamp(guess, low, high);
  if (isTwoValued) typical = seen.mean - low < high - seen.mean ? low : high;
  else if (seen) typical = clamp(roundMean(seen, isWhole), low, high);
  let hint = `${low} to ${high}`;
  if (seen) hint = `seen ${isTwoValued ? `as ${low} or ${high}` : `from ${hint}`}`;
  else if (least === null) hint = most === null ? "any number" : `at most ${high}`;
  else if (most === null) hint = `at least ${low}`;
  return { kind: "number", isWhole, isTwoValued, mayBeMissing: leaf.missing, low, high, typical, hint };
}

// Only then is the variance as large as the range allows (the Bhatia-Davis inequality).
function hasTwoValues({ low, high, mean, deviation }) {
  return deviation > 0 && deviation ** 2 > 0.9999 * (high - mean) * (mean - low);
}

// Floats that range between two whole numbers are mostly counts.
function roundMean({ low, high, mean, deviation }, isWhole) {
  const whole = Math.round(mean);
  const mayCount = Number.isInteger(low) && Number.isInteger(high) && Math.abs(whole - mean) <= deviation;
  return isWhole || mayCount ? whole : rounded(mean, deviation / 2);
}
