// The flame graph, root at the top. Only the rows in view are painted, so any depth will do.

const ROW = 20, TALLEST = 520, NARROWEST = 1;
const flame = { canvas: byId("flame"), scroller: byId("flame-scroller"), rows: [], cursor: null };

function layOutFlame(tree, top, width) {
  const rows = [], scale = width / top.sums[WEIGHT], waiting = [[top, 0]];
  for (let box = top.parent; box; box = box.parent) rows[box.depth] = [{ box, x: 0, width, above: true }];
  for (const [box, left] of waiting) {
    (rows[box.depth] ??= []).push({ box, x: left, width: box.sums[WEIGHT] * scale || width });
    let x = left;
    for (const child of tree.childrenOf(box)) {
      if (child.sums[WEIGHT] * scale < NARROWEST) break;
      waiting.push([child, x]);
      x += child.sums[WEIGHT] * scale;
    }
  }
  return rows;
}

function changeOf(key) {
  const by = grain();
  return data.changes?.find(([owner, line]) => owner === by.functionOf(key) && (line === null || !state.lines || line === by.lineOf(key)));
}

function titleOf(box) {
  if (!box.parent) return "all";
  const by = grain(), name = nameOf(by, box.key);
  return (box.skips ? "… " : "") + (state.lines ? `${name}:${by.lineOf(box.key)}  ${textOf(box.key)}` : name);
}

function fillOf(box, matches) {
  if (!box.parent) return "runtime";
  if (matches?.[box.key]) return "match";
  if (data.changes) return { true: "rose", false: "fell" }[changeOf(box.key)?.[2]] ?? "runtime";
  return ["runtime", "library", "own"][functions[grain().functionOf(box.key)].origin];
}

function hatching(context, colour) {
  const tile = element("canvas", { width: 6, height: 6 }), pen = tile.getContext("2d");
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 });
  pen.stroke(new Path2D("M-1 7L7 -1M-1 1L1 -1M5 7L7 5"));
  return context.createPattern(tile, "repeat");
}

function paintFlame() {
  const { canvas, scroller, rows, palette } = flame, height = Math.min(rows.length * ROW, TALLEST);
  canvas.style.height = `${height}px`;
  const { context } = prepareCanvas(canvas, height), matches = matcher(state.search, grain());
  const hatch = hatching(context, palette.paper), first = Math.floor(scroller.scrollTop / ROW);
  Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  for (const row of rows.slice(first, first + TALLEST / ROW + 1)) {
    for (const { box, x, width, above } of row) {
      const y = box.depth * ROW - scroller.scrollTop, inner = width > 3 ? width - 1 : width;
      context.globalAlpha = above ? 0.45 : 1;
      for (const fill of [palette[fillOf(box, matches)], ...(tooFew(box.sums) ? [hatch] : [])]) {
        context.fillStyle = fill;
        context.fillRect(x, y, inner, ROW - 1);
      }
      if (width < 28) continue;
      const title = titleOf(box), room = Math.floor((width - 8) / 6.6);
      context.globalAlpha = 1;
      context.fillStyle = palette.ink;
      context.fillText(title.length > room ? `${title.slice(0, room - 1)}…` : title, x + 4, y + ROW / 2, width - 8);
    }
  }
  if (flame.cursor) paintCursor(context, flame.cursor);
}

// The outline, and a whisker from the narrowest to the widest that the box could really be.
function paintCursor(context, { box, x, width, above }) {
  const y = box.depth * ROW - flame.scroller.scrollTop, { value, low, high } = estimate(box.sums, selection().whole);
  Object.assign(context, { globalAlpha: 1, strokeStyle: flame.palette.ink, lineWidth: 1 });
  context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW - 2);
  if (Number.isNaN(low) || above) return;
  const [left, right] = [low, high].map((bound) => x + (width * bound) / value);
  context.lineWidth = 2;
  context.stroke(new Path2D(`M${left} ${y + 4}v11M${left} ${y + 9.5}H${right}M${right} ${y + 4}v11`));
}

function pointAt(spot, x, y) {
  if (spot !== flame.cursor) {
    flame.cursor = spot;
    paintFlame();
  }
  if (!spot) return hideTip();
  const { box } = spot, by = grain(), count = Math.round(box.sums[OBSERVATIONS]), name = box.parent && nameOf(by, box.key);
  showTip(
    x, y,
    element("b", {}, titleOf(box)),
    box.parent && element("span", { className: "quiet" }, placeOf(by, box.key) || (Object.hasOwn(data.meanings, name) ? data.meanings[name] : "")),
    shareText(box.sums, selection()),
    known.sample_count && `${count.toLocaleString("en")} sample${count === 1 ? "" : "s"}${tooFew(box.sums) ? ": too few to trust" : ""}`,
    box.skips && "Library frames are folded here.",
    box.parent && changeOf(box.key) && `Changed by ${changeOf(box.key)[3]}`,
  );
}

function spotUnder({ offsetX, offsetY }) {
  const row = flame.rows[Math.floor((offsetY + flame.scroller.scrollTop) / ROW)];
  return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width);
}

function zoomTo(box) {
  const by = grain(), chosen = box.parent ? { function: String(by.functionOf(box.key)), line: state.lines ? String(by.lineOf(box.key)) : "" } : {};
  change({ zoom: pathTo(box), ...chosen });
}

function moveCursor(key) {
  const { rows, scroller } = flame, here = flame.cursor ?? rows[flame.top.depth][0], depth = here.box.depth;
  const place = rows[depth].indexOf(here);
  const next = {
    ArrowUp: () => rows[depth - 1]?.find(({ box }) => box === here.box.parent),
    ArrowDown: () => rows[depth + 1]?.find(({ box }) => box.parent === here.box),
    ArrowLeft: () => rows[depth][place - 1],
    ArrowRight: () => rows[depth][place + 1],
  }[key]() ?? here;
  const y = next.box.depth * ROW;
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, y + ROW - TALLEST), y);
  const corner = flame.canvas.getBoundingClientRect();
  pointAt(next, corner.left + next.x, corner.top + y - scroller.scrollTop + ROW / 2);
}

const flameStatus = remembered((chosen, by, matches) => {
  if (!chosen.total) return "No sample passes the filters.";
  if (!matches) return `${amount(chosen.total, chosen.unit)}`;
  return `matches: ${shareText(inclusiveBy(chosen, 1, (node) => matches[by.keys[node]] - 1), chosen)}`;
});

function drawFlame() {
  const chosen = selection(), tree = callTree(chosen, grain(), state.inverted, folding());
  const top = boxAt(tree, state.zoom), held = flame.cursor?.box;
  flame.palette = colours("ink", "paper", "own", "library", "runtime", "match", "rose", "fell");
  for (let pass = 0, width = 0; pass < 2 && width !== flame.canvas.clientWidth; pass++) {  // A scroll bar may appear.
    flame.rows = layOutFlame(tree, top, (width = flame.canvas.clientWidth));
    byId("flame-space").style.height = `${flame.rows.length * ROW}px`;
  }
  if (top !== flame.top) flame.scroller.scrollTop = (top.depth - 3) * ROW;
  flame.top = top;
  flame.cursor = flame.rows[held?.depth]?.find(({ box }) => box === held);
  paintFlame();
  byId("flame-status").textContent = flameStatus(chosen, grain(), matcher(state.search, grain()));
}

flame.canvas.onmousemove = (event) => pointAt(spotUnder(event), event.clientX, event.clientY);
flame.canvas.onmouseleave = flame.canvas.onblur = () => pointAt(undefined);
flame.canvas.onclick = (event) => spotUnder(event) && zoomTo(spotUnder(event).box);
flame.scroller.onscroll = paintFlame;
flame.canvas.onkeydown = (event) => {
  if (event.altKey || event.metaKey) return;
  if (event.key.startsWith("Arrow")) moveCursor(event.key);
  else if (event.key === "Enter" && flame.cursor) zoomTo(flame.cursor.box);
  else return;
  event.preventDefault();
};
