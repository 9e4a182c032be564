// The structure of a state or an action: its leaves in the service's order, and the JSON they make.

import { range } from "./numbers.js";

const membersOf = (space) => space.order?.map((key) => [key, space.spaces[key]]) ?? Object.entries(space.spaces);

export const sizeOf = ({ shape = [] }) => shape.reduce((product, length) => product * length, 1);

export const flat = (value) => [value].flat(Infinity);

// Each has the `path` of keys that leads to it.
export function leavesOf(space, path = []) {
  if (space.spaces) return membersOf(space).flatMap(([key, member]) => leavesOf(member, [...path, key]));
  return space.type === "Unused" ? [] : [{ ...space, path }];
}

export const numbersIn = (value, space) =>
  leavesOf(space).flatMap(({ path }) => flat(path.reduce((part, key) => part[key], value)));

// `valueOf` is asked for each leaf in turn.
export function assemble(space, valueOf) {
  if (space.type === "Unused") return null;
  if (!space.spaces) return valueOf(space);
  const members = membersOf(space);
  if (space.type === "Tuple") return members.map(([, member]) => assemble(member, valueOf));
  const used = members.filter(([, member]) => member.type !== "Unused");
  return Object.fromEntries(used.map(([key, member]) => [key, assemble(member, valueOf)]));
}

// Lists of this shape, filled from an iterator.
export const nest = ([length, ...inner], values) =>
  length === undefined ? values.next().value : range(length, () => nest(inner, values));

export function inWords(space) {
  if (space.type === "Dict") return `{${membersOf(space).map(([key, member]) => `${key}: ${inWords(member)}`).join(", ")}}`;
  if (space.type === "Tuple") return `(${space.spaces.map(inWords).join(", ")})`;
  if (space.type === "Text") return "text";
  if (space.type === "Unused") return "not used";
  if (space.type === "Discrete") return `Discrete ${space.low} to ${space.high}`;
  const levels = space.levels && space.dtype.startsWith("float") ? ` in ${space.levels} levels` : "";
  const single = space.dtype === "bool" ? "yes or no" : "a number";
  const kind = sizeOf(space) === 1 ? single : `${space.type} of ${space.shape.join(" × ")}`;
  return `${kind}${levels}${space.missing ? " or null" : ""}`;
}
