// Helpers that the rest of the page shares. Names from a trace only ever reach the page as text nodes.
const $ = (id) => document.getElementById(id);
const KIND_COLOURS = { compute: "#2f6fd0", input: "#d98a1f", transfer: "#8a56c9", overhead: "#7b8794" };
const PART_COLOURS = {
  ...KIND_COLOURS, python: "#c9506f", feed: "#1f9d7a", fetch: "#5bbfa5", graph_change: "#b5472a", other_run: "#6aa2e8",
  hook: "#d977b0", checkpoint: "#8c6d31", summary: "#b3a626", evaluation: "#2a8fa3", unexplained: "#c5ceda",
};
const MEMORY_COLOURS = {
  variables: "#2f6fd0", optimizer: "#6aa2e8", input: "#d98a1f", activations: "#1f9d7a", gradients: "#c9506f", temporaries: "#aab4c0",
};
const SERIES = ["#2f6fd0", "#1f9d7a", "#8a56c9", "#d98a1f", "#c9506f", "#5f6b7a"];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function scaled(value, units) {
  let unit = 0;
  while (Math.abs(value) >= 999.5 && unit < units.length - 1) {
    value /= 1000;
    unit++;
  }
  return Number(value.toPrecision(3)) + units[unit];
}
const duration = (micros) => scaled(micros, [" \u00b5s", " ms", " s"]);
const bytes = (count) => scaled(count, [" B", " kB", " MB", " GB", " TB"]);
const quantity = (count) => scaled(count, ["", "k", "M", "G", "T", "P"]);

function ticks(low, high, wanted) {
  const rough = (high - low) / wanted || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const found = [];
  for (let index = Math.ceil(low / step); index * step <= high; index++) found.push(index * step);
  return found;
}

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

function legend(entries) {
  const item = ([label, colour]) => element("span", {}, element("i", { style: `background:${colour}` }), label);
  return element("div", { className: "legend" }, ...entries.map(item));
}

function sortableTable({ headings, rows, sort_keys: keys }) {
  const classes = headings.map((heading) => (heading.startsWith(">") ? "number" : ""));
  const lines = rows.map((row) => element("tr", {}, ...row.map((cell, at) => element("td", { className: classes[at] }, cell))));
  const body = element("tbody", {}, ...lines);
  const heads = headings.map((heading, at) => element("th", { className: classes[at], tabIndex: 0 }, heading.replace(/^>/, "")));
  heads.forEach((head, at) => {
    head.onclick = () => {
      const descending = head.ariaSort ? head.ariaSort === "ascending" : Boolean(classes[at]);
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const key = (line) => keys[line][at] ?? (classes[at] ? -Infinity : "");
      const order = lines.map((_, line) => line);
      order.sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (descending ? -1 : 1));
      body.append(...order.map((line) => lines[line]));
    };
    head.onkeydown = (event) => event.key === "Enter" && head.click();
  });
  return element("div", { className: "grid" }, element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body));
}

function fillBlocks(id, blocks = []) {
  $(id).replaceChildren(...blocks.map((block) => (block.headings ? sortableTable(block) : element("p", { className: block.style }, block.text))));
  return blocks.length > 0;
}
