// The chosen action over two features, with the others held at the form's values.

import { act } from "./service.js";
import { stateOf } from "./space.js";
import { $, colourOf, columnOf, element, nameOf, short } from "./view.js";

const CELLS = 48;

let policy, features = [], drawn = 0;

export function showMap(described, offered, setValue, redraw) {
  const isSwap = policy?.name === described.name && features.length === offered.length;
  [policy, features] = [described, offered];
  $("map-card").hidden = !features.length;
  $("up").parentNode.hidden = features.length < 2;
  for (const [id, fromEnd] of [["across", 2], ["up", 1]]) {
    const chosen = isSwap ? $(id).selectedIndex : Math.max(0, features.length - fromEnd);
    $(id).replaceChildren(...features.map(({ name }) => element("option", {}, name)));
    Object.assign($(id), { selectedIndex: chosen, onchange: redraw });
  }
  $("map").onclick = ({ offsetX, offsetY, target }) => {
    const shares = [offsetX / target.clientWidth, 1 - offsetY / target.clientHeight];
    axes().forEach(({ column, points }, i) => {
      if (points.length > 1) setValue(column, points[Math.min(points.length - 1, Math.floor(shares[i] * points.length))]);
    });
  };
}

function axes() {
  const [across, up] = [$("across").selectedIndex, $("up").selectedIndex];
  return [{ column: across, points: pointsOf(features[across]) }, { column: up, points: up === across ? [null] : pointsOf(features[up]) }];
}

function pointsOf({ low, high, whole }) {
  const length = whole ? Math.min(CELLS, high - low + 1) : CELLS;
  const at = (i) => low + ((high - low) * i) / Math.max(1, length - 1);
  return Array.from({ length }, (_, i) => (whole ? Math.round(at(i)) : Number(at(i).toPrecision(4))));
}

export async function drawMap(values, mask) {
  const turn = ++drawn, [across, up] = axes();
  const states = up.points.flatMap((y) => across.points.map((x) =>
    stateOf(policy.state_space, values.with(up.column, y).with(across.column, x))));
  const reply = await act(policy, { states, action_masks: mask && states.map(() => mask) }).catch((error) => ({ error }));
  if (turn !== drawn) return;
  $("map-note").textContent = reply.error?.message ?? "The other features are as in the form. Click to move the dot.";

  const canvas = $("map"), pen = canvas.getContext("2d"), actions = reply.actions ?? [];
  const width = canvas.width / across.points.length, height = canvas.height / up.points.length;
  pen.reset();
  actions.forEach((action, i) => {
    const [x, y] = [i % across.points.length, Math.floor(i / across.points.length)];
    pen.fillStyle = colourOf(columnOf(policy, action));
    pen.fillRect(Math.floor(x * width), Math.floor(canvas.height - (y + 1) * height), width + 1, height + 1);
  });
  const place = ({ column, points }) =>
    (0.5 + ((points.length - 1) * (values[column] - points[0])) / (points.at(-1) - points[0] || 1)) / points.length;
  pen.arc(place(across) * canvas.width, (1 - place(up)) * canvas.height, 8, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#171b24", lineWidth: 3 });
  pen.fill();
  pen.stroke();

  for (const [id, { points }] of [["across-ticks", across], ["up-ticks", up]]) {
    const ends = points.length > 1 ? [points[0], points.at(-1)] : [];
    $(id).replaceChildren(...ends.map((value) => element("span", {}, short(value, 3))));
  }
  $("legend").replaceChildren(...[...new Set(actions)].sort((a, b) => a - b).map((action) => {
    const swatch = element("i");
    swatch.style.background = colourOf(columnOf(policy, action));
    return element("li", {}, swatch, nameOf(policy, action));
  }));
}
