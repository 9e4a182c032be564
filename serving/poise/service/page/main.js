// Follow the service: its key, its policies, their versions, and whether it is there at all.

import { showAbout } from "./about.js";
import { addressedPolicy, choosePolicy } from "./address.js";
import { startAsking, stopAsking } from "./ask.js";
import { Job, sleep } from "./job.js";
import { askForKey, closePrompt, key, onKey } from "./key.js";
import { startPlaying, stopPlaying } from "./live.js";
import { call, expecting, needsKey, pathOf, persist } from "./service.js";
import { announce } from "./status.js";
import { $, option, say } from "./view.js";

const POLL_MS = 1000;

const main = document.querySelector("main");
const following = new Job();
let isLocked = "guarded" in document.body.dataset && !key();
let shown = null; // the identity of what is on screen

const identity = ({ name, version, trial, explore, needs_default_action }, usual) =>
  JSON.stringify([name, version, trial, explore, needs_default_action, name === usual]);
const dim = () => main.classList.add("stale");

function follow() {
  following.start(async (signal) => {
    for (;;) {
      await persist(() => look(signal), signal, dim);
      await sleep(POLL_MS, signal);
    }
  });
}

async function look(signal) {
  if (isLocked && !key() && (await needsKey(signal))) return lock();
  try {
    await showListing(await call("policies", signal), signal);
  } catch (error) {
    if (error.status !== 401) throw error;
    lock();
  }
}

function lock() {
  isLocked = true;
  close("Waiting for the key");
  $("policies").hidden = true;
  askForKey();
}

async function showListing({ policies, default: usual, refused }, signal) {
  isLocked = false;
  closePrompt();
  const listed = choose(policies, usual);
  if (!listed) return close("The service has no policies.");
  if (shown !== identity(listed, usual)) {
    stop(`Loading ${listed.name}…`);
    const sides = await describe(listed.name, usual, signal);
    showAbout(sides);
    startPlaying(sides[0]);
    startAsking(sides);
    shown = identity(sides[0], usual);
    announce(listed.trial ? `Version ${listed.trial.candidate} is on trial` : `Serving version ${sides[0].version}`, true);
  }
  say($("notice"), noticesFor(listed, refused).filter(Boolean).join(" "));
  main.hidden = false;
  main.classList.remove("stale");
}

function choose(policies, usual) {
  const menu = $("policies");
  const names = policies.map(({ name }) => name);
  const chosen = [addressedPolicy(), menu.value, usual, names[0]].find((name) => names.includes(name));
  const offered = [...menu.options].map(({ value }) => value);
  if (`${offered}` !== `${names}`) menu.replaceChildren(...names.map((name) => option(name, name)));
  if (menu.value !== chosen) menu.value = chosen;
  menu.hidden = names.length < 2;
  return policies[names.indexOf(chosen)];
}

// The policy; and after it the candidate, if a trial has both.
async function describe(name, usual, signal) {
  const path = pathOf(name);
  const policy = { ...(await call(path, signal)), path, isDefault: name === usual };
  const { trial } = policy;
  if (!trial) return [policy];
  if (!trial.incumbent) return [{ ...policy, role: "Candidate" }];
  const beside = pathOf(`${name}.candidate`);
  const candidate = expecting(trial.candidate, await call(beside, signal));
  return [{ ...policy, role: "Incumbent" }, { ...candidate, path: beside, role: "Candidate" }];
}

function noticesFor({ name, trial, needs_default_action: isRuled }, refused) {
  const wanted = addressedPolicy() ?? name;
  return [
    wanted !== name && `There is no policy “${wanted}”, so this is “${name}”.`,
    isRuled && !trial && "This version was withdrawn: real requests get the caller's own default_action.",
    refused.includes(name) && "Its file was refused, so the last good version answers. The service's log says why.",
    refused.includes(`${name}.candidate`) && "Its candidate's file was refused. The service's log says why.",
  ];
}

function stop(news) {
  shown = null;
  stopAsking();
  stopPlaying();
  dim();
  announce(news);
}

function close(news) {
  stop(news);
  say($("notice"), "");
  main.hidden = true;
}

$("policies").onchange = () => choosePolicy($("policies").value);
addEventListener("hashchange", () => {
  $("policies").value = addressedPolicy();
  close("Loading…");
  follow();
});
onKey(follow);
follow();
