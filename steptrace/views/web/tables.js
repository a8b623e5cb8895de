// Tables and trees. A column has a `title`, a `key(row)` to sort by, and may have a `cell(row)` and be a `number`.
const FIRST_ROWS = 12, MORE_ROWS = 200;

function figureColumn(title, key, format) {
  return { title, key, number: true, cell: (row) => (key(row) ? format(key(row)) : "") };
}

const classOf = (column) => `${column.number ? "number" : ""} ${column.className ?? ""}`;

function cells(columns, row) {
  const content = (column) => (column.cell ?? column.key)(row);
  return columns.map((column) => element("td", { className: classOf(column) }, content(column)));
}

function grid(heads, body) {
  return element("div", { className: "grid" }, element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body));
}

// It says how many rows it leaves out, and sorts them all. `decorate(line, row)` may mark a line.
function sortableTable(columns, rows, { first = FIRST_ROWS, decorate = () => {} } = {}) {
  const body = element("tbody"), foot = element("p", { className: "note rows" });
  let shown = first;
  const draw = () => {
    body.replaceChildren(...Array.from(rows.slice(0, shown), (row) => {
      const line = element("tr", {}, ...cells(columns, row));
      decorate(line, row);
      return line;
    }));
    const more = link("Show more", () => { shown += MORE_ROWS; draw(); foot.querySelector("button")?.focus({ preventScroll: true }); });
    foot.replaceChildren(...(shown < rows.length ? [`Showing ${whole(shown)} of ${whole(rows.length)}. `, more] : []));
  };
  const heads = columns.map((column) => {
    const head = element("th", { className: classOf(column), scope: "col" }, element("button", {}, column.title));
    head.onclick = () => {
      const before = head.getAttribute("aria-sort"), descending = before ? before === "ascending" : Boolean(column.number);
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const keys = Array.from(rows, (row) => column.key(row) ?? (column.number ? -Infinity : "")), unsorted = rows;
      const order = keys.map((_, at) => at).sort((a, b) => ((keys[a] > keys[b]) - (keys[a] < keys[b])) * (descending ? -1 : 1));
      rows = order.map((at) => unsorted[at]);
      draw();
    };
    return head;
  });
  draw();
  return element("div", {}, grid(heads, body), foot);
}

// Lines and tables that Python has laid out. `links` gives, by heading, what a click on a cell's text does.
function blockElements(blocks = [], links = {}, first = FIRST_ROWS) {
  return blocks.map((block) => {
    if (!block.headings) return element("p", { className: block.style }, block.text);
    const columns = block.headings.map((heading, at) => ({
      title: heading.replace(/^>/, ""),
      number: heading.startsWith(">"),
      className: at && block.rows.every((row) => row[at].length < 24) ? "short" : "",
      key: (row) => block.sort_keys[row][at],
      cell: (row) => (links[heading] ? link(block.rows[row][at], () => links[heading](block.rows[row][at])) : block.rows[row][at]),
    }));
    return sortableTable(columns, block.rows.map((_, row) => row), { first });
  });
}

// A tree of nodes with a whole-path `name` and `children`. `open` holds the names of those that are unfolded.
function treeTable(columns, root, open, { choose, chosen } = {}) {
  const body = element("tbody"), limits = new Map();
  const draw = (focused) => {
    const lines = [];
    const add = (node, depth, prefix) => {
      const isOpen = open.has(node.name), label = node.name.slice(prefix.length) || "(all ops)";
      const toggle = element("button", { className: "fold", disabled: !node.children.length }, !node.children.length ? "" : isOpen ? "\u25BE" : "\u25B8");
      toggle.setAttribute("aria-label", `${isOpen ? "Fold" : "Unfold"} ${label}`);
      toggle.onclick = () => { open[isOpen ? "delete" : "add"](node.name); draw(node.name); };
      const title = element("td", { className: "name", style: `padding-left:${depth * 14}px` }, toggle, choose && node.name ? link(label, () => choose(node.name)) : label);
      const line = element("tr", { className: node.name === chosen ? "chosen" : "" }, title, ...cells(columns, node));
      line.dataset.layer = node.name;
      lines.push(line);
      const limit = limits.get(node) ?? Math.max(2 * FIRST_ROWS, node.children.findIndex((child) => open.has(child.name) || child.name === chosen) + 1);
      for (const child of isOpen ? node.children.slice(0, limit) : []) add(child, depth + 1, node.name && node.name + "/");
      if (isOpen && node.children.length > limit) {
        const more = link(`${whole(node.children.length - limit)} smaller ones`, () => { limits.set(node, limit + MORE_ROWS); draw(node.name); });
        lines.push(element("tr", {}, element("td", { colSpan: columns.length + 1, style: `padding-left:${depth * 14 + 34}px` }, more)));
      }
    };
    add(root, 0, "");
    body.replaceChildren(...lines);
    lines.find((line) => focused !== undefined && line.dataset.layer === focused)?.querySelector("button").focus({ preventScroll: true });
  };
  draw();
  const heads = [{ title: "Layer" }, ...columns].map((column) => element("th", { className: classOf(column), scope: "col" }, column.title));
  return grid(heads, body);
}

// The names to unfold at first: every node that has a large share of the whole.
function largeNodes(root, weight) {
  const open = new Set([root.name]);
  const visit = (node) => node.children.filter((child) => weight(child) > 0.3 * weight(root)).forEach((child) => { open.add(child.name); visit(child); });
  visit(root);
  return open;
}
