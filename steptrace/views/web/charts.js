// The step-time chart, the memory charts and the roofline, drawn by uPlot.
const MEMORY_COLOURS = {
  variables: "#2f6fd0", optimizer: "#6aa2e8", input: "#d98a1f", activations: "#1f9d7a", gradients: "#c9506f", temporaries: "#aab4c0",
};
const REST_COLOUR = "#d5dae1", WHOLE_STEPS = [1, 2, 5].flatMap((digit) => Array.from({ length: 10 }, (_, power) => digit * 10 ** power)).sort((a, b) => a - b);
const plots = new Map();
const resizer = new ResizeObserver((changes) => {
  for (const { target } of changes) if (target.clientWidth) plots.get(target)?.setSize({ width: target.clientWidth, height: plots.get(target).height });
  for (const [host, plot] of plots) if (!host.isConnected) { plot.destroy(); plots.delete(host); resizer.unobserve(host); }
});

// `at(x, y, plot, left, top)` says what is under the pointer: a `tip`, and perhaps a `click`.
function chart({ data, series, x, y, height = 220, at = () => null }) {
  const host = element("div", { className: "chart" });
  const axis = ({ label, incrs }, more) => ({
    stroke: "#5f6b7a", font: "11px system-ui, sans-serif", grid: { stroke: "#e9edf2", width: 1 }, ticks: { show: false },
    values: (_, marks) => marks.map((mark) => (mark == null ? "" : label(mark))), ...(incrs && { incrs }), ...more,
  });
  const scale = ({ range, log }) => ({ time: false, range: () => range, ...(log && { distr: 3 }) });
  const powers = (_, __, low, high) => Array.from({ length: Math.round(Math.log10(high / low)) + 1 }, (___, power) => low * 10 ** power);
  const decades = x.log ? { splits: powers, filter: (_, marks) => marks } : {};
  const plot = new uPlot({
    width: 600, height, padding: [12, 40, 0, 0], legend: { show: false }, cursor: { show: false },
    scales: { x: scale(x), y: scale(y) }, axes: [axis(x, { size: 26, space: 90, ...decades }), axis(y, { size: 68, ...decades })],
    series: [{}, ...series],
  }, data, host);
  const under = (event) => {
    const box = plot.over.getBoundingClientRect(), left = event.clientX - box.left, top = event.clientY - box.top;
    return at(plot.posToVal(left, "x"), plot.posToVal(top, "y"), plot, left, top);
  };
  plot.over.onmousemove = (event) => {
    showTip(event, under(event)?.tip ?? "");
    plot.over.style.cursor = under(event)?.click ? "pointer" : "";
  };
  plot.over.onmouseleave = (event) => showTip(event, "");
  plot.over.onclick = (event) => under(event)?.click?.();
  plots.set(host, plot);
  resizer.observe(host);
  return host;
}

const dots = (colour, size) => ({ stroke: colour, paths: () => null, points: { show: true, size, fill: colour } });
const columnsOf = (points) => [0, 1].map((axis) => points.toSorted((a, b) => a[0] - b[0]).map((point) => point[axis]));

function nearest(points, plot, left, top) {
  const distance = (point) => Math.hypot(plot.valToPos(point[0], "x") - left, plot.valToPos(point[1], "y") - top);
  return points.filter((point) => distance(point) < 10).sort((a, b) => distance(a) - distance(b))[0];
}

function stepTimes(times, views, chosen, choose) {
  const traced = views.filter((view) => view.wall != null), lines = Object.entries(times);
  const all = [...lines.flatMap(([, points]) => points), ...traced.map((view) => [view.step, view.wall])];
  if (all.length < 2) return [];
  // The top follows each line's usual steps, so that a slow start does not flatten the rest.
  const usual = (values) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * 0.75)] ?? 0;
  const limit = 2.5 * largest([...lines.map(([, points]) => points.map((point) => point[1])), traced.map((view) => view.wall)].map(usual));
  const tallest = largest(all.map((point) => point[1])), top = Math.min(tallest, limit) || 1, above = all.filter((point) => point[1] > top).length;
  const marks = traced.map((view) => [view.step, Math.min(view.wall, top), view]), steps = all.map((point) => point[0]);
  const capped = lines.map(([, points]) => points.map(([step, micros]) => [step, Math.min(micros, top)]));
  const drawn = chart({
    data: uPlot.join([...capped, marks, marks.filter((mark) => mark[2] === chosen)].map(columnsOf)),
    series: [...lines.map((_, index) => ({ stroke: SERIES[index % SERIES.length], spanGaps: true, points: { show: false } })), dots("#d6334c", 8), dots("#1c2430", 11)],
    x: { range: [-largest(steps.map((step) => -step)) - 0.5, largest(steps) + 0.5], label: (step) => "step " + whole(step), incrs: WHOLE_STEPS },
    y: { range: [0, top * 1.06], label: duration },
    at: (_, __, ...place) => {
      const view = nearest(marks, ...place)?.[2];
      return view && { tip: `${view.label}: ${duration(view.wall)}`, click: () => choose(view) };
    },
  });
  const entries = lines.map(([task], index) => [task || "untraced runs", SERIES[index % SERIES.length]]);
  return [
    drawn, legend([...entries, ...(traced.length ? [["traced (click to show)", "#d6334c"], ["shown", "#1c2430"]] : [])]),
    above > 0 && note(`${whole(above)} slower ${above > 1 ? "points are" : "point is"} drawn at the top. The slowest took ${duration(tallest)}.`),
  ];
}

// One device's owners, stacked over the step. `choose(owner)` is null where owners cannot be chosen.
function memoryChart(device, by, choose) {
  const { us, owners } = device.stacks[by], end = us.at(-1) || 1;
  const tops = owners.map((_, count) => us.map((__, at) => sum(owners.slice(0, count + 1).map((owner) => owner[1][at]))));
  const colours = owners.map(([name], index) => (!name ? REST_COLOUR : by === "kind" ? MEMORY_COLOURS[name] : SERIES[index]));
  const peakAt = tops.at(-1).indexOf(largest(tops.at(-1))), label = (index) => owners[index][0] || "all the others";
  const stairs = uPlot.paths.stepped({ align: 1 });
  const drawn = chart({
    data: [[...us, end * 1.01], ...tops.map((levels) => [...levels, levels.at(-1)]).reverse()],
    series: colours.map((fill) => ({ fill, stroke: fill, width: 1, paths: stairs, points: { show: false } })).reverse(),
    x: { range: [0, end * 1.01], label: duration },
    y: { range: [0, device.peak * 1.06], label: bytes },
    at: (time, level) => {
      const at = Math.max(us.findLastIndex((start) => start <= time), 0), index = tops.findIndex((levels) => levels[at] > level);
      return index < 0 ? null : {
        tip: `${label(index)}\n${bytes(owners[index][1][at])} of ${bytes(tops.at(-1)[at])}, at ${duration(time)}`,
        click: choose && owners[index][0] && (() => choose(owners[index][0])) || null,
      };
    },
  });
  const entries = owners.map(([name, levels], index) => {
    const entry = element("span", {}, choose && name ? link(endOf(name, 44), () => choose(name)) : label(index), ` ${bytes(levels[peakAt])}`);
    entry.dataset.bytes = levels[peakAt];
    return [entry, colours[index]];
  });
  return [element("h3", {}, `${device.name} peaks at ${bytes(device.peak)}, ${duration(us[peakAt])} into the step`), drawn, legend(entries)];
}

function residentChart(samples = []) {
  if (samples.length < 2) return [];
  return [chart({
    data: columnsOf(samples),
    series: [{ stroke: SERIES[1], width: 2, points: { show: false } }],
    x: { range: [0, samples.at(-1)[0]], label: (steps) => whole(steps) + " steps", incrs: WHOLE_STEPS },
    y: { range: [0, largest(samples.map((sample) => sample[1])) * 1.06], label: bytes },
  })];
}

function roofline(ops, choose) {
  const counted = [...ops.order.slice(0, 500)].filter((op) => ops.flops?.[op] && ops.moved[op]);
  const timed = counted.filter((op) => ops.micros[op] >= Math.max(ops.micros[counted[0]] / 500, 5)); // Shorter times are mostly rounding.
  if (!timed.length) return [];
  const points = timed.map((op, index) => [(ops.flops[op] / ops.moved[op]) * (1 + index * 1e-9), (ops.flops[op] / ops.micros[op]) * 1e6, op]);
  const decades = (axis) => [Math.floor(-largest(points.map((point) => -Math.log10(point[axis])))), Math.floor(largest(points.map((point) => Math.log10(point[axis])))) + 1].map((power) => 10 ** power);
  const [across, up] = [decades(0), decades(1)], speed = largest(points.map((point) => point[1])), bandwidth = largest(points.map((point) => point[1] / point[0]));
  const foot = Math.max(across[0], up[0] / bandwidth), roof = [[foot, foot * bandwidth], [speed / bandwidth, speed], [across[1], speed]];
  const drawn = chart({
    height: 260, data: uPlot.join([roof, points].map(columnsOf)),
    series: [{ stroke: "#7b8794", dash: [5, 4], spanGaps: true, points: { show: false } }, dots("#2f6fd0bb", 8)],
    x: { range: across, log: true, label: (value) => quantity(value) + "/B" },
    y: { range: up, log: true, label: (value) => quantity(value) + "/s" },
    at: (_, __, ...place) => {
      const [intensity, rate, op] = nearest(points, ...place) ?? [];
      return rate && { tip: `${ops.names[op]}\n${quantity(rate)} FLOP/s, ${quantity(intensity)} FLOPs a byte, ${duration(ops.micros[op])}`, click: () => choose(op) };
    },
  });
  return [drawn, note(`Each dot is an op: its FLOPs a second, against its FLOPs a byte. The roof is the best that any op reached in this step, not the hardware's limit: ${quantity(speed)} FLOP/s and ${bytes(bandwidth)}/s.`)];
}
