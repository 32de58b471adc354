// The tree that the flame graph draws. A box merges nodes with equal keys, and finds its children only when asked.

// A run of library frames keeps its first and its last. The last then hangs directly from the first.
const foldedParents = remembered(() => {
  const parent = nodeParent.slice(), first = new Int32Array(nodeCount);
  for (let node = 0; node < nodeCount; node++) {
    const above = nodeParent[node], inLibrary = functions[nodeFunction[node]].origin !== OWN;
    first[node] = !inLibrary ? -1 : above >= 0 && first[above] >= 0 ? first[above] : node;
    if (inLibrary && first[node] !== node) parent[node] = first[node];
  }
  return parent;
});

// Folding helps where the user's own code does the calling, and would flatten a program that is all library.
const foldsByDefault = remembered(() => {
  const chosen = select(data.metrics[0], "", "", "", "", DEFAULTS.idle);
  const inner = (node) => functions[nodeFunction[node]].origin === OWN && nodeParent[node] >= 0;
  return inclusiveBy(chosen, 1, (node) => (inner(node) ? 0 : -1))[WEIGHT] > chosen.total / 2;
});
const folding = () => (state.fold === "" ? foldsByDefault() : state.fold === "1");

const callTree = remembered((chosen, by, inverted, fold) => {
  const parent = fold ? foldedParents() : nodeParent;
  const sums = inverted ? chosen.own : fold ? subtreeSums(chosen.own, parent) : chosen.inclusive;
  // Children as linked lists. Those of the root are at the extra last place.
  const firstChild = new Int32Array(nodeCount + 1).fill(-1), nextSibling = new Int32Array(nodeCount);
  for (let node = 0; node < nodeCount; node++) {
    if (!sums[node * SUMS]) continue;
    const above = inverted || parent[node] < 0 ? nodeCount : parent[node];
    nextSibling[node] = firstChild[above];
    firstChild[above] = node;
  }

  // Each member is a pair: the node that the box shows, and the node whose sums it counts.
  function childrenOf(box) {
    if (box.children) return box.children;
    const found = new Map();
    const add = (node, counted, skips) => {
      const key = by.keys[node];
      let child = found.get(key);
      if (!child) found.set(key, (child = { key, parent: box, depth: box.depth + 1, sums: Array(SUMS).fill(0), members: [] }));
      child.members.push(node, counted);
      child.skips ||= skips;
      addSums(child.sums, 0, sums, counted);
    };
    for (let i = 0; i < box.members.length; i += 2) {
      const node = box.members[i];
      if (inverted && node !== nodeCount) {
        if (parent[node] >= 0) add(parent[node], box.members[i + 1], parent[node] !== nodeParent[node]);
      } else {
        for (let child = firstChild[node]; child >= 0; child = nextSibling[child]) {
          add(child, child, !inverted && parent[child] !== nodeParent[child]);
        }
      }
    }
    box.members = null;
    return (box.children = [...found.values()].sort((a, b) => b.sums[WEIGHT] - a.sums[WEIGHT]));
  }

  const root = { key: -1, parent: null, depth: 0, sums: new Float64Array(SUMS), members: [nodeCount, nodeCount] };
  for (const child of childrenOf(root)) addSums(root.sums, 0, child.sums, 0);
  return { root, childrenOf };
});

function pathTo(box) {
  const keys = [];
  for (; box.parent; box = box.parent) keys.push(box.key);
  return keys.reverse().join(".");
}

// As far along the path as the current filters leave anything.
function boxAt(tree, path) {
  let box = tree.root;
  for (const key of numbers(path)) {
    const child = tree.childrenOf(box).find((candidate) => candidate.key === key);
    if (!child) break;
    box = child;
  }
  return box;
}
