// Reading values off a chart, and zooming it, by pointer or by keyboard.
const MOST_IN_TIP = 10, MOST_OF_CROWD = 5, NEAR_PIXELS = 12;
let cursor = null;

function listenTo(chart) {
  const { canvas } = chart;
  canvas.onpointerdown = (event) => { chart.anchor = event.offsetX; canvas.setPointerCapture(event.pointerId); };
  canvas.onpointermove = (event) => pointAt(chart, event.offsetX, event.offsetY);
  canvas.onpointerleave = canvas.onpointercancel = canvas.onblur = () => { chart.anchor = undefined; hideCursor(); };
  canvas.ondblclick = () => change(() => delete view.zoom[chart.axis]);
  canvas.onpointerup = (event) => {
    const ends = [chart.anchor ?? event.offsetX, event.offsetX].sort((one, other) => one - other);
    chart.anchor = undefined;
    if (ends[1] - ends[0] > 5) zoom(chart, ends.map((pixel) => chart.fromX(pixel)));
    else if (highlighted) revealRow(highlighted);
  };
  canvas.onkeydown = (event) => {
    if (chart.isStale) chart.measure();
    const [low, high] = chart.range, x = cursor?.axis === chart.axis ? cursor.x : (low + high) / 2, stride = (high - low) / 50;
    const moves = { ArrowLeft: x - stride, ArrowRight: x + stride, Home: low, End: high }, scale = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (scale) zoom(chart, [x - (x - low) * scale, x + (high - x) * scale]);
    else if (event.key === "Escape") change(() => delete view.zoom[chart.axis]);
    else if (!(event.key in moves)) return;
    event.preventDefault();
    pointAt(chart, chart.toX(Math.min(high, Math.max(low, moves[event.key] ?? x))));
  };
}

function zoom(chart, [low, high]) {
  const [first, last] = extentOf(chart.axis), range = [Math.max(first, low), Math.min(last, high)];
  if (low <= first && high >= last) change(() => delete view.zoom[chart.axis]);
  else if (range[1] - range[0] > 1e-3) change(() => (view.zoom[chart.axis] = range));
}

function hideCursor() {
  cursor = null;
  byId("tip").hidden = true;
  highlight(null);
  repaint();
}

// The keyboard gives no `top`.
function pointAt(chart, left, top) {
  if (chart.isStale) chart.measure();
  const x = chart.fromX(left), slack = chart.fromX(left + NEAR_PIXELS) - x;
  const readings = chart.lines.map((line) => {
    const isWithin = line.path.length && x >= line.path[0].x - slack && x <= line.path.at(-1).x + slack;
    const isBroken = [...line.broken].some((slot) => Math.abs(MARGIN.left + slot - left) < (isWithin ? 3 : NEAR_PIXELS));
    const point = isWithin && !isBroken ? nearestPoint(line.points, x) : null;
    return { line, point, isBroken, distance: point ? Math.abs(chart.toY(point.y) - (top ?? 0)) : 1e9 };
  }).filter((each) => each.point || each.isBroken).sort((one, other) => one.distance - other.distance);
  cursor = { axis: chart.axis, x };
  highlight(top !== undefined && readings[0]?.distance < NEAR_PIXELS ? readings[0].line.run : null);
  repaint();
  showTip(chart, readings, left);
}

// Above or below the chart, so that it hides none of the lines.
function showTip(chart, readings, left) {
  const tip = byId("tip"), box = chart.canvas.getBoundingClientRect(), heightOf = (each) => each.point?.y ?? -Number.MAX_VALUE;
  const shown = readings.slice(0, readings.length > MOST_IN_TIP ? MOST_OF_CROWD : MOST_IN_TIP);
  tip.replaceChildren();
  add(tip, "p", "faint", chart.axis === "time" ? clock(Math.max(0, cursor.x)) : "step " + Math.round(cursor.x).toLocaleString());
  for (const { line, point } of shown.sort((one, other) => heightOf(other) - heightOf(one))) {
    const row = add(tip, "div", line.run === highlighted ? "highlighted" : ""), name = add(row, "span", "entry");
    name.append(tinted(add(name, "span", "dot"), line.colour), [runs.length > 1 || !line.label ? line.run.label : "", line.label].join(" ").trim());
    add(row, "span", "", point ? `${short(point.mean)} ${chart.spec.unit}` : "not a number");
    add(row, "span", "faint", point && view.smoothing ? `smoothed ${short(point.y)}` : "");
  }
  if (readings.length > shown.length) add(tip, "p", "faint", `and ${readings.length - shown.length} more`);
  tip.hidden = false;
  tip.style.left = Math.max(4, Math.min(box.left + left - tip.offsetWidth / 2, document.documentElement.clientWidth - tip.offsetWidth - 4)) + "px";
  tip.style.top = (box.bottom + tip.offsetHeight + 8 < innerHeight ? box.bottom + 4 : Math.max(4, box.top - tip.offsetHeight - 4)) + "px";
}
