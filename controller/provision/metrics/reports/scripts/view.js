// What the reader has chosen to see. It is kept in the address, so that it survives the page's reloading.
const data = JSON.parse(byId("data").textContent);
const COLOURS = ["#3b7be8", "#e8710a", "#12a37f", "#c837ab", "#8b6ce8", "#b59200", "#1aa3c4", "#e04444", "#a87350", "#7d8799"];
const runs = data.runs;
const view = {
  axis: "step", log: false, smoothing: 0, zoom: {},
  values: "last", sort: data.sort, filter: "", colourBy: "",
  chosen: null,  // null until the reader chooses; then keys, whose places give the colours, so a gap stays as null
  opened: null,
};
const listeners = { change: [], highlight: [] };
let highlighted = null, saving;

function restore() {
  let saved;
  try { saved = { ...JSON.parse(decodeURIComponent(location.hash.slice(1))) }; } catch { return; }
  const isRange = (range) => Array.isArray(range) && range.every(Number.isFinite) && range[1] > range[0];
  const checks = {
    axis: (axis) => axis === "time",
    log: (log) => log === true,
    smoothing: (share) => share > 0 && share <= 1,
    zoom: (zoom) => zoom && Object.values(zoom).every(isRange),
    values: (values) => values === "best",
    sort: (sort) => data.headings.some((heading) => heading.key === sort?.key),
    filter: (filter) => typeof filter === "string",
    colourBy: (key) => data.headings.some((heading) => heading.key === key),
    chosen: Array.isArray,
    opened: (key) => runs.some((run) => run.key === key),
  };
  for (const name in checks) if (checks[name](saved[name])) view[name] = saved[name];
}

function change(edit = () => {}) {
  edit();
  colourRuns();
  listeners.change.forEach((listener) => listener());
  clearTimeout(saving);
  save();
}

function save() {
  // Safari refuses more than a few changes of address a second, and a slider makes more.
  try { history.replaceState(null, "", "#" + encodeURIComponent(JSON.stringify(view))); } catch { saving = setTimeout(save, 1000); }
}

function highlight(run) {
  if (run === highlighted) return;
  highlighted = run;
  listeners.highlight.forEach((listener) => listener());
}

// Until the reader chooses, the best are drawn: as many as there are colours.
const byDefault = data.ranking.slice(0, COLOURS.length).sort((one, other) => one - other).map((number) => runs[number].key);
const chosenKeys = () => view.chosen ?? byDefault;

function choose(run, isChosen) {
  const keys = chosenKeys().map((key) => (key === run.key ? null : key)), gap = keys.indexOf(null);
  if (isChosen) keys[gap < 0 ? keys.length : gap] = run.key;
  view.chosen = keys;
}

const cellOf = (run, key) => (view.values === "best" && run.best[key]) || run.cells[key] || ["", null];

// Numbers go by their size, and before words. Gaps go last in either direction.
const alphabet = new Intl.Collator("en", { numeric: true });
function compareCells([oneText, one], [otherText, other], direction = 1) {
  if (one !== null && other !== null) return direction * (one - other);
  return (one === null) - (other === null) || !oneText - !otherText || direction * alphabet.compare(oneText, otherText);
}

// A run that is not drawn has no colour. Each run's `group` is its entry in the legend.
function colourRuns() {
  const places = new Map(chosenKeys().map((key, place) => [key, place]));
  const heading = data.headings.find((each) => each.key === view.colourBy);
  const cells = heading ? runs.map((run) => cellOf(run, heading.key)).sort(compareCells) : [];
  const groups = [...new Set(cells.map(([text]) => text))];
  for (const run of runs) {
    const [text] = cellOf(run, view.colourBy), place = heading ? groups.indexOf(text) : places.get(run.key);
    run.group = !heading ? run.label : text ? `${heading.title}=${text}` : `no ${heading.title}`;
    run.place = place;
    run.colour = places.has(run.key) ? COLOURS[place % COLOURS.length] : null;
  }
}
