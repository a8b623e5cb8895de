// What the details panel says of an op, a layer, a line or a kernel.
/** @import { View } from "steptrace/payload" */
/** @import { Child } from "steptrace/common/dom.js" */
/** @import { Ops } from "steptrace/report/ops.js" */
/** @import { Page, Selected } from "steptrace/report/page.js" */
import { element, fill, link, linkTo, note } from "steptrace/common/dom.js";
import { sum } from "steptrace/common/numbers.js";
import { MORE_ROWS } from "steptrace/common/tables.js";
import { LAYER_FIGURES, outerLayers } from "steptrace/common/tree.js";
import { atLeast, bytes, duration, quantity, share, whole } from "steptrace/common/units.js";
import { times } from "steptrace/report/lines.js";
import { stackElement } from "steptrace/report/sources.js";

const FIRST_LINKS = 30;

/** @param {string[]} shapes */
export const shapeList = (shapes) =>
  shapes.length > 0 &&
  element(
    "span",
    {},
    ...shapes.flatMap((shape, at) => [at ? " " : "", element("code", { className: "shape" }, shape)]),
  );

/** @param {[string, Child | 0][]} pairs */
function facts(pairs) {
  return element(
    "dl",
    {},
    ...pairs.flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : [])),
  );
}

/**
 * @template Item
 * @param {string} id
 * @param {string} title
 * @param {Item[]} items
 * @param {(item: Item, at: number) => Child[]} content
 */
function list(id, title, items, content) {
  const host = element("div", { id });
  const show = (/** @type {number} */ count) => {
    const lines = items.slice(0, count).map((item, at) => element("li", {}, ...content(item, at)));
    const more = items.length > count && link(`${whole(items.length - count)} more`, () => show(count + MORE_ROWS), id);
    fill(host, [element("h3", {}, title), element("ul", {}, ...lines), more]);
  };
  show(FIRST_LINKS);
  return items.length > 0 && host;
}

/** @param {string} text */
const aside = (text) => element("span", { className: "note" }, ` ${text}`);

/** @type {(ops: Ops, op: number, us?: number) => Child[]} */
const timedLink = ({ data }, op, us = data.micros[op]) => [linkTo("op", data.names[op]), aside(duration(us))];

/** @type {(ops: Ops, selected: Selected) => Child} */
const costliest = (ops, selected) =>
  list("members", "Its costliest ops", ops.members(selected), (op) => timedLink(ops, op));

/** @type {(us: number, bound: {bound_us: number | null, limit: string | null}) => [string, Child]} */
const boundFact = (us, { bound_us, limit }) => [
  "Bound",
  bound_us ? `${duration(bound_us)} for ${limit}, and it takes ${times(us / bound_us)} that` : "",
];

/** @type {(ops: Ops, name: string) => Child[]} */
function ofOp(ops, name) {
  const { data } = ops;
  const op = ops.find(name);
  const [other, stack] = [ops.others.get(op), ops.stackOf(op)];
  const source = stack.length ? [element("h3", {}, "Made by"), stackElement(stack, ops.placeOf(op))] : [];
  if (other)
    return [
      facts([
        ["What", other.what],
        ...other.facts.map((each) => /** @type {[string, string]} */ ([each.name, each.value])),
      ]),
      ...source,
    ];
  if (!data.count[op]) return [note("The step that is shown has nothing of that name."), ...source];
  const [micros, count, layer, flops] = [
    data.micros[op],
    data.count[op],
    ops.layerOf(op)?.name,
    data.work?.float_ops[op],
  ];
  const kernels = data.kernels.filter((each) => each.ops.includes(op));
  const rate = flops && micros && !data.work?.is_at_least[op] ? `, at ${quantity((flops / micros) * 1e6)} FLOP/s` : "";
  const asWritten = data.are_inputs_as_written ? ", in the graph as written" : "";
  return [
    facts([
      ["Type", ops.typeOf(op)],
      ["Fused from", ops.fusions.get(op)?.join(", ")],
      ["Device", data.devices[data.device[op]]],
      ["Layer", layer && linkTo("layer", layer)],
      ["Line", ops.placeOf(op) && linkTo("line", ops.placeOf(op))],
      ["Phase", data.phases[data.phase[op]]],
      [
        "Time",
        ops.kindOf(op) === "call"
          ? "that of the ops inside it"
          : duration(micros) + (count > 1 ? ` in ${whole(count)} executions` : ""),
      ],
      ["Launch", data.launch_us?.[op] ? duration(data.launch_us[op]) : ""],
      ["Input shapes", shapeList(ops.shapesOf(op, "input_shapes"))],
      ["Output shapes", shapeList(ops.shapesOf(op, "output_shapes"))],
      ["FLOPs", flops ? atLeast(data.work?.is_at_least[op], quantity(flops)) + rate : ""],
      ["Allocated", data.work?.allocated[op] ? bytes(data.work.allocated[op]) : ""],
    ]),
    ...(source.length ? source : [!data.lines && note("This trace has no source lines. A run folder has them.")]),
    list("launched", "Kernels", kernels, (each) => [
      linkTo("kernel", each.name, each.short_name),
      aside(duration(each.us[each.ops.indexOf(op)])),
    ]),
    list("inputs", `Inputs${asWritten}`, ops.inputsOf(op), (tensor) =>
      data.count[data.producer[tensor]]
        ? timedLink(ops, data.producer[tensor])
        : [data.names[tensor], aside("(fed, or folded away)")],
    ),
    list("consumers", `Consumers${asWritten}`, ops.consumersOf(op), (user) => timedLink(ops, user)),
  ];
}

/** @type {(ops: Ops, name: string) => Child[]} */
function ofLayer(ops, name) {
  const layer = ops.layers.find((each) => each.name === name);
  if (!layer) return [note("No op of this layer ran in the step that is shown.")];
  const parent = outerLayers(name).at(-1);
  const figures = LAYER_FIGURES.map(
    ({ title, of, format }) =>
      /** @type {[string, string]} */ ([title, of(layer) ? format(of(layer) ?? 0, layer) : ""]),
  );
  return [
    facts([
      ["Inside", parent && linkTo("layer", parent)],
      ["Time", `${duration(layer.micros)} (${share(layer.micros, ops.layers[0].micros)} of op time)`],
      ...figures,
      ["Bound", layer.bound_us ? `${duration(layer.bound_us)} for ${layer.limit}` : ""],
    ]),
    costliest(ops, { subject: "layer", name }),
  ];
}

/** @type {(ops: Ops, view: View, name: string) => Child[]} */
function ofTracedLine(ops, view, name) {
  const line = view.lines.find((each) => each.source === name);
  const known =
    line &&
    facts([
      ["Time", `${duration(line.us)} in ${view.label.toLowerCase()}. Ops that run at once share their time.`],
      boundFact(line.us, line),
      ["FLOPs", line.float_ops ? atLeast(line.unknown_ops, quantity(line.float_ops)) : ""],
      ["Moves", line.moved_bytes ? bytes(line.moved_bytes) : ""],
    ]);
  return [known, costliest(ops, { subject: "line", name })];
}

/** @type {(ops: Ops, name: string) => Child[]} */
function ofKernel(ops, name) {
  const kernel = ops.data.kernels.find((each) => each.name === name);
  if (!kernel) return [note("It did not run in the step that is shown.")];
  return [
    facts([["Time", duration(sum(kernel.us))]]),
    list("members", "Launched by", kernel.ops, (op, at) => timedLink(ops, op, kernel.us[at])),
    kernel.short_name !== name && element("p", {}, element("code", {}, name)),
  ];
}

/**
 * @param {Page} page
 * @param {Selected} selected
 * @returns {{title: string, content: Child[]}}
 */
export function factsOf({ ops, view, sources }, { subject, name }) {
  if (subject === "line") {
    return {
      title: name,
      content: [stackElement(sources.leadingTo(name), name), ...(ops && view ? ofTracedLine(ops, view, name) : [])],
    };
  }
  const short = subject === "kernel" ? ops?.data.kernels.find((each) => each.name === name)?.short_name : undefined;
  return {
    title: short ?? name,
    content: ops ? { op: ofOp, layer: ofLayer, kernel: ofKernel }[subject](ops, name) : [],
  };
}
