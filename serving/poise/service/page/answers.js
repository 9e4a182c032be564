// What each side answered to the form.

import { isDiscrete } from "./actions.js";
import { barsFor } from "./bars.js";
import { $, element, note, say } from "./view.js";

export function showAnswers(sides, replies, mask) {
  const columns = sides.map((policy, i) => answerOf(policy, replies[i], mask));
  if (sides[0].role === "Candidate") {
    columns.unshift(element("div", {}, element("h3", {}, "The caller's own rule"), note("It runs in the caller's code, so the page cannot ask it.")));
  }
  $("widened").hidden = !sides.some(({ data, settings }) => data || settings.action_gap);
  const actions = new Set(replies.map(({ action }) => JSON.stringify(action)));
  const agreement = actions.size > 1 ? "They differ in this state." : "They agree in this state.";
  show({ columns, agreement: sides.length > 1 ? agreement : "", hasBars: Boolean(replies[0].q_values) });
}

export const showNoAnswer = (problem) => show({ problem });

function show({ problem = "", columns = [], agreement = "", hasBars = false }) {
  say($("problem"), problem);
  $("answers").replaceChildren(...columns);
  $("agreement").textContent = agreement;
  $("bars-note").hidden = !hasBars;
  $("reply").ariaBusy = false;
}

function answerOf(policy, reply, mask) {
  const name = isDiscrete(policy) && reply.action_name ? `: ${reply.action_name}` : "";
  const action = JSON.stringify(reply.action, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");
  const unfamiliar = reply.unfamiliar ? `Unlike anything in training: ${reply.unfamiliar.join(", ")}.` : "";
  return element(
    "div",
    {},
    ...(policy.role ? [element("h3", {}, `${policy.role} ${reply.version}`)] : []),
    element("p", { className: "action" }, `Action ${action}${name}`),
    element("p", { className: "warning" }, unfamiliar),
    ...barsFor(policy, reply, mask),
  );
}
