// The address names the policy and what was entered for it. As a fragment, no server sees that.

const read = () => new URLSearchParams(location.hash.slice(1));

export const addressedPolicy = () => read().get("policy");

export const entriesFor = (name) => (addressedPolicy() === name ? read() : new URLSearchParams());

export function choosePolicy(name) {
  location.hash = new URLSearchParams({ policy: name });
}

export function remember(name, entries) {
  history.replaceState(null, "", `#${new URLSearchParams([["policy", name], ...entries])}`);
}
