// Step times by step number, for traces that have no record of their job.
/** @import { Page } from "steptrace/report/page.js" */
import { legend } from "steptrace/common/bars.js";
import { ALARM, INK, seriesColour } from "steptrace/common/colours.js";
import { fillSection } from "steptrace/common/dom.js";
import { largest, smallest } from "steptrace/common/numbers.js";
import { duration, whole } from "steptrace/common/units.js";
import { drawDot, drawLine, nearest, plot, stepTimeAxis } from "steptrace/report/plot.js";

const WHOLE_STEPS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

/** @param {Page} page */
function chartElements(page) {
  const { times, views, job } = page.data;
  const traced = views.filter((view) => view.wall_us !== null);
  const steps = [...times.flatMap((each) => [...each.steps]), ...traced.map((view) => view.step ?? 0)];
  if (job || steps.length < 2) return [];
  const marks = traced.map((view) => ({ x: view.step ?? 0, y: view.wall_us ?? 0, view }));
  const shown = page.view;
  const drawn = plot({
    title: "Step time",
    height: 200,
    x: {
      range: [smallest(steps) - 0.5, largest(steps) + 0.5],
      format: (step) => `step ${whole(step)}`,
      steps: WHOLE_STEPS,
    },
    y: stepTimeAxis([...times.map((each) => each.us), marks.map((mark) => mark.y)]),
    paint: (pen, toLeft, toTop) => {
      for (const [number, line] of times.entries()) {
        drawLine(
          pen,
          Array.from(line.steps, (step, at) => [toLeft(step), toTop(line.us[at])]),
          seriesColour(number),
        );
      }
      for (const { x, y, view } of marks)
        drawDot(pen, [toLeft(x), toTop(y)], view === shown ? 6 : 4, view === shown ? INK : ALARM);
    },
    at: (pointer) => {
      const view = nearest(marks, pointer)?.view;
      return view && { tip: `${view.label}: ${duration(view.wall_us ?? 0)}`, click: () => page.show(view) };
    },
  });
  const lines = times.map(({ task }, number) => ({ label: task || "untraced runs", colour: seriesColour(number) }));
  const dots = traced.length
    ? [
        { label: "traced (click to show)", colour: ALARM },
        { label: "shown", colour: INK },
      ]
    : [];
  return [drawn, legend([...lines, ...dots])];
}

/** @param {Page} page */
export function addStepTimes(page) {
  page.store.watch(["step"], () => fillSection("times", chartElements(page)));
}
