// The search box, and the table of the ops that match.
/** @import { Column } from "steptrace/common/tables.js" */
/** @import { Ops } from "steptrace/report/ops.js" */
/** @import { Page } from "steptrace/report/page.js" */
/** @import { Timeline } from "steptrace/report/timeline_canvas.js" */
import { byId, control, fillSection, linkTo, note } from "steptrace/common/dom.js";
import { figures, table } from "steptrace/common/tables.js";
import { atLeast, duration, quantity, whole } from "steptrace/common/units.js";
import { NO_SELECTION } from "steptrace/report/page.js";

/**
 * @param {Ops} ops
 * @returns {Column<number>[]}
 */
function columnsOf(ops) {
  const { names, count, micros, work, lines } = ops.data;
  /** @type {Column<number>[]} */
  const columns = [
    { title: "Op", className: "name", key: (op) => names[op], cell: (op) => linkTo("op", names[op]) },
    { title: "Type", className: "type", key: (op) => ops.typeOf(op) },
    figures("Count", (op) => count[op], whole, "detail"),
    { title: "Time", isNumber: true, key: (op) => micros[op], cell: (op) => duration(micros[op]) },
  ];
  if (work?.float_ops.some(Boolean)) {
    /** @type {(title: string, of: (op: number) => number, className: string) => Column<number>} */
    const counted = (title, of, className) =>
      figures(title, of, (value, op) => atLeast(work.is_at_least[op], quantity(value)), className);
    columns.push(counted("FLOPs", (op) => work.float_ops[op], "detail"));
    columns.push(counted("FLOP/s", (op) => micros[op] && (1e6 * work.float_ops[op]) / micros[op], "optional"));
  }
  if (lines)
    columns.push({
      title: "Made at",
      className: "short",
      key: (op) => ops.placeOf(op),
      cell: (op) => ops.placeOf(op) && linkTo("line", ops.placeOf(op)),
    });
  return columns;
}

/**
 * @param {Page} page
 * @param {Timeline} timeline
 */
export function addSearch(page, timeline) {
  const { store } = page;
  const box = control("search", HTMLInputElement);
  const matches = () => {
    const matching = page.ops?.matching(store.get("q"));
    return matching ? timeline.executions(matching) : [];
  };
  const next = (/** @type {number} */ direction) => {
    const found = matches();
    if (!found.length) return;
    const number =
      (((Number(store.get("match")) || Number(direction < 0)) + direction + found.length - 1) % found.length) + 1;
    store.adjust({ ...NO_SELECTION, match: String(number), op: timeline.nameOf(found[number - 1]) });
    timeline.fit(found[number - 1]);
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  box.oninput = () => store.adjust({ q: box.value, match: "" });
  box.onkeydown = (event) => {
    if (event.key === "Enter") next(event.shiftKey ? -1 : 1);
  };
  byId("next").onclick = () => next(1);
  let said = "";
  store.watch(["step", "q"], () => {
    const [{ ops }, query] = [page, store.get("q")];
    if (box.value !== query) box.value = query;
    if (!ops) return fillSection("ops", []);
    const { order, count, micros, names } = ops.data;
    const matching = ops.matching(query);
    const listed = matching ? order.filter((op) => matching[op]) : order;
    const others = [...ops.others.keys()].filter((number) => matching?.[number]);
    const total = (/** @type {ArrayLike<number>} */ column) => listed.reduce((soFar, op) => soFar + column[op], 0);
    const line = page.view?.lines.find((each) => each.source.toLowerCase() === ops.lineIn(query));
    const [ownUs, us] = [total(micros), line?.us ?? total(micros)].map(duration);
    said = matching
      ? `${whole(total(count))} found, ${us}${others.length ? `, and ${whole(others.length)} besides ops` : ""}`
      : "";
    byId("next").hidden = !(matching && listed.length + others.length && page.view?.timeline);
    byId("ops-title").textContent = matching ? `Ops that match \u201c${query.trim()}\u201d` : "Costliest ops";
    /** @type {Column<number>[]} */
    const otherColumns = [
      {
        title: "Besides ops",
        className: "name",
        key: (number) => names[number],
        cell: (number) => linkTo("op", names[number]),
      },
      { title: "What", key: (number) => ops.typeOf(number) },
    ];
    const type = ops.data.types.find((each) => each && each.toLowerCase() === query.trim().toLowerCase());
    fillSection("ops", [
      type &&
        note(
          "These have that text in their name, type, kernels or source. ",
          linkTo("type", type, `Show only the type ${type}`),
        ),
      us !== ownUs && note(`The line takes ${us}. Its ops ran beside others, and their own times add up to ${ownUs}.`),
      listed.length ? table(store, "ops", columnsOf(ops), listed) : note("None."),
      others.length > 0 && table(store, "others", otherColumns, others),
    ]);
  });
  store.watch(["step", "q", "match"], () => {
    const number = Number(store.get("match"));
    byId("matches").textContent = said && number ? `${whole(number)} of ${said}` : said;
  });
}
