// Sets two runs side by side.
/** @import { Comparison, Judged, LayerPair, PartPair, TimePair } from "steptrace/payload" */
/** @import { Pair } from "steptrace/common/changes.js" */
/** @import { Column } from "steptrace/common/tables.js" */
import { barByKind } from "steptrace/common/bars.js";
import { changeColumns } from "steptrace/common/changes.js";
import { byId, control, element, fill, fillSection, note } from "steptrace/common/dom.js";
import { sum } from "steptrace/common/numbers.js";
import { readPayload } from "steptrace/common/payload.js";
import { Store } from "steptrace/common/store.js";
import { blockElements, table } from "steptrace/common/tables.js";
import { LAYER_FIGURES, outerLayers, treeTable } from "steptrace/common/tree.js";
import { duration } from "steptrace/common/units.js";

const data = /** @type {Comparison} */ (readPayload());
const store = new Store();
const search = control("search", HTMLInputElement);

/**
 * @template {{name: string}} Row
 * @param {(row: Row) => Pair} pairOf
 * @param {Judged[]} judged
 * @returns {Column<Row>[]}
 */
function judgedColumns(pairOf, judged) {
  const byName = new Map(judged.map((each) => [each.name, each]));
  return [
    ...changeColumns(pairOf, (row) => byName.get(row.name)?.direction ?? ""),
    { title: "Judged", className: "short", key: (row) => byName.get(row.name)?.text },
  ];
}

function loopBars() {
  const sides = [
    { title: "Before", parts: data.parts.map((part) => ({ ...part, us: part.before_us })) },
    { title: "After", parts: data.parts.map((part) => ({ ...part, us: part.after_us })) },
  ];
  const totals = sides.map(({ parts }) => sum(parts.map((part) => part.us)));
  return sides.flatMap(({ title, parts }, side) => [
    element("h3", {}, `${title}: ${duration(totals[side])} a step`),
    ...barByKind(parts, Math.max(...totals)),
  ]);
}

function showTables() {
  /** @type {Column<PartPair>[]} */
  const parts = [
    { title: "Part", className: "short detail", key: (part) => part.label },
    { title: "What", className: "name", key: (part) => part.name },
    ...changeColumns((/** @type {PartPair} */ part) => part),
    { title: "Line", className: "short", key: (part) => part.source },
  ];
  /** @type {Column<TimePair>[]} */
  const types = [
    { title: "Op type", className: "name", key: (type) => type.name },
    ...judgedColumns((/** @type {TimePair} */ type) => type, data.judged_types),
  ];
  fill("bars", [...(data.parts.length ? loopBars() : []), ...blockElements(store, "warnings", data.warnings)]);
  fillSection("job", blockElements(store, "job", data.job));
  fillSection("differences", blockElements(store, "differences", data.differences));
  fillSection("parts", [data.parts.length > 0 && table(store, "parts", parts, data.parts)]);
  fillSection("types", [data.op_types.length > 0 && table(store, "types", types, data.op_types)]);
}

/** @param {LayerPair} root */
function layerTable(root) {
  const known = LAYER_FIGURES.filter(({ of }) => [root.before, root.after].some((side) => side && of(side)));
  /** @type {Column<LayerPair>[]} */
  const figures = known.map(({ title, of, format }) => ({
    title,
    isNumber: true,
    className: "pairs",
    key: ({ before, after }) => {
      const texts = [before, after].map((side) => (side ? format(of(side) ?? 0, side) : "none").replace(" ", "\u00a0"));
      return [...new Set(texts)].join("\u00a0\u2192 ");
    },
  }));
  /** @type {(pair: LayerPair) => Pair} */
  const times = ({ before, after }) => ({ before_us: before?.micros ?? null, after_us: after?.micros ?? null });
  const open = new Set(["", ...data.judged_layers.flatMap((each) => outerLayers(each.name))]);
  return treeTable(store, [...judgedColumns(times, data.judged_layers), ...figures], root, { open });
}

function showOps() {
  search.value = store.get("q");
  const query = search.value.trim().toLowerCase();
  const rows = data.ops.filter((op) => op.name.toLowerCase().includes(query));
  /** @type {Column<TimePair>[]} */
  const columns = [
    { title: "Op", className: "name", key: (op) => op.name },
    ...changeColumns((/** @type {TimePair} */ op) => op),
  ];
  fillSection("ops", [data.ops.length > 0 && (rows.length ? table(store, "ops", columns, rows) : note("None."))]);
}

document.title = `${data.title} \u00b7 steptrace`;
byId("title").textContent = data.title;
byId("runs").textContent = data.runs;
byId("headline").textContent = data.headline;
search.oninput = () => store.adjust({ q: search.value });
store.watch([], showTables);
store.watch(["folds"], () => fillSection("layers", [data.layers && layerTable(data.layers)]));
store.watch(["q"], showOps);
store.drawAll();
