// From packed numbers to the few points that a chart draws.
const unpacked = new Map(), spans = new Map();

// A column is unpacked when a line first needs it, so runs that are not drawn cost nothing.
function column(index) {
  if (!unpacked.has(index)) {
    const text = data.columns[index], raw = atob(text.slice(1)), bytes = new Uint8Array(raw.length);
    for (let at = 0; at < raw.length; at++) bytes[at] = raw.charCodeAt(at);
    unpacked.set(index, new (text[0] === "d" ? Float64Array : Float32Array)(bytes.buffer));
  }
  return unpacked.get(index);
}

// Of the runs that are drawn, over all charts, so that they share an axis.
function extentOf(axis) {
  const key = axis + chosenKeys();
  if (spans.get(axis)?.key !== key) {
    let [low, high] = [Infinity, -Infinity];
    for (const line of data.charts.flatMap((chart) => chart.lines)) {
      const span = runs[line.run].colour && line.spans[axis];
      if (span) [low, high] = [Math.min(low, span[0]), Math.max(high, span[1])];
    }
    spans.set(axis, { key, range: high > low ? [low, high] : Number.isFinite(low) ? [low - 1, low + 1] : [0, 1] });
  }
  return spans.get(axis).range;
}

// One pass over the points, however many: each column of pixels keeps their range and their mean.
function bucketed(line, axis, [low, high], width, isLog) {
  const [xs, ys, lows, highs] = [line[axis], line.value, line.low ?? line.value, line.high ?? line.value].map(column);
  const slots = width + 2, scale = (width - 1) / (high - low);
  const [least, most, sum, sumX, count] = [Infinity, -Infinity, 0, 0, 0].map((start) => new Float64Array(slots).fill(start));
  const broken = new Set(), edges = [null, null];
  for (let at = 0; at < xs.length; at++) {
    const x = xs[at], y = ys[at], isShown = Number.isFinite(y) && (!isLog || y > 0);
    if (x < low || x > high) {  // the nearest point beyond each edge carries the line out to it
      const side = x > high ? 1 : 0;
      if (isShown && (!edges[side] || (side ? x < edges[1].x : x > edges[0].x))) edges[side] = { x, least: y, most: y, mean: y, y, count: 0 };
      continue;
    }
    const slot = ((x - low) * scale) | 0;
    if (!isShown) { if (!Number.isFinite(y)) broken.add(slot); continue; }
    const bottom = isLog && lows[at] <= 0 ? y : lows[at];
    if (bottom < least[slot]) least[slot] = bottom;
    if (highs[at] > most[slot]) most[slot] = highs[at];
    sum[slot] += y; sumX[slot] += x; count[slot]++;
  }
  const points = [];
  count.forEach((n, slot) => n && points.push({ x: sumX[slot] / n, least: least[slot], most: most[slot], mean: sum[slot] / n, y: sum[slot] / n, count: n }));
  return { points, path: [edges[0], ...points, edges[1]].filter(Boolean), broken };
}

// Sets each `y` from a straight line fitted to the points within `reach`. A moving average would lag, and by more
// in a run that logs less often.
function smooth(points, reach, isLog) {
  const values = points.map((point) => (isLog ? Math.log(point.mean) : point.mean));
  let first = 0;
  for (const point of points) {
    while (points[first].x <= point.x - reach) first++;
    let total = 0, sumX = 0, sumXX = 0, sumY = 0, sumXY = 0, least = Infinity, most = -Infinity;
    for (let at = first; at < points.length && points[at].x < point.x + reach; at++) {
      const x = (points[at].x - point.x) / reach, y = values[at], weight = (1 - Math.abs(x)) * points[at].count;
      total += weight; sumX += weight * x; sumXX += weight * x * x; sumY += weight * y; sumXY += weight * x * y;
      if (y < least) least = y;
      if (y > most) most = y;
    }
    const spread = total * sumXX - sumX * sumX;
    const fitted = spread > 1e-9 ? (sumXX * sumY - sumX * sumXY) / spread : sumY / total;
    const bounded = Math.min(most, Math.max(least, fitted));
    point.y = isLog ? Math.exp(bounded) : bounded;
  }
}

function nearestPoint(points, x) {
  let [low, high] = [0, points.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    points[middle].x < x ? (low = middle) : (high = middle);
  }
  return points.length ? points[x - points[low].x < points[high].x - x ? low : high] : null;
}
