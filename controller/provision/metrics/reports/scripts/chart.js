// One plot. Its lines are painted once and kept as a picture; the cursor and the highlighted run go over that.
const MARGIN = { left: 46, right: 10, top: 8, bottom: 20 };
const MOST_BANDS = 12, WIDEST_SMOOTHING = 0.12;

class Chart {
  constructor(parent, spec) {
    this.spec = spec;
    const card = add(parent, "div", "card");
    add(add(card, "h3", "", spec.title), "span", "faint", spec.unit && "  " + spec.unit);
    this.canvas = Object.assign(add(card, "canvas"), { tabIndex: 0 });
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", spec.title);
    this.canvas.setAttribute("aria-describedby", "keys");
    this.picture = document.createElement("canvas");
    this.isStale = true;
  }

  get axis() { return this.spec.group === "Training" ? view.axis : "time"; }
  get isLog() { return view.log && this.spec.group === "Training"; }
  toX(value) { return MARGIN.left + ((value - this.range[0]) / (this.range[1] - this.range[0])) * this.width; }
  fromX(pixel) { return this.range[0] + ((pixel - MARGIN.left) / this.width) * (this.range[1] - this.range[0]); }
  toY(value) { return MARGIN.top + (1 - ((this.isLog ? Math.log10(value) : value) - this.low) / (this.high - this.low)) * this.height; }

  get isNearScreen() {
    const box = this.canvas.getBoundingClientRect();
    return box.bottom > -innerHeight / 2 && box.top < 1.5 * innerHeight;
  }

  measure() {
    this.isStale = false;
    this.width = Math.max(10, this.canvas.clientWidth - MARGIN.left - MARGIN.right);
    this.height = this.canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    this.range = view.zoom[this.axis] || extentOf(this.axis);
    this.lines = this.spec.lines.filter((line) => runs[line.run].colour).map((line, at) => ({
      run: runs[line.run], label: line.label, colour: runs.length > 1 ? runs[line.run].colour : COLOURS[at % COLOURS.length],
      ...bucketed(line, this.axis, this.range, this.width, this.isLog),
    }));
    const reach = view.smoothing * WIDEST_SMOOTHING * (this.range[1] - this.range[0]);
    if (reach) this.lines.forEach((line) => smooth(line.points, reach, this.isLog));
    this.hasBands = this.lines.length <= MOST_BANDS;
    let [low, high, count] = [Infinity, -Infinity, 0];
    for (const line of this.lines) {
      for (const each of line.points.length ? line.points : line.path) {
        low = Math.min(low, this.hasBands ? each.least : each.y);
        high = Math.max(high, this.hasBands ? each.most : each.y);
        count += each.count;
      }
    }
    if (low > high) [low, high] = [1, 10];
    if (this.isLog) [low, high] = [Math.log10(low), Math.log10(high)];
    if (this.spec.unit) [low, high] = [0, this.spec.unit === "%" ? 100 : high];
    const pad = (high - low) * 0.05 || Math.abs(high) * 0.1 || 1;
    [this.low, this.high] = [this.spec.unit ? low : low - pad, high + pad];
    this.canvas.dataset.points = count;
    for (const each of [this.canvas, this.picture]) {
      [each.width, each.height] = [this.canvas.clientWidth * devicePixelRatio, this.canvas.clientHeight * devicePixelRatio];
    }
    this.withPen(this.picture, (pen) => {
      this.paintAxes(pen);
      this.clip(pen);
      this.lines.forEach((line) => this.paintLine(pen, line, this.hasBands ? 1.5 : 1, this.hasBands));
    });
    this.paint();
  }

  withPen(canvas, draw) {
    const pen = canvas.getContext("2d");
    pen.clearRect(0, 0, canvas.width, canvas.height);
    pen.save();
    pen.scale(devicePixelRatio, devicePixelRatio);
    draw(pen);
    pen.restore();
  }

  clip(pen) {
    pen.beginPath();
    pen.rect(MARGIN.left - 3, 0, this.width + 6, MARGIN.top + this.height + 3);
    pen.clip();
  }

  paint() {
    if (this.isStale || !this.picture.width) return;
    this.withPen(this.canvas, (pen) => {
      pen.drawImage(this.picture, 0, 0, this.picture.width / devicePixelRatio, this.picture.height / devicePixelRatio);
      this.clip(pen);
      if (highlighted?.colour && runs.length > 1) {
        Object.assign(pen, { fillStyle: themed("--card"), globalAlpha: this.hasBands ? 0.55 : 0.75 });
        pen.fillRect(0, 0, this.canvas.clientWidth, this.canvas.clientHeight);
        this.lines.filter((line) => line.run === highlighted).forEach((line) => this.paintLine(pen, line, 2.2, true));
      }
      if (cursor?.axis !== this.axis) return;
      const from = this.anchor ?? this.toX(cursor.x);
      Object.assign(pen, { fillStyle: themed("--faint"), globalAlpha: this.anchor === undefined ? 0.7 : 0.2 });
      pen.fillRect(from, MARGIN.top, this.toX(cursor.x) - from || 1, this.height);
    });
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

  paintLine(pen, { path, points, broken, colour }, lineWidth, hasBand) {
    const trace = (some, part) => some.forEach((each) => pen.lineTo(this.toX(each.x), this.toY(each[part])));
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth, lineJoin: "round", globalAlpha: 0.18 });
    if (hasBand) {
      pen.beginPath();
      trace(path, "most");
      trace([...path].reverse(), "least");
      pen.fill();
    }
    if (hasBand && view.smoothing) {
      pen.beginPath();
      trace(path, "mean");
      pen.stroke();
    }
    pen.globalAlpha = hasBand ? 1 : 0.7;
    pen.beginPath();
    trace(path, "y");
    pen.stroke();
    for (const each of points.length < (hasBand ? 40 : 2) ? points : []) {
      pen.beginPath();
      pen.arc(this.toX(each.x), this.toY(each.mean), 2.2, 0, 7);
      pen.fill();
    }
    if (broken.size) pen.fillStyle = themed("--bad");  // where the values are not numbers
    broken.forEach((slot) => pen.fillRect(MARGIN.left + slot - 1, 0, 3, 6));
  }
}
