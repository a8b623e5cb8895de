// Helpers that every page shares. Names from a trace only ever reach a page as text nodes.
const $ = (id) => document.getElementById(id);
const PART_COLOURS = {
  compute: "#2f6fd0", input: "#d98a1f", transfer: "#8a56c9", overhead: "#7b8794", python: "#c9506f", feed: "#1f9d7a",
  fetch: "#5bbfa5", graph_change: "#b5472a", other_run: "#6aa2e8", hook: "#d977b0", checkpoint: "#8c6d31",
  summary: "#b3a626", evaluation: "#2a8fa3", unexplained: "#c5ceda",
};
const SERIES = ["#2f6fd0", "#1f9d7a", "#d98a1f", "#8a56c9", "#c9506f", "#6aa2e8", "#8c6d31", "#5bbfa5", "#d977b0",
  "#b3a626", "#2a8fa3", "#b5472a", "#b79be0", "#44546a"];
const PHASE_COLOURS = { forward_us: "#2f6fd0", backward_us: "#c9506f", update_us: "#1f9d7a" };
const pageData = JSON.parse($("data").textContent);

// Replaces each reference to packed numbers among an object's fields with the typed array itself.
function unpack(object) {
  for (const [key, value] of Object.entries(object)) {
    if (value?.packed === undefined) continue;
    const text = $(`packed-${value.packed}`).textContent;
    const raw = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    object[key] = new window[`${value.kind}Array`](raw.buffer);
  }
  return object;
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}
const note = (text) => element("p", { className: "note" }, text);
// A long name breaks after its slashes.
const breakable = (text) => text.split(/(?<=\/)/).flatMap((part) => [part, element("wbr")]);
const link = (text, onclick) => element("button", { className: "link", onclick }, ...breakable(text));

function fill(id, children) {
  $(id).replaceChildren(...children.filter(Boolean));
  return $(id).childNodes.length > 0;
}

// As Python's "%.3g" does, it rounds an exact half to the even digit, so that a figure reads the same everywhere.
function threeDigits(value) {
  const [digits, exponent] = Math.abs(value).toExponential(20).replace(".", "").split("e");
  const roundsDown = /^\d\d[02468]50*$/.test(digits);
  return roundsDown ? Math.sign(value) * Number(`${digits.slice(0, 3)}e${exponent - 2}`) : Number(value.toPrecision(3));
}

function scaled(value, units) {
  let unit = 0;
  while (Math.abs(value) >= 999.5 && unit < units.length - 1) {
    value /= 1000;
    unit++;
  }
  return (Math.abs(value) < 999.5 ? threeDigits(value) : whole(Math.round(value))) + units[unit];
}
const whole = (number) => number.toLocaleString("en");
const duration = (micros) => scaled(micros, [" \u00b5s", " ms", " s"]);
const bytes = (count) => scaled(count, [" B", " kB", " MB", " GB", " TB"]);
const quantity = (count) => scaled(count, ["", "k", "M", "G", "T", "P"]);
const share = (part, all) => `${Math.round((100 * part) / (all || 1))}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const endOf = (name, room) => (name.length > room ? "\u2026" + name.slice(name.length - Math.max(room - 1, 0)) : name);

function pastel(text) {
  let hash = 7;
  for (const character of text) hash = (hash * 31 + character.codePointAt(0)) % 9973;
  return `hsl(${130 + (hash % 90)} 55% ${66 + (hash % 3) * 6}%)`;
}

function showTip(event, text) {
  const tip = $("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
}

function withTip(target, text) {
  target.addEventListener("mousemove", (event) => showTip(event, text));
  target.addEventListener("mouseleave", (event) => showTip(event, ""));
  return target;
}

// From pairs of a label, which may be an element, and a colour.
function legend(entries) {
  const item = ([label, colour]) => element("span", {}, element("i", { style: `background:${colour}` }), label);
  return element("div", { className: "legend" }, ...entries.map(item));
}

// From triples of a label, a size and a colour. It is as long as their sum is of `all`.
function bar(parts, all = sum(parts.map((part) => part[1]))) {
  const piece = ([label, size, colour]) =>
    withTip(element("div", { style: `width:${(100 * size) / (all || 1)}%;background:${colour}` }), label);
  return element("div", { className: "stack" }, ...parts.map(piece));
}

function barWithLegend(parts, all) {
  const total = sum(parts.map((part) => part[1]));
  const labelled = parts.map(([name, micros, colour]) => [`${name} ${duration(micros)} (${share(micros, total)})`, micros, colour]);
  return [bar(labelled, all), legend(labelled.map(([label, , colour]) => [label, colour]))];
}
