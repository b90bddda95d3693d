// Puts the page together: its controls, its legend and its charts.
const MOST_IN_LEGEND = 12, UNDISTURBED_MS = 5000;

// A chart is worked out only when it comes near the screen.
function drawCharts() {
  charts.filter((chart) => chart.isStale && chart.isNearScreen).forEach((chart) => chart.measure());
}

function redraw() {
  charts.forEach((chart) => (chart.isStale = true));
  drawCharts();
}

// Sorting and filtering leave the charts as they are.
let plotted;
function updateCharts() {
  const wanted = JSON.stringify([view.axis, view.log, view.smoothing, view.zoom, runs.map((run) => run.colour)]);
  wanted === plotted ? drawCharts() : redraw();
  plotted = wanted;
}

function repaint() {
  charts.forEach((chart) => chart.paint());
}

function updateControls() {
  for (const id of ["step", "time"]) pressed(byId(id), view.axis === id);
  pressed(byId("log"), view.log);
  byId("smoothing").value = view.smoothing;
  byId("colour").value = view.colourBy;
  byId("unzoom").disabled = !Object.keys(view.zoom).length;
}

function updateLegend() {
  const drawn = runs.filter((run) => run.colour).sort((one, other) => one.place - other.place), legend = byId("legend");
  const entries = [...new Map(drawn.map((run) => [run.group + run.colour, run])).values()];
  legend.replaceChildren();
  if (!drawn.length) return add(legend, "span", "faint", "No run is drawn. Tick some in the table.");
  if (entries.length > MOST_IN_LEGEND) return add(legend, "span", "faint", `${drawn.length} runs are drawn. Point at a line for its name.`);
  for (const run of entries) {
    const entry = Object.assign(add(legend, "span", "entry"), { title: run.group });
    entry.append(tinted(add(entry, "span", "dot"), run.colour), run.group);
    entry.onpointerenter = () => highlight(view.colourBy ? null : run);
    entry.onpointerleave = () => highlight(null);
  }
}

function buildControls() {
  for (const axis of ["step", "time"]) byId(axis).onclick = () => change(() => (view.axis = axis));
  byId("log").onclick = () => change(() => (view.log = !view.log));
  byId("unzoom").onclick = () => change(() => (view.zoom = {}));
  byId("smoothing").oninput = (event) => change(() => (view.smoothing = event.target.valueAsNumber));
  byId("colour").onchange = (event) => change(() => (view.colourBy = event.target.value));
  const parameters = data.headings.filter((heading) => heading.kind === "parameter");
  for (const heading of parameters) add(byId("colour"), "option", "", heading.title).value = heading.key;
  byId("colour").parentNode.hidden = !parameters.length || hasAllCards;
  listeners.change.push(updateControls, ...(runs.length > 1 ? [updateLegend] : []));
}

// Never under the reader's hands.
function refreshLater() {
  let timer = setTimeout(() => location.reload(), data.refresh_s * 1000);
  const due = Date.now() + data.refresh_s * 1000;
  for (const kind of ["keydown", "pointerdown", "pointermove", "wheel"]) {
    addEventListener(kind, () => {
      clearTimeout(timer);
      timer = setTimeout(() => location.reload(), Math.max(UNDISTURBED_MS, due - Date.now()));
    }, { passive: true });
  }
}

restore();
document.title = document.querySelector("h1").textContent = data.title;
byId("made").textContent = `provision report, ${data.made}${data.refresh_s ? "; it refreshes while the job runs" : ""}`;
if (data.most_points) byId("thinned").textContent = `Long curves are averaged down to ${data.most_points.toLocaleString()} points, and keep their range. A report of fewer runs has every step.`;
if (runs.length > 1) buildTable();
buildCards();
buildControls();
const charts = ["Training", "Resources"].flatMap((group) => {
  const specs = data.charts.filter((chart) => chart.group === group), main = document.querySelector("main");
  add(main, "h2", "", group);
  const grid = specs.length ? add(main, "div", "charts") : add(main, "p", "faint", "Nothing has been recorded.");
  return specs.map((spec) => new Chart(grid, spec));
});
charts.forEach(listenTo);
listeners.change.push(updateCharts);
listeners.highlight.push(repaint);
onscroll = drawCharts;
onbeforeprint = () => charts.forEach((chart) => chart.measure());
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
change();
if (data.refresh_s) refreshLater();
