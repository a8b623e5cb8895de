// A chart on uPlot's axes.
import { GRID, SOFT } from "steptrace/common/colours.js";
import { element } from "steptrace/common/dom.js";
import { largest, smallest } from "steptrace/common/numbers.js";
import { withTip } from "steptrace/common/tip.js";
import { duration } from "steptrace/common/units.js";
import uPlot from "uplot";

/**
 * @typedef {{range: [number, number], format: (value: number) => string, isLog?: boolean, steps?: number[]}} Axis
 * @typedef {(value: number) => number} Scale From a value to CSS pixels, counted from the plotting area's corner.
 * @typedef {{left: number, top: number, x: number, y: number, toLeft: Scale, toTop: Scale}} Pointer
 * @typedef {{tip: string, click?: () => void}} Hit
 * @typedef {object} Plot
 * @property {string} title
 * @property {Axis} x
 * @property {Axis} y
 * @property {number} height
 * @property {(pen: CanvasRenderingContext2D, toLeft: Scale, toTop: Scale) => void} paint
 * @property {(pointer: Pointer) => Hit | undefined} at
 */

export const LEFT = 64;
export const RIGHT = 22;
const FAR_LONGER = 5;

/**
 * @param {Axis} axis
 * @param {number} size
 * @param {number} space
 * @returns {uPlot.Axis}
 */
function axisOptions({ range, format, isLog, steps }, size, space) {
  const powers = Math.round(Math.log10(range[1] / range[0]));
  return {
    size,
    space,
    stroke: SOFT,
    font: "11px system-ui, sans-serif",
    grid: { stroke: GRID, width: 1 },
    ticks: { show: false },
    values: (_, marks) => marks.map(format),
    ...(steps && { incrs: steps }),
    ...(isLog && {
      splits: Array.from({ length: powers + 1 }, (_, power) => range[0] * 10 ** power),
      filter: (_, marks) => marks,
    }),
  };
}

/** @param {Plot} options */
export function plot({ title, x, y, height, paint, at }) {
  const ariaLabel = `${title}, from ${y.format(y.range[0])} to ${y.format(y.range[1])}`;
  const host = element("div", { className: "chart", role: "img", ariaLabel, style: `height:${height}px` });
  /** @type {(axis: Axis) => uPlot.Scale} */
  const scale = ({ range, isLog }) => ({ time: false, range: () => range, ...(isLog && { distr: 3 }) });
  /** @type {Scale} */
  const toLeft = (value) => chart.valToPos(value, "x");
  /** @type {Scale} */
  const toTop = (value) => chart.valToPos(Math.max(value, y.range[0]), "y");
  const draw = (/** @type {uPlot} */ { ctx, bbox }) => {
    ctx.save();
    ctx.translate(bbox.left, bbox.top);
    ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
    paint(ctx, toLeft, toTop);
    ctx.restore();
  };
  const chart = new uPlot(
    {
      width: 300,
      height,
      padding: [8, RIGHT, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: scale(x), y: scale(y) },
      axes: [axisOptions(x, 22, 80), axisOptions(y, LEFT, 24)],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [draw] },
    },
    [x.range, y.range],
    host,
  );
  const under = (/** @type {MouseEvent} */ event) => {
    const box = chart.over.getBoundingClientRect();
    const [left, top] = [event.clientX - box.left, event.clientY - box.top];
    const hit = at({ left, top, x: chart.posToVal(left, "x"), y: chart.posToVal(top, "y"), toLeft, toTop });
    chart.over.style.cursor = hit?.click ? "pointer" : "";
    return hit;
  };
  withTip(chart.over, (event) => under(event)?.tip ?? "").onclick = (event) => under(event)?.click?.();
  const resizer = new ResizeObserver(() => {
    if (host.clientWidth) chart.setSize({ width: host.clientWidth, height });
    if (host.isConnected) return;
    chart.destroy();
    resizer.disconnect();
  });
  resizer.observe(host);
  return host;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number[][]} points Each has a left and a top.
 * @param {string} colour
 */
export function drawLine(pen, points, colour, isDashed = false) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5, lineJoin: "round", lineCap: isDashed ? "butt" : "round" });
  pen.setLineDash(isDashed ? [5, 3] : []);
  pen.beginPath();
  for (const [left, top] of points) pen.lineTo(left, top);
  pen.stroke();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number[]} point
 * @param {number} radius
 * @param {string} colour
 */
export function drawDot(pen, [left, top], radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(left, top, radius, 0, 2 * Math.PI);
  pen.fill();
}

/**
 * @template {{x: number, y: number}} Point
 * @param {Point[]} points
 * @param {Pointer} pointer
 * @returns {Point | undefined}
 */
export function nearest(points, { left, top, toLeft, toTop }) {
  const distance = (/** @type {Point} */ point) => Math.hypot(toLeft(point.x) - left, toTop(point.y) - top);
  return points.filter((point) => distance(point) < 12).sort((a, b) => distance(a) - distance(b))[0];
}

/**
 * The whole powers of ten that hold the values.
 * @param {number[]} values
 * @returns {[number, number]}
 */
export const decades = (values) => [
  10 ** Math.floor(Math.log10(smallest(values))),
  10 ** (Math.floor(Math.log10(largest(values))) + 1),
];

/**
 * It is logarithmic where some steps take far longer than most, so that both the stalls and the rest can be read.
 * @param {ArrayLike<number>[]} lines
 * @returns {Axis}
 */
export function stepTimeAxis(lines) {
  const ordered = lines.filter((line) => line.length).map((line) => Float64Array.from(line).sort());
  const at = (/** @type {number} */ share) => ordered.map((line) => line[Math.ceil((line.length - 1) * share)]);
  const tallest = largest(at(1));
  if (tallest <= FAR_LONGER * largest(at(0.75))) return { range: [0, tallest * 1.05 || 1], format: duration };
  return { range: decades([...at(0), tallest].map((us) => Math.max(us, 1))), format: duration, isLog: true };
}
