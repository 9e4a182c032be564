// The states that a map asks about: one for each cell, row by row from the bottom.
//
// Categories are never sampled, as one says nothing of its neighbour. Of too many, a run is shown.

import { labelOf } from "./features.js";
import { range, rounded, short } from "./numbers.js";

const SAMPLES = 48; // of a measurement
const LONGEST_AXIS = 128;
const MOST_TICKS = 8;

const NO_AXIS = { points: [undefined], dot: 0, ticks: [] };

// `across` and `up` are places among the features; `up` may be -1.
export function gridOf(features, values, across, up, mostCells) {
  const axis = (i, most) => axisOf(features[i], values[i], most);
  if (up < 0 && features[across].isCategory) return folded(axis(across, mostCells), values, across);

  const wanted = (i) => (i < 0 ? 1 : axis(i, LONGEST_AXIS).points.length);
  const roomBeside = (i) => Math.floor(Math.min(LONGEST_AXIS, Math.max(Math.sqrt(mostCells), mostCells / wanted(i))));
  const x = axis(across, roomBeside(up));
  const y = up < 0 ? NO_AXIS : axis(up, roomBeside(across));
  const rows = y.points.map((point) => (up < 0 ? values : values.with(up, point)));
  return {
    width: x.points.length,
    height: y.points.length,
    cells: rows.flatMap((row) => x.points.map((point) => row.with(across, point))),
    dot: Math.min(x.dot, y.dot) < 0 ? -1 : y.dot * x.points.length + x.dot,
    acrossTicks: x.ticks,
    upTicks: y.ticks,
    remarks: [x.remark, y.remark],
  };
}

// A long run of numbers, in rows.
function folded({ points, dot, remark }, values, across) {
  const width = points.length > 1000 ? 100 : points.length > 100 ? 25 : 10;
  const height = Math.ceil(points.length / width);
  return {
    width,
    height,
    cells: points.map((point) => values.with(across, point)),
    dot,
    acrossTicks: ["+0", `+${width - 1}`],
    upTicks: ticksOf(range(height, (row) => points[row * width])),
    remarks: [remark, `Each row has ${width} values, in order.`],
  };
}

function axisOf(feature, value, most) {
  const { name, choices, isCategory, isWhole, isTwoValued, low, high } = feature;
  if (choices) return listed(name, choices.length, (i) => choices[i], choices.indexOf(value), most);
  if (isTwoValued && [low, high].includes(value)) return listed(name, 2, (i) => [low, high][i], Number(value === high), most);

  // The axis stretches to the form's value, and is never empty.
  const margin = low === high ? 1 : 0;
  const from = Math.min(low - margin, value ?? low);
  const to = Math.max(high + margin, value ?? high);
  const count = to - from + 1;
  const isListed = isCategory || (isWhole && count <= most);
  const axis = isListed
    ? listed(name, count, (i) => from + i, value === null ? -1 : value - from, most)
    : sampled(from, to, value, isWhole, Math.min(most, SAMPLES));
  return value === null ? { ...axis, remark: `There is no dot, as ${name} is missing.` } : axis;
}

function listed(name, count, valueAt, place, most) {
  const length = Math.min(count, most);
  const start = Math.min(Math.floor(Math.max(place, 0) / length) * length, count - length);
  const points = range(length, (i) => valueAt(start + i));
  const remark = length < count && `Of the ${short(count)} values of ${name}, these are the ${short(length)} around the form's.`;
  return { points, dot: place - start, ticks: ticksOf(points), remark };
}

// The dot's cell is asked at the dot itself, so its colour is the form's answer.
function sampled(from, to, value, isWhole, length) {
  const step = (to - from) / (length - 1);
  const tidy = (point) => (isWhole ? Math.round(point) : rounded(point, step / 10));
  const points = [from, ...range(length - 2, (i) => tidy(from + (i + 1) * step)), to];
  const dot = value === null ? -1 : Math.round((value - from) / step);
  return { points: dot < 0 ? points : points.with(dot, value), dot, ticks: [String(from), String(to)] };
}

const ticksOf = (points) => (points.length > MOST_TICKS ? [points[0], points.at(-1)] : points).map(labelOf);
