// The user's lines against their bounds, as a table and as a roofline.
/** @import { Line, Roofline } from "steptrace/payload" */
/** @import { Column } from "steptrace/common/tables.js" */
/** @import { Page } from "steptrace/report/page.js" */
import { legend } from "steptrace/common/bars.js";
import { ALARM, INK, SOFT } from "steptrace/common/colours.js";
import { element, fillSection, note } from "steptrace/common/dom.js";
import { sum } from "steptrace/common/numbers.js";
import { blockElements, figures, table } from "steptrace/common/tables.js";
import { bytes, duration, endOf, quantity, share } from "steptrace/common/units.js";
import { decades, drawDot, drawLine, nearest, plot } from "steptrace/report/plot.js";
import { LINE_COLUMN } from "steptrace/report/sources.js";

const FIRST_LINES = 8;
const LABELLED_DOTS = 3;
const MICROS = 1e6; // In a second.

/** @param {number} ratio */
export const times = (ratio) => `${ratio.toFixed(1)}x`;

/**
 * @param {Page} page
 * @param {Line[]} lines
 */
function lineElements(page, lines) {
  const total = sum(lines.map((line) => line.us));
  const code = (/** @type {Line} */ line) => page.sources.leadingTo(line.source).at(-1)?.text ?? "";
  const hasBounds = lines.some((line) => line.bound_us);
  /** @type {Column<Line>[]} */
  const bounds = [
    figures("Bound", (line) => line.bound_us, duration),
    figures("Over it", (line) => line.bound_us && line.us / line.bound_us, times),
    { title: "Limited by", className: "optional", key: (line) => line.limit },
  ];
  /** @type {Column<Line>[]} */
  const columns = [
    LINE_COLUMN,
    figures("Time", (line) => line.us, duration),
    figures(
      "Share",
      (line) => line.us,
      (us) => share(us, total),
    ),
    ...(hasBounds ? bounds : []),
    { title: "Code", className: "name detail", key: code, cell: (line) => element("code", {}, code(line)) },
  ];
  const marked = lines.filter((line) => line.source === page.finding?.source);
  return [
    table(page.store, "lines", columns, lines, { first: FIRST_LINES, marked }),
    note(
      `A line's time includes its gradients. ${hasBounds ? "Its bound is the least that its arithmetic, its memory traffic and dispatch need on this machine." : "This trace lacks the shapes or the peak rates that bounds need."}`,
    ),
  ];
}

/**
 * @param {Page} page
 * @param {Roofline} roofline
 */
function rooflineElements(page, { dots, roofs, notes }) {
  if (!dots.length) return blockElements(page.store, "roofline", notes);
  const points = dots.map((dot) => ({
    ...dot,
    x: dot.float_ops / dot.moved_bytes,
    y: (MICROS * dot.float_ops) / dot.us,
  }));
  const across = decades([
    ...points.map((each) => each.x),
    ...roofs.map((roof) => roof.flops_per_us / roof.bytes_per_us),
  ]);
  const up = decades([...points.map((each) => each.y), ...roofs.map((roof) => MICROS * roof.flops_per_us)]);
  const { selected } = page;
  const drawn = plot({
    title: "FLOPs a second against FLOPs a byte",
    height: 260,
    x: { range: across, isLog: true, format: (value) => `${quantity(value)}/B` },
    y: { range: up, isLog: true, format: (value) => `${quantity(value)}/s` },
    paint: (pen, toLeft, toTop) => {
      for (const [number, roof] of roofs.entries()) {
        const [speed, bandwidth] = [MICROS * roof.flops_per_us, MICROS * roof.bytes_per_us];
        const foot = Math.max(across[0], up[0] / bandwidth);
        const corners = [
          [foot, foot * bandwidth],
          [speed / bandwidth, speed],
          [across[1], speed],
        ];
        drawLine(
          pen,
          corners.map(([x, y]) => [toLeft(x), toTop(y)]),
          SOFT,
          number > 0,
        );
      }
      let lastLabel = [-Infinity, 0];
      for (const [rank, { x, y, us, name }] of points.entries()) {
        const [left, top, radius] = [toLeft(x), toTop(y), 3 + 8 * Math.sqrt(us / points[0].us)];
        drawDot(pen, [left, top], radius, name === selected?.name ? ALARM : "#2f6fd099");
        if (rank >= LABELLED_DOTS || (Math.abs(left - lastLabel[0]) < 140 && Math.abs(top - lastLabel[1]) < 14))
          continue;
        const side = left > toLeft(across[1]) / 2 ? -1 : 1;
        Object.assign(pen, {
          fillStyle: INK,
          font: "11px system-ui, sans-serif",
          textAlign: side < 0 ? "right" : "left",
        });
        pen.fillText(endOf(name, 24), left + side * (radius + 3), top);
        lastLabel = [left, top];
      }
    },
    at: (pointer) => {
      const dot = nearest(points, pointer);
      return (
        dot && {
          tip: `${dot.name}\n${duration(dot.us)}, ${quantity(dot.y)} FLOP/s, ${quantity(dot.x)} FLOPs a byte`,
          click: () => page.select(dot.subject, dot.name),
        }
      );
    },
  });
  const entries = roofs.map(({ label, flops_per_us, bytes_per_us }, number) => ({
    label: `${label}: ${quantity(MICROS * flops_per_us)} FLOP/s and ${bytes(MICROS * bytes_per_us)}/s`,
    colour: SOFT,
    shape: number ? "dashed" : "",
  }));
  return [
    note("FLOPs a second, against FLOPs for each byte read or written."),
    drawn,
    legend(entries),
    ...blockElements(page.store, "roofline", notes),
  ];
}

/** @param {Page} page */
export function addLines(page) {
  page.store.watch(["step", "finding"], () =>
    fillSection("lines", page.view?.lines.length ? lineElements(page, page.view.lines) : []),
  );
  page.store.watch(["step", "line", "op"], () =>
    fillSection("roofline", page.view?.roofline ? rooflineElements(page, page.view.roofline) : []),
  );
}
