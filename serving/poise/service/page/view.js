// Small pieces of the page. Text is only ever set as text, never as HTML.

export const $ = (id) => document.getElementById(id);

export function element(tag, { style, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

export const note = (text) => element("p", { className: "note" }, text);

export const option = (value, label) => element("option", { value }, label);

// A screen reader reads a status out whenever it is set, even to the same words.
export function say(node, text, isWarning = node.classList.contains("warning")) {
  if (node.textContent !== text) node.textContent = text;
  node.classList.toggle("warning", isWarning);
}

export function showFacts(list, facts) {
  list.replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}
