// Calls to the service. Paths are relative, so the page works behind a proxy's prefix.

export class Refusal extends Error {
  constructor({ error, code }) {
    super(error);
    this.code = code;
  }
}

export const key = {
  get: () => sessionStorage.getItem("poise-key"),
  set: (value) => sessionStorage.setItem("poise-key", value.trim()),
  forget: () => sessionStorage.removeItem("poise-key"),
};

export const pathOf = (name) => `policies/${encodeURIComponent(name)}`;

export async function call(path, body) {
  // The service keeps the page's states apart from real traffic.
  const headers = { "x-request-id": "poise-page", "poise-made-up": "true" };
  // A header holds bytes, one to a character.
  if (key.get()) headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key.get()))}`;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    cache: "no-store",
    signal: AbortSignal.timeout(5000),
  });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(reply);
  return reply;
}

export const act = (policy, body) => call(`${pathOf(policy.name)}/act`, body);
