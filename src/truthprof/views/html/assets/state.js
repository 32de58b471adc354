// Everything that the user has chosen. It lives in the URL, so a view can be shared and Back undoes a step.

const DEFAULTS = {
  metric: "", search: "", lines: false, inverted: false, fold: "", idle: Boolean(data.showIdle), label: "",
  from: "", to: "", lanes: "", open: "", zoom: "", function: "", line: "", sort: "-self", theme: "",
};
let state = readState();

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  const read = (name, usual) => (typeof usual === "boolean" ? given.get(name) === "1" : given.get(name));
  return Object.fromEntries(Object.entries(DEFAULTS).map(([name, usual]) => [name, given.has(name) ? read(name, usual) : usual]));
}

// With `amend`, the step takes the place of the one before it in the history.
function change(changes, amend = false) {
  state = { ...state, ...changes };
  const chosen = Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name]);
  const hash = new URLSearchParams(chosen.map(([name, value]) => [name, typeof value === "boolean" ? +value : value]));
  // A frame in a notebook has no URL of its own.
  if (location.protocol !== "about:") history[amend ? "replaceState" : "pushState"](null, "", `#${hash}`);
  draw();
}

const numbers = (text) => (text ? text.split(".").map(Number) : []);

// Computes again only when one of the arguments has changed.
function remembered(compute) {
  let last, result;
  return (...given) => {
    if (!last || given.some((value, i) => value !== last[i])) result = compute(...(last = given));
    return result;
  };
}

const grain = () => (state.lines ? BY_LINE : BY_FUNCTION);

const matcher = remembered((search, by) => {
  if (!search) return null;
  let pattern = null;
  try {
    pattern = new RegExp(search, "i");
  } catch {
    // It is searched for as it stands.
  }
  const test = (text) => text.toLowerCase().includes(search.toLowerCase()) || Boolean(pattern?.test(text));
  const hits = functions.map(({ name, file }) => test(name) || test(file.place));
  return Uint8Array.from({ length: by.count }, (_, key) => hits[by.functionOf(key)] || (by === BY_LINE && test(textOf(key))));
});
