// The tree of a step's layers.
/** @import { Layer } from "steptrace/payload" */
/** @import { Column } from "steptrace/common/tables.js" */
/** @import { Ops } from "steptrace/report/ops.js" */
/** @import { Page } from "steptrace/report/page.js" */
import { bar } from "steptrace/common/bars.js";
import { fillSection, linkTo } from "steptrace/common/dom.js";
import { largestFirst, sum } from "steptrace/common/numbers.js";
import { figures } from "steptrace/common/tables.js";
import { LAYER_FIGURES, outerLayers, treeTable } from "steptrace/common/tree.js";
import { duration, share } from "steptrace/common/units.js";

const PHASE_COLOURS = ["#2f6fd0", "#c9506f", "#1f9d7a"]; // Of the first three figures.
const OWN_OPS = "(ops in no inner layer)";
const ADDED = /** @type {const} */ ([
  "micros",
  "forward_us",
  "backward_us",
  "update_us",
  "params",
  "float_ops",
  "unknown_ops",
  "bytes",
]);
const LARGE_SHARE = 0.3; // A layer with this much of the step starts unfolded.

/**
 * With a row for a layer's own ops wherever they matter, so that its children add up to it.
 * @param {Layer} layer
 * @param {number} leastUs
 * @returns {Layer}
 */
function withOwnOps(layer, leastUs) {
  const children = layer.children.map((child) => withOwnOps(child, leastUs));
  const own = { ...layer, name: layer.name ? `${layer.name}/${OWN_OPS}` : OWN_OPS, children: [] };
  for (const figure of ADDED)
    own[figure] = Math.max((layer[figure] ?? 0) - sum(children.map((each) => each[figure] ?? 0)), 0);
  const all = children.length && own.micros >= leastUs ? [...children, own] : children;
  return { ...layer, children: largestFirst(all, (each) => each.micros) };
}

/**
 * @param {Page} page
 * @param {Ops} ops
 */
function layerTable(page, ops) {
  const [root] = ops.layers;
  const wanted = page.store.get("layer") || ops.layerOf(ops.find(page.store.get("op")))?.name || "";
  const large = ops.layers.filter((layer) => layer.micros > LARGE_SHARE * root.micros).map((layer) => layer.name);
  const phases = (/** @type {Layer} */ layer) =>
    PHASE_COLOURS.map((colour, at) => {
      const us = LAYER_FIGURES[at].of(layer) ?? 0;
      return { label: `${LAYER_FIGURES[at].title} ${duration(us)}`, us, colour };
    });
  /** @type {Column<Layer>[]} */
  const columns = [
    { title: "", className: "graphic optional", key: () => "", cell: (layer) => bar(phases(layer), root.micros) },
    figures("Time", (layer) => layer.micros, duration),
    figures(
      "Share",
      (layer) => layer.micros,
      (micros) => share(micros, root.micros),
    ),
    ...LAYER_FIGURES.filter(({ of }) => of(root)).map(({ title, of, format }) => figures(title, of, format, "detail")),
  ];
  const open = new Set([...large, ...outerLayers(wanted)]);
  return treeTable(page.store, columns, withOwnOps(root, root.micros / 100), {
    open,
    wanted,
    label: (name, text) => (text === OWN_OPS ? text : linkTo("layer", name, text)),
  });
}

/** @param {Page} page */
export function addLayers(page) {
  page.store.watch(["step", "op", "layer", "folds"], () => {
    const { ops } = page;
    fillSection("layers", [ops && ops.layers.length > 1 && ops.layers[0].micros > 0 && layerTable(page, ops)]);
  });
}
