// A strip for each pool of threads, coloured by state. Dragging selects a range of time.

const { timeline } = data;
const LANE_HEIGHT = 16;
let dragging = null;

const lanesOf = (pool) => pool.lanes.map((_, place) => pool.first + place);

function heightsOf(lanes) {
  const { buckets, states, occupancy } = timeline, size = states.length * buckets;
  const heights = new Float32Array(size), totals = new Float32Array(buckets);
  for (const lane of lanes) for (let i = 0; i < size; i++) heights[i] += occupancy[lane * size + i];
  heights.forEach((height, i) => (totals[i % buckets] += height));
  const most = Math.max(1, ...totals);
  return heights.map((height) => (height / most) * LANE_HEIGHT);
}

function paintStrip(canvas, palette) {
  const { context, width } = prepareCanvas(canvas, LANE_HEIGHT), { buckets, states, origin, elapsed } = timeline;
  for (let bucket = 0; bucket < buckets; bucket++) {
    const [left, right] = [bucket, bucket + 1].map((edge) => Math.round((edge * width) / buckets));
    let y = LANE_HEIGHT;
    states.forEach(([name], place) => {
      const height = canvas.heights[place * buckets + bucket];
      context.fillStyle = palette[name];
      if (height > 0) context.fillRect(left, (y -= height), right - left, height);
    });
  }
  const range = dragging?.slice().sort((a, b) => a - b) ?? [state.from || origin, state.to || origin + elapsed];
  const [left, right] = range.map((time) => ((time - origin) / elapsed) * width);
  Object.assign(context, { fillStyle: palette.paper, globalAlpha: 0.75 });
  context.fillRect(0, 0, left, LANE_HEIGHT);
  context.fillRect(right, 0, width - right, LANE_HEIGHT);
}

function paintStrips() {
  const palette = colours("paper", ...timeline.states.map(([name]) => name));
  for (const canvas of byId("lanes").querySelectorAll("canvas")) paintStrip(canvas, palette);
  if (timeline.resident.length) paintResident(byId("resident").querySelector("canvas"), timeline.resident);
}

function paintResident(canvas, sizes) {
  const { context, width } = prepareCanvas(canvas, LANE_HEIGHT), peak = Math.max(...sizes), step = width / sizes.length;
  context.fillStyle = colours("library").library;
  sizes.forEach((size, bucket) => context.fillRect(bucket * step, LANE_HEIGHT, step + 1, (-LANE_HEIGHT * size) / peak));
  byId("resident").firstChild.textContent = `Resident, up to ${amount(peak, "bytes")}`;
  canvas.onpointermove = (event) => showTip(event.clientX, event.clientY, amount(sizes[Math.floor(event.offsetX / step)] ?? 0, "bytes"));
  canvas.onpointerleave = hideTip;
}

function strip(lanes) {
  const canvas = element("canvas", { heights: heightsOf(lanes) }), { origin, elapsed, buckets, states } = timeline;
  const partAt = (event) => Math.min(Math.max(event.offsetX / canvas.clientWidth, 0), 1);
  const timeAt = (event) => Number((origin + partAt(event) * elapsed).toFixed(Math.max(3 - Math.floor(Math.log10(elapsed)), 0)));
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragging = [timeAt(event), timeAt(event)];
  };
  canvas.onpointermove = (event) => {
    const bucket = Math.min(Math.floor(partAt(event) * buckets), buckets - 1);
    const heights = states.map((_, place) => canvas.heights[place * buckets + bucket]), all = heights.reduce((a, b) => a + b);
    const doing = states.map(([, words], place) => heights[place] > 0 && `${percent(heights[place], all)} ${words}`);
    showTip(event.clientX, event.clientY, `${timeAt(event)} s`, ...doing);
    if (!dragging) return;
    dragging[1] = timeAt(event);
    paintStrips();
  };
  canvas.onpointerup = () => {
    if (!dragging) return;
    const [from, to] = dragging.sort((a, b) => a - b);
    dragging = null;
    change(to - from > elapsed / buckets ? { from: String(from), to: String(to) } : { from: "", to: "" });
  };
  canvas.onpointerleave = hideTip;
  return canvas;
}

function laneRow(name, lanes, className, ...before) {
  const ids = lanes.join(".");
  const button = element("button", { className: "plain name", id: `lanes-${ids}`, title: `${name}: show only this` }, name);
  button.onclick = () => change({ lanes: state.lanes === ids ? "" : ids });
  return element("div", { className }, element("span", {}, ...before, button), timeline ? strip(lanes) : "");
}

const buildLanes = remembered((open, idle) => {
  const opened = new Set(numbers(open)), rows = [];
  data.pools.forEach((pool, number) => {
    if (pool.idle && !idle && data.pools.some((other) => !other.idle)) return;
    const others = [...opened].filter((other) => other !== number);
    const toggle = element("button", { className: "plain", id: `pool-${number}`, ariaExpanded: opened.has(number), ariaLabel: "Its threads" }, opened.has(number) ? "▾" : "▸");
    toggle.onclick = () => change({ open: (opened.has(number) ? others : [...others, number]).join(".") });
    rows.push(laneRow(pool.name, lanesOf(pool), "lane", pool.lanes.length > 1 ? toggle : ""));
    if (opened.has(number)) rows.push(...pool.lanes.map((name, place) => laneRow(name, [pool.first + place], "lane member")));
  });
  byId("lanes").replaceChildren(...rows);
});

const repaintStrips = remembered(paintStrips);

function drawTimeline() {
  buildLanes(state.open, state.idle);
  for (const button of byId("lanes").querySelectorAll(".name")) button.ariaPressed = button.id === `lanes-${state.lanes}`;
  if (timeline) repaintStrips(state.open, state.idle, state.from, state.to, innerWidth, colours("paper").paper);
}

byId("timeline").hidden = !timeline && data.pools.reduce((count, pool) => count + pool.threads, 0) < 2;
if (timeline) {
  const { origin, elapsed, states, buckets, occupancy } = timeline;
  const present = new Set();
  byId("resident").hidden = !timeline.resident.length;
  occupancy.forEach((value, i) => value && present.add(Math.floor(i / buckets) % states.length));
  for (const [name, words] of states.filter((_, place) => present.has(place))) {
    byId("legend").append(element("i", { style: `background: var(--${name})` }), words);
  }
  byId("axis").append(...[0, 1, 2, 3, 4].map((part) => element("span", {}, amount(origin + (part * elapsed) / 4, "seconds"))));
}
