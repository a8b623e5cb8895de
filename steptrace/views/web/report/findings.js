// The findings, each of which opens the view that is its evidence.
/** @import { FindingCard, Topic } from "steptrace/payload" */
/** @import { Page } from "steptrace/report/page.js" */
/** @import { Timeline } from "steptrace/report/timeline_canvas.js" */
import { KIND_COLOURS } from "steptrace/common/colours.js";
import { byId, element, fill, link, note, reveal } from "steptrace/common/dom.js";
import { NO_SELECTION, UNZOOMED } from "steptrace/report/page.js";
import { stackElement } from "steptrace/report/sources.js";
import { addressOf, Slices } from "steptrace/report/stretch.js";

const STACK_DEPTH = 3;

/**
 * The first of these that the page has is opened.
 * @type {Record<Topic, string[]>}
 */
const SECTIONS = {
  job: ["account", "loops"],
  loop: ["loops"],
  input: ["input", "loops", "timeline"],
  "step times": ["changes", "job", "times"],
  load: ["job"],
  resident: ["job", "memory"],
  cluster: ["changes", "cluster"],
  lines: ["lines", "timeline"],
  ops: ["timeline", "ops"],
  kernels: ["kernels", "timeline"],
  transfers: ["timeline", "devices"],
  devices: ["devices"],
  memory: ["memory"],
};
/** @type {Topic[]} */
const OF_A_TRACE = ["lines", "ops", "kernels", "transfers", "devices", "memory"];

/**
 * @param {Page} page
 * @param {Timeline} timeline
 * @param {FindingCard} finding
 * @param {number} rank
 */
function showEvidence(page, timeline, { topic, op, source, stretches }, rank) {
  const { focus, store } = page;
  const isOfTrace = OF_A_TRACE.includes(topic) || !page.data.loop;
  const isLine = topic === "lines" && focus?.lines.some((line) => line.source === source);
  const isOp = isOfTrace && !isLine && op && focus && page.opsOf(focus).knows(op);
  const [stretch = "", other = ""] = stretches.map(addressOf);
  const view = isOfTrace ? undefined : page.data.job && Slices.parse(page.data.job, other)?.traced(page.data.views)[0];
  const selection = { ...NO_SELECTION, line: (isLine && source) || "", op: isOp ? op : "" };
  store.go({ ...UNZOOMED, ...selection, step: view?.key ?? "", q: "", finding: String(rank), stretch, other });
  const longest = page.selected && timeline.longestOf(page.selected);
  const isShown = (/** @type {string} */ name) =>
    !byId(`${name}-section`).hidden && (name !== "timeline" || topic !== "transfers" || longest);
  const section = [...SECTIONS[topic], "trace", "answer"].find(isShown) ?? "";
  if (isOp && section === "timeline" && longest) timeline.bringIntoView(longest);
  reveal(section);
}

/**
 * @param {Page} page
 * @param {Timeline} timeline
 */
export function addFindings(page, timeline) {
  const { findings, without_findings } = page.data;
  const openers = findings.map((finding, at) => () => showEvidence(page, timeline, finding, at + 1));
  const cards = findings.map(({ title, saving, evidence, fix, kind, source, stack }, at) =>
    element(
      "li",
      { className: "finding", tabIndex: -1, style: `border-color:${KIND_COLOURS[kind ?? "overhead"]}` },
      element("h3", {}, title),
      saving && element("p", {}, element("span", { className: "saving" }, saving)),
      element("p", {}, evidence, " ", link("See the evidence", openers[at], `finding:${at}`)),
      element("p", {}, element("b", {}, "Fix: "), fix),
      stackElement(page.sources.stacks[stack], source, STACK_DEPTH),
    ),
  );
  fill("findings", [
    cards.length ? element("ol", {}, ...cards) : element("p", {}, without_findings),
    cards.length > 1 && note("Savings may overlap, so they do not add up."),
  ]);
  for (const id of ["findings-section", "skip"]) byId(id).hidden = !(cards.length || without_findings);
  document.querySelector("main")?.classList.toggle("beside-findings", !byId("skip").hidden);
  byId("skip").onclick = () => reveal("findings");
  fill(
    "finding-links",
    findings.map(({ title, saving }, at) =>
      element(
        "li",
        {},
        link(title, () => {
          page.store.go({ finding: String(at + 1) });
          cards[at].scrollIntoView();
          cards[at].focus({ preventScroll: true });
        }),
        saving && ` (${saving})`,
      ),
    ),
  );
  page.store.watch(["finding"], () => {
    for (const [at, card] of cards.entries()) card.classList.toggle("evidence", findings[at] === page.finding);
  });
}
