// The interactive iteration space. Text enters the page only as text nodes and attribute values, never as markup.

const SVG_TAGS = new Set(["svg", "g", "path", "polygon", "rect", "text", "circle"]);
const PLOT = { width: 480, height: 340, left: 54, below: 44, edge: 12, longestStep: 42 };
const THREADS = 4, PLAY_SECONDS = 12;

function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== false));
  return element;
}

/** `choices` are pairs of a value and its text. */
function chooser(label, name, choices, chosen, change) {
  const options = choices.map(([value, text]) => make("option", { value, selected: value === chosen }, text));
  return make("label", {}, label, make("select", { name, change: (e) => change(choices[e.target.selectedIndex][0]) }, options));
}

function tickBox(name, checked, change, ...label) {
  return make("label", {}, make("input", { type: "checkbox", name, checked, change: (e) => change(e.target.checked) }), label);
}

function swatch(...shapes) {
  return make("svg", { width: 22, height: 14, viewBox: "-11 -7 22 14" }, shapes);
}

/** Code whose long lines continue below, indented. */
function listing(code) {
  const line = (text) => make("div", { style: `padding-left: ${text.search(/\S|$/) / 2 + 4}ch` }, text.trimStart());
  return make("pre", { class: "polyc-code" }, code.split("\n").map(line));
}

/** The name of a vertical axis, turned unless it is short. */
function uprightLabel(x, y, text) {
  return make("text", { class: "polyc-label", transform: `translate(${x},${y})rotate(${text.length > 2 ? -90 : 0})` }, text);
}

/** A circle, square, diamond, triangle or cross: each statement has a shape of its own. */
function marker(statement, x, y, r) {
  const s = 0.85 * r, d = 1.2 * r;
  const cross = (turn) => `M${range(12).map((k) => {
    const [reach, aside] = [[d, -0.34], [d, 0.34], [0.47 * d, Math.PI / 4]][k % 3];
    const angle = turn + aside + (Math.floor(k / 3) * Math.PI) / 2;
    return [x + reach * Math.cos(angle), y + reach * Math.sin(angle)];
  }).join(" ")}z`;
  return [
    `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`,
    `M${x - s},${y - s}h${2 * s}v${2 * s}h${-2 * s}z`,
    `M${x},${y - d}l${d},${d}l${-d},${d}l${-d},${-d}z`,
    `M${x},${y - r}l${r},${2 * r}h${-2 * r}z`,
    `M${x},${y + r}l${r},${-2 * r}h${-2 * r}z`,
    `M${x - r},${y}l${2 * r},${-r}v${2 * r}z`,
    `M${x + r},${y}l${-2 * r},${-r}v${2 * r}z`,
    cross(0),
    cross(Math.PI / 4),
  ][statement % 9];
}

function shade(ramp, fraction) {
  const position = fraction * (ramp.length - 1), step = Math.min(Math.floor(position), ramp.length - 2);
  const [from, to] = [step, step + 1].map((k) => [1, 3, 5].map((at) => parseInt(ramp[k].slice(at, at + 2), 16)));
  return `rgb(${from.map((value, k) => Math.round(value + (to[k] - value) * (position - step)))})`;
}

/** One frame: its plot, its code, and the elements that the current tile touches. */
class Panel {
  constructor(view, frame, heading, steps) {
    Object.assign(this, { view, frame, space: view.space });
    this.svg = make("svg", { class: "polyc-scene", role: "img", "aria-label": `iteration space: ${frame.title}` });
    this.slice = make("span", { class: "polyc-note" });
    this.arrays = make("div", { class: "polyc-arrays" });
    const plot = make("div", {}, this.svg, this.arrays);
    const title = make("h3", {}, heading, make("code", {}, steps), this.slice);
    this.element = make("div", { class: "polyc-panel" }, title, plot, listing(frame.code));
    this.svg.addEventListener("pointermove", (event) => this.pointerMoved(event));
    this.svg.addEventListener("pointerleave", () => view.hover(null));
    this.draw();
  }

  draw() {
    const { space, frame } = this, scene = (this.scene = sceneOf(space, frame, this.view.state));
    const ends = scene.axes.map(({ ticks }) => [ticks[0][0] - 0.7, ticks.at(-1)[0] + 0.7]);
    const corners = range(2 ** ends.length).map((k) => project(ends.map((pair, n) => pair[(k >> n) & 1]), scene.directions));
    const [[left, right], [bottom, top]] = [0, 1].map((n) => [Math.min, Math.max].map((f) => f(...corners.map((c) => c[n]))));
    const step = (this.step = Math.min(PLOT.width / (right - left), PLOT.height / (top - bottom), PLOT.longestStep));
    const width = Math.max(step * (right - left), 120) + PLOT.left + (ends.length === 3 ? 70 : PLOT.edge);
    const height = step * (top - bottom) + PLOT.edge + PLOT.below;
    this.pixel = ([x, y]) => [PLOT.left + step * (x - left), PLOT.edge + step * (top - y)].map((v) => +v.toFixed(1));
    this.radius = Math.min(0.24 * scene.room * step, 6.5);
    const colour = this.colouring();
    this.order = [...scene.spots.keys()].sort((a, b) => frame.ranks[a] - frame.ranks[b]);
    const tints = new Map([...scene.spots.keys()].map((n) => [frame.tiles[n], colour(n)]));
    this.tiles = new Map([...scene.outlines].map(([tile, spots]) =>
      [tile, make("polygon", { class: "polyc-tile", "data-tile": tile, fill: tints.get(tile), points: spots.map(this.pixel).join(" ") })]));
    this.points = new Map([...scene.spots].map(([n, spot]) => {
      const d = marker(space.owners[n], ...this.pixel(spot), this.radius);
      return [n, make("path", { class: "polyc-point", "data-instance": n, d, fill: colour(n) })];
    }));
    const arrows = Object.entries(scene.arrows).flatMap(([kind, pairs]) =>
      pairs.map((pair, k) => this.arrow(kind, pair, kind !== "broken" ? 0.9 : k ? 1.2 : 3)));
    this.focus = make("g");
    for (const [name, value] of Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` })) this.svg.setAttribute(name, value);
    this.svg.classList.toggle("polyc-solid", ends.length === 3);
    const background = [ends.length === 2 ? this.planeAxes(ends) : this.solidAxes(ends), [...this.tiles.values()]].flat();
    const [witness] = frame.broken.length ? arrows.splice(-scene.arrows.broken.length, 1) : [""];
    this.svg.replaceChildren(...background, make("g", { class: "polyc-arrows" }, arrows), ...this.points.values(), witness, this.focus);
    const slices = [...scene.slices.values()].map(({ axis, value }) => `${axis.name} = ${value}`);
    this.slice.textContent = slices.length ? ` slice at ${slices.join(", ")}` : "";
  }

  colouring() {
    const { frame, space } = this, { colour } = this.view.state, { categories, ramp, dependences } = space.palette;
    const values = { order: frame.ranks, wavefront: frame.waves, tile: frame.tiles, thread: frame.threads }[colour] ?? space.owners;
    if (colour !== "order" && colour !== "wavefront") {
      return (n) => (values[n] < 0 ? dependences.flow[0] : categories[values[n] % categories.length]);
    }
    const places = new Map(distinct([...this.scene.spots.keys()].map((n) => values[n])).map((value, k) => [value, k]));
    return (n) => shade(ramp, places.get(values[n]) / Math.max(places.size - 1, 1));
  }

  /** A long arrow bows, so as not to run through the points between its ends. */
  arrow(kind, pair, thickness) {
    const [[ax, ay], [bx, by]] = pair.map((n) => this.pixel(this.scene.spots.get(n)));
    const length = Math.hypot(bx - ax, by - ay) / this.step, bow = length > 1.6 ? Math.min(0.16, 0.9 / length) : 0;
    const [cx, cy] = [(ax + bx) / 2 + (by - ay) * bow, (ay + by) / 2 - (bx - ax) * bow];
    const [leaving, arriving] = [Math.atan2(cy - ay, cx - ax), Math.atan2(by - cy, bx - cx)];
    const head = thickness > 1.5 ? 4 + 2 * thickness : Math.min(0.2 * this.step, 6) * Math.sqrt(this.scene.room);
    const [dx, dy] = [Math.cos(arriving), Math.sin(arriving)];
    const at = (back, aside) => [bx - dx * (this.radius + back) - dy * aside, by - dy * (this.radius + back) + dx * aside];
    const start = [ax + this.radius * Math.cos(leaving), ay + this.radius * Math.sin(leaving)];
    const [colour, dashes] = this.space.palette.dependences[kind];
    const shaft = { d: `M${start}Q${cx},${cy} ${at(head, 0)}`, fill: "none", stroke: colour, "stroke-width": thickness };
    return make("g", { class: `polyc-arrow polyc-${kind}`, "data-pair": pair },
      make("path", { ...shaft, "stroke-dasharray": dashes.join(" ") || false }),
      make("polygon", { points: [at(0, 0), at(head, 0.4 * head), at(head, -0.4 * head)].join(" "), fill: colour }));
  }

  planeAxes([[bottom, top], [left, right]]) {
    const [x0, y0] = this.pixel([left, bottom]), [x1, y1] = this.pixel([right, top]), [up, across] = this.scene.axes;
    const spaced = ({ ticks }, letter) => ticks.reduce((kept, [place, text]) => {
      const [last, before] = kept.at(-1) ?? [-Infinity, ""];
      return (place - last) * this.step < Math.max(14, 6 + (letter * (text.length + before.length)) / 2) ? kept : [...kept, [place, text]];
    }, []);
    return [
      make("path", { class: "polyc-axis", d: `M${x0},${y1}V${y0}H${x1}` }),
      spaced(up, 0).map(([place, text]) => make("text", { x: x0 - 5, y: this.pixel([0, place])[1] + 4, "text-anchor": "end" }, text)),
      spaced(across, 7).map(([place, text]) => make("text", { x: this.pixel([place, 0])[0], y: y0 + 15, "text-anchor": "middle" }, text)),
      make("text", { class: "polyc-label", x: (x0 + x1) / 2, y: y0 + 34 }, across.label),
      uprightLabel(12, (y0 + y1) / 2, up.label),
    ].flat();
  }

  /** Three edges of the box around the points, each with its name and its first and last value. */
  solidAxes(ends) {
    return this.scene.axes.flatMap(({ ticks, label }, n) => {
      const origin = [ends[0][0], ends[1][n === 2 ? 1 : 0], ends[2][0]];
      const at = (place) => this.pixel(project(origin.map((value, k) => (k === n ? place : value)), this.scene.directions));
      const [dx, dy, anchor] = [[-6, 4, "end"], [-4, 16, "end"], [10, 12, "start"]][n];
      const text = (place, words) => make("text", { x: at(place)[0] + dx, y: at(place)[1] + dy, "text-anchor": anchor }, words);
      const middle = (ends[n][0] + ends[n][1]) / 2, [x, y] = at(middle);
      const name = n ? text(middle, label) : uprightLabel(x - 22, y, label);
      return [make("path", { class: "polyc-axis", d: `M${at(ends[n][0])}L${at(ends[n][1])}` }), text(...ticks[0]), text(...ticks.at(-1)), name];
    });
  }

  pointerMoved(event) {
    if (event.buttons && this.scene.axes.length === 3) return this.view.turn(event.movementX, event.movementY);
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    let nearest = null, least = Math.max(0.5 * this.step, 8);
    for (const [n, spot] of this.scene.spots) {
      const [px, py] = this.pixel(spot), distance = Math.hypot(px - x, py - y);
      if (distance < least) [nearest, least] = [n, distance];
    }
    this.view.hover(nearest);
  }

  /** Show the state after a share of the instances has run, and single out the hovered or else the latest. */
  update(progress, hovered) {
    const done = Math.round(progress * this.order.length), isPlaying = progress < 1;
    this.order.forEach((n, k) => this.points.get(n).classList.toggle("polyc-pending", k >= done));
    this.current = hovered ?? (isPlaying ? this.order[done - 1] : null) ?? null;
    const shown = this.current ?? this.order[0], tile = this.frame.tiles[shown];
    for (const [number, polygon] of this.tiles) polygon.classList.toggle("polyc-current", this.current !== null && number === tile);
    this.svg.classList.toggle("polyc-focused", this.points.has(this.current));
    this.focus.replaceChildren();
    if (this.points.has(this.current)) {
      const [cx, cy] = this.pixel(this.scene.spots.get(this.current));
      const near = this.view.dependencesOf(this.current).filter(({ pair }) => pair.every((n) => this.points.has(n)));
      const arrows = near.filter(({ kind }) => this.view.state.kinds.includes(kind)).map(({ kind, pair }) => this.arrow(kind, pair, 1.8));
      this.focus.append(...arrows, make("circle", { class: "polyc-ring", cx, cy, r: this.radius + 3 }));
    }
    if (shown === undefined) return this.arrays.replaceChildren();
    const members = tile < 0 ? [shown] : range(this.frame.tiles.length).filter((n) => this.frame.tiles[n] === tile);
    const subject = tile < 0 ? this.view.nameOf(shown) : `the tile of ${this.view.nameOf(shown)}`;
    this.arrays.replaceChildren(make("p", { class: "polyc-note" }, `Elements touched by ${subject}:`), ...this.view.arrayMaps(members));
  }
}

class SpaceView {
  constructor(host) {
    const space = (this.space = JSON.parse(host.dataset.space));
    space.owners = space.statements.flatMap((statement, k) => statement.points.map(() => k));
    this.locals = space.statements.flatMap((statement) => range(statement.points.length));
    this.state = { ...space.options, frame: space.frames.length - 1, hidden: new Set(), yaw: 0.42, pitch: 0.3 };
    this.state.against = space.frames.length > 2 && !space.frames.at(-1).broken.length ? "source" : "previous";
    Object.assign(this, { progress: 1, hovered: null, timer: null, grids: this.arrayGrids() });
    [this.controls, this.frames, this.legend] = ["controls", "frames", "controls"].map((name) => make("div", { class: `polyc-${name}` }));
    this.details = make("pre", { class: "polyc-details" });
    this.slider = make("input", { type: "range", name: "time", min: 0, input: () => this.seek(this.slider.value / this.slider.max) });
    this.button = make("button", { type: "button", name: "play", click: () => this.play(!this.timer) }, "Play");
    this.count = make("output");
    const player = make("div", { class: "polyc-controls" }, this.button, make("label", {}, "execution", this.slider), this.count);
    host.replaceChildren(this.controls, player, this.legend, this.frames, this.details);
    this.change({});
  }

  change(changes) {
    const { state, space } = this, focused = this.controls.parentNode.querySelector(":focus")?.name;
    Object.assign(state, changes);
    const before = state.against === "source" ? 0 : state.frame - 1;
    const panel = (heading, first, last) => {
      const titles = space.frames.slice(first, last + 1).map((frame) => frame.title), steps = titles.join(".");
      return new Panel(this, space.frames[last], heading, titles.length > 1 && steps.length > 120 ? `${titles.length} steps` : steps);
    };
    const isAlone = space.frames.length === 1;
    this.panels = isAlone ? [panel("", 0, 0)] : [panel("Before: ", before, before), panel("After: ", before + 1, state.frame)];
    this.frames.replaceChildren(...this.panels.map((panel) => panel.element));
    this.slider.max = Math.max(this.panels.at(-1).order.length, 1);
    this.controls.replaceChildren(...this.choosers().filter(Boolean));
    this.legend.replaceChildren(...this.keys().filter(Boolean));
    if (focused) this.controls.parentNode.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus();
    this.seek(this.progress);
  }

  choosers() {
    const { state, space } = this, { layout, shown, slices } = this.panels.at(-1).scene;
    const named = (...names) => names.map((name) => [name, name]);
    const set = (key) => (value) => this.change({ [key]: value });
    const steps = space.frames.slice(1).map((frame, k) => [k + 1, `${k + 1}. ${frame.title.slice(0, 48)}`]);
    const loops = layout.axes.map((axis, number) => [number, axis.name]);
    const put = (side) => (number) => this.change({ axes: shown.map((old, k) => (k === side ? number : old === number ? shown[side] : old)) });
    const solid = (is) => this.change({ axes: is ? [...shown, slices.keys().next().value] : shown.slice(0, 2) });
    return [
      steps.length > 1 && chooser("step", "step", steps, state.frame, (frame) => this.change({ frame, against: "previous" })),
      steps.length > 1 && chooser("beside", "against", [["previous", "the step before"], ["source", "the source"]], state.against, set("against")),
      chooser("colour by", "colour", named("order", "statement", "tile", "thread", "wavefront"), state.colour, set("colour")),
      ...shown.map((number, side) => chooser(["up", "across", "back"][side], `axis${side}`, loops, number, put(side))),
      ...[...slices].map(([number, { axis, value }]) => chooser(`at ${axis.name} =`, `slice${number}`,
        named(...axis.ticks.map(([, text]) => text)), value, (text) => this.change({ slices: { ...state.slices, [number]: text } }))),
      loops.length > 2 && tickBox("solid", shown.length === 3, solid, shown.length === 3 ? "3-D (drag to turn)" : "3-D"),
      space.frames.some((frame) => JSON.stringify(frame.axes) !== JSON.stringify(space.source.axes)) &&
        tickBox("source", state.source_axes, set("source_axes"), "source coordinates"),
    ];
  }

  keys() {
    const { state, space } = this, { categories, ramp, dependences } = space.palette, [grey] = dependences.flow;
    const line = (kind) => swatch(make("path", { d: "M-10,0H10", stroke: dependences[kind][0], "stroke-width": 2, "stroke-dasharray": dependences[kind][1].join(" ") }));
    const square = (attributes, text) => make("span", {}, swatch(make("rect", { x: -6, y: -6, width: 12, height: 12, rx: 2, ...attributes })), text);
    const statements = space.statements.map(({ name, text }, k) => {
      const fill = state.colour === "statement" ? categories[k % categories.length] : grey;
      const toggle = (isOn) => { state.hidden[isOn ? "delete" : "add"](k); this.change({}); };
      return tickBox(name, !state.hidden.has(k), toggle, swatch(make("path", { d: marker(k, 0, 0, 5), fill })), make("code", { title: text }, `${name}: ${text}`));
    });
    const kinds = [...new Set(space.arrows.map((group) => group.kind))].map((kind) => {
      const toggle = (isOn) => this.change({ kinds: [...state.kinds.filter((other) => other !== kind), ...(isOn ? [kind] : [])] });
      return tickBox(kind, state.kinds.includes(kind), toggle, line(kind), `${kind} dependence`);
    });
    const isOrdered = state.colour === "order" || state.colour === "wavefront";
    const threads = [...range(THREADS).map((k) => square({ fill: categories[k] }, `thread ${k}`)), square({ fill: grey }, "in no parallel loop")];
    return [
      ...statements, ...kinds,
      this.panels.at(-1).frame.broken.length > 0 && make("span", {}, line("broken"), "broken dependence"),
      this.panels.some((panel) => panel.tiles.size) && square({ class: "polyc-tile", fill: grey }, "tile"),
      isOrdered && make("span", {}, `${state.colour}: first`, make("i", { class: "polyc-ramp", style: `background: linear-gradient(90deg, ${ramp})` }), "last"),
      ...(state.colour === "thread" ? threads : []),
      square({ class: "polyc-read" }, "element read"), square({ class: "polyc-written" }, "element written"),
    ];
  }

  seek(progress) {
    this.progress = progress;
    this.slider.value = Math.round(progress * this.slider.max);
    this.count.textContent = `${Math.round(progress * this.panels.at(-1).order.length)} of ${this.panels.at(-1).order.length} instances`;
    for (const panel of this.panels) panel.update(progress, this.hovered);
    const { current } = this.panels.at(-1);
    this.details.textContent = current === null ? "Hover on a point for its source line, accesses and dependences." : this.describe(current);
  }

  play(isOn) {
    clearInterval(this.timer);
    this.button.textContent = isOn ? "Pause" : "Play";
    const advance = () => {
      this.seek(Math.min(1, this.progress + Math.min(1 / this.slider.max, 1) * Math.ceil(this.slider.max / (10 * PLAY_SECONDS))));
      if (this.progress === 1 || !this.slider.isConnected) this.play(false);
    };
    if (isOn && this.progress === 1) this.seek(0);
    this.timer = isOn ? setInterval(advance, 100) : null;
  }

  hover(instance) {
    if (instance === this.hovered) return;
    this.hovered = instance;
    this.seek(this.progress);
  }

  turn(across, down) {
    const within = (angle) => Math.max(0.05, Math.min(1.3, angle));
    Object.assign(this.state, { yaw: within(this.state.yaw - across / 150), pitch: within(this.state.pitch + down / 150) });
    for (const panel of this.panels) panel.draw();
    this.seek(this.progress);
  }

  nameOf(n) {
    const { name, loops, points } = this.space.statements[this.space.owners[n]];
    return `${name}(${loops.map((loop, k) => `${loop}=${points[this.locals[n]][k]}`).join(", ")})`;
  }

  /** Each access that an instance makes. `element` is undefined where only the data decide it. */
  touchesOf(n) {
    const all = this.space.statements[this.space.owners[n]].touches;
    return all.map((touch) => ({ ...touch, element: touch.elements?.[this.locals[n]] })).filter(({ element }) => element !== null);
  }

  dependencesOf(n) {
    return this.space.arrows.flatMap(({ kind, array, pairs }) => pairs.filter((pair) => pair.includes(n)).map((pair) => ({ kind, array, pair })));
  }

  describe(n) {
    const { line, text } = this.space.statements[this.space.owners[n]];
    const listed = (heading, items) => items.length > 0 &&
      `${heading} ${[...items.slice(0, 6), ...(items.length > 6 ? [`and ${items.length - 6} more`] : [])].join(", ")}`;
    const touched = (writes) => this.touchesOf(n).filter((touch) => touch.writes === writes)
      .map(({ array, text, element }) => (!element ? `some of ${text}` : element.length ? `${array}[${element.join(", ")}]` : array));
    const others = (side) => {
      const reasons = new Map();
      for (const { kind, array, pair } of this.dependencesOf(n).filter(({ pair }) => pair[1 - side] === n)) {
        reasons.set(pair[side], new Set(reasons.get(pair[side])).add(`${kind} ${array}`));
      }
      return [...reasons].map(([other, kinds]) => `${this.nameOf(other)} [${[...kinds].join(", ")}]`);
    };
    const lists = [listed("writes", touched(true)), listed("reads ", touched(false)), listed("after ", others(0)), listed("before", others(1))];
    return [`${this.nameOf(n)}  ${line ? `line ${line}: ` : ""}${text}`, ...lists.filter(Boolean)].join("\n");
  }

  /** For each array, the values that its last two subscripts take anywhere in the picture. */
  arrayGrids() {
    const elements = new Map();
    for (const touch of this.space.statements.flatMap((statement) => statement.touches)) {
      elements.set(touch.array, [...(elements.get(touch.array) ?? []), ...(touch.elements ?? []).filter(Boolean)]);
    }
    return [...elements].filter(([, all]) => all.length).map(([array, all]) => {
      const [rows, columns] = [-2, -1].map((axis) => distinct(all.map((element) => element.at(axis) ?? 0)));
      return { array, rank: all[0].length, rows, columns };
    });
  }

  arrayMaps(instances) {
    const touches = instances.flatMap((n) => this.touchesOf(n)).filter(({ element }) => element);
    return this.grids.map(({ array, rank, rows, columns }) => {
      const side = Math.min(10, (rank > 1 ? 112 : 200) / Math.max(rows.length, columns.length)), cells = new Map();
      for (const { element, writes } of touches.filter((touch) => touch.array === array)) {
        const key = `${rows.indexOf(element.at(-2) ?? 0)},${columns.indexOf(element.at(-1) ?? 0)}`;
        cells.set(key, cells.get(key) || writes);
      }
      const [width, height] = [side * columns.length, side * rows.length];
      const lines = [...range(rows.length + 1).map((k) => `M0,${k * side}H${width}`), ...range(columns.length + 1).map((k) => `M${k * side},0V${height}`)];
      const marks = [...cells].map(([key, writes]) => {
        const [y, x] = key.split(",").map((k) => k * side);
        return make("rect", { class: writes ? "polyc-written" : "polyc-read", x, y, width: side, height: side });
      });
      const spans = [rows, columns].map((values) => `${values[0]}:${values.at(-1) + 1}`).slice(Math.max(0, 2 - rank));
      const caption = rank ? `${array}[${[...(rank > 2 ? ["…"] : []), ...spans].join(", ")}]` : array;
      const grid = make("svg", { width, height }, marks, make("path", { class: "polyc-grid", d: lines.join("") }));
      return make("div", { "data-array": array }, make("code", {}, caption), grid);
    });
  }
}
