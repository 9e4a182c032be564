// A state space as a flat list of features, and back to the JSON that /act takes.

const sizeOf = (shape) => shape.reduce((product, length) => product * length, 1);
const leavesOf = (space) => (space.spaces ? membersOf(space).flatMap(([, s]) => leavesOf(s)) : space.type === "Unused" ? [] : [space]);
const membersOf = (space) => space.order?.map((key) => [key, space.spaces[key]]) ?? Object.entries(space.spaces);

const asNumbers = (leaf) =>
  leaf.type === "Text" ? { type: "Discrete", shape: [], dtype: "int64", low: 0, high: leaf.categories.length - 1 } : leaf;

// Whether a field for each number can say every state.
export const isNumeric = (space) => leavesOf(space).every((leaf) => leaf.type !== "Text" && !leaf.missing && !leaf.picture);

export const isDiscrete = ({ action_space: space }) => !space || "n" in space;

export function featuresOf(policy) {
  const features = [];
  let named = 0; // the pixels of a picture have no names
  for (const leaf of leavesOf(policy.state_space).map(asNumbers)) {
    const [lows, highs] = [leaf.low, leaf.high].map((bound) => [bound].flat(Infinity));
    const whole = !leaf.dtype.startsWith("float");
    for (let i = 0; i < sizeOf(leaf.shape); i++) {
      const column = leaf.picture ? -1 : named++, seen = (measure) => policy.seen?.[measure][column];
      const [least, most] = [lows, highs].map((bounds) => bounds[i % bounds.length]);
      const isListed = leaf.type !== "Box";
      const low = (isListed ? least : seen("low") ?? least) ?? Math.min(-1, most - 2);
      const high = (isListed ? most : seen("high") ?? most) ?? Math.max(1, low + 2);
      const typical = seen("mean") ?? Math.min(Math.max(0, low), high);
      const value = whole ? Math.round(typical) : Number(typical.toPrecision(2));
      features.push({ name: policy.features[column], whole, low, high, value });
    }
  }
  for (const feature of maskIn(policy, features) ?? []) feature.value = 1;
  return features;
}

// The columns that are the mask, where the state holds its own.
const maskIn = ({ mask_column: start, actions }, columns) =>
  start === null ? undefined : columns.slice(start, start + actions.length);

export const needsMask = (policy) => policy.masked && policy.mask_column === null;

export function stateOf(space, values) {
  const rest = values[Symbol.iterator]();
  const fill = ([length, ...inner]) =>
    length === undefined ? rest.next().value : Array.from({ length }, () => fill(inner));
  const build = (part) => {
    if (part.type === "Unused") return null;
    if (part.type === "Text") return part.categories[fill([])];
    if (!part.spaces) return part !== space && `${part.shape}` === "1" ? fill([]) : fill(part.shape);
    const members = membersOf(part).map(([key, member]) => [key, build(member)]);
    return part.type === "Dict" ? Object.fromEntries(members) : members.map(([, value]) => value);
  };
  return build(space);
}

export function inWords(space) {
  if (space.type === "Dict") return `{${membersOf(space).map(([key, s]) => `${key}: ${inWords(s)}`).join(", ")}}`;
  if (space.type === "Tuple") return `(${space.spaces.map(inWords).join(", ")})`;
  if (space.type === "Text") return `text, of ${space.categories.length} known`;
  if (space.type === "Unused") return "not used";
  if (space.type === "Discrete") return `Discrete ${space.low} to ${space.high}`;
  return `${space.type} of ${space.shape.join(" × ") || 1}${space.levels && space.dtype.startsWith("float") ? ` in ${space.levels} levels` : ""}${space.missing ? ", or null" : ""}`;
}
