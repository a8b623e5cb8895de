// Fills the page for the chosen step.
const report = JSON.parse($("data").textContent);
const timeline = new Timeline($("timeline"));

function splitBar(step) {
  if (!step.split) return [];
  const colours = Object.values(KIND_COLOURS);
  const labels = ["Compute", "Input wait", "Transfer", "Idle"].map(
    (name, at) => `${name} ${duration(step.split[at])} (${Math.round((100 * step.split[at]) / (step.wall || 1))}%)`);
  const parts = step.split.map((micros, at) => withTip(element("div", { style: `flex:${micros};background:${colours[at]}` }), labels[at]));
  return [element("div", { className: "stack" }, ...parts), legend(labels.map((label, at) => [label, colours[at]]))];
}

function showLoop({ headline, kinds = [], notes }) {
  $("loop-headline").hidden = !headline;
  $("loop-headline").textContent = headline ?? "";
  const label = ([, name, micros]) => `${name} ${duration(micros)}`;
  const parts = kinds.map((each) => withTip(element("div", { style: `flex:${each[2]};background:${PART_COLOURS[each[0]]}` }), label(each)));
  if (parts.length) fill("loop-split", [element("div", { className: "stack" }, ...parts), legend(kinds.map((each) => [label(each), PART_COLOURS[each[0]]]))]);
  fillBlocks("loop-notes", notes);
}

function fill(id, children) {
  $(id).replaceChildren(...children);
  return children.length > 0;
}

function search() {
  const found = timeline.search($("search").value);
  const total = found.reduce((sum, { row, event }) => sum + row.duration[event], 0);
  $("matches").textContent = $("search").value ? `${found.length.toLocaleString("en")} found, ${duration(total)}` : "";
}

function showStep(index) {
  const step = report.steps[index];
  $("step").value = index;
  $("verdict").hidden = !step.verdict;
  $("verdict").textContent = `${report.loop.headline ? "the traced run is " : ""}${step.verdict}-bound`;
  $("verdict").style.background = KIND_COLOURS[step.verdict];
  $("headline").textContent = step.headline;
  $("coverage").textContent = step.coverage ?? "";
  fill("split", splitBar(step));
  fillBlocks("notes", step.notes);
  fillBlocks("lines", step.lines);
  const filled = {
    timeline: Boolean(step.timeline),
    times: fill("times", stepTimes(report.times, report.steps, index, showStep)) | fillBlocks("run-notes", report.notes),
    resident: fill("resident", residentChart(step.resident)),
    memory: fill("memory", memoryCharts(step.memory)) | fillBlocks("memory-notes", step.memoryNotes) | fillBlocks("holders", step.holders),
    cluster: fillBlocks("cluster", report.cluster),
    totals: fillBlocks("totals", step.totals),
    ops: fillBlocks("ops", step.ops),
    flame: fill("flame-kind", Object.keys(step.flames ?? {}).map((kind) => element("option", {}, kind))),
    roofline: fill("roofline", roofline(step.roofline)),
    devices: fillBlocks("devices", step.devices),
  };
  for (const [name, shown] of Object.entries(filled)) $(`${name}-section`).hidden = !shown;
  $("flame-kind").onchange = () => drawFlame($("flame"), step.flames[$("flame-kind").value]);
  if (filled.flame) $("flame-kind").onchange();
  if (step.timeline) {
    timeline.load(step.timeline);
    search();
  }
}

document.title = `${report.title} \u00b7 steptrace`;
$("title").textContent = report.title;
$("step").append(...report.steps.map((step, index) => element("option", { value: index }, step.label)));
$("step").onchange = () => showStep(Number($("step").value));
$("search").oninput = search;
$("search").onkeydown = (event) => event.key === "Enter" && timeline.goToNextMatch();
$("reset").onclick = () => timeline.reset();
$("critical").onchange = () => {
  timeline.criticalOnly = $("critical").checked;
  timeline.redraw();
};
showLoop(report.loop);
showStep(report.focus);
