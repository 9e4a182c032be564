// Follow the service: its key, its policies, their versions, and whether it is there at all.

import { showForm } from "./ask.js";
import { showLive } from "./live.js";
import { call, key, pathOf } from "./service.js";
import { inWords, isDiscrete, needsMask } from "./space.js";
import { $, element, short, showFacts } from "./view.js";

let shown = null, needsKey = "guarded" in document.body.dataset && !key.get();

async function follow() {
  $("key-form").hidden = !needsKey;
  if (needsKey) return;
  try {
    const { policies, default: usual } = await call("policies");
    if (!policies.length) return say("The service has no policies.", true);
    const { name, version } = choose(policies, usual);
    if (shown !== `${name} ${version}`) {
      show({ ...(await call(pathOf(name))), isDefault: name === usual });
      shown = `${name} ${version}`;
    }
    say(`Serving version ${version}`, false);
  } catch (error) {
    shown = null;
    if (error.code !== "unauthorized") return say("The service is not answering. Trying again…", true);
    say(key.get() ? "That key is wrong." : "Waiting for the key", true);
    key.forget();
    needsKey = document.querySelector("main").hidden = true;
    $("key-form").hidden = false;
  }
}

function choose(policies, usual) {
  const chooser = $("policies"), names = policies.map(({ name }) => name);
  const wanted = [chooser.value, usual, ...names].find((name) => names.includes(name));
  if (`${[...chooser.options].map(({ value }) => value)}` !== `${names}`) {
    chooser.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
    chooser.value = wanted;
  }
  $("chooser").hidden = names.length < 2;
  return policies[names.indexOf(wanted)];
}

function show(policy) {
  const { evaluation: score, actions } = policy;
  const choices = isDiscrete(policy) ? actions.join(", ") : inWords(policy.action_space);
  const facts = {
    Environment: policy.env?.id ?? "not stated",
    State: inWords(policy.state_space),
    Actions: choices ? `${choices}${needsMask(policy) ? "; needs a mask" : ""}` : "not stated",
    ...(policy.history && { Memory: policy.history > 1 ? `the last ${policy.history} steps` : "the last step" }),
    "Mean return": score ? `${short(score.mean_return)} over ${score.episodes.toLocaleString("en")} episodes` : "not stated",
    ...(score && { "Random policy": short(score.random_return), Trained: `${score.steps.toLocaleString("en")} steps, seed ${policy.seed}` }),
    Name: policy.name,
    Version: policy.version,
  };
  showFacts($("about"), Object.entries(facts));
  showLive(policy);
  showForm(policy);
  document.querySelector("main").hidden = false;
}

function say(news, isTrouble) {
  if ($("status").textContent !== news) $("status").textContent = news;
  $("status").classList.toggle("trouble", isTrouble);
  document.body.classList.toggle("gone", isTrouble);
}

$("policies").onchange = follow;
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  key.set($("key").value);
  [$("key").value, needsKey] = ["", false];
  follow();
};
if (needsKey) say("Waiting for the key", true);
for (;;) {
  await follow();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
