// What tune or verify proved: the job before and after, and the change that did it.
/** @import { Proof } from "steptrace/payload" */
/** @import { Page } from "steptrace/report/page.js" */
import { bar } from "steptrace/common/bars.js";
import { seriesColour } from "steptrace/common/colours.js";
import { byId, element, fillSection, note } from "steptrace/common/dom.js";
import { blockElements } from "steptrace/common/tables.js";
import { duration } from "steptrace/common/units.js";

/** @type {Record<string, string>} */
const LINE_KINDS = { "+": "added", "-": "removed", "@": "place" };

/** @param {Proof} proof */
function bars({ before_us, after_us }) {
  if (before_us === null || after_us === null) return [];
  return [before_us, after_us].flatMap((us, side) => {
    const label = `${side ? "After" : "Before"}: ${duration(us)}`;
    return [element("h3", {}, label), bar([{ label, us, colour: seriesColour(side) }], Math.max(before_us, after_us))];
  });
}

/** @param {string[]} lines */
function patch(lines) {
  const drawn = lines.map((line) => element("code", { className: LINE_KINDS[line[0]] ?? "" }, line));
  return [
    element("div", { className: "patch" }, ...drawn),
    note("Strings and comments are left out, so this is for reading and not for applying."),
  ];
}

/** @param {Page} page */
export function addProof({ data: { proof }, store }) {
  byId("proof-title").textContent = proof?.title ?? "";
  store.watch([], () =>
    fillSection(
      "proof",
      proof
        ? [
            ...bars(proof),
            ...blockElements(store, "proof", proof.said),
            ...(proof.diff.length ? patch(proof.diff) : []),
          ]
        : [],
    ),
  );
}
