// The form's request, as curl and as Python.

import { key } from "./key.js";
import { $ } from "./view.js";

const LONGEST_BODY = 4000; // that any shell takes as a pasted line
const FILE = $("download").download;
const MADE_UP = "Marked as made up, it stays out of trials and exploration. Leave the mark off for real decisions.";

export function showCode(policy, body) {
  const url = new URL(policy.isDefault ? "." : policy.path, location).href.replace(/\/$/, "");
  const json = JSON.stringify(body);
  const isLong = json.length > LONGEST_BODY;
  const isMadeUp = Boolean(policy.trial || policy.explore || policy.needs_default_action); // or another could answer
  URL.revokeObjectURL($("download").href);
  if (isLong) $("download").href = URL.createObjectURL(new Blob([json]));
  $("long").hidden = !isLong;
  $("curl").textContent = asCurl(url, isLong ? `@${FILE}` : json, isMadeUp);
  $("python").textContent = asPython(url, isLong ? null : body, isMadeUp);
  $("code-note").textContent = isMadeUp ? MADE_UP : "";
  $("code").hidden = false;
}

export function showNoCode() {
  $("code-note").textContent = "No request until the form is right.";
  $("code").hidden = true;
}

const lines = (...all) => all.filter((line) => typeof line === "string");

function asCurl(url, data, isMadeUp) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return lines(
    `curl ${quoted(`${url}/act`)}`,
    key() && `-H "Authorization: Bearer $POISE_API_KEY"`,
    isMadeUp && "-H 'Poise-Made-Up: true'",
    `-d ${quoted(data)}`,
  ).join(" \\\n  ");
}

// With no body, it reads the file.
function asPython(url, body, isMadeUp) {
  const options = lines(literal(url), key() && `api_key=os.environ["POISE_API_KEY"]`, isMadeUp && "made_up=True");
  return lines(
    !body && "import json",
    key() && "import os",
    "import poise\n",
    `client = poise.Client(${options.join(", ")})`,
    !body && `with open("${FILE}", "rb") as file:\n    request = json.load(file)`,
    `print(client.${body ? methodCall(body) : `ask(**request)["action"]`})`,
  ).join("\n");
}

function methodCall({ state, action_mask: mask, memory }) {
  const given = lines(literal(state), mask && literal(mask)).join(", ");
  if (memory) return `ask(${given}, memory=${literal(memory)})["action"]`;
  return `${memory === null ? "episode()." : ""}act(${given})`;
}

function literal(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map((pair) => pair.map(literal).join(": ")).join(", ")}}`;
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = () => {
    getSelection().selectAllChildren($(button.dataset.copy));
    // navigator.clipboard is missing on plain HTTP, which is how most services are reached.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}
