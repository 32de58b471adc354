// How numbers and places are written, and the one way in which text gets into the page.

const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so nothing in a name is ever taken for markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function amount(value, unit) {
  const fixed = (number, digits) => number.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  if (unit === "count") return value >= 10 ? fixed(value, 0) : String(Number(value.toPrecision(2)));
  if (unit === "seconds") {
    if (value < 0.9995) return `${fixed(value * 1000, value < 0.00995 ? 1 : 0)} ms`;
    const [size, name] = value < 9999.95 ? [value, "s"] : [value / 3600, "h"];
    return `${fixed(size, size < 9.995 ? 2 : 1)} ${name}`;
  }
  const power = Math.min(Math.max(Math.floor(Math.log10(value) / 3), 0), 4);
  return `${fixed(value / 1000 ** power, power ? 1 : 0)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

const points = (value) => value.toFixed(value >= 9.95 ? 0 : 1);
const percent = (value, total) => `${points(total ? Math.min((100 * value) / total, 100) : 0)}%`;

function interval({ low, high }, total) {
  return Number.isNaN(low) ? "" : `${percent(low, total)} to ${percent(high, total)}`;
}

function placeOf(grain, key) {
  const { file } = functions[grain.functionOf(key)], line = grain.lineOf(key);
  return file.place && (line ? `${file.place}:${line}` : file.place);
}

const nameOf = (grain, key) => functions[grain.functionOf(key)].name;
const textOf = (key) => functions[frames.function[key]].file.listing?.lines[frames.line[key]]?.[0].trim() ?? "";

// A canvas cannot read the style's variables, whose values depend on the theme.
function colours(...names) {
  const probe = document.body.appendChild(element("i"));
  const found = names.map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(found);
}

function prepareCanvas(canvas, height) {
  const width = canvas.clientWidth, context = canvas.getContext("2d");
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width };
}

function showTip(x, y, ...lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.left = `${Math.max(Math.min(x + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${y + 24 + tip.offsetHeight > innerHeight ? y - tip.offsetHeight - 12 : y + 20}px`;
}

const hideTip = () => (byId("tip").hidden = true);
