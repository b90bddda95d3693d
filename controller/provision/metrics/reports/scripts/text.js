// Elements and numbers as text. Nothing on the page is ever parsed as markup.
const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);
const pressed = (element, isOn) => element.setAttribute("aria-pressed", isOn);

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function tinted(element, colour) {
  element.style.setProperty("--own", colour);
  return element;
}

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
