// The header's line on the service. It is green only while no call is in trouble.

import { $, say } from "./view.js";

const troubles = new Map(); // by the call that has it
let news = { text: "Connecting…", isGood: false };

export function announce(text, isGood = false) {
  news = { text, isGood };
  show();
}

export function report(call, trouble) {
  if (trouble) troubles.set(call, trouble);
  else troubles.delete(call);
  show();
}

function show() {
  const [trouble] = troubles.values();
  say($("status"), trouble ?? news.text, Boolean(trouble));
  $("status").classList.toggle("good", news.isGood && !trouble);
}
