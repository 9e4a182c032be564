// What the service says of the policy, and of its trial.

import { isDiscrete } from "./actions.js";
import { needsMask } from "./form.js";
import { counted, percent, short } from "./numbers.js";
import { inWords } from "./space.js";
import { $, element, note, showFacts } from "./view.js";

export function showAbout(sides) {
  const [policy] = sides;
  const facts = {
    Name: policy.name,
    Version: policy.role ? `${policy.version}, the ${policy.role.toLowerCase()}` : policy.version,
    "Learnt from": policy.data ? "a table" : policy.env?.id,
    State: inWords(policy.state_space),
    Actions: actionsInWords(policy),
    Memory: policy.history && counted(policy.history, "earlier step"),
    Score: scoreOf(policy),
    Trained: policy.evaluation && `${counted(policy.evaluation.steps, "step")}, seed ${policy.seed}`,
    Explores: policy.explore && `in ${percent(policy.explore)} of real decisions, and never in this page's`,
  };
  showFacts($("about"), Object.entries(facts).filter(([, words]) => words));
  showTrial(policy.trial, sides);
}

function actionsInWords(policy) {
  const words = isDiscrete(policy) ? policy.actions.join(", ") || "a whole number" : inWords(policy.action_space);
  return needsMask(policy) ? `${words}; needs a mask` : words;
}

function scoreOf({ evaluation, data }) {
  if (evaluation) {
    const { mean_return: mean, episodes, cut_short: cut, random_return: random } = evaluation;
    const cutShort = cut ? ` (${short(cut)} cut short)` : "";
    return `mean return ${short(mean)} over ${counted(episodes, "episode")}${cutShort}; at random, ${short(random)}`;
  }
  if (!data) return null;
  if (data.difference === 0) return "it does as its table did";
  if (!data.difference_interval) return "its table cannot tell what it would gain";
  const [low, high] = data.difference_interval.map((end) => short(end));
  return `${data.verdict}: ${short(data.difference)} (${low} to ${high}) against the table's own decisions`;
}

function showTrial(trial, sides) {
  $("trial").hidden = !trial;
  if (!trial) return;
  const column = (title, share, words) =>
    element("div", {}, element("h3", {}, title), element("b", {}, `${percent(share)} of episodes`), note(words));
  const version = (policy, share) =>
    column(`${policy.role} ${policy.version}`, share, scoreOf(policy) ? `Before the trial: ${scoreOf(policy)}` : "");
  const rest = 1 - trial.share;
  const incumbent = trial.incumbent ? version(sides[0], rest) : column("The caller's own rule", rest, "As sent in default_action");
  $("trial-sides").replaceChildren(incumbent, version(sides.at(-1), trial.share));
  $("shares").style.setProperty("--share", `${100 * trial.share}%`);
}
