// The step-time chart, memory curve, roofline and flame graph.
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

// Axes over the given ranges. With `log`, the ranges and the points are powers of ten.
function chart([x0, x1], [y0, y1], xLabel, yLabel, { log = false, height = 190, wholeX = false } = {}) {
  const width = 620, left = 66, right = 26, bottom = 22, top = 10;
  const x = (value) => left + ((value - x0) / (x1 - x0 || 1)) * (width - left - right);
  const y = (value) => height - bottom - ((value - y0) / (y1 - y0 || 1)) * (height - bottom - top);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}` });
  const text = (at, label, anchor) => shape("text", { ...at, fill: "#5f6b7a", "text-anchor": anchor }, label);
  for (const value of ticks(y0, y1, 5).filter((each) => !log || Number.isInteger(each))) {
    svg.append(shape("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), stroke: "#e9edf2" }));
    svg.append(text({ x: left - 6, y: y(value) + 4 }, yLabel(log ? 10 ** value : value), "end"));
  }
  for (const value of ticks(x0, x1, 7).filter((each) => !(log || wholeX) || Number.isInteger(each))) {
    svg.append(text({ x: x(value), y: height - 5 }, xLabel(log ? 10 ** value : value), "middle"));
  }
  const line = (points, stroke, more = {}) =>
    svg.append(shape("polyline", { points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), fill: "none", stroke, "stroke-width": 1.5, ...more }));
  const dot = (a, b, r, fill, tip) => svg.appendChild(withTip(shape("circle", { cx: x(a), cy: y(b), r, fill, "fill-opacity": 0.8 }), tip));
  return { svg, line, dot };
}

function stepTimes(times, steps, chosen, choose) {
  const traced = steps.map((step, index) => ({ ...step, index })).filter((step) => step.wall != null);
  const series = Object.entries(times);
  const points = [...series.flatMap(([, each]) => each), ...traced.map((step) => [step.step, step.wall])];
  if (points.length < 2) return [];
  const plot = chart(extent(points.map((p) => p[0])), [0, extent(points.map((p) => p[1]))[1] * 1.08], (n) => "step " + n, duration, { wholeX: true, height: 270 });
  series.forEach(([, each], index) => plot.line(each, SERIES[index % SERIES.length]));
  for (const step of traced) {
    const dot = plot.dot(step.step, step.wall, step.index === chosen ? 6 : 4, "#d6334c", `${step.label}: ${duration(step.wall)}`);
    dot.style.cursor = "pointer";
    dot.onclick = () => choose(step.index);
  }
  const entries = series.map(([task], index) => [task || "untraced", SERIES[index % SERIES.length]]);
  return [plot.svg, legend([...entries, ["traced (click to show)", "#d6334c"]])];
}

// For each device, the kinds stacked over the step.
function memoryCharts(curves = {}) {
  return Object.entries(curves).map(([device, curve]) => {
    const kinds = Object.keys(MEMORY_COLOURS).filter((kind) => curve[kind].some(Boolean));
    const upTo = (count) => curve.us.map((_, at) => kinds.slice(0, count).reduce((sum, kind) => sum + curve[kind][at], 0));
    const end = curve.us.at(-1) || 1, peak = extent(upTo(kinds.length))[1];
    const plot = chart([0, end], [0, peak * 1.08], duration, bytes, { height: 220 });
    for (let count = kinds.length; count > 0; count--) {
      const stairs = upTo(count).flatMap((level, at) => [[curve.us[at], level], [curve.us[at + 1] ?? end, level]]);
      const kind = kinds[count - 1];
      plot.line([[curve.us[0], 0], ...stairs, [end, 0]], "none", { fill: MEMORY_COLOURS[kind], "data-kind": kind });
    }
    const title = element("p", { className: "note" }, `${device}, with a peak of ${bytes(peak)}`);
    return element("div", {}, title, plot.svg, legend(kinds.map((kind) => [kind, MEMORY_COLOURS[kind]])));
  });
}

function residentChart(samples = []) {
  if (samples.length < 2) return [];
  const top = extent(samples.map((each) => each[1]))[1] * 1.08;
  const plot = chart([0, samples.at(-1)[0]], [0, top], (n) => n + " steps", bytes, { wholeX: true, height: 270 });
  plot.line(samples, SERIES[1]);
  return [plot.svg];
}

function roofline(ops = []) {
  const longest = extent(ops.map((op) => op[3]))[1];
  const timed = ops.filter((op) => op[3] >= Math.max(longest / 500, 5)); // Shorter times are mostly rounding.
  if (!timed.length) return [];
  const points = timed.map(([, intensity, rate]) => [Math.log10(intensity), Math.log10(rate)]);
  const [xs, ys] = [0, 1].map((axis) => extent(points.map((p) => p[axis])));
  const [x0, x1, y0] = [Math.floor(xs[0]), Math.ceil(xs[1] + 0.01), Math.floor(ys[0])];
  const plot = chart([x0, x1], [y0, Math.ceil(ys[1] + 0.01)], (n) => quantity(n) + " FLOP/B", (n) => quantity(n) + "/s", { log: true, height: 260 });
  const bandwidth = extent(points.map(([a, b]) => b - a))[1];
  const foot = Math.max(x0, y0 - bandwidth);
  plot.line([[foot, foot + bandwidth], [ys[1] - bandwidth, ys[1]], [x1, ys[1]]], "#7b8794", { "stroke-dasharray": "5 4" });
  timed.forEach(([name, intensity, rate, micros], index) => {
    const tip = `${name}\n${quantity(rate)} FLOP/s, ${quantity(intensity)} FLOPs a byte, ${duration(micros)}`;
    plot.dot(...points[index], 2.5 + 8 * Math.sqrt(micros / longest), SERIES[0], tip);
  });
  const roof = `The roof is the best that any op reached in this step, not the hardware's limit: ${quantity(10 ** ys[1])} FLOP/s and ${bytes(10 ** bandwidth)}/s.`;
  return [plot.svg, element("p", { className: "note" }, roof)];
}

function drawFlame(host, root, focus = root) {
  const blocks = [];
  let deepest = 0;
  const place = (node, left, depth) => {
    const [name, micros, code, children] = node, width = (100 * micros) / (focus[1] || 1);
    if (width < 0.15) return;
    deepest = Math.max(deepest, depth);
    const style = `left:${left}%;width:${width}%;top:${depth * 22}px;background:${pastel(name)}`;
    const block = element("div", { className: "block", style }, node === root ? "all ops" : name);
    block.onclick = () => drawFlame(host, root, node === focus ? root : node);
    blocks.push(withTip(block, `${name}\n${duration(micros)} (${((100 * micros) / root[1]).toFixed(1)}%)\n${code}`));
    for (const child of children) {
      place(child, left, depth + 1);
      left += (100 * child[1]) / focus[1];
    }
  };
  place(focus, 0, 0);
  host.style.height = (deepest + 1) * 22 + "px";
  host.replaceChildren(...blocks);
}
