// The table of runs: sorting, filtering, and choosing which are drawn.
const rows = new Map();
let listed = [], arrangement;

function buildTable() {
  const head = add(byId("table").createTHead(), "tr"), body = byId("table").createTBody();
  for (const heading of data.headings) {
    const cell = Object.assign(add(head, "th", heading.kind === "state" ? "" : heading.kind), { scope: "col" }), button = add(cell, "button");
    button.title = heading.title + (heading.better ? `: ${heading.better} is better` : "");
    button.onclick = () => change(() => {
      const isDescending = view.sort.key === heading.key ? !view.sort.is_descending : heading.better === "higher";
      view.sort = { key: heading.key, is_descending: isDescending };
    });
  }
  runs.forEach((run) => rows.set(run, buildRow(body, run)));
  body.onkeydown = moveFocus;
  body.onpointerleave = () => highlight(null);
  body.addEventListener("focusout", () => highlight(null));
  byId("filter").value = view.filter;
  byId("filter").oninput = (event) => change(() => (view.filter = event.target.value));
  const counts = { all: Infinity, first: COLOURS.length, none: 0 };
  for (const id in counts) byId(id).onclick = () => change(() => (view.chosen = listed.slice(0, counts[id]).map((run) => run.key)));
  for (const id of ["last", "best"]) byId(id).onclick = () => change(() => (view.values = id));
  byId("first").textContent = `First ${COLOURS.length}`;
  byId("first").hidden = runs.length <= COLOURS.length;
  byId("comparison").hidden = false;
  listeners.change.push(updateTable);
  listeners.highlight.push(() => rows.forEach(({ row }, run) => row.classList.toggle("highlighted", run === highlighted)));
}

function buildRow(body, run) {
  const row = add(body, "tr"), first = add(Object.assign(add(row, "th"), { scope: "row" }), "div");
  const box = Object.assign(add(first, "input"), { type: "checkbox" });
  const name = Object.assign(add(first, hasAllCards ? "span" : "button", "name", run.cells.job[0]), { title: run.id });
  box.setAttribute("aria-label", `Draw ${run.id}`);
  box.onchange = () => change(() => choose(run, box.checked));
  if (!hasAllCards) name.onclick = () => change(() => (view.opened = view.opened === run.key ? null : run.key));
  row.onpointerenter = () => highlight(run);
  row.onclick = (event) => event.target.closest("input, button") || String(getSelection()) || box.click();
  row.addEventListener("focusin", (event) => { setTabStop(run); if (event.target.matches(":focus-visible")) highlight(run); });
  const cells = data.headings.slice(1).map((heading) => add(row, "td", heading.kind === "state" ? "state " + run.state : heading.kind));
  return { row, box, name, cells };
}

// Every word must fit: `lr=0.1`, `loss<0.5`, or a part of any cell.
function isListed(run) {
  return view.filter.toLowerCase().split(/\s+/).filter(Boolean).every((word) => {
    const [, title, sign, wanted] = word.match(/^(.+?)(<=|>=|!=|[=<>])(.*)$/) || [];
    const heading = data.headings.find((each) => each.title.toLowerCase() === title);
    if (!heading) return data.headings.some((each) => cellOf(run, each.key)[0].toLowerCase().includes(word));
    const [text, number] = cellOf(run, heading.key), difference = number === null ? NaN : number - Number(wanted);
    const isSame = difference === 0 || text.toLowerCase() === wanted;
    return !wanted || { "=": isSame, "!=": !isSame, "<": difference < 0, "<=": difference <= 0, ">": difference > 0, ">=": difference >= 0 }[sign];
  });
}

function updateTable() {
  const wanted = JSON.stringify([view.sort, view.filter, view.values]);
  if (wanted !== arrangement) arrangeRows();  // moving a row would take the focus from it
  arrangement = wanted;
  rows.forEach(({ row, box, name }, run) => {
    box.checked = Boolean(run.colour);
    tinted(row, run.colour ?? "");
    if (!hasAllCards) name.setAttribute("aria-expanded", view.opened === run.key);
  });
  for (const id of ["last", "best"]) pressed(byId(id), view.values === id);
  const drawn = runs.filter((run) => run.colour).length;
  byId("count").textContent = `${drawn} of ${runs.length} drawn` + (view.filter.trim() ? `; ${listed.length} in the filter` : "");
}

function arrangeRows() {
  const { key, is_descending } = view.sort, direction = is_descending ? -1 : 1;
  listed = runs.filter(isListed).sort((one, other) => compareCells(cellOf(one, key), cellOf(other, key), direction));
  for (const run of listed) {
    rows.get(run).cells.forEach((cell, at) => (cell.title = cell.textContent = cellOf(run, data.headings[at + 1].key)[0]));
  }
  byId("table").tBodies[0].replaceChildren(...listed.map((run) => rows.get(run).row));
  [...byId("table").tHead.rows[0].cells].forEach((cell, at) => {
    cell.firstChild.textContent = (view.values === "best" && data.headings[at].better ? "best " : "") + data.headings[at].title;
    cell.setAttribute("aria-sort", data.headings[at].key !== key ? "none" : is_descending ? "descending" : "ascending");
  });
  byId("table").parentNode.scrollTop = 0;
  setTabStop(listed[0]);
}

// Tab stops at one row only, and the arrows go to the others.
function setTabStop(current) {
  rows.forEach(({ box, name }, run) => [box, ...(hasAllCards ? [] : [name])].forEach((each) => (each.tabIndex = run === current ? 0 : -1)));
}

function moveFocus(event) {
  const stride = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
  if (!stride) return;
  event.preventDefault();
  const place = Math.max(0, Math.min(listed.length - 1, event.target.closest("tr").sectionRowIndex + stride));
  rows.get(listed[place])[event.target.type === "checkbox" ? "box" : "name"].focus();
}

// Only the table scrolls: the chart that was clicked stays under the pointer.
function revealRow(run) {
  const row = rows.get(run)?.row, frame = byId("table").parentNode;
  if (row?.isConnected) frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
}
