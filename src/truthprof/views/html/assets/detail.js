// The chosen function: its source with heat, its callers and its callees.

const MOST_NEIGHBOURS = 12, CONTEXT = 2;

// Columns count bytes of UTF-8, and the text is taken a character at a time.
function spanOf(frame, characters) {
  const offsets = [0];
  for (const character of characters) offsets.push(offsets.at(-1) + new TextEncoder().encode(character).length);
  const at = (column) => (column > offsets.at(-1) ? characters.length : offsets.findIndex((offset) => offset >= column));
  return [at(frames.column[frame]), frames.end_line[frame] === frames.line[frame] ? at(frames.end_column[frame]) : characters.length];
}

// Each character takes the heat of the narrowest expression that holds it.
function annotated(text, kinds, ownFrames, byFrame, hottest, chosen) {
  const characters = [...text], heat = characters.map(() => null), spans = new Map();
  for (const frame of ownFrames.filter((candidate) => frames.column[candidate] >= 0)) {
    const [start, end] = spanOf(frame, characters), name = `${start} ${end}`;
    if (!spans.has(name)) spans.set(name, { start, end, sums: new Float64Array(SUMS) });
    addSums(spans.get(name).sums, 0, byFrame, frame);
  }
  for (const span of [...spans.values()].sort((a, b) => b.end - b.start - (a.end - a.start))) heat.fill(span, span.start, span.end);
  const pieces = [];
  for (let start = 0, end = 1; start < characters.length; end++) {
    if (end < characters.length && heat[end] === heat[start] && kinds[end] === kinds[start]) continue;
    const piece = element("span", { className: kinds[start] ?? "" }, characters.slice(start, end).join(""));
    if (heat[start]) {
      piece.classList.add("hot");
      piece.style.setProperty("--part", `${6 + 50 * Math.min(heat[start].sums[WEIGHT] / hottest, 1)}%`);
      piece.title = `${characters.slice(heat[start].start, heat[start].end).join("")}\n${shareText(heat[start].sums, chosen)}`;
    }
    pieces.push(piece);
    start = end;
  }
  return pieces;
}

function sourceTable(owner, chosen, calls) {
  const { file, line: firstLine, name } = functions[owner], texts = file.listing?.lines ?? {};
  const within = (keys) => inclusiveBy(chosen, BY_LINE.count, (node) => (nodeFunction[node] === owner ? keys[node] : -1));
  const byLine = within(nodeLine), byFrame = within(nodeFrame), keys = heaviestFirst(byLine);
  const framesOf = Map.groupBy(heaviestFirst(byFrame), (frame) => frames.line[frame]);
  const keyAt = new Map(keys.map((key) => [frames.line[key], key])), hottest = byLine[keys[0] * SUMS];
  const first = Math.min(name === "<module>" || !firstLine ? Math.min(...keyAt.keys()) - CONTEXT : firstLine, ...keyAt.keys());
  const indent = (line) => texts[line]?.[0].search(/\S/) ?? -1;
  let last = Math.max(...keyAt.keys());
  for (let more = 0; more < CONTEXT && (name === "<module>" || indent(last + 1) > indent(first)); more++) last++;
  const shown = [...new Set([...keyAt.keys(), ...Object.keys(texts).map(Number).filter((line) => first <= line && line <= last)])];
  const rows = shown.sort((a, b) => a - b).flatMap((line, place) => {
    const key = keyAt.get(line), [text, kinds] = texts[line] ?? ["", ""], sampled = key !== undefined;
    const heat = cell(sampled ? "number heat" : "", sampled ? percent(byLine[key * SUMS], chosen.total) : "");
    if (sampled) heat.style.setProperty("--part", `${(100 * byLine[key * SUMS]) / hottest}%`);
    const bounds = sampled ? interval(estimate(sumsAt(byLine, key), chosen.whole), chosen.total) : "";
    const links = (calls.get(key) ?? []).flatMap((callee) => ["  ", jump(BY_FUNCTION, callee, `→ ${functions[callee].name}`)]);
    const code = cell("text", ...annotated(text, kinds, framesOf.get(line) ?? [], byFrame, hottest, chosen), ...links);
    const row = element("tr", { line }, heat, cell("quiet", bounds), cell("number quiet", line ? String(line) : ""), code);
    return place && line > shown[place - 1] + 1 ? [element("tr", {}, cell(""), cell(""), cell("number quiet", "⋮"), cell("")), row] : [row];
  });
  return element("div", { className: "scrolls" }, element("table", { className: "listing" }, ...rows));
}

// For each of the function's lines, the three functions that it calls the most.
function callsByLine(owner, { inclusive }) {
  const weights = new Map();
  for (let node = 0; node < nodeCount; node++) {
    const caller = nodeParent[node];
    if (caller < 0 || nodeFunction[caller] !== owner || !inclusive[node * SUMS]) continue;
    if (!weights.has(nodeLine[caller])) weights.set(nodeLine[caller], new Map());
    const callees = weights.get(nodeLine[caller]);
    callees.set(nodeFunction[node], (callees.get(nodeFunction[node]) ?? 0) + inclusive[node * SUMS]);
  }
  const heaviest = (callees) => [...callees].sort((a, b) => b[1] - a[1]).slice(0, 3).map(([callee]) => callee);
  return new Map([...weights].map(([line, callees]) => [line, heaviest(callees)]));
}

function neighbours(title, by, sums, chosen) {
  const keys = heaviestFirst(sums), more = keys.length - MOST_NEIGHBOURS;
  const rows = keys.slice(0, MOST_NEIGHBOURS).map((key) => element(
    "tr", {},
    cell("", shareText(sumsAt(sums, key), chosen)),
    cell("wide", jump(by, key, nameOf(by, key)), " ", element("code", { className: "quiet" }, placeOf(by, key))),
  ));
  const rest = more > 0 ? element("p", { className: "quiet" }, `and ${more.toLocaleString("en")} more`) : "";
  return keys.length ? [element("h2", {}, title), element("table", { id: title.toLowerCase() }, ...rows), rest] : [];
}

const fillDetail = remembered((owner, chosen) => {
  const section = byId("detail"), sums = functions[owner] && inclusiveBy(chosen, 1, (node) => (nodeFunction[node] === owner ? 0 : -1));
  if (!sums?.[WEIGHT]) return section.replaceChildren();
  const called = (node) => nodeParent[node] >= 0;
  const callers = inclusiveBy(chosen, BY_LINE.count, (node) => (nodeFunction[node] === owner && called(node) ? nodeLine[nodeParent[node]] : -1));
  const callees = inclusiveBy(chosen, functions.length, (node) => (called(node) && nodeFunction[nodeParent[node]] === owner ? nodeFunction[node] : -1));
  const { name, file } = functions[owner];
  section.replaceChildren(
    element("h2", { title: file.path }, name, element("span", {}, `${placeOf(BY_FUNCTION, owner)}  ${shareText(sums, chosen)}`)),
    element("p", { className: "warning" }, file.listing?.note ?? ""),
    data.changes || !file.path ? "" : sourceTable(owner, chosen, callsByLine(owner, chosen)),
    ...neighbours("Callers", BY_LINE, callers, chosen),
    ...neighbours("Callees", BY_FUNCTION, callees, chosen),
  );
});

function drawDetail() {
  const chosen = selection(), [heaviest] = state.function === "" ? chargedLines(chosen).keys : [];
  fillDetail(state.function === "" ? frames.function[heaviest] : +state.function, chosen);
  for (const row of byId("detail").querySelectorAll(".listing tr")) {
    if (row.classList.toggle("chosen", String(row.line) === state.line)) row.closest(".scrolls").scrollTop = row.offsetTop - 200;
  }
}
