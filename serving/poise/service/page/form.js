// The form: a field for each feature, and a box for each action where a mask is needed.

import { fieldFor } from "./fields.js";
import { $, element } from "./view.js";

const LONGEST_ENTRY = 5000; // in the address

let owner = null; // the policy's name
let fields = [];

const keyOf = ({ feature }) => `.${feature.name}`;
const boxes = () => [...$("mask").elements];

export const needsMask = (policy) => policy.masked && policy.mask_column === null;

export function showForm(policy, features, entries) {
  const earlier = owner === policy.name ? fields : [];
  const focused = earlier.findIndex(({ input }) => input === document.activeElement);
  owner = policy.name;
  fields = features.map((feature, i) => {
    const isSame = JSON.stringify(earlier[i]?.feature.leaf) === JSON.stringify(feature.leaf);
    if (feature.leaf && isSame && !entries.has(keyOf({ feature }))) return earlier[i]; // no address could hold it
    const field = fieldFor(feature);
    if (feature.kind !== "picture") field.input.value = entries.get(keyOf(field)) ?? field.input.value;
    return field;
  });
  $("fields").replaceChildren(...fields.map(({ node }) => node));
  fields[focused]?.input.focus({ preventScroll: true });
  $("mask").replaceChildren(...(needsMask(policy) ? maskBoxes(policy, entries.getAll("forbid")) : []));
}

function maskBoxes({ actions }, forbidden) {
  const box = (name, column) => {
    const input = element("input", { type: "checkbox", checked: !forbidden.includes(String(column)) });
    return element("label", {}, input, name);
  };
  return [element("legend", {}, "Allowed actions"), ...actions.map(box)];
}

// `wrong` names the features whose fields hold a mistake.
export function readForm() {
  const values = fields.map((field) => field.read());
  const wrong = fields.filter((_, i) => values[i] === undefined).map(({ feature }) => feature.name);
  const mask = boxes().length ? boxes().map(({ checked }) => checked) : undefined;
  return { values, wrong, mask };
}

export const writeField = (place, value) => fields[place].write(value);

export function formEntries() {
  const fitting = fields.filter(({ input }) => input.type !== "file" && input.value.length <= LONGEST_ENTRY);
  const forbidden = boxes().flatMap(({ checked }, column) => (checked ? [] : [["forbid", column]]));
  return [...fitting.map((field) => [keyOf(field), field.input.value]), ...forbidden];
}
