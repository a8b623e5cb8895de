"""The report's views of traced steps."""

from typing import List

import numpy as np

from steptrace.analysis.cluster import clock_offsets
from steptrace.analysis.digest.layers import LayerTree, costs_of
from steptrace.analysis.digest.step_summary import StepSummary
from steptrace.analysis.roofline import bounds, lines
from steptrace.analysis.step import breakdown
from steptrace.analysis.step.critical_path import CriticalPath
from steptrace.analysis.summary import Summary
from steptrace.model.executions import Executions
from steptrace.model.job import Machine
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Trace
from steptrace.views import gpu_view, summary_view
from steptrace.views.report.memory_data import memory_data
from steptrace.views.report.op_index import OpIndex
from steptrace.views.report.roofline_data import roofline_of
from steptrace.views.report.sources import Sources
from steptrace.views.report.step_payload import Share, View
from steptrace.views.report.timeline_rows import timeline_of
from steptrace.views.web.content import Float64, Int32, blocks


def of_step(
    recording: Recording, step: Step, runs: Executions, path: CriticalPath, summary: StepSummary, sources: Sources
) -> View:
    """All that needs the trace. `describe` adds the rest."""
    costs, job = costs_of(recording, step, runs), recording.jobs.get(step.info.task)
    index, tree = OpIndex([runs]), LayerTree(runs, costs)
    bounded = bounds.of_step(step, runs, job.machine if job else Machine())
    tree.add_bounds(bounded)
    timeline = timeline_of([runs], index, path) if runs.trace.info.timed else None
    memory = memory_data(recording, step, runs, index)
    ops = index.columns(costs, step.context, sources)
    numbers = {layer.name: number for number, layer in enumerate(tree.root.walk())}
    layers = np.full(len(ops.names), -1)
    layers[list(tree.layer_of_name)] = [numbers[name] for name in tree.layer_of_name.values()]
    ops.layer = Int32(layers)
    owners = index.of_executions(0)[[ran.place for ran in bounded]]
    ops.shared_us = Float64(np.bincount(owners, [ran.us for ran in bounded], len(ops.names))) if bounded else None
    key = "/".join(filter(None, (step.info.task, str(step.info.step))))
    by_line = lines.of(bounded, summary.lacks_small_ops)
    roofline = roofline_of(bounded, by_line, costs)
    return View(key, "", "", ops, timeline, layers=tree.root, lines=by_line, roofline=roofline, memory=memory)


def describe(view: View, step: StepSummary, whole: Summary) -> None:
    """Which steps are warm-ups is known only once all have been seen."""
    time = step.breakdown
    view.label = summary_view.title(step) + (" (warm-up)" if step.warm_up else "")
    view.headline, view.verdict = summary_view.headline(step), step.verdict
    view.step, view.task, view.wall_us, view.is_warm_up = step.step, step.task, step.wall_us, step.warm_up
    view.split = [Share(kind, us) for kind, us in breakdown.shares(time).items()] if time else []
    view.notes = blocks(summary_view.notes(step, bool(whole.loop)) + summary_view.time_lines(step)[bool(time) :])
    view.types = blocks(summary_view.horovod_table(step, None) + summary_view.op_type_table(step, None, whole.overall))
    view.devices = blocks(summary_view.device_table(step) + summary_view.transfer_table(step, None))
    view.kernels = blocks(gpu_view.lines(step.gpu) + gpu_view.kernel_table(step.gpu, None)) if step.gpu else []


def of_all_tasks(recording: Recording, traces: List[Trace], sources: Sources) -> View:
    tasks = [Executions(trace) for trace in clock_offsets.aligned(traces)]
    index = OpIndex(tasks)
    timeline, which = timeline_of(tasks, index), ", ".join(f"step {t.info.step} of {t.info.task}" for t in traces)
    return View(
        "all", "All tasks", f"On one clock: {which}.", index.columns(None, recording.context, sources), timeline
    )
