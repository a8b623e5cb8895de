"""Lays out a summary: the answer first, then the evidence."""

import collections
from typing import Iterator, Optional

from steptrace.analysis.digest.step_summary import OpTime, StepSummary
from steptrace.analysis.spread import Spread
from steptrace.analysis.step.breakdown import TINY_US
from steptrace.analysis.summary import Overall, Summary
from steptrace.capture.triggers import AfterSlowStep
from steptrace.formats.csv_table import csv_chunks
from steptrace.formats.files.json_text import JsonObject
from steptrace.model import names
from steptrace.model.activity import Activity
from steptrace.model.mishaps import MissedStep, describe_missed
from steptrace.model.names import OpKind
from steptrace.units import duration, plural, share, size, tidy
from steptrace.views import cluster_view, gpu_view, job_view, layer_view, line_view, loop_view, memory_view
from steptrace.views.page import Line, Page, Ref, Style, Subject, table, warnings

_COUNT = "{:,}".format
_VERDICT_ROWS = 6


def title(step: StepSummary) -> str:
    return f"Step {step.step}" + (f" of {step.task}" if step.task else "")


def named(op: OpTime) -> str:
    kind = "" if op.name.endswith(op.type) else f" [{op.type}]"
    return f"{op.name}{kind}" + (f" ({op.source})" if op.source else "")


def headline(step: StepSummary) -> str:
    time, wall = step.breakdown, step.wall_us or 0
    if step.horovod:
        return (
            f"In {title(step).lower()}, Horovod negotiated for {duration(step.horovod.negotiation_us)} and ran "
            f"collectives for {duration(step.horovod.collective_us)}. Its timeline has no ops, so there is no verdict."
        )
    if time is None:
        return (
            f"{title(step)} is a cost graph: it has op times but no start times, so there is no wall time or verdict."
        )

    def part(micros: float) -> str:
        return f"{duration(micros)} ({share(micros, wall)})"

    culprit = step.culprit
    if step.verdict == Activity.INPUT:
        evidence = f"for {part(time.input_us)} every device waited on {named(culprit) if culprit else 'input'}"
    elif step.verdict == Activity.TRANSFER:
        slowest = (
            f", most of all {step.transfers[0].tensor}"
            if step.transfers
            else f" in {named(culprit)}"
            if culprit
            else ""
        )
        evidence = f"for {part(time.transfer_us)} every device waited on transfers{slowest}"
    elif step.verdict == Activity.OVERHEAD:
        evidence = (
            f"for {part(time.idle_us + time.tiny_us)} nothing ran, "
            f"or only its {plural(time.tiny_ops, 'op')} under {duration(TINY_US)}"
        )
    else:
        top = f", and the costliest is {named(culprit)} at {duration(culprit.total_us)}" if culprit else ""
        subject = f"ops of {duration(TINY_US)} or more" if time.tiny_us > wall / 200 else "ops"
        evidence = f"{subject} ran for {part(time.compute_us - time.tiny_us)}{top}"
    return (
        f"{title(step)} {'would take' if step.simulated else 'took'} "
        f"{duration(wall)} and is {step.verdict}-bound: {evidence}."
    )


def notes(step: StepSummary, has_loop: bool = False) -> Page:
    """What a reader must know before trusting the step's figures."""
    found = list(step.warnings)
    if step.kernel_times_missing:
        found.append(
            "This GPU trace has no kernel times (CUPTI was missing, "
            "or the level was SOFTWARE_TRACE). GPU ops show only "
            "their launch, so the verdict may be wrong. Put libcupti on LD_LIBRARY_PATH and trace again."
        )
    if step.warm_up:
        found.append("This is a warm-up step: it includes one-off allocation and autotuning. Trace a later one too.")
    if step.trigger == AfterSlowStep.name:
        found.append("This is the step that followed a slow one. The slow step itself was not traced.")
    if step.blame:
        found.append(_why_kept(step))
    if (
        not has_loop
        and step.between_runs_us
        and step.untraced_us
        and step.between_runs_us > max(step.untraced_us / 2, 1000)
    ):
        found.append(
            f"The loop also spends {duration(step.between_runs_us)} between steps, in Python or in other runs."
        )
    page = warnings(found)
    if step.train_ops:
        counts = collections.Counter(step.train_ops)
        listed = "; ".join(f"{name} ({count} times)" if count > 1 else name for name, count in counts.items())
        page.append(Line(f"This step has {len(step.train_ops)} runs, counted together: {listed}."))
    if step.run_us and step.untraced_us and not step.warm_up and not step.blame:
        ratio = step.run_us / step.untraced_us
        text = (
            f"With tracing the run call took {duration(step.run_us)}, "
            f"{f'{ratio:.2f}x' if ratio > 1 else 'no longer than'} an untraced one ({duration(step.untraced_us)})."
        )
        page.append(Line(text, Style.NOTE))
    return page


def _why_kept(step: StepSummary) -> str:
    assert step.blame
    op, cause = step.blame.op, "the time was lost outside its ops"
    if op:
        cause = f"{named(op)} took {duration(op.total_us)} against its usual {duration(step.blame.typical_us)}"
    usual = duration(step.blame.typical_wall_us)
    return f"The flight recorder kept {title(step).lower()} (a typical one takes {usual}): {cause}."


def op_type_table(step: StepSummary, top: Optional[int], overall: Optional[Overall] = None) -> Page:
    total = sum(each.total_us for each in step.op_types)
    spreads = overall.op_types if overall else {}

    def across(spread: Spread) -> str:
        return f"{duration(spread.median)} ({duration(spread.low)} to {duration(spread.high)})"

    rows = [
        (
            Ref(t.type + ("" if t.kind == OpKind.COMPUTE else " (waiting)"), Subject.OP_TYPE, t.type),
            t.count,
            t.total_us,
            t.total_us,
            t.launch_us,
            spreads.get(t.type),
        )
        for t in step.op_types[:top]
    ]
    formats = (str, _COUNT, duration, lambda micros: share(micros, total), duration, across)
    return table(("Op type", ">Count", ">Time", ">Share", ">Launch", ">Median (quartiles)"), rows, formats)


def device_table(step: StepSummary) -> Page:
    rows = [
        (names.short_device(use.name), use.ops, use.busy_us, use.busy_us if step.wall_us else None, use.launch_us)
        for use in step.devices
    ]
    formats = (str, _COUNT, duration, lambda micros: share(micros, step.wall_us or 0), duration)
    return table(("Device", ">Ops", ">Busy", ">Use", ">Launch"), rows, formats)


def route(source: str, destination: str) -> str:
    """As much of it as the trace tells."""
    start, end = map(names.short_device, (source, destination))
    return f"{start} -> {end or 'another GPU'}" if start else f"to {end}" if end else "not recorded"


def transfer_name(tensor: str, source: str, destination: str) -> str:
    return f"{tensor} ({route(source, destination)})"


def transfer_table(step: StepSummary, top: Optional[int]) -> Page:
    rows = [
        (
            Ref(t.tensor, target=transfer_name(t.tensor, t.source, t.destination)),
            route(t.source, t.destination),
            t.bytes,
            t.total_us,
        )
        for t in step.transfers[:top]
    ]
    return table(("Transfer", "Route", ">Size", ">Time"), rows, (str, str, size, duration))


def horovod_table(step: StepSummary, top: Optional[int]) -> Page:
    tensors = step.horovod.tensors[:top] if step.horovod else []
    rows = [(each.tensor, each.negotiation_us, each.collective_us, each.collective) for each in tensors]
    return table(("Tensor", ">Negotiation", ">Collective", "Kind"), rows, (str, duration, duration, str))


def memory_tables(step: StepSummary, top: Optional[int]) -> Page:
    if not step.memory:
        return [Line("Memory: this trace has no allocation records.", Style.NOTE)]
    peaks = ", ".join(f"{peak.name} {size(peak.peak_bytes)} at {duration(peak.at_us)}" for peak in step.memory)
    held = memory_view.tensor_table(step.memory[0], top, with_shapes=True)
    return [Line(f"Peak memory: {peaks}. `steptrace memory` says more."), *held]


def time_lines(step: StepSummary) -> Page:
    page: Page = []
    time, path = step.breakdown, step.critical_path
    if time:
        parts = zip(
            ("compute", "input wait", "transfer", "idle"),
            (time.compute_us, time.input_us, time.transfer_us, time.idle_us),
        )
        page.append(
            Line(
                "Wall time: " + ", ".join(f"{n} {duration(t)} ({share(t, step.wall_us or 0)})" for n, t in parts) + "."
            )
        )
    page.append(
        Line("Op time: " + ", ".join(f"{phase.name} {duration(phase.total_us)}" for phase in step.phases) + ".")
    )
    if path.op_count > 1:
        longest = sorted(path.ops, key=lambda op: -op.total_us)[:2]
        through = " and ".join(f"{op.name} ({duration(op.total_us)})" for op in longest)
        page.append(
            Line(f"Critical path: {duration(path.length_us)} over {plural(path.op_count, 'op')}, through {through}.")
        )
    return page


def failure_line(failure: JsonObject, with_message: bool = True) -> Line:
    """The message may quote any string of the program's."""
    where = f" in {failure['op']} [{failure.get('op_type')}]" if failure.get("op") else ""
    source = f" ({failure['source']})" if failure.get("source") else ""
    lines = [line.strip() for line in str(failure.get("message", "")).splitlines() if line.strip()]
    cause = next((line for line in lines if "OOM" in line), lines[0] if lines else "")
    task = f" of {failure['task']}" if failure.get("task") else ""
    ending = f": {cause[:300]}" if with_message else ". `steptrace summary` has TensorFlow's message."
    return Line(
        f"Step {failure.get('step')}{task} died of {failure.get('error')}{where}{source}{ending}", Style.WARNING
    )


def run_notes(summary: Summary) -> Page:
    page: Page = [*map(failure_line, summary.failures[-3:])]
    page += memory_view.exhaustion(summary.out_of_memory) if summary.out_of_memory else []
    page += warnings(summary.warnings)
    # In a cluster the counter always jumps, and the step traced in its place is listed.
    missed = [MissedStep(**entry) for entry in summary.missed if "jumped" not in entry["reason"]]
    page += warnings([describe_missed(missed)]) if missed else []
    return page


def overall_line(overall: Overall) -> Line:
    wall = overall.wall_us
    return Line(
        f"Over {plural(wall.count, 'step')} the median is {duration(wall.median)} (quartiles {duration(wall.low)} to "
        f"{duration(wall.high)}, range {duration(wall.min)} to {duration(wall.max)}); most are {overall.verdict}-bound."
    )


def loop_verdict(summary: Summary) -> Page:
    loop, job = summary.loop, summary.shown_job
    if loop is None:
        return []
    which = (
        [Line(f"Of its {len(job.loops):,} loops, this is {loop_view.title(loop)}.")] if job and job.loops[1:] else []
    )
    return [
        *which,
        Line(loop_view.headline(loop), Style.HEADLINE),
        *loop_view.phase_lines(loop),
        *loop_view.gpu_lines(loop),
        *loop_view.plan_lines(loop),
    ]


def subject(summary: Summary) -> str:
    task = summary.accountant.task if summary.accountant and summary.job is summary.shown_job else ""
    return f"The job of {task}" if task else "The job"


def _of_the_step(summary: Summary) -> Page:
    return loop_verdict(summary) or ([Line(headline(summary.focus), Style.HEADLINE)] if summary.focus else [])


def verdict(summary: Summary) -> Page:
    """How a profiled job ends."""
    job = summary.job
    blocks = job_view.tree(job, summary.shown_job, subject(summary), _VERDICT_ROWS, with_loops=False) if job else []
    return blocks + _of_the_step(summary)


def brief(summary: Summary) -> Page:
    """The answer, the one table that has most of the time, and whatever a reader must be warned of."""
    step, loop, job, shown = summary.focus, summary.loop, summary.job, summary.shown_job
    blocks = cluster_view.headline(summary)
    if job:
        blocks += [Line(job_view.headline(job, subject(summary)), Style.HEADLINE), *job_view.notes(job)]
        if not (loop and job.us(loop.kind) >= job.own_us / 2):
            blocks += job_view.parts_table(job, _VERDICT_ROWS)
        if shown and shown is not job:
            blocks.append(Line(job_view.headline(shown, "The child that is shown"), Style.HEADLINE))
    blocks += _of_the_step(summary)
    if loop:
        blocks += loop_view.parts_table(loop, _VERDICT_ROWS) + warnings(loop.warnings)
        blocks += line_view.costliest(summary.lines) if loop.verdict == Activity.COMPUTE else []
    else:
        blocks += horovod_table(step, _VERDICT_ROWS) or op_type_table(step, _VERDICT_ROWS) if step else []
        blocks += [overall_line(summary.overall)] if summary.overall else []
        blocks.append(Line(summary.why_no_loop or "", Style.NOTE))
    blocks += run_notes(summary) + _of_slow_steps(summary)
    blocks += [line for line in notes(step, bool(loop)) if _is_warning(line)] if step else []
    return [*blocks, Line("`steptrace advise` says what to change, and `summary --all` has every table.", Style.NOTE)]


def _is_warning(block: object) -> bool:
    return isinstance(block, Line) and block.style == Style.WARNING


def _of_slow_steps(summary: Summary) -> Page:
    """Those that the flight recorder kept, apart from the one in focus."""
    kept = [step for step in summary.steps if step.blame and step is not summary.focus]
    return warnings(map(_why_kept, kept[-5:]))


def _trace_title(summary: Summary) -> str:
    job, number = summary.shown_job, summary.traced_loop
    if job and number and summary.loop and number != summary.loop.number:
        return f"In a trace of {loop_view.title(job.loops[number - 1])}"
    return "In the trace"


def page(summary: Summary, top: int) -> Page:
    step, loop, job = summary.focus, summary.loop, summary.job
    blocks = cluster_view.headline(summary) + (job_view.tree(job, summary.shown_job, subject(summary)) if job else [])
    blocks += _of_the_step(summary)
    if loop:
        blocks += loop_view.parts_table(loop) + loop_view.input_table(loop.input) + loop_view.notes(loop, bool(job))
    if step is None:
        blocks += ([] if loop else [Line(summary.why_no_loop or "", Style.NOTE)]) + run_notes(summary)
        cluster = summary.cluster
        return blocks + (cluster_view.findings(cluster) + cluster_view.tables(cluster, top) if cluster else [])
    if step.horovod:
        hint = Line("Negotiation is mostly the wait for the last rank to have the tensor ready.", Style.NOTE)
        return [*blocks, *run_notes(summary), *horovod_table(step, top), hint]
    blocks += (
        [Line(""), Line(f"{_trace_title(summary)}: {headline(step)}", Style.HEADLINE)]
        if loop
        else [Line(summary.why_no_loop or "", Style.NOTE)]
    )
    blocks += cluster_view.findings(summary.cluster) if summary.cluster else []
    blocks += [overall_line(summary.overall)] if summary.overall else []
    blocks += run_notes(summary)
    others = [other for other in summary.steps if other is not step]
    warm_ups = [str(other.step) for other in others if other.warm_up]
    blocks += (
        [Line(f"Left out as warm-up: step {', '.join(warm_ups)}.", Style.NOTE)] if warm_ups and not step.warm_up else []
    )
    blocks += _of_slow_steps(summary)
    few = max(top // 2 - 1, 1)
    blocks += (
        notes(step, bool(loop)) + time_lines(step) + device_table(step) + op_type_table(step, top, summary.overall)
    )
    blocks += gpu_view.lines(step.gpu) + gpu_view.kernel_table(step.gpu, top) if step.gpu else []
    blocks += line_view.line_table(summary.lines, top)
    blocks += layer_view.tree_table(summary.layers, 2 * top) if summary.layers else []
    blocks += transfer_table(step, few) + memory_tables(step, few)
    return blocks + (cluster_view.tables(summary.cluster, top) if summary.cluster else [])


def csv(summary: Summary) -> Iterator[str]:
    rows = [
        (
            step.step,
            step.task,
            step.wall_us and tidy(step.wall_us),
            step.verdict,
            each.type,
            each.kind,
            each.count,
            tidy(each.total_us),
        )
        for step in summary.steps
        for each in step.op_types
    ]
    return csv_chunks(("step", "task", "wall_us", "verdict", "type", "kind", "count", "total_us"), rows)
