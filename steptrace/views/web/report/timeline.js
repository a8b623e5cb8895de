// The timeline's controls: the pointer, the keys and the buttons.
/** @import { Page } from "steptrace/report/page.js" */
/** @import { Found } from "steptrace/report/timeline_canvas.js" */
import { byId, control } from "steptrace/common/dom.js";
import { showTip } from "steptrace/common/tip.js";
import { duration } from "steptrace/common/units.js";
import { NO_SELECTION, SELECTABLE } from "steptrace/report/page.js";
import { Timeline } from "steptrace/report/timeline_canvas.js";

const LEAST_DRAG = 4;
const LEAST_PINCH = 20; // Fingers that are one above the other would zoom without end.
const ZOOMS = new Map([
  ["+", 0.7],
  ["=", 0.7],
  ["-", 1.4],
]);
const PANS = new Map([
  ["ArrowLeft", 80],
  ["ArrowRight", -80],
]);
const WALKS = new Map([
  ["ArrowDown", 1],
  ["ArrowUp", -1],
]);

/**
 * @param {Page} page
 * @param {Found | undefined} found
 */
function describe({ ops }, found) {
  if (!found || !ops) return "";
  const {
    row: { data },
    event,
  } = found;
  const [op, path] = [data.op[event], data.is_critical[event] ? ", on the critical path" : ""];
  return `${ops.data.names[op]}\n${ops.typeOf(op)} ${duration(data.duration[event])} at ${duration(data.start[event])}${path}`;
}

/** @param {Timeline} timeline */
function followPointer(timeline) {
  const { canvas, page } = timeline;
  /** @type {Map<number, number>} How far from the left each finger, or the mouse, is held down. */
  const held = new Map();
  let dragged = 0;
  // A plain wheel scrolls the page. A touchpad's pinch arrives as a wheel with Ctrl.
  canvas.addEventListener(
    "wheel",
    (event) => {
      if (event.ctrlKey || event.metaKey)
        timeline.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.05 : 0.004)), timeline.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) timeline.pan(-event.deltaX);
      else return;
      event.preventDefault();
    },
    { passive: false },
  );
  canvas.onpointerdown = (event) => {
    if (event.isPrimary) held.clear();
    dragged = held.size * LEAST_DRAG; // A second finger makes it no tap.
    held.set(event.pointerId, event.offsetX);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const before = held.get(event.pointerId);
    if (before === undefined) return showTip(event, describe(page, timeline.hit(event)));
    const other = [...held].find(([id]) => id !== event.pointerId)?.[1];
    held.set(event.pointerId, event.offsetX);
    dragged += Math.abs(event.offsetX - before);
    if (other === undefined) return timeline.pan(event.offsetX - before);
    const [was, is] = [before, event.offsetX].map((left) => Math.max(Math.abs(left - other), LEAST_PINCH));
    timeline.zoom(was / is, timeline.timeAt(other));
  };
  canvas.onlostpointercapture = (event) => held.delete(event.pointerId);
  canvas.onpointerleave = (event) => showTip(event, "");
  canvas.onclick = (event) => {
    const found = timeline.hit(event);
    if (found && dragged < LEAST_DRAG) page.select("op", timeline.nameOf(found));
  };
  canvas.ondblclick = (event) => {
    const found = timeline.hit(event);
    if (found) timeline.fit(found);
  };
}

/**
 * Up and Down walk through the ops in order of time, or through those that match the search. Enter fits one.
 * @param {Timeline} timeline
 */
function followKeys(timeline) {
  const { canvas, page } = timeline;
  /** @type {Found[] | undefined} */
  let walk;
  let place = -1;
  page.store.watch(["step", "q"], () => {
    [walk, place] = [undefined, -1];
  });
  canvas.onkeydown = (event) => {
    const [{ key }, { ops, selected }] = [event, page];
    if (!ops || event.ctrlKey || event.metaKey || event.altKey) return;
    const isThere = (/** @type {Found} */ found) => timeline.nameOf(found) === page.store.get("op");
    const current = () => (walk?.[place] && isThere(walk[place]) ? walk[place] : undefined);
    if (ZOOMS.has(key)) timeline.zoom(ZOOMS.get(key) ?? 1);
    else if (PANS.has(key)) timeline.pan(PANS.get(key) ?? 0);
    else if (key === "Enter") {
      const found = current() ?? (selected && timeline.longestOf(selected));
      if (found) timeline.fit(found);
    } else if (WALKS.has(key)) {
      walk ??= timeline.executions(ops.matching(page.store.get("q")) ?? ops.mask([]).fill(1));
      const from = current() ? place : walk.findIndex(isThere);
      const next =
        from < 0
          ? walk.findIndex((found) => found.row.data.start[found.event] >= timeline.from)
          : from + (WALKS.get(key) ?? 0);
      if (walk[next]) {
        place = next;
        page.store.adjust({ ...NO_SELECTION, op: timeline.nameOf(walk[place]) });
        timeline.bringIntoView(walk[place]);
      }
    } else return;
    event.preventDefault();
  };
}

/** @param {Page} page */
export function addTimeline(page) {
  const [{ store }, timeline, critical] = [page, new Timeline(page), control("critical", HTMLInputElement)];
  followPointer(timeline);
  followKeys(timeline);
  timeline.frame.onscroll = () => store.adjust({ top: String(Math.round(timeline.frame.scrollTop) || "") });
  new ResizeObserver(() => timeline.redraw()).observe(timeline.frame);
  byId("zoom-in").onclick = () => timeline.zoom(0.5);
  byId("zoom-out").onclick = () => timeline.zoom(2);
  byId("reset").onclick = () => store.go({ zoom: "" });
  critical.onchange = () => store.go({ critical: critical.checked ? "1" : "" });
  store.watch(["step"], () => {
    const data = page.view?.timeline;
    byId("timeline-section").hidden = !data;
    for (const id of ["critical-label", "critical-note"]) byId(id).hidden = !data?.has_critical_path;
    timeline.load();
  });
  store.watch(["step", "q", "critical", ...SELECTABLE], () => {
    critical.checked = Boolean(store.get("critical"));
    timeline.highlight();
  });
  store.watch(["step", "zoom", "top"], () => timeline.followState());
  return timeline;
}
