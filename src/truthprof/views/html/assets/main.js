// Joins the controls to the state, and draws it.

function draw() {
  const focused = document.activeElement?.id;
  document.documentElement.dataset.theme = state.theme;
  for (const name of ["lines", "inverted", "idle"]) byId(name).checked = state[name];
  for (const name of ["search", "label", "from", "to"]) if (byId(name).value !== state[name]) byId(name).value = state[name];
  byId("fold").checked = folding();
  byId("metric").value = currentMetric().name;
  drawFindings();
  drawTimeline();
  drawFlame();
  drawTable();
  drawDetail();
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

// A zoom is a path in one tree, and means nothing in another.
const SWITCHES = {
  lines: () => change({ lines: !state.lines, zoom: "" }),
  inverted: () => change({ inverted: !state.inverted, zoom: "" }),
  fold: () => change({ fold: folding() ? "0" : "1", zoom: "" }),
  idle: () => change({ idle: !state.idle }),
};
const KEYS = {
  "/": () => byId("search").focus(),
  l: SWITCHES.lines,
  i: SWITCHES.inverted,
  f: SWITCHES.fold,
  t: SWITCHES.idle,
  Escape: () => state.zoom && change({ zoom: "" }),
};

for (const [name, flip] of Object.entries(SWITCHES)) byId(name).onchange = flip;
for (const name of ["metric", "label", "from", "to"]) byId(name).onchange = () => change({ [name]: byId(name).value });
byId("search").oninput = () => change({ search: byId("search").value }, Boolean(state.search));
byId("reset").onclick = () => change({ ...DEFAULTS, theme: state.theme });
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
byId("theme").onclick = () => change({ theme: (state.theme ? state.theme === "dark" : darkSystem.matches) ? "light" : "dark" }, true);

byId("metric").append(...data.metrics.map(({ name }) => new Option(name, name)));
byId("label").append(new Option("All labels", ""), ...data.labels.map(([name]) => new Option(name, name)));
byId("label").hidden = !data.labels.length;
byId("range").hidden = !timeline;
byId("hatching").hidden = !known.sample_count;
byId("idle").parentElement.hidden = !data.metrics[0].cells.flags.some((flags) => flags & IDLE);

document.onclick = ({ target: { dataset } }) => {
  if (dataset.label) change({ label: dataset.label });
  if (!dataset.function) return;
  change({ function: dataset.function, line: dataset.line });
  byId("detail").scrollIntoView({ block: "nearest" });
  if (document.activeElement === document.body) byId("detail").focus({ preventScroll: true });
};
document.onkeydown = (event) => {
  const typing = event.target.matches("select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
};
onpopstate = () => {
  state = readState();
  draw();
};
onresize = darkSystem.onchange = draw;

draw();
document.body.dataset.ready = performance.now();
