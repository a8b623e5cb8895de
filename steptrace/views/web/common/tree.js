// The table of layers, which folds.
/** @import { Layer } from "steptrace/payload" */
/** @import { Child } from "steptrace/common/dom.js" */
/** @import { Store } from "steptrace/common/store.js" */
/** @import { Column } from "steptrace/common/tables.js" */
import { element, link } from "steptrace/common/dom.js";
import { cells, classOf, FIRST_ROWS, grid } from "steptrace/common/tables.js";
import { atLeast, bytes, duration, quantity, whole } from "steptrace/common/units.js";

/** @type {{title: string, of: (layer: Layer) => number | null, format: (value: number, layer: Layer) => string}[]} */
export const LAYER_FIGURES = [
  { title: "Forward", of: (layer) => layer.forward_us, format: duration },
  { title: "Backward", of: (layer) => layer.backward_us, format: duration },
  { title: "Update", of: (layer) => layer.update_us, format: duration },
  { title: "Params", of: (layer) => layer.params, format: quantity },
  {
    title: "FLOPs",
    of: (layer) => layer.float_ops,
    format: (value, layer) => atLeast(layer.unknown_ops, quantity(value)),
  },
  { title: "Allocated", of: (layer) => layer.bytes, format: bytes },
];

/** @param {string} name */
export const outerLayers = (name) => name.split("/").map((_, depth, parts) => parts.slice(0, depth).join("/"));

/**
 * The state's `folds` has a line for each node that the reader has touched: "-" if folded, "+" if unfolded, or "*" if
 * even its smallest children are shown, and then its name.
 * @template {{name: string, children: Branch[]}} Branch
 * @param {Store} store
 * @param {Column<Branch>[]} columns
 * @param {Branch} root
 * @param {{open: Set<string>, wanted?: string, label?: (name: string, text: string) => Child}} options
 */
export function treeTable(store, columns, root, { open, wanted = "", label = (_, text) => text }) {
  const folds = new Map(
    store
      .get("folds")
      .split("\n")
      .filter(Boolean)
      .map((line) => [line.slice(1), line[0]]),
  );
  const setter = (/** @type {Branch} */ node, /** @type {string} */ sign) => () =>
    store.adjust({ folds: [...folds.set(node.name, sign)].map(([name, own]) => own + name).join("\n") });
  /** @type {(node: Branch, depth: number, prefix: string) => HTMLElement[]} */
  const linesOf = (node, depth, prefix) => {
    const isOpen = folds.has(node.name) ? folds.get(node.name) !== "-" : open.has(node.name);
    const text = node.name.slice(prefix.length) || "(all ops)";
    const toggle = element(
      "button",
      {
        className: "fold",
        disabled: !node.children.length,
        ariaLabel: `${isOpen ? "Fold" : "Unfold"} ${text}`,
        onclick: setter(node, isOpen ? "-" : "+"),
        dataset: { key: `fold:${node.name}` },
      },
      node.children.length > 0 && (isOpen ? "\u25BE" : "\u25B8"),
    );
    const title = element(
      "td",
      { className: "name", style: `padding-left:${depth * 14}px` },
      toggle,
      node.name ? label(node.name, text) : text,
    );
    const line = element("tr", { dataset: { layer: node.name } }, title, ...cells(columns, node));
    if (!isOpen) return [line];
    const needed = node.children.findLastIndex((child) => open.has(child.name) || child.name === wanted) + 1;
    const shown =
      folds.get(node.name) === "*" ? node.children : node.children.slice(0, Math.max(2 * FIRST_ROWS, needed));
    const lines = [line, ...shown.flatMap((child) => linesOf(child, depth + 1, node.name && `${node.name}/`))];
    if (shown.length === node.children.length) return lines;
    const more = link(`${whole(node.children.length - shown.length)} smaller ones`, setter(node, "*"));
    const style = `padding-left:${depth * 14 + 34}px`;
    return [...lines, element("tr", {}, element("td", { colSpan: columns.length + 1, style }, more))];
  };
  const heads = columns.map((column) => element("th", { className: classOf(column), scope: "col" }, column.title));
  return grid([element("th", { scope: "col" }, "Layer"), ...heads], linesOf(root, 0, ""));
}
