// Tables that sort by value, and say what they leave out.
/** @import { Block, Cell } from "steptrace/payload" */
/** @import { Child } from "steptrace/common/dom.js" */
/** @import { Store } from "steptrace/common/store.js" */
import { element, fill, link, linkTo, note } from "steptrace/common/dom.js";
import { whole } from "steptrace/common/units.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null | undefined} key To sort by, and to show if there is no `cell`.
 * @property {(row: Row) => Child} [cell]
 * @property {boolean} [isNumber]
 * @property {string} [className]
 */

export const FIRST_ROWS = 12;
export const MORE_ROWS = 200;
const SHORT_TEXT = 24;

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} key
 * @param {(value: number, row: Row) => string} format
 * @returns {Column<Row>}
 */
export function figures(title, key, format, className = "") {
  return { title, key, className, isNumber: true, cell: (row) => (key(row) ? format(key(row) ?? 0, row) : "") };
}

/** @param {{isNumber?: boolean, className?: string}} column */
export const classOf = (column) => `${column.isNumber ? "number" : ""} ${column.className ?? ""}`;

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 */
export const cells = (columns, row) =>
  columns.map((column) =>
    element(
      "td",
      { className: classOf(column), dataset: { title: column.title } },
      column.cell ? column.cell(row) : String(column.key(row) ?? ""),
    ),
  );

/**
 * If it is too wide for its place, each row wraps, and its cells carry their titles.
 * @param {HTMLElement[]} heads
 * @param {HTMLElement[]} lines
 */
export function grid(heads, lines) {
  const head = element("thead", {}, element("tr", {}, ...heads));
  const host = element("div", { className: "grid" }, element("table", {}, head, element("tbody", {}, ...lines)));
  const ruler = host.appendChild(element("div")); // Wrapping leaves its size alone.
  const resizer = new ResizeObserver(() => {
    if (!host.isConnected) resizer.disconnect();
    host.classList.remove("wrapped");
    host.classList.toggle("wrapped", host.scrollWidth > host.clientWidth);
  });
  resizer.observe(ruler);
  return host;
}

/**
 * @template Row
 * @param {ArrayLike<Row>} rows
 * @param {Column<Row>} column
 * @param {number} direction
 */
function sorted(rows, column, direction) {
  const keys = Array.from(rows, (row) => column.key(row) ?? (column.isNumber ? -Infinity : ""));
  const order = keys.map((_, at) => at);
  order.sort((a, b) => (Number(keys[a] > keys[b]) - Number(keys[a] < keys[b])) * direction);
  return order.map((at) => rows[at]);
}

/**
 * @template Row
 * @param {Store} store
 * @param {string} id Under which the state has its order and its length.
 * @param {Column<Row>[]} columns
 * @param {ArrayLike<Row>} rows
 * @param {{first?: number, marked?: Row[]}} options
 */
export function table(store, id, columns, rows, { first = FIRST_ROWS, marked = [] } = {}) {
  const host = element("div", { dataset: { table: id } });
  const draw = (/** @type {string} */ setting) => {
    const [by, direction, extra = 0] = setting ? setting.split(",").map((each) => Number(each) || 0) : [-1, 0];
    const change = (/** @type {number[]} */ ...next) => {
      draw(next.join());
      store.adjust({ [`table.${id}`]: next.join() });
    };
    const ordered = columns[by] ? sorted(rows, columns[by], direction) : rows;
    const least = Math.max(first, ...marked.map((row) => Array.from(ordered).indexOf(row) + 1));
    const shown = Array.from({ length: Math.min(least + extra, rows.length) }, (_, at) => ordered[at]);
    const heads = columns.map((column, at) => {
      const onclick = () => change(at, at === by ? -direction : column.isNumber ? -1 : 1, extra);
      const ariaSort = at !== by ? null : direction < 0 ? "descending" : "ascending";
      const button = element("button", { onclick, dataset: { key: `${id}.${at}` } }, column.title);
      return element("th", { className: classOf(column), scope: "col", ariaSort }, button);
    });
    const lines = shown.map((row) =>
      element("tr", { className: marked.includes(row) ? "evidence" : "" }, ...cells(columns, row)),
    );
    const more = link("Show more", () => change(by, direction, extra + MORE_ROWS), `${id}.more`);
    fill(host, [
      grid(heads, lines),
      shown.length < rows.length && note(`Showing ${whole(shown.length)} of ${whole(rows.length)}. `, more),
    ]);
  };
  draw(store.get(`table.${id}`));
  return host;
}

/**
 * Lines and tables that Python has laid out.
 * @param {Store} store
 * @param {string} id
 * @param {Block[]} blocks
 * @param {{first?: number, leadsSomewhere?: (cell: Cell) => boolean}} options
 */
export function blockElements(store, id, blocks, { first, leadsSomewhere = () => true } = {}) {
  return blocks.map(({ text, style, headings, rows }, number) => {
    if (!headings.length)
      return element(
        "p",
        { className: style },
        ...text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part)),
      );
    /** @type {Column<Cell[]>[]} */
    const columns = headings.map((heading, at) => ({
      title: heading.text,
      isNumber: heading.is_number,
      className: rows.every((row) => row[at].text.length < SHORT_TEXT) ? "short" : "name",
      key: (row) => row[at].value ?? (row[at].text || null),
      cell: ({ [at]: cell }) =>
        cell.subject && leadsSomewhere(cell) ? linkTo(cell.subject, cell.target, cell.text) : cell.text,
    }));
    return table(store, `${id}${number}`, columns, rows, { first });
  });
}
