// The flame graph, by layers or by the user's call stacks.
/** @import { Subject } from "steptrace/payload" */
/** @import { Ops } from "steptrace/report/ops.js" */
/** @import { Page } from "steptrace/report/page.js" */
import { pastel } from "steptrace/common/colours.js";
import { byId, control, element, fill } from "steptrace/common/dom.js";
import { largestFirst } from "steptrace/common/numbers.js";
import { withTip } from "steptrace/common/tip.js";
import { duration, endOf } from "steptrace/common/units.js";
import { NO_SELECTION } from "steptrace/report/page.js";

/** @typedef {{subject: Subject, name: string, micros: number, code?: string, children: Map<string, Flame>}} Flame */

const ROW = 22;
const MOST_OPS = 50000;
const LEAST_PERCENT = 0.15;
const OP_COLOUR = "#f3d9a9";

/** @type {(subject: Subject, name: string, micros?: number) => Flame} */
const flame = (subject, name, micros = 0) => ({ subject, name, micros, children: new Map() });

/** @param {Ops} ops */
const computing = (ops) =>
  ops.data.order.slice(0, MOST_OPS).filter((op) => ops.kindOf(op) === "compute" && ops.data.micros[op] > 0);

/** @param {Ops} ops */
function ofLayers(ops) {
  const nodes = new Map(ops.layers.map((layer) => [layer.name, flame("layer", layer.name, layer.micros)]));
  for (const { name, children } of ops.layers) {
    for (const child of children)
      nodes.get(name)?.children.set(child.name, nodes.get(child.name) ?? flame("layer", child.name));
  }
  for (const op of computing(ops).filter((each) => ops.layerOf(each)))
    nodes
      .get(ops.layerOf(op)?.name ?? "")
      ?.children.set(`op:${op}`, flame("op", ops.data.names[op], ops.data.micros[op]));
  return nodes.get("") ?? flame("layer", "");
}

/**
 * Ops that ran at once share that time here, so that a line has the figure that it has everywhere else.
 * @param {Ops} ops
 */
function ofLines(ops) {
  const root = flame("line", "");
  for (const op of computing(ops)) {
    const [micros, own, stack] = [ops.data.shared_us?.[op] ?? ops.data.micros[op], ops.placeOf(op), ops.stackOf(op)];
    const callers = stack.slice(0, stack.findLastIndex((frame) => frame.place === own) + 1);
    let node = root;
    root.micros += micros;
    for (const { place, text } of callers.length || !own ? callers : [{ place: own, text: "" }]) {
      const child = node.children.get(place) ?? { ...flame("line", place), code: text };
      node.children.set(place, child);
      child.micros += micros;
      node = child;
    }
    node.children.set(`op:${op}`, flame("op", ops.data.names[op], micros));
  }
  return root;
}

/**
 * The state's `flameAt` has the names that lead from the root to the node that fills the width.
 * @param {Page} page
 * @param {Flame} root
 */
function draw({ store }, root) {
  const host = byId("flame");
  const [path, pixels] = [[root], host.clientWidth];
  for (const name of store.get("flameAt").split("\n"))
    path.push(...[path[path.length - 1].children.get(name) ?? []].flat());
  const focus = path[path.length - 1];
  /** @type {HTMLElement[]} */
  const blocks = [];
  let rows = 0;
  /** @type {(node: Flame, trail: string[], left: number, width: number) => void} */
  const place = (node, trail, left, width) => {
    const { subject, name, micros } = node;
    const [depth, label, room] = [trail.length, name || "all ops", Math.floor(((width / 100) * pixels - 8) / 7.3)];
    const block = element(
      "button",
      {
        className: "block",
        style: `left:${left}%;width:${width}%;top:${depth * ROW}px;background:${subject === "op" ? OP_COLOUR : pastel(name)}`,
        tabIndex: room > 3 ? 0 : -1,
        ariaLabel: `${label}: ${duration(micros)}`,
        dataset: { subject, key: `${subject}:${name}` },
        onclick: () =>
          store.go({ ...NO_SELECTION, [subject]: name, ...(subject !== "op" && { flameAt: trail.join("\n") }) }),
      },
      room > 3 && endOf(label, room),
    );
    block.classList.toggle("chosen", name !== "" && subject !== "type" && store.get(subject) === name);
    blocks.push(
      withTip(
        block,
        `${label}\n${duration(micros)} (${((100 * micros) / root.micros).toFixed(1)}%)\n${node.code ?? ""}`,
      ),
    );
    rows = Math.max(rows, depth + 1);
    const next = path[depth] === node ? path[depth + 1] : undefined;
    if (next) return place(next, [...trail, next.name], 0, 100);
    let start = left;
    for (const child of largestFirst([...node.children.values()], (each) => each.micros)) {
      const percent = (100 * child.micros) / (focus.micros || 1);
      if (percent < LEAST_PERCENT) break;
      place(child, [...trail, child.name], start, percent);
      start += percent;
    }
  };
  place(root, [], 0, 100);
  host.style.height = `${rows * ROW}px`;
  fill(host, blocks);
}

/** @param {Page} page */
export function addFlame(page) {
  const menu = control("flame-kind", HTMLSelectElement);
  /** @type {Flame | undefined} */
  let root;
  let width = 0;
  const redraw = () => {
    width = byId("flame").clientWidth;
    if (root) draw(page, root);
  };
  menu.onchange = () => page.store.go({ flame: menu.value, flameAt: "" });
  page.store.watch(["step", "flame"], () => {
    const { ops } = page;
    const isByLines = Boolean(ops?.data.lines) && page.store.get("flame") === "lines";
    root = ops && ops.layers[0]?.micros > 0 ? (isByLines ? ofLines : ofLayers)(ops) : undefined;
    byId("flame-section").hidden = !root;
    fill(menu, [new Option("Layers", ""), ops?.data.lines && new Option("Source lines", "lines", false, isByLines)]);
  });
  page.store.watch(["step", "flame", "flameAt"], redraw);
  new ResizeObserver(() => width !== byId("flame").clientWidth && requestAnimationFrame(redraw)).observe(byId("flame"));
}
