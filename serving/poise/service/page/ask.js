// A form built from the state space, its answer, and the same request as code.

import { drawMap, showMap } from "./map.js";
import { Refusal, act, key, pathOf } from "./service.js";
import { featuresOf, isDiscrete, isNumeric, needsMask, stateOf } from "./space.js";
import { $, element, showBars } from "./view.js";

const MOST_FIELDS = 64; // a larger state is typed or pasted as JSON

let policy, inputs, asked = 0;

export function showForm(described) {
  const shapeOf = ({ name, features, actions, state_space }) => `${[name, features, actions.length, isNumeric(state_space)]}`;
  const isSwap = policy && shapeOf(policy) === shapeOf(described);
  const kept = isSwap ? inputs.map((input) => input.value) : [];
  const features = featuresOf(described);
  const hasFields = described.features.length > 0 && features.length <= MOST_FIELDS && isNumeric(described.state_space);
  policy = described;

  inputs = hasFields
    ? features.map(({ value, whole }) => element("input", { type: "number", step: whole ? 1 : "any", value }))
    : [element("textarea", { rows: 6, value: JSON.stringify(stateOf(policy.state_space, features.map((f) => f.value))) })];
  kept.forEach((value, i) => (inputs[i].value = value));
  $("fields").replaceChildren(...inputs.map((input, i) => element("label", {}, hasFields ? features[i].name : "State, as JSON", input)));
  if (!isSwap) $("mask").replaceChildren(...(needsMask(policy) ? maskFields() : []));

  $("limits").textContent = [
    policy.history && "This policy has memory. The page can only ask it as at the first step of an episode, and draws no map.",
    !isDiscrete(policy) && "The page cannot yet draw Q-values or a map for this kind of action.",
    !isNumeric(policy.state_space) && "The page has no fields or map yet for text, gaps or pictures, so write the state as JSON.",
  ].filter(Boolean).join(" ");
  $("bars-note").hidden = !isDiscrete(policy);
  showMap(policy, hasFields && hasMap() ? features : [], (column, value) => {
    inputs[column].value = value;
    ask();
  }, ask);
  ask();
}

const hasMap = () => isDiscrete(policy) && !policy.history;
const bodyOf = ({ state, mask }) => ({ state, action_mask: mask, ...(policy.history && { memory: null }) });

function maskFields() {
  const box = (name) => element("label", {}, element("input", { type: "checkbox", checked: true }), name);
  return [element("legend", {}, "Allowed actions"), ...policy.actions.map(box)];
}

function readForm() {
  const mask = needsMask(policy) ? [...$("mask").elements].map((box) => box.checked) : undefined;
  if (inputs[0].type === "textarea") return { state: JSON.parse(inputs[0].value), mask };
  const values = inputs.map((input) => input.valueAsNumber);
  const empty = values.findIndex(Number.isNaN);
  if (empty >= 0) throw new RangeError(`Give a number for ${policy.features[empty]}.`);
  if (mask && !mask.includes(true)) throw new RangeError("Allow at least one action.");
  return { state: stateOf(policy.state_space, values), mask, values };
}

async function ask() {
  const turn = ++asked;
  let reply = {}, form = {}, trouble;
  try {
    form = readForm();
    showCode(form);
    reply = await act(policy, bodyOf(form));
  } catch (error) {
    const isExplained = [Refusal, RangeError, SyntaxError].some((kind) => error instanceof kind);
    trouble = isExplained ? error.message : "The service did not answer.";
  }
  if (turn !== asked) return;
  const name = reply.action_name === undefined ? "" : `: ${[reply.action_name].flat().join(", ")}`;
  $("answer").textContent = trouble ?? `Action ${JSON.stringify(reply.action)}${name}`;
  $("answer").classList.toggle("trouble", Boolean(trouble));
  $("unfamiliar").textContent = reply.unfamiliar ? `Unlike anything in training: ${reply.unfamiliar.join(", ")}.` : "";
  const ownMask = policy.mask_column !== null && form.state?.action_mask;
  showBars($("bars"), policy, isDiscrete(policy) ? reply : {}, ownMask ? [ownMask].flat(Infinity) : form.mask);
  if (form.values && hasMap() && !trouble) drawMap(form.values, form.mask);
}

function showCode({ state, mask }) {
  const url = new URL(policy.isDefault ? "." : pathOf(policy.name), location).href.replace(/\/$/, "");
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const bearer = key.get() ? ` -H "Authorization: Bearer $POISE_API_KEY"` : "";
  $("curl").textContent = `curl ${quoted(`${url}/act`)}${bearer} \\\n  -d ${quoted(JSON.stringify(bodyOf({ state, mask })))}`;

  const withKey = key.get() ? `, api_key=os.environ["POISE_API_KEY"]` : "";
  $("python").textContent = [
    `${withKey && "import os\n"}import poise\n`,
    `client = poise.Client(${inPython(url)}${withKey})`,
    `print(client${policy.history ? ".episode()" : ""}.act(${inPython(state)}${mask ? `, ${inPython(mask)}` : ""}))`,
  ].join("\n");
}

function inPython(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(inPython).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map((pair) => pair.map(inPython).join(": ")).join(", ")}}`;
}

$("ask").oninput = ask;
$("ask").onsubmit = (event) => event.preventDefault();
for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = () => {
    getSelection().selectAllChildren($(button.dataset.copy));
    // navigator.clipboard is missing on plain HTTP, which is how most services are reached.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}
