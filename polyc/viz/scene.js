// One frame of an iteration space, sliced and projected. scene.py does the same for still figures.

const range = (count) => [...Array(count).keys()];
const distinct = (values) => [...new Set(values)].sort((a, b) => a - b);

/** Where one step along each shown axis leads. The page's y points up. */
function directionsOf(count, yaw, pitch) {
  const { sin, cos } = Math;
  if (count === 2) return [[0, 1], [1, 0]];
  return [[0, cos(pitch)], [cos(yaw), -sin(yaw) * sin(pitch)], [sin(yaw), cos(yaw) * sin(pitch)]];
}

function project(positions, directions) {
  return [0, 1].map((side) => positions.reduce((sum, position, n) => sum + position * directions[n][side], 0));
}

/** Andrew's monotone chain. */
function hull(spots) {
  const half = (ordered) => {
    const chain = [];
    for (const [x, y] of ordered) {
      while (chain.length > 1) {
        const [[ax, ay], [bx, by]] = chain.slice(-2);
        if ((bx - ax) * (y - ay) - (by - ay) * (x - ax) > 1e-9) break;
        chain.pop();
      }
      chain.push([x, y]);
    }
    return chain.slice(0, -1);
  };
  const ordered = spots.map((spot) => spot.map((v) => +v.toFixed(6))).sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  return ordered.length < 2 ? ordered : [...half(ordered), ...half(ordered.reverse())];
}

function outline(spots, margin) {
  const ring = range(12).map((k) => [margin * Math.cos((k * Math.PI) / 6), margin * Math.sin((k * Math.PI) / 6)]);
  return hull(hull(spots).flatMap(([x, y]) => ring.map(([dx, dy]) => [x + dx, y + dy])));
}

/** The place on an axis that has the wanted value, or else the most instances. */
function slicePlace(axis, instances, wanted) {
  const ticks = new Map(axis.ticks), counts = new Map();
  for (const n of instances) counts.set(axis.positions[n], (counts.get(axis.positions[n]) ?? 0) + 1);
  const places = distinct(counts.keys());
  const merit = (place) => 2 * counts.get(place) + /\d$/.test(ticks.get(place));
  return places.find((place) => ticks.get(place) === wanted) ?? places.reduce((a, b) => (merit(b) > merit(a) ? b : a));
}

function sceneOf(space, frame, state) {
  const layout = state.source_axes ? space.source : frame;
  const shown = Math.max(...state.axes) < layout.axes.length ? state.axes : [0, 1];
  const slices = new Map();
  let visible = range(space.owners.length);
  layout.axes.forEach((axis, number) => {
    if (shown.includes(number)) return;
    const place = slicePlace(axis, visible, state.slices[number]);
    visible = visible.filter((n) => axis.positions[n] === place);
    slices.set(number, { axis, value: new Map(axis.ticks).get(place) });
  });
  visible = visible.filter((n) => !state.hidden.has(space.owners[n]));
  const axes = shown.map((number) => layout.axes[number]);
  const directions = directionsOf(axes.length, state.yaw, state.pitch);
  const spots = new Map();
  for (const n of distinct([...visible, ...(frame.broken[0] ?? [])])) {
    const [x, y] = project(axes.map((axis) => axis.positions[n]), directions), lane = layout.lanes[space.owners[n]];
    spots.set(n, [x + lane[0], y + lane[1]]);
  }
  const broken = new Set(frame.broken.map(String)), arrows = {};
  for (const kind of state.kinds) {
    const pairs = space.arrows.filter((group) => group.kind === kind).flatMap((group) => group.pairs);
    arrows[kind] = [...new Map(pairs.map((pair) => [String(pair), pair])).values()].filter((p) => !broken.has(String(p)));
  }
  arrows.broken = frame.broken;
  for (const kind in arrows) arrows[kind] = arrows[kind].filter(([a, b]) => spots.has(a) && spots.has(b));
  const room = (layout.lanes.flat().some(Boolean) ? 0.62 : 1) * (axes.length === 2 ? 1 : 0.55);
  const margin = room * (JSON.stringify(layout.axes) === JSON.stringify(frame.axes) ? 0.42 : 0.24);
  const outlines = new Map();
  for (const tile of distinct(visible.map((n) => frame.tiles[n])).filter((tile) => tile >= 0)) {
    outlines.set(tile, outline(visible.filter((n) => frame.tiles[n] === tile).map((n) => spots.get(n)), margin));
  }
  return { layout, shown, axes, directions, slices, spots, arrows, outlines, room };
}
