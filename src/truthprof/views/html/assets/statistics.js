// The interval of model/statistics.py, for selections that are made in the page. A test holds the two together.

// The sums that are kept for any group of cells, side by side in one array.
const WEIGHT = 0, SQUARES = 1, SHIFT = 2, LATE_SQUARES = 3, DOUBT = 4, OBSERVATIONS = 5;
// For a pooled profile, the difference within each pair of the model's cells follows.
const SWINGS = 6, PAIRS = data.student.length, SUMS = SWINGS + PAIRS;
const Z = 1.959964;
const ENOUGH_SAMPLES = 20;

function addSums(into, to, source, from) {
  for (let i = 0; i < SUMS; i++) into[to * SUMS + i] += source[from * SUMS + i];
}

const sumsAt = (all, place) => all.subarray(place * SUMS, (place + 1) * SUMS);

function estimate(part, whole) {
  const value = part[WEIGHT];
  if (!known.quality || !whole[WEIGHT]) return { value, low: NaN, high: NaN };
  const [below, above] = margins(part, whole), unwatched = windowMargin(part, whole.shown);
  return { value, low: Math.max(value - Math.hypot(below, unwatched), 0), high: value + Math.hypot(above, unwatched) };
}

function windowMargin(part, { sums, pairs }) {
  if (!pairs.size) return 0;
  let ofWeight = 0, ofShare = 0;
  for (let i = SWINGS; i < SUMS; i++) {
    ofWeight += part[i] ** 2;
    ofShare += (part[i] - (sums[i] * part[WEIGHT]) / sums[WEIGHT]) ** 2;
  }
  return data.student[pairs.size - 1] * Math.sqrt(Math.max(ofWeight, ofShare));
}

// Below and above, within the time that was watched.
function margins(part, whole) {
  const value = part[WEIGHT], total = whole[WEIGHT];
  if (whole.gap !== null) {
    const down = (Z ** 2 * (part[SQUARES] / value || 0)) / 2, up = Math.max(down, (Z ** 2 * whole.gap) / 2);
    const reach = (lean) => Math.sqrt(Z ** 2 * part[SQUARES] + lean ** 2);
    return [Math.min(reach(down) - down, value), up + reach(up)];
  }
  const share = Math.min(value / total, 1), spread = share * (1 - share);
  const variance = part[SQUARES] * (1 - share) ** 2 + Math.max(whole[SQUARES] - part[SQUARES], 0) * share ** 2
    + whole[LATE_SQUARES] * spread;
  const squaredWeight = spread > 1e-6 ? variance / spread : whole[SQUARES], k = (Z ** 2 * squaredWeight) / total ** 2;
  const heavier = ((Z ** 2 * Math.max(whole[SQUARES] - squaredWeight, 0)) / total ** 2) * (1 - share) / 2;
  const centre = share + k / 2, half = Math.sqrt(k * spread + (k * k) / 4);
  const below = Math.max(share - (centre - half) / (1 + k), 0) * total + Math.max(-part[SHIFT], 0);
  const above = (heavier + Math.hypot((centre + half) / (1 + k) - share, heavier)) * total
    + Math.max(part[SHIFT], 0);
  return [
    Math.min(Math.hypot(below, part[DOUBT]), value),
    Math.min(Math.hypot(above, whole[DOUBT] - part[DOUBT]), Math.max(total - value, 0)),
  ];
}

const tooFew = (part) => known.sample_count && part[OBSERVATIONS] < ENOUGH_SAMPLES
  && part[SQUARES] * ENOUGH_SAMPLES >= (known.quality ? part[WEIGHT] ** 2 : 0);
