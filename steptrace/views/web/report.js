// Joins the report's parts. The address holds the step, the selection, the search and the zoom, and the page follows it.
const { views } = pageData, focusView = views[pageData.focus];
const timeline = new Timeline($("timeline"), { onChoose: (op) => go.op(op), onZoom: (range) => change({ zoom: range?.map((time) => +time.toFixed(3)).join(",") }, false) });
let state = {}, view, ops, matching, matches, matchNumber, flamePath, addressTimer;

const go = {
  op: (op) => change({ op: ops.names[op], layer: null }),
  named: (name) => change({ op: name, layer: null }),
  layer: (layer) => change({ layer, op: null }),
  view: (chosen) => change({ step: chosen.key, zoom: null }),
};
const LINKS = { Transfer: go.named, Variable: go.named, Tensor: go.named, "Largest at the peak": go.named, "Op type": (type) => { change({ q: type.replace(" (waiting)", "") }); reveal("ops"); } };

// Typing and zooming replace the history's entry, and only after a pause, since browsers limit how often that may be done.
function change(changes, isNewEntry = true) {
  const address = () => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));
  if (addressTimer && isNewEntry) history.replaceState(null, "", address());
  addressTimer = clearTimeout(addressTimer);
  const before = address();
  apply({ ...state, ...changes });
  if (!isNewEntry) addressTimer = setTimeout(() => { addressTimer = history.replaceState(null, "", address()); }, 150);
  else if (address() !== before) history.pushState(null, "", address());
}

function followAddress() {
  addressTimer = clearTimeout(addressTimer);
  apply(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
}

function apply(next) {
  const before = state, wanted = views.find((each) => each.key === next.step) ?? focusView, isNewView = wanted !== view;
  const differs = (...keys) => isNewView || keys.some((key) => (before[key] || "") !== (next[key] || ""));
  state = next;
  if (!wanted) return;
  $("step").value = wanted.key;
  if (isNewView) showView(wanted);
  if (differs("q")) showSearch();
  if (differs("op", "layer")) showSelection();
  if (!view.timeline) return;
  if (differs("q", "op", "layer", "critical")) timeline.highlight(matching, ($("critical").checked = Boolean(state.critical)), selectedOps());
  const range = state.zoom?.split(",").map(Number) ?? [];
  if (differs("zoom")) timeline.show(...(range.length === 2 && range.every(Number.isFinite) ? range : []));
}

function showView(wanted) {
  view = wanted;
  ops = view.loaded ??= new Ops(view);
  $("verdict").hidden = !view.verdict;
  $("verdict").textContent = `${view.verdict}-bound`;
  $("verdict").style.background = PART_COLOURS[view.verdict];
  $("headline").textContent = view.headline;
  $("headline").hidden = view.headline === $("loop-headline").textContent;
  fill("split", splitElements(view));
  fill("notes", blockElements(view.notes));
  const hasLayers = ops.layers[0]?.micros > 0, kinds = [hasLayers && "Layers", hasLayers && ops.stack && "Source lines"].filter(Boolean);
  fill("flame-kind", kinds.map((kind) => element("option", {}, kind)));
  flamePath = null;
  const filled = {
    step: true,
    ops: true,
    timeline: Boolean(view.timeline),
    layers: hasLayers && view.layers.children.length > 0,
    flame: hasLayers,
    lines: fill("lines", hasLayers && ops.stack ? [lineTable()] : []),
    memory: showMemory(),
    resident: fill("resident", residentChart(view.memory?.resident)),
    types: fill("types", blockElements(view.types, LINKS)),
    roofline: fill("roofline", [...roofline(ops, go.op)]),
    devices: fill("devices", blockElements(view.devices, LINKS)),
  };
  $("coverage").textContent = view.coverage == null ? "" : `FLOPs are known for ${(100 * view.coverage).toFixed(1)}% of op time. A multiply-add counts as 2.`;
  for (const [name, isShown] of Object.entries(filled)) $(`${name}-section`).hidden = !isShown;
  showTimes();
  if (view.timeline) timeline.load(view.timeline, ops);
}

function showTimes() {
  $("times-section").hidden = !fill("times", [...stepTimes(pageData.times, views, view, go.view), ...blockElements(pageData.overall)]);
}

function showMemory() {
  const { devices = [], notes } = view.memory ?? {}, by = $("memory-by").value;
  const chooseLayer = (name) => (ops.layers.some((layer) => layer.name === name) || ops.find(name) < 0 ? go.layer : go.named)(name);
  const choose = { op: go.named, layer: chooseLayer }[by];
  $("memory-by").parentElement.hidden = !devices.length;
  fill("memory", devices.map((device) => element("div", { className: "device" }, ...memoryChart(device, by, choose), ...blockElements(device.tensors, LINKS, 5))));
  return fill("memory-notes", [...blockElements(notes), devices.length > 0 && note("The sizes under each chart are those at its peak.")]);
}

function lineTable() {
  const lines = new Map();
  for (const op of computingOps(ops).filter((each) => ops.placeOf(each))) {
    const place = ops.placeOf(op), code = () => stacks[ops.stack[op]].map((frame) => frames[frame]).findLast((frame) => frame[0] === place)[2];
    if (!lines.has(place)) lines.set(place, { place, code: code(), micros: 0, flops: 0 });
    lines.get(place).micros += ops.micros[op];
    lines.get(place).flops += ops.flops?.[op] ?? 0;
  }
  return lines.size > 0 && sortableTable([
    { title: "Line", className: "short", key: (line) => line.place, cell: (line) => link(line.place, () => { change({ q: line.place }); reveal("ops"); }) },
    { title: "Code", className: "name", key: (line) => line.code, cell: (line) => element("code", {}, line.code) },
    figureColumn("Time", (line) => line.micros, duration),
    figureColumn("FLOPs", (line) => line.flops, quantity),
  ], [...lines.values()].sort((a, b) => b.micros - a.micros));
}

function showSearch() {
  if ($("search").value !== (state.q ?? "")) $("search").value = state.q ?? "";
  matching = ops.matching(state.q ?? "");
  [matches, matchNumber] = [null, 0];
  const listed = matching ? ops.order.filter((op) => matching[op]) : ops.order;
  const total = (column) => listed.reduce((soFar, op) => soFar + column[op], 0);
  $("matches").textContent = matching ? `${whole(total(ops.count))} found, ${duration(total(ops.micros))}` : "";
  $("match-number").textContent = "";
  $("next").hidden = !(matching && listed.length && view.timeline);
  $("ops-title").textContent = matching ? `Ops that match \u201c${state.q.trim()}\u201d` : "Costliest ops";
  fill("ops", [listed.length ? opTable(ops, listed, go.op, () => (state.op ? ops.find(state.op) : -1)) : note("None.")]);
}

function nextMatch(direction) {
  matches ??= matching && view.timeline ? timeline.executions(matching) : [];
  if (!matches.length) return;
  matchNumber = ((matchNumber || (direction < 0 ? 1 : 0)) + direction + matches.length - 1) % matches.length + 1;
  $("match-number").textContent = `${whole(matchNumber)} of ${whole(matches.length)}`;
  timeline.fit(matches[matchNumber - 1]);
  $("timeline").scrollIntoView({ block: "nearest" });
}

function selectedOps() {
  const chosen = state.op || state.layer ? new Uint8Array(ops.count.length) : null;
  for (const op of state.op ? [ops.find(state.op)] : state.layer ? ops.inLayer(state.layer) : []) chosen[op] = 1;
  return chosen;
}

function showInTimeline() {
  const longest = (a, b) => (b.row.duration[b.event] > a.row.duration[a.event] ? b : a), found = timeline.executions(selectedOps());
  if (found.length) timeline.fit(found.reduce(longest));
  reveal("timeline");
}

function showSelection() {
  const isOpen = Boolean(state.op || state.layer), op = state.op ? ops.find(state.op) : -1, layer = state.layer || ops.layerOf(op);
  $("details").hidden = !isOpen;
  document.body.classList.toggle("has-details", isOpen);
  const actions = { ...go, timeline: view.timeline && showInTimeline };
  fill("details-body", !isOpen ? [] : state.op ? opDetails(ops, state.op, actions) : layerDetails(ops, state.layer, actions));
  for (const line of $("ops").querySelectorAll("tbody tr")) line.classList.toggle("chosen", +line.dataset.op === op);
  showFlame();
  if ($("layers-section").hidden) return;
  view.open ??= largeNodes(view.layers, (each) => each.micros);
  layer?.split("/").slice(0, -1).forEach((_, depth, parts) => view.open.add(parts.slice(0, depth + 1).join("/")));
  const hadFocus = $("layers").contains(document.activeElement);
  fill("layers", [layerTable(layer || undefined)]);
  if (hadFocus) $("layers").querySelector(".chosen .link")?.focus({ preventScroll: true });
}

function layerTable(chosen) {
  const root = view.layers, phases = (layer) => Object.entries(PHASE_COLOURS).map(([phase, colour]) => [`${phase.slice(0, -3)} ${duration(layer[phase])}`, layer[phase], colour]);
  const figures = [["Forward", "forward_us", duration], ["Backward", "backward_us", duration], ["Update", "update_us", duration], ["Params", "params", quantity], ["FLOPs", "float_ops", quantity], ["Allocated", "bytes", bytes]];
  return treeTable([
    { title: "", className: "graphic optional", cell: (layer) => bar(phases(layer), root.micros) },
    figureColumn("Time", (layer) => layer.micros, duration),
    figureColumn("Share", (layer) => layer.micros, (micros) => share(micros, root.micros)),
    ...figures.filter(([, key]) => root[key]).map(([title, key, format]) => figureColumn(title, (layer) => layer[key], format)),
  ], root, view.open, { choose: go.layer, chosen });
}

function showFlame() {
  if ($("flame-section").hidden) return;
  flamePath ??= [$("flame-kind").value === "Layers" ? flameOfLayers(ops) : flameOfLines(ops)];
  const choose = (node, path) => {
    flamePath = path;
    if (node.op !== undefined) go.op(node.op);
    else if (node.layer) go.layer(node.layer);
    showFlame();
  };
  drawFlame($("flame"), flamePath, choose, (node) => (node.op === undefined ? node.layer && node.layer === state.layer : node.label === state.op));
}

function reveal(name) {
  const section = $(`${name}-section`);
  section.scrollIntoView();
  section.focus({ preventScroll: true });
}

function showEvidence(finding) {
  if (focusView) change({ step: focusView.key, op: finding.op, layer: null, q: null, zoom: null });
  for (const line of $("parts").querySelectorAll("tbody tr")) {
    const kind = pageData.answer.loop.kinds.find(([each]) => each === finding.kind)?.[1];
    line.classList.toggle("chosen", line.cells[0].textContent === kind && (!finding.source || line.textContent.includes(finding.source)));
  }
  const first = finding.op && view?.timeline && timeline.executions(selectedOps())[0];
  if (first) timeline.scrollTo(first);
  reveal(finding.section);
}

document.title = `${pageData.title} \u00b7 steptrace`;
$("title").textContent = pageData.title;
$("controls").hidden = !views.length;
$("step").append(...views.map((each) => element("option", { value: each.key }, each.label)));
$("step").onchange = () => change({ step: $("step").value, zoom: null });
$("search").oninput = () => change({ q: $("search").value }, false);
$("search").onkeydown = (event) => { if (event.key === "Enter") nextMatch(event.shiftKey ? -1 : 1); };
$("next").onclick = () => nextMatch(1);
$("reset").onclick = () => change({ zoom: null });
for (const [id, factor] of [["zoom-in", 0.5], ["zoom-out", 2]]) $(id).onclick = () => timeline.zoom(factor, (timeline.from + timeline.to) / 2);
$("critical").onchange = () => change({ critical: $("critical").checked ? "1" : null });
$("memory-by").onchange = showMemory;
$("flame-kind").onchange = () => { flamePath = null; showFlame(); };
$("close").onclick = () => change({ op: null, layer: null });
addEventListener("keydown", (event) => { if (event.key === "Escape" && !$("details").hidden) $("close").click(); });
addEventListener("popstate", followAddress);
addEventListener("pageshow", followAddress); // By then the browser has put back the controls' old values.
let flameWidth = 0;
new ResizeObserver(() => { if (flameWidth !== (flameWidth = $("flame").clientWidth)) requestAnimationFrame(showFlame); }).observe($("flame"));
showAnswer(pageData.answer, focusView, showEvidence);
$("cluster-section").hidden = !fill("cluster", blockElements(pageData.cluster, LINKS));
showTimes();
followAddress();
