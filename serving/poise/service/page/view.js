// Small pieces of the page. Text is only ever set as text, never as HTML.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const short = (number, digits = 4) =>
  number.toLocaleString("en", { maximumSignificantDigits: digits });

const COLOURS = ["#3b74e8", "#e8833a", "#1fa588", "#c256c9", "#d9b021", "#e0566b", "#35b4d8", "#7f9c35", "#8a74f0", "#98806b"];
export const colourOf = (column) => COLOURS[column] ?? `hsl(${column * 137.5} 55% 55%)`;
export const columnOf = (policy, action) =>
  policy.action_space?.values?.indexOf(action) ?? action - (policy.action_space?.start ?? 0);
export const nameOf = (policy, action) => policy.actions[columnOf(policy, action)] ?? String(action);

export function showFacts(list, facts) {
  list.replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

// Q-values are large and close together, so the bars show how they differ.
export function showBars(holder, policy, reply, mask) {
  const values = reply.q_values ?? [];
  const allowed = values.filter((_, column) => mask?.[column] ?? true);
  const best = Math.max(...allowed);
  const span = Math.max(best - Math.min(...allowed), Math.abs(best) / 100) || 1;
  holder.replaceChildren(...values.map((value, column) => {
    const forbidden = mask && !mask[column];
    const bar = element("span", { className: "bar" });
    bar.style.width = forbidden ? 0 : `${100 - (85 * (best - value)) / span}%`;
    bar.style.background = colourOf(column);
    const className = forbidden ? "forbidden" : column === columnOf(policy, reply.action) ? "chosen" : "";
    const shown = element("span", { className: "value" }, forbidden ? "" : short(value, 5));
    return element("div", { className }, element("span", {}, policy.actions[column]), bar, shown);
  }));
}
