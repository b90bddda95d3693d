// What each run used and what to change. Of many runs, only the opened one has a card, and their advice is said once.
const hasAllCards = runs.length <= 3;

function addAdvice(card, { finding, remedy }) {
  const paragraph = add(card, "p", "advice");
  add(paragraph, "strong", "", finding);
  paragraph.append(" " + remedy);
}

function showCard(run) {
  const card = tinted(add(byId("runs"), "div", "card run"), run.colour ?? "var(--faint)");
  add(add(card, "h3", "", run.id), "span", "state " + run.state, run.state);
  add(card, "p", "faint", [run.id.startsWith(run.name) ? "" : run.name, run.where].filter(Boolean).join(" \u00b7 "));
  const meters = add(card, "div", "meters");
  for (const meter of run.meters) {
    add(meters, "span", "faint", meter.name);
    const bar = add(meters, "div", meter.share === null ? "" : "bar");
    add(bar, "div").style.width = Math.min(100, 100 * meter.share) + "%";
    add(meters, "span", "", meter.text);
  }
  const facts = run.facts.length && add(card, "dl");
  for (const [name, text] of run.facts) {
    add(facts, "dt", "faint", name);
    add(facts, "dd", "", text);
  }
  if (run.summary) add(card, "p", run.is_good ? "good" : "faint", run.summary);
  for (const notice of run.notices) add(card, "p", "faint", notice);
  for (const advice of run.advice) addAdvice(card, advice);
  add(card, "code", "", run.submit || run.command);
}

function showSweepAdvice(sweep) {
  const card = add(byId("advice"), "details", "card");
  const count = sweep.advice.length;
  add(card, "summary", "", `${sweep.headline} ${count || "No"} suggestion${count === 1 ? "" : "s"}.`);
  for (const advice of sweep.advice) addAdvice(card, advice);
  for (const note of sweep.notes) add(card, "p", "faint", note);
  if (sweep.submit) add(card, "code", "", sweep.submit);
}

function buildCards() {
  let shown;
  data.sweeps.forEach(showSweepAdvice);
  listeners.change.push(() => {
    const wanted = runs.filter((run) => hasAllCards || run.key === view.opened), looks = String(wanted.map((run) => run.key + run.colour));
    if (looks === shown) return;
    shown = looks;
    byId("runs").replaceChildren();
    wanted.forEach(showCard);
  });
}
