// Draws the timeline, and knows where each event is. Its zoom and scroll are the state's.
/** @import { OpKind, TimelineRow } from "steptrace/payload" */
/** @import { Page, Selected } from "steptrace/report/page.js" */
import { ALARM, GRID, INK, pastel, SOFT } from "steptrace/common/colours.js";
import { byId, control } from "steptrace/common/dom.js";
import { duration, endOf } from "steptrace/common/units.js";
import { Lane } from "steptrace/report/lanes.js";

/**
 * @typedef {{data: TimelineRow, top: number, lanes: Lane[], lit: Lane[], outlined: Lane[]}} Row
 * @typedef {{row: Row, event: number}} Found
 */

const LANE = 20;
const AXIS = 22;
const ROW_TITLE = 20;
/** @type {Record<OpKind, string>} */
const KIND_COLOURS = { compute: "", input: "#f0bd72", transfer: "#c3a6e8", call: "#d5dae1" };

/** @type {(low: number, high: number, wanted: number) => number[]} */
function ticks(low, high, wanted) {
  const rough = (high - low) / wanted || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

export class Timeline {
  frame = byId("timeline");
  canvas = control("timeline-canvas", HTMLCanvasElement);
  /** @type {Row[]} */
  rows = [];
  from = 0;
  to = 1;
  span = 1;
  /** @type {(op: number) => string} */
  #colourOf = () => "";
  #request = 0;

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  load() {
    const { view, ops } = this.page;
    let height = AXIS;
    this.span = Math.max(view?.timeline?.span_us ?? 1, 1);
    this.rows = (view?.timeline?.rows ?? []).map((data) => {
      const lanes = Lane.allOf(data);
      const top = height + ROW_TITLE;
      height = top + lanes.length * LANE + 4;
      return { data, top, lanes, lit: lanes, outlined: [] };
    });
    byId("timeline-height").style.height = `${height}px`;
    if (!ops) return;
    const colours = ops.data.types.map(pastel);
    const ofOther = (/** @type {number} */ op) => KIND_COLOURS[ops.typeOf(op) === "transfer" ? "transfer" : "call"];
    this.#colourOf = (op) =>
      ops.others.has(op) ? ofOther(op) : KIND_COLOURS[ops.kindOf(op)] || colours[ops.data.type[op]];
  }

  // What does not match is dimmed, and the selection is outlined.
  highlight() {
    const { ops, store, selected, view } = this.page;
    const matching = ops?.matching(store.get("q"));
    const criticalOnly = Boolean(store.get("critical") && view?.timeline?.has_critical_path);
    const chosen = selected && ops?.mask(ops.members(selected));
    for (const row of this.rows) {
      const { op, is_critical } = row.data;
      const isLit = (/** @type {number} */ event) =>
        (!matching || matching[op[event]]) && (!criticalOnly || is_critical[event]);
      row.lit = matching || criticalOnly ? row.lanes.map((lane) => lane.only(isLit)) : row.lanes;
      row.outlined = chosen ? row.lanes.map((lane) => lane.only((event) => chosen[op[event]])) : [];
    }
    this.redraw();
  }

  followState() {
    const { store } = this.page;
    const range = store.get("zoom").split(",").map(Number);
    [this.from, this.to] =
      range.length === 2 && range.every(Number.isFinite) ? this.#within(range[0], range[1]) : [0, this.span];
    const top = Number(store.get("top")) || 0;
    if (Math.round(this.frame.scrollTop) !== top) this.frame.scrollTop = top;
    this.redraw();
  }

  /**
   * One event for each execution of those ops, in order of time.
   * @param {Uint8Array} wanted
   */
  executions(wanted) {
    /** @type {Found[]} */
    const found = [];
    for (const row of this.rows) {
      const { op, is_main } = row.data;
      for (let event = 0; event < op.length; event++)
        if (wanted[op[event]] && is_main[event]) found.push({ row, event });
    }
    return found.sort((a, b) => a.row.data.start[a.event] - b.row.data.start[b.event]);
  }

  /**
   * @param {Selected} selected
   * @returns {Found | undefined}
   */
  longestOf(selected) {
    const length = (/** @type {Found} */ { row, event }) => row.data.duration[event];
    const found = this.#executionsOf(selected);
    return found.reduce((a, b) => (length(b) > length(a) ? b : a), found[0]);
  }

  /** @param {Found} found */
  nameOf({ row, event }) {
    return this.page.ops?.data.names[row.data.op[event]] ?? "";
  }

  /**
   * Without a change of zoom.
   * @param {Found} found
   */
  bringIntoView(found) {
    const [start, width] = [found.row.data.start[found.event], this.to - this.from];
    if (start > this.to || start + found.row.data.duration[found.event] < this.from)
      this.#move(start - width / 2, start + width / 2);
    this.#scrollTo(found);
  }

  /** @param {Found} found */
  fit(found) {
    const [start, length] = [found.row.data.start[found.event], Math.max(found.row.data.duration[found.event], 1)];
    const margin = Math.min(length, (this.span - length) / 4);
    this.#move(start - margin, start + length + margin);
    this.#scrollTo(found);
  }

  /** @param {number} factor */
  zoom(factor, at = (this.from + this.to) / 2) {
    this.#move(at - (at - this.from) * factor, at + (this.to - at) * factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.#move(this.timeAt(-pixels), this.timeAt(this.canvas.clientWidth - pixels));
  }

  /** @param {number} left */
  timeAt(left) {
    return this.from + (left / this.canvas.clientWidth) * (this.to - this.from);
  }

  /**
   * The middle of its lane, from the top of all the rows.
   * @param {Found} found
   */
  heightOf({ row, event }) {
    return row.top + (row.lanes.findIndex((lane) => lane.events.includes(event)) + 0.5) * LANE;
  }

  /**
   * @param {MouseEvent} pointer
   * @returns {Found | undefined}
   */
  hit({ offsetX, offsetY }) {
    const y = offsetY < AXIS ? 0 : offsetY + this.frame.scrollTop;
    const row = this.rows.find((each) => y >= each.top && y < each.top + each.lanes.length * LANE);
    if (!row) return undefined;
    const lane = row.lanes[Math.floor((y - row.top) / LANE)];
    const event = lane.events[lane.firstReaching(this.timeAt(offsetX - 1))];
    return row.data.start[event] <= this.timeAt(offsetX + 1) ? { row, event } : undefined;
  }

  redraw() {
    this.#request ||= requestAnimationFrame(() => {
      this.#request = 0;
      if (this.canvas.clientWidth) this.draw();
    });
  }

  draw() {
    const { canvas, frame, from, to } = this;
    const [width, height, pen] = [canvas.clientWidth, frame.clientHeight, canvas.getContext("2d")];
    if (!pen) return;
    canvas.style.height = `${height}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [scale, marks] = [width / (to - from), ticks(from, to, width / 110)];
    pen.fillStyle = GRID;
    for (const time of marks) pen.fillRect((time - from) * scale, 0, 1, height);
    for (const row of this.rows) this.#drawRow(pen, row, width, height);
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, width, AXIS - 3);
    pen.fillStyle = SOFT;
    for (const time of marks) {
      const label = to - from < from / 10 && time !== marks[0] ? `+${duration(time - marks[0])}` : duration(time);
      const left = (time - from) * scale + 4;
      if (left + pen.measureText(label).width < width) pen.fillText(label, left, 13);
    }
  }

  /** @type {(pen: CanvasRenderingContext2D, row: Row, width: number, height: number) => void} */
  #drawRow(pen, { data, top, lanes, lit, outlined }, width, height) {
    const names = this.page.ops?.data.names ?? [];
    Object.assign(pen, { fillStyle: INK, strokeStyle: INK, lineWidth: 2, font: "bold 12px system-ui, sans-serif" });
    pen.fillText(data.label, 3, top - this.frame.scrollTop - 5);
    pen.font = "11px system-ui, sans-serif";
    for (const [number, lane] of lanes.entries()) {
      const y = top - this.frame.scrollTop + number * LANE;
      if (y < 0 || y > height) continue;
      /** @type {(isLit: boolean) => (event: number, left: number, length: number) => void} */
      const painter = (isLit) => (event, left, length) => {
        pen.fillStyle = isLit ? this.#colourOf(data.op[event]) : "#edf0f4";
        pen.fillRect(left, y, length, LANE - 2);
        if (isLit && data.is_critical[event]) {
          pen.fillStyle = ALARM;
          pen.fillRect(left, y + LANE - 5, length, 3);
        }
        if (length <= 30) return;
        pen.fillStyle = isLit ? INK : "#9aa5b1";
        pen.fillText(endOf(names[data.op[event]], Math.floor((length - 6) / 6.4)), left + 3, y + 12, length - 5);
      };
      if (lit !== lanes) lane.eachVisible(this.from, this.to, width, painter(false));
      lit[number].eachVisible(this.from, this.to, width, painter(true));
      outlined[number]?.eachVisible(this.from, this.to, width, (_, left, length) =>
        pen.strokeRect(left, y, length, LANE - 2),
      );
    }
  }

  /** @param {Selected} selected */
  #executionsOf(selected) {
    const { ops } = this.page;
    return ops ? this.executions(ops.mask(ops.members(selected))) : [];
  }

  /** @type {(from: number, to: number) => [number, number]} */
  #within(from, to) {
    const width = Math.min(Math.max(to - from, 1), this.span);
    const start = Math.min(Math.max(from, 0), this.span - width);
    return [start, start + width];
  }

  /** @type {(from: number, to: number) => void} */
  #move(from, to) {
    const range = this.#within(from, to).map((time) => Number(time.toFixed(3)));
    this.page.store.adjust({ zoom: to - from < this.span ? range.join() : "" });
  }

  /** @param {Found} found */
  #scrollTo(found) {
    const { scrollHeight, clientHeight } = this.frame;
    const top = Math.round(Math.min(this.heightOf(found) - clientHeight / 2, scrollHeight - clientHeight));
    this.page.store.adjust({ top: top > 0 ? String(top) : "" });
  }
}
