// Calls to the service. Paths are relative, so the page works behind a proxy's prefix.

import { sleep } from "./job.js";
import { key } from "./key.js";
import { report } from "./status.js";

const SLOW_MS = 2000;
const PATIENCE_MS = 15_000;
const RETRY_MS = 1000;

class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const isRefusal = (error) => [400, 413].includes(error.status); // asking again would not help

export const pathOf = (name) => `policies/${encodeURIComponent(name)}`;

export async function call(path, signal, body) {
  const { status, text } = await exchange(path, signal, body);
  const reply = parsed(text);
  if (status === 200 && reply) return reply;
  if (status === 413) throw new Failure(reply?.error ?? "The request is too large for a proxy on the way.", status);
  if (status === 400 && reply?.error) throw new Failure(reply.error, status);
  throw new Failure(`The service is not answering (HTTP ${status}${reply?.error ? `: ${reply.error}` : ""}).`, status);
}

// The page's own file says so, which spares the service a 401 every second.
export async function needsKey(signal) {
  const { text } = await exchange(".", signal);
  return text.includes("<body data-guarded>");
}

// Only the version on screen may answer.
export function act(policy, body, signal, onTrouble) {
  const ask = async () => expecting(policy.version, await call(`${policy.path}/act`, signal, body));
  return persist(ask, signal, onTrouble);
}

export function expecting(version, reply) {
  if (reply.version !== version) throw new Failure(`Version ${reply.version} answered, and not ${version}.`);
  return reply;
}

// Try until there is an answer or a refusal. Meanwhile, the header says what is wrong.
export async function persist(attempt, signal, onTrouble) {
  const thisCall = Symbol();
  const complain = (trouble) => {
    report(thisCall, trouble);
    onTrouble?.(trouble);
  };
  const slow = setTimeout(complain, SLOW_MS, "The service is slow to answer. Waiting…");
  try {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Failure) || isRefusal(error)) throw error;
        clearTimeout(slow);
        complain(`${error.message} Trying again…`);
      }
      await sleep(RETRY_MS, signal);
    }
  } finally {
    clearTimeout(slow);
    report(thisCall, null);
  }
}

async function exchange(path, signal, body) {
  const headers = { "poise-made-up": "true" };
  // A header holds bytes, one to a character.
  if (key()) headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key()))}`;
  try {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers,
      cache: "no-store",
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    return { status: response.status, text: await response.text() };
  } catch {
    throw new Failure("The service is not answering.");
  } finally {
    signal.throwIfAborted();
  }
}

// A proxy's errors are not JSON.
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
