// Joins the report's parts. Each draws itself from the state, and acts only by changing the state.
/** @import { Report } from "steptrace/payload" */
import { byId } from "steptrace/common/dom.js";
import { readPayload } from "steptrace/common/payload.js";
import { Store } from "steptrace/common/store.js";
import { addAccount } from "steptrace/report/account.js";
import { addAnswer } from "steptrace/report/answer.js";
import { addDetails } from "steptrace/report/details.js";
import { addFindings } from "steptrace/report/findings.js";
import { addFlame } from "steptrace/report/flame.js";
import { addJob } from "steptrace/report/job.js";
import { addLayers } from "steptrace/report/layers.js";
import { addLines } from "steptrace/report/lines.js";
import { addLinks } from "steptrace/report/links.js";
import { addMemory } from "steptrace/report/memory.js";
import { Page } from "steptrace/report/page.js";
import { followPosition } from "steptrace/report/position.js";
import { addProof } from "steptrace/report/proof.js";
import { addSearch } from "steptrace/report/search.js";
import { addStep } from "steptrace/report/step.js";
import { addStepTimes } from "steptrace/report/step_times.js";
import { addTimeline } from "steptrace/report/timeline.js";
import { addChanges } from "steptrace/report/two_stretches.js";

export const page = new Page(/** @type {Report} */ (readPayload()), new Store());
export const timeline = addTimeline(page);

document.title = `${page.data.title} \u00b7 steptrace`;
byId("title").textContent = page.data.title;
for (const add of [
  addAnswer,
  addProof,
  addJob,
  addChanges,
  addAccount,
  addStepTimes,
  addStep,
  addLines,
  addLayers,
  addFlame,
  addMemory,
])
  add(page);
for (const add of [addFindings, addSearch, addDetails]) add(page, timeline);
addLinks(page); // Last, as it marks what the others drew.
page.store.drawAll();
followPosition(page);
