// The sortable table, and the findings of a selection.

const PAGE = 50;
let rowsShown = PAGE;

const totalsBy = remembered((chosen, by) => {
  const keyOf = (node) => by.keys[node];
  return { self: ownBy(chosen, by.count, keyOf), inclusive: inclusiveBy(chosen, by.count, keyOf) };
});

const sortedKeys = remembered((totals, by, sort, matches) => {
  const column = sort.replace("-", ""), sign = sort.startsWith("-") ? -1 : 1;
  const keys = heaviestFirst(totals.inclusive).filter((key) => !matches || matches[key]);
  if (column === "name") return keys.sort((a, b) => sign * (nameOf(by, a) > nameOf(by, b) ? 1 : -1));
  const sums = column === "self" ? totals.self : totals.inclusive;
  return keys.sort((a, b) => sign * (sums[a * SUMS] - sums[b * SUMS]));
});

// Clicks on these are handled in main.js.
function jump(by, key, text, className = "place") {
  const button = element("button", { className }, text);
  Object.assign(button.dataset, { function: by.functionOf(key), line: by === BY_LINE ? by.lineOf(key) : "" });
  return button;
}

function heading(column, text, className = "") {
  const falling = state.sort === `-${column}`, active = falling || state.sort === column;
  const button = element("button", { className: "plain", id: `sort-${column}` }, text + (active ? (falling ? " ▾" : " ▴") : ""));
  button.onclick = () => change({ sort: (active ? falling : column === "name") ? column : `-${column}` });
  return element("th", { className, ariaSort: active ? (falling ? "descending" : "ascending") : null }, button);
}

const cell = (className, ...children) => element("td", { className }, ...children);

const fillTable = remembered((chosen, totals, keys, by, limit) => {
  const bounds = element("th", {}, known.quality ? "95% interval" : "");
  const headings = [heading("self", "Self", "number"), heading("inclusive", "Inclusive", "number"), element("th"), bounds, heading("name", "Name")];
  byId("table").tHead.replaceChildren(element("tr", {}, ...headings));
  byId("table").tBodies[0].replaceChildren(...keys.slice(0, limit).map((key) => {
    const found = estimate(sumsAt(totals.inclusive, key), chosen.whole);
    const row = element(
      "tr", {},
      cell("number", amount(totals.self[key * SUMS], chosen.unit)),
      cell("number", amount(found.value, chosen.unit)),
      cell("number", percent(found.value, chosen.total)),
      cell("quiet", interval(found, chosen.total)),
      cell("wide", jump(by, key, nameOf(by, key), "plain"), " ", element("code", { className: "quiet" }, placeOf(by, key))),
    );
    Object.assign(row.dataset, found, { owner: by.functionOf(key) });
    return row;
  }));
  byId("more").hidden = keys.length <= limit;
  byId("table-title").textContent = `${by === BY_LINE ? "Lines" : "Functions"} (${keys.length.toLocaleString("en")})`;
});

function drawTable() {
  const chosen = selection(), by = grain(), totals = totalsBy(chosen, by);
  fillTable(chosen, totals, sortedKeys(totals, by, state.sort, matcher(state.search, by)), by, rowsShown);
  for (const row of byId("table").tBodies[0].rows) row.classList.toggle("chosen", row.dataset.owner === state.function);
}

// Each stack is charged to the line that the first screen would charge it to.
const chargedLines = remembered((chosen) => {
  const sums = ownBy(chosen, BY_LINE.count, (node) => nodeLine[node - data.nodes.toCharged[node]]);
  return { sums, keys: heaviestFirst(sums) };
});

const fillSelected = remembered((chosen) => {
  const { sums, keys } = chargedLines(chosen), section = byId("selected");
  section.querySelector("p").textContent = `In the selection, of ${amount(chosen.total, chosen.unit)}:`;
  section.querySelector("table").replaceChildren(...keys.slice(0, 5).map((key, rank) => element(
    "tr", {},
    cell("quiet", String(rank + 1)),
    cell("share", shareText(sumsAt(sums, key), chosen)),
    cell("wide", jump(BY_LINE, key, placeOf(BY_LINE, key)), element("code", {}, textOf(key) || nameOf(BY_LINE, key))),
  )));
});

function drawFindings() {
  if (!byId("selected")) return;
  const differs = selection().filtered || state.idle !== DEFAULTS.idle;
  document.querySelectorAll(".screen").forEach((screen, place) => (screen.hidden = data.metrics[place] !== currentMetric()));
  for (const part of document.querySelectorAll(".whole-run")) part.hidden = differs;
  byId("selected").hidden = !differs;
  if (differs) fillSelected(selection());
}

byId("more").onclick = () => {
  rowsShown *= 4;
  drawTable();
};
