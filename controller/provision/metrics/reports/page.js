"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f6fde", "#e8710a", "#12a37f", "#c837ab", "#7c5cdb", "#b59200", "#1aa3c4", "#d93a3a"];
const MARGIN = { left: 46, right: 10, top: 8, bottom: 20 };
const columns = data.columns.map(unpack);
// Kept in the address, so that it survives the page's reloading.
const view = { axis: "step", log: false, hidden: [], zoom: {}, ...remembered() };
const tip = document.getElementById("tip");

function remembered() {
  try { return JSON.parse(decodeURIComponent(location.hash.slice(1))); } catch { return {}; }
}

function unpack(text) {
  const raw = atob(text.slice(1)), bytes = new Uint8Array(raw.length);
  for (let at = 0; at < raw.length; at++) bytes[at] = raw.charCodeAt(at);
  return new (text[0] === "d" ? Float64Array : Float32Array)(bytes.buffer);
}

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function tinted(element, colour) {
  element.style.setProperty("--own", colour);
  return element;
}

const colourOf = (number) => COLOURS[number % COLOURS.length];
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

function short(value, digits = 4) {
  const size = Math.abs(value), trim = (number) => String(Number(number.toPrecision(digits)));
  if (size && (size < 1e-3 || size >= 1e12)) return Number(trim(value)).toExponential();
  return size >= 1e9 ? trim(value / 1e9) + "G" : size >= 1e6 ? trim(value / 1e6) + "M" : size >= 1e4 ? trim(value / 1e3) + "k" : trim(value);
}

function clock(seconds) {
  const whole = Math.round(seconds), hours = Math.floor(whole / 3600), minutes = Math.floor(whole / 60) % 60;
  if (seconds < 60) return short(seconds, 3) + "s";
  return [[hours, "h"], [minutes, "m"], [whole % 60, "s"]].filter(([count]) => count).map((part) => part.join("")).join("");
}

function ticks(low, high, count, isTime) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  const round = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough);
  const onClock = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400].find((each) => each >= rough);
  const step = (isTime && rough > 1 && onClock) || round, first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.min(20, Math.floor(high / step + 1e-9) - first + 1) }, (_, at) => (first + at) * step);
}

// One pass over the points, however many: each column of pixels keeps their range and their mean.
function bucketed(xs, ys, [low, high], width, isLog) {
  const slots = width + 2, scale = (width - 1) / (high - low);
  const [least, most, sum, sumX, count] = [Infinity, -Infinity, 0, 0, 0].map((start) => new Float64Array(slots).fill(start));
  const broken = new Set(), edges = [null, null];
  for (let at = 0; at < xs.length; at++) {
    const x = xs[at], y = ys[at], isShown = Number.isFinite(y) && (!isLog || y > 0);
    if (x < low || x > high) {  // the nearest point beyond each edge carries the line out to it
      const side = x > high ? 1 : 0;
      if (isShown && (!edges[side] || (side ? x < edges[1].x : x > edges[0].x))) edges[side] = { x, least: y, most: y, mean: y, count: 0 };
      continue;
    }
    const slot = ((x - low) * scale) | 0;
    if (!isShown) { if (!Number.isFinite(y)) broken.add(slot); continue; }
    if (y < least[slot]) least[slot] = y;
    if (y > most[slot]) most[slot] = y;
    sum[slot] += y; sumX[slot] += x; count[slot]++;
  }
  const points = [];
  count.forEach((n, slot) => n && points.push({ x: sumX[slot] / n, least: least[slot], most: most[slot], mean: sum[slot] / n, count: n }));
  return { points, path: [edges[0], ...points, edges[1]].filter(Boolean), broken };
}

class Chart {
  constructor(parent, spec) {
    this.spec = spec;
    const card = add(parent, "div", "card");
    add(add(card, "h3", "", spec.title), "span", "faint", spec.unit && "  " + spec.unit);
    this.canvas = add(card, "canvas");
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", spec.title);
    this.canvas.onpointerdown = (event) => { this.anchor = event.offsetX; this.canvas.setPointerCapture(event.pointerId); };
    this.canvas.onpointermove = (event) => this.point(event);
    this.canvas.onpointerleave = () => { tip.hidden = true; charts.forEach((chart) => chart.paint()); };
    this.canvas.onpointerup = (event) => this.select(event.offsetX);
    this.canvas.ondblclick = () => change(() => delete view.zoom[this.axis]);
  }

  get axis() { return this.spec.group === "Training" ? view.axis : "time"; }
  get isLog() { return view.log && this.spec.group === "Training"; }
  toX(value) { return MARGIN.left + ((value - this.range[0]) / (this.range[1] - this.range[0])) * this.width; }
  fromX(pixel) { return this.range[0] + ((pixel - MARGIN.left) / this.width) * (this.range[1] - this.range[0]); }
  toY(value) { return MARGIN.top + (1 - ((this.isLog ? Math.log10(value) : value) - this.low) / (this.high - this.low)) * this.height; }

  measure() {
    this.width = Math.max(10, this.canvas.clientWidth - MARGIN.left - MARGIN.right);
    this.height = this.canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    this.range = view.zoom[this.axis] || extents[this.axis];
    this.lines = this.spec.lines.map((line, at) => ({ ...line, colour: colourOf(data.runs.length > 1 ? line.run : at) }))
      .filter((line) => !view.hidden.includes(line.run))
      .map((line) => ({ ...line, ...bucketed(columns[line[this.axis]], columns[line.value], this.range, this.width, this.isLog) }));
    const points = this.lines.flatMap((line) => (line.points.length ? line.points : line.path));
    let low = points.reduce((least, each) => Math.min(least, each.least), Infinity);
    let high = points.reduce((most, each) => Math.max(most, each.most), -Infinity);
    if (!points.length) [low, high] = [1, 10];
    if (this.isLog) [low, high] = [Math.log10(low), Math.log10(high)];
    if (this.spec.unit) [low, high] = [0, this.spec.unit === "%" ? 100 : high];
    const pad = (high - low) * 0.05 || Math.abs(high) * 0.1 || 1;
    [this.low, this.high] = [this.spec.unit ? low : low - pad, high + pad];
    this.canvas.dataset.points = this.lines.reduce((total, line) => line.points.reduce((sum, each) => sum + each.count, total), 0);
    this.paint();
  }

  paint(cursor) {
    const { canvas } = this, pen = canvas.getContext("2d");
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.paintAxes(pen);
    pen.beginPath();
    pen.rect(MARGIN.left - 3, 0, this.width + 6, MARGIN.top + this.height + 3);
    pen.clip();
    this.lines.forEach((line) => this.paintLine(pen, line));
    if (cursor === undefined) return;
    const from = this.anchor ?? this.toX(cursor);
    Object.assign(pen, { fillStyle: themed("--faint"), globalAlpha: this.anchor === undefined ? 0.7 : 0.2 });
    pen.fillRect(from, MARGIN.top, this.toX(cursor) - from || 1, this.height);
  }

  paintAxes(pen) {
    Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
    const marks = ticks(this.low, this.high, 6), decades = marks.filter(Number.isInteger);
    const levels = !this.isLog ? marks : decades.length > 1 ? decades.map((each) => 10 ** each) : ticks(10 ** this.low, 10 ** this.high, 4);
    for (const value of levels) {
      pen.fillStyle = themed("--rule");
      pen.fillRect(MARGIN.left, Math.round(this.toY(value)), this.width, 1);
      pen.fillStyle = themed("--faint");
      pen.fillText(short(value), MARGIN.left - 6, this.toY(value));
    }
    Object.assign(pen, { textAlign: "center", fillStyle: themed("--faint") });
    for (const value of ticks(...this.range, Math.max(2, this.width / 70), this.axis === "time")) {
      const text = this.axis === "time" ? clock(value) : short(value, 7), half = pen.measureText(text).width / 2;
      pen.fillText(text, Math.min(this.toX(value), this.canvas.clientWidth - half), MARGIN.top + this.height + 12);
    }
  }

  paintLine(pen, { path, points, broken, colour }) {
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: 1.5, lineJoin: "round", globalAlpha: 0.18 });
    pen.beginPath();
    path.forEach((each) => pen.lineTo(this.toX(each.x), this.toY(each.most)));
    [...path].reverse().forEach((each) => pen.lineTo(this.toX(each.x), this.toY(each.least)));
    pen.fill();
    pen.globalAlpha = 1;
    pen.beginPath();
    path.forEach((each) => pen.lineTo(this.toX(each.x), this.toY(each.mean)));
    pen.stroke();
    for (const each of points.length < 40 ? points : []) {
      pen.beginPath();
      pen.arc(this.toX(each.x), this.toY(each.mean), 2.2, 0, 7);
      pen.fill();
    }
    pen.fillStyle = themed("--bad");  // where the values are not numbers
    broken.forEach((slot) => pen.fillRect(MARGIN.left + slot - 1, 0, 3, 6));
  }

  point(event) {
    const x = this.fromX(event.offsetX), slot = event.offsetX - MARGIN.left;
    charts.filter((chart) => chart.axis === this.axis).forEach((chart) => chart.paint(x));
    tip.replaceChildren();
    add(tip, "p", "faint", this.axis === "time" ? clock(Math.max(0, x)) : "step " + Math.round(x).toLocaleString());
    for (const line of this.lines.slice(0, 16)) {
      const nearest = line.points.reduce((best, each) => (!best || Math.abs(each.x - x) < Math.abs(best.x - x) ? each : best), null);
      const isBroken = [...line.broken].some((each) => Math.abs(each - slot) < 3), row = add(tip, "p");
      tinted(add(row, "span", "dot"), line.colour);
      const name = [data.runs.length > 1 || !line.label ? data.runs[line.run].id : "", line.label].join(" ");
      row.append(`${name}: ${isBroken ? "not a number" : nearest ? short(nearest.mean) + " " + this.spec.unit : "none"}`);
    }
    tip.hidden = false;
    tip.style.left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8) + "px";
    tip.style.top = Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8) + "px";
  }

  select(end) {
    const start = this.anchor ?? end, range = [this.fromX(Math.min(start, end)), this.fromX(Math.max(start, end))];
    this.anchor = undefined;
    if (Math.abs(end - start) > 5 && range[1] - range[0] > 1e-3) change(() => (view.zoom[this.axis] = range));
  }
}

function showRun(run, number) {
  const card = tinted(add(document.getElementById("runs"), "div", "card run"), colourOf(number));
  add(add(card, "h3", "", run.id), "span", "state " + run.state, run.state);
  add(card, "p", "faint", [run.id.startsWith(run.name) ? "" : run.name, run.where].filter(Boolean).join(" \u00b7 "));
  const meters = add(card, "div", "meters");
  for (const meter of run.meters) {
    add(meters, "span", "faint", meter.name);
    const bar = add(meters, "div", meter.share === null ? "" : "bar");
    add(bar, "div").style.width = Math.min(100, 100 * meter.share) + "%";
    add(meters, "span", "", meter.text);
  }
  if (run.summary) add(card, "p", run.is_good ? "good" : "faint", run.summary);
  for (const notice of run.notices) add(card, "p", "faint", notice);
  for (const advice of run.advice) add(card, "p", "advice", " " + advice.remedy).prepend(add(card, "strong", "", advice.finding));
  add(card, "code", "", run.submit || run.command);
  if (data.runs.length === 1) return;
  const button = add(document.getElementById("legend"), "button");
  button.append(tinted(add(button, "span", "dot"), colourOf(number)), run.id);
  button.onclick = () => change(() => (view.hidden = view.hidden.includes(number) ? view.hidden.filter((each) => each !== number) : [...view.hidden, number]));
}

function extentOf(axis) {
  let [low, high] = [Infinity, -Infinity];
  for (const index of new Set(data.charts.flatMap((chart) => chart.lines.map((line) => line[axis])))) {
    const column = columns[index] || [];
    for (let at = 0; at < column.length; at++) { if (column[at] < low) low = column[at]; if (column[at] > high) high = column[at]; }
  }
  return high > low ? [low, high] : Number.isFinite(low) ? [low - 1, low + 1] : [0, 1];
}

function change(edit) {
  edit();
  const pressed = (element, isOn) => element.setAttribute("aria-pressed", isOn);
  for (const id of ["step", "time", "log"]) pressed(document.getElementById(id), id === "log" ? view.log : view.axis === id);
  document.querySelectorAll("#legend button").forEach((button, number) => pressed(button, !view.hidden.includes(number)));
  charts.forEach((chart) => chart.measure());
  history.replaceState(null, "", "#" + encodeURIComponent(JSON.stringify(view)));
}

document.title = document.querySelector("h1").textContent = data.runs.length > 1 ? `${data.runs.length} runs compared` : data.runs[0].id;
document.getElementById("made").textContent = `provision report, ${data.made}${data.refresh_s ? "; it refreshes while the job runs" : ""}`;
data.runs.forEach(showRun);
const extents = { step: extentOf("step"), time: extentOf("time") };
const charts = ["Training", "Resources"].flatMap((group) => {
  const specs = data.charts.filter((chart) => chart.group === group), main = document.querySelector("main");
  add(main, "h2", "", group);
  const grid = specs.length ? add(main, "div", "charts") : add(main, "p", "faint", "Nothing has been recorded.");
  return specs.map((spec) => new Chart(grid, spec));
});
for (const axis of ["step", "time"]) document.getElementById(axis).onclick = () => change(() => (view.axis = axis));
document.getElementById("log").onclick = () => change(() => (view.log = !view.log));
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => change(() => {});
change(() => {});
if (data.refresh_s) setTimeout(() => location.reload(), data.refresh_s * 1000);
