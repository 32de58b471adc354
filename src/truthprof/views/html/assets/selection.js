// Adds the cells that pass the filters up by node, and nodes up by any key.

const IDLE = 1, IN_IDLE_THREAD = 2, THINNED = 4;
const currentMetric = () => data.metrics.find(({ name }) => name === state.metric) ?? data.metrics[0];

const select = remembered(({ cells, unit, gap }, from, to, lanes, label, idle) => {
  const since = from === "" ? -Infinity : +from, until = to === "" ? Infinity : +to, timed = known.timeline && (from !== "" || to !== "");
  const chosenLanes = lanes && new Set(numbers(lanes));
  const labelled = label && new Set(data.labels.find(([name]) => name === label)?.[1]);
  const filtered = Boolean(timed || chosenLanes || labelled);
  const own = new Float64Array(nodeCount * SUMS), whole = new Float64Array(SUMS), one = new Float64Array(SUMS);
  whole.gap = gap;
  const shown = (whole.shown = { sums: new Float64Array(SUMS), pairs: new Set() });
  const { start, duration, flags, node, sums, swings } = cells;
  for (let cell = 0; cell < node.length; cell++) {
    if (chosenLanes && !chosenLanes.has(cells.lane[cell])) continue;
    const inside = Math.min(start[cell] + duration[cell], until) - Math.max(start[cell], since);
    const kept = !timed ? 1 : duration[cell] ? Math.min(inside / duration[cell], 1) : +(inside === 0);
    if (!(kept > 0)) continue;
    // A thread that is asked for by name is shown, however idle.
    const folded = !idle && flags[cell] & IDLE && !(chosenLanes && flags[cell] & IN_IDLE_THREAD);
    if (folded && flags[cell] & IN_IDLE_THREAD) continue;
    for (let i = 0; i < SWINGS; i++) one[i] = sums[i][cell] * kept;
    for (let pair = 0; pair < PAIRS; pair++) one[SWINGS + pair] = swings[2 * pair][cell] - swings[2 * pair + 1][cell];
    // A cell that stands for several is exact about its stack, but is one draw as to time, thread and labels.
    if (filtered && flags[cell] & THINNED) one[SQUARES] += one[WEIGHT] ** 2;
    addSums(whole, 0, one, 0);
    if (node[cell] < 0 || folded || (labelled && !labelled.has(cells.labels[cell]))) continue;
    addSums(own, node[cell], one, 0);
    addSums(shown.sums, 0, one, 0);
    for (let pair = 0; pair < PAIRS; pair++) if (swings[2 * pair][cell] || swings[2 * pair + 1][cell]) shown.pairs.add(pair);
  }
  return { own, inclusive: subtreeSums(own, nodeParent), whole, total: shown.sums[WEIGHT], unit, filtered };
});

const selection = () => select(currentMetric(), state.from, state.to, state.lanes, state.label, state.idle);

function subtreeSums(own, parent) {
  const sums = own.slice();
  for (let node = nodeCount - 1; node >= 0; node--) {
    if (parent[node] >= 0 && sums[node * SUMS]) addSums(sums, parent[node], sums, node);
  }
  return sums;
}

// Just past each node's last descendant.
const nodeEnd = nodeFrame.map((_, node) => node + 1);
for (let node = nodeCount - 1; node >= 0; node--) {
  if (nodeParent[node] >= 0) nodeEnd[nodeParent[node]] = Math.max(nodeEnd[nodeParent[node]], nodeEnd[node]);
}

// By key, the sums of all stacks that pass through it. Recursion counts once. A key of -1 is left out.
function inclusiveBy({ inclusive }, count, keyOf) {
  const sums = new Float64Array(count * SUMS), coveredUntil = new Int32Array(count);
  for (let node = 0; node < nodeCount; node++) {
    if (!inclusive[node * SUMS]) {
      node = nodeEnd[node] - 1;
      continue;
    }
    const key = keyOf(node);
    if (key >= 0 && node >= coveredUntil[key]) {
      coveredUntil[key] = nodeEnd[node];
      addSums(sums, key, inclusive, node);
    }
  }
  return sums;
}

function ownBy({ own }, count, keyOf) {
  const sums = new Float64Array(count * SUMS);
  for (let node = 0; node < nodeCount; node++) if (own[node * SUMS]) addSums(sums, keyOf(node), own, node);
  return sums;
}

function heaviestFirst(sums) {
  const keys = [];
  for (let key = 0; key < sums.length / SUMS; key++) if (sums[key * SUMS] > 0) keys.push(key);
  return keys.sort((a, b) => sums[b * SUMS] - sums[a * SUMS]);
}

function shareText(sums, chosen) {
  const found = estimate(sums, chosen.whole), range = interval(found, chosen.total);
  return `${percent(found.value, chosen.total)}${range && ` (${range})`} · ${amount(found.value, chosen.unit)}`;
}
