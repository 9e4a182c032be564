// The API key, and the prompt for it.

import { $, say } from "./view.js";

const STORED_AS = "poise-key";
const PROMISE = "It is kept in this tab only.";

export const key = () => sessionStorage.getItem(STORED_AS);

export function askForKey() {
  const wasRefused = key() !== null;
  const isNew = $("key-form").hidden;
  sessionStorage.removeItem(STORED_AS);
  $("key-form").hidden = false;
  if (wasRefused) tell("The service refused that key.", true);
  else if (isNew) tell(PROMISE, false);
}

export function closePrompt() {
  $("key-form").hidden = true;
  $("key").value = "";
}

export function onKey(connect) {
  $("key-form").onsubmit = (event) => {
    event.preventDefault();
    const typed = $("key").value.trim();
    if (!typed) return tell("The key is empty.", true);
    if (/\p{Cc}/u.test(typed)) return tell("That has a control character, which no key has. Copy it again.", true);
    sessionStorage.setItem(STORED_AS, typed);
    tell("Checking…", false);
    connect();
  };
}

function tell(words, isRefusal) {
  say($("key-note"), words, isRefusal);
  $("key").ariaInvalid = isRefusal;
  $("key").focus();
  $("key").select();
}
