// Step time, memory and load, on the job's axis.
/** @import { Chart, JobData, Series, Unit } from "steptrace/payload" */
/** @import { Scale } from "steptrace/report/plot.js" */
import { legend } from "steptrace/common/bars.js";
import { INK, SOFT, seriesColour } from "steptrace/common/colours.js";
import { element } from "steptrace/common/dom.js";
import { largest } from "steptrace/common/numbers.js";
import { bytes, duration, share } from "steptrace/common/units.js";
import { drawLine, plot, stepTimeAxis } from "steptrace/report/plot.js";

const MOST_NAMED = 12;
const JOINED_PIXELS = 4; // A wider gap has no values, and so no line.

/** @type {Record<Unit, (value: number) => string>} */
export const FORMATS = {
  duration,
  bytes,
  share: (value) => share(value),
  cores: (value) => String(Number(value.toFixed(2))),
};

/** @param {Series} series */
export const titleOf = ({ owner, name }) => (owner ? `${owner}: ${name}` : name);

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Series} series
 * @param {string} colour
 * @param {Scale} toLeft
 * @param {Scale} toTop
 */
function drawSeries(pen, { starts_us, ends_us, values, is_dashed }, colour, toLeft, toTop) {
  /** @type {number[][][]} */
  const runs = [];
  values.forEach((value, at) => {
    if (!at || toLeft(starts_us[at]) - toLeft(ends_us[at - 1]) > JOINED_PIXELS) runs.push([]);
    runs[runs.length - 1].push([toLeft(starts_us[at]), toTop(value)], [toLeft(ends_us[at]), toTop(value)]);
  });
  for (const run of runs) drawLine(pen, run, colour, is_dashed);
}

/**
 * In a cluster a colour stands for a task, and a kind of line for a name, where that is enough to tell them apart.
 * @param {Series[]} series
 * @param {string[]} colours
 */
function legendEntries(series, colours) {
  const all = series.map((each, at) => ({ ...each, colour: colours[at], shape: each.is_dashed ? "dashed" : "solid" }));
  const byName = [...new Map(all.map((each) => [each.name, each])).values()];
  if (!all.every((each) => each.owner) || new Set(byName.map((each) => each.shape)).size < byName.length) {
    return all.map((each) => ({ ...each, label: titleOf(each) }));
  }
  const owners = new Map(all.map(({ owner, colour }) => [owner, { label: owner, colour }]));
  return [...byName.map(({ name, shape }) => ({ label: name, shape, colour: SOFT })), ...owners.values()];
}

/**
 * @param {Chart} chart
 * @param {JobData} job
 */
export function chartElement({ title, unit, topic, series }, job) {
  const owners = [...new Set(job.charts.flatMap((chart) => chart.series.map((each) => each.owner)))].sort();
  const colours = series.map(({ owner, is_dashed }, at) =>
    owner ? seriesColour(owners.indexOf(owner)) : is_dashed && unit === "duration" ? INK : seriesColour(at),
  );
  const [format, lines] = [FORMATS[unit], series.map((each) => each.values)];
  const top = 1.05 * largest([...lines.map(largest), 1]);
  const drawn = plot({
    title,
    height: unit === "duration" ? 130 : 88,
    x: { range: [0, job.end_us], format: (time) => (time ? duration(time) : "0") },
    y:
      unit === "duration" ? stepTimeAxis(lines) : { range: [0, top], format: (value) => (value ? format(value) : "0") },
    paint: (pen, toLeft, toTop) => {
      for (const [at, each] of series.entries()) drawSeries(pen, each, colours[at], toLeft, toTop);
    },
    at: ({ x }) => {
      const values = series.flatMap((each) => {
        const at = each.ends_us.findIndex((end) => end >= x);
        return each.starts_us[at] <= x ? [`${titleOf(each)} ${format(each.values[at])}`] : [];
      });
      return { tip: [`At ${duration(x)}`, ...values.slice(0, MOST_NAMED)].join("\n") };
    },
  });
  const entries = legendEntries(series, colours);
  const heading = element(
    "div",
    { className: "caption" },
    element("b", {}, title),
    legend(entries.slice(0, MOST_NAMED)),
  );
  return element("div", { dataset: { topic } }, heading, drawn);
}
