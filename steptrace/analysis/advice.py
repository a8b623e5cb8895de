"""What would make the step faster? Each checker looks at a typical step and speaks only when the stakes are real."""

import re
from dataclasses import dataclass
from typing import Callable, Iterator, List, Optional

import numpy as np

from steptrace import executions, names
from steptrace.analysis import breakdown, op_totals
from steptrace.analysis.cluster import IMBALANCE_FACTOR
from steptrace.analysis.step_summary import StepSummary
from steptrace.analysis.summary import Summary, summarize
from steptrace.executions import Column, Executions
from steptrace.formats.recording import Recording, Step
from steptrace.units import duration, plural, share, size

_WORTH_IT = 0.15  # Of the step.
_NOTICEABLE = 0.05
_LEAST_US = 500
_MANY_TINY_OPS = 500
_DOMINANT_US = 5000
_LARGE_PEAK_BYTES = 128 << 20
_UNFUSED_BATCH_NORM = re.compile(r"(^|/)(batchnorm|moments)(_\d+)?/")


@dataclass
class Finding:
    checker: str
    title: str
    evidence: str
    fix: str
    op: Optional[str] = None
    source: Optional[str] = None
    saves_us: Optional[float] = None  # The most that the fix could save in a step.
    saves_bytes: Optional[int] = None


@dataclass
class Advice:
    step: Optional[int]
    wall_us: Optional[float]
    findings: List[Finding]  # The largest saving first.
    warnings: List[str]


@dataclass
class _Case:
    summary: Summary
    step: StepSummary
    runs: Executions
    time: breakdown.Breakdown
    wall_us: float

    def matters(self, micros: float, least_share: float) -> bool:
        return micros >= max(least_share * self.wall_us, _LEAST_US)

    def part(self, micros: float) -> str:
        return f"{duration(micros)} ({share(micros, self.wall_us)} of the step)"

    def where(self, test: Callable[[str], object]) -> Column:
        named = np.array([bool(test(op.name)) for op in self.runs.ops], dtype=bool)[self.runs.op]
        return named & (self.runs.kind == executions.COMPUTE)

    def busy_us(self, chosen: Column) -> float:
        return breakdown.covered(*breakdown.working(self.runs, chosen))

    def costliest(self, chosen: Column) -> Optional[str]:
        return (
            self.runs.ops[self.runs.op[np.argmax(np.where(chosen, self.runs.cost_us, -1))]].name
            if chosen.any()
            else None
        )


def _input_starvation(case: _Case) -> Iterator[Finding]:
    if case.matters(case.time.input_us, _WORTH_IT):
        op = case.costliest(case.runs.kind == executions.INPUT)
        yield Finding(
            "input_starvation",
            "The devices wait for input",
            f"For {case.part(case.time.input_us)} nothing ran while {op} waited.",
            "End the pipeline with prefetch, give map num_parallel_calls, and cache what does not change.",
            op,
            saves_us=case.time.input_us,
        )
    between = case.step.between_runs_us or 0
    if between > max(0.5 * (case.step.untraced_us or case.wall_us), 4 * _LEAST_US):
        yield Finding(
            "input_starvation",
            "The devices wait for the Python loop",
            f"{duration(between)} pass between one step's end and the next one's start.",
            "Prepare batches in a tf.data pipeline and not through feed_dict, and log or evaluate less often.",
            saves_us=between,
        )


def _expensive_ops(case: _Case) -> Iterator[Finding]:
    computes = [op for op in case.step.ops if op.kind == names.COMPUTE]
    total = sum(each.total_us for each in case.step.op_types if each.kind == names.COMPUTE)
    if computes and computes[0].total_us >= max(0.6 * total, 0.5 * case.wall_us, _DOMINANT_US):
        op = computes[0]
        fix = "Make its inputs smaller, use a cheaper dtype, or run it less often."
        yield Finding(
            "expensive_ops",
            f"One {op.type} dominates the step",
            f"{op.name} takes {duration(op.total_us)}, {share(op.total_us, total)} of all op time.",
            "It runs Python under the interpreter lock: rewrite it with TensorFlow's ops."
            if "PyFunc" in op.type
            else fix,
            op.name,
            saves_us=case.busy_us(case.where(op.name.__eq__)),
        )


def _tiny_ops(case: _Case) -> Iterator[Finding]:
    lost = case.time.tiny_us + case.time.idle_us
    if case.time.tiny_ops >= _MANY_TINY_OPS and case.matters(lost, 2 * _WORTH_IT):
        tiny = (case.runs.kind == executions.COMPUTE) & (case.runs.cost_us < breakdown.TINY_US)
        commonest = max(
            (each for each in case.step.op_types if each.type not in ("Const", "NoOp")), key=lambda each: each.count
        )
        examples = tiny & np.array([op.type == commonest.type for op in case.runs.ops])[case.runs.op]
        yield Finding(
            "tiny_ops",
            "The step is spent dispatching tiny ops",
            f"{plural(case.time.tiny_ops, 'op')} take under {breakdown.TINY_US} us each, "
            f"and {commonest.type} alone runs "
            f"{commonest.count:,} times. They and the gaps between them fill {case.part(lost)}.",
            "Stack small tensors and work on them at once, use a larger batch, or compile with XLA.",
            # Tracing slows such a step most of all, so the untraced time is the honest bound.
            case.costliest(examples),
            saves_us=min(lost, case.step.untraced_us or lost),
        )


def _accelerator_use(case: _Case) -> Iterator[Finding]:
    if case.step.kernel_times_missing:
        yield Finding(
            "accelerator_use",
            "GPU use cannot be judged",
            "The trace has launch times but no kernel times.",
            "Put libcupti on LD_LIBRARY_PATH and trace again with FULL_TRACE.",
        )
    for use in case.step.devices:
        if use.launch_us is not None and use.busy_us < case.wall_us / 2:
            yield Finding(
                "accelerator_use",
                f"{names.short_device(use.name)} is mostly idle",
                f"It ran kernels for {case.part(use.busy_us)}.",
                "Remove what it waits for, as the other findings say, or use a larger batch.",
                saves_us=case.wall_us
                - max(other.busy_us for other in case.step.devices if other.launch_us is not None),
            )


def _cpu_fallback(case: _Case) -> Iterator[Finding]:
    runs = case.runs
    on_host = (runs.kind == executions.COMPUTE) & (runs.cost_us >= 4 * breakdown.TINY_US)
    on_host &= ~runs.by_kernel_time if runs.has_kernels else ~runs.on_gpu()
    if (runs.has_kernels or case.step.kernel_times_missing) and case.matters(case.busy_us(on_host), _NOTICEABLE):
        types = [
            total.name for total in op_totals.by_type(runs) if total.launch_us is None and total.kind == names.COMPUTE
        ]
        yield Finding(
            "cpu_fallback",
            "Ops run on the CPU in a GPU step",
            f"Ops with no GPU kernel ran for {case.part(case.busy_us(on_host))}, chiefly {', '.join(types[:3])}.",
            "Move them into the input pipeline, or use an op or dtype that has a GPU kernel.",
            case.costliest(on_host),
            saves_us=case.busy_us(on_host),
        )


def _large_transfers(case: _Case) -> Iterator[Finding]:
    if case.step.transfers and case.matters(case.time.transfer_us, _WORTH_IT):
        slowest = case.step.transfers[0]
        yield Finding(
            "large_transfers",
            "The devices wait for transfers",
            f"For {case.part(case.time.transfer_us)} only transfers ran. The slowest is {slowest.tensor}"
            f"{f' ({size(slowest.bytes)})' if slowest.bytes else ''} at {duration(slowest.total_us)}.",
            "Keep a tensor's producer and users on one device, prefetch input to the device, and fetch less.",
            slowest.tensor,
            saves_us=case.time.transfer_us,
        )


def _operations(case: _Case) -> Iterator[Finding]:
    for chosen, title, fix in (
        (
            case.where(_UNFUSED_BATCH_NORM.search),
            "Batch normalization is not fused",
            "Pass fused=True, or use tf.nn.fused_batch_norm.",
        ),
        (
            case.where(lambda name: "LayoutOptimizer" in name),
            "Images are transposed for the GPU",
            "Build the model in NCHW (channels_first).",
        ),
    ):
        if case.matters(case.busy_us(chosen), _WORTH_IT if "Batch" in title else _NOTICEABLE):
            evidence = f"{plural(int(chosen.sum()), 'op')} ran for {case.part(case.busy_us(chosen))}."
            yield Finding("operations", title, evidence, fix, case.costliest(chosen), saves_us=case.busy_us(chosen))


def _job(case: _Case) -> Iterator[Finding]:
    cluster = case.summary.cluster
    for worker in [worker for worker in cluster.workers if worker.straggler] if cluster else ():
        usual = min(other.own_us or 0 for other in cluster.workers) if cluster else 0
        yield Finding(
            "job",
            f"{worker.task} is a straggler",
            f"Its own work takes {duration(worker.own_us)} a step, against {duration(usual)} on the fastest worker.",
            "Check its machine and its share of the input; with synchronous training, add backup workers.",
            saves_us=worker.own_us and worker.own_us - usual,
        )
    if cluster and (cluster.imbalance or 0) > IMBALANCE_FACTOR and case.matters(case.time.transfer_us, _WORTH_IT):
        yield Finding(
            "job",
            "The parameter servers are unbalanced",
            f"The busiest carries {cluster.imbalance:.1f}x the mean traffic.",
            "Partition the largest variables, or place them by size.",
            cluster.variables[0].name if cluster.variables else None,
            saves_us=case.time.transfer_us * (1 - 1 / (cluster.imbalance or 1)),
        )


def _peak_memory(case: _Case) -> Iterator[Finding]:
    for peak in case.step.memory[:1]:
        largest = [holder for holder in peak.holders[:3] if holder.bytes >= peak.peak_bytes / 5]
        held = sum(holder.bytes for holder in largest)
        if peak.peak_bytes >= _LARGE_PEAK_BYTES and held >= 0.6 * peak.peak_bytes:
            yield Finding(
                "peak_memory",
                "A few tensors hold most of the peak memory",
                f"Of {size(peak.peak_bytes)} on {peak.allocator}: "
                + ", ".join(f"{h.op} {size(h.bytes)}" for h in largest)
                + ".",
                "Work on them in slices, use a smaller batch or dtype, or order their users to run sooner.",
                largest[0].op,
                saves_bytes=held,
            )


def _graph_growth(steps: List[Step], case: _Case) -> Iterator[Finding]:
    """Between steps of one session: a resumed job may rightly have another graph."""
    pairs = [
        (a.facts, b.facts)
        for a, b in zip(steps, steps[1:])
        if a.facts.session == b.facts.session and a.facts.task == b.facts.task
    ]
    # A saver or summary made once between two steps is not growth.
    grown = [
        (a, b)
        for a, b in pairs
        if a.graph_ops and (b.graph_ops or 0) - a.graph_ops >= (b.step or 0) - (a.step or 0) > 0
    ]
    if grown and len(grown) * 2 > len(pairs):
        first, last = grown[0][0], grown[-1][1]
        made_late = list(steps[-1].context.tracebacks.stacks)[first.graph_ops :]
        yield Finding(
            "graph_growth",
            "The graph grows as training runs",
            f"It had {first.graph_ops:,} ops at step {first.step} and {last.graph_ops:,} at step {last.step}.",
            "Build every op before the loop and feed it new values; graph.finalize() will point at the line.",
            made_late[0] if made_late else None,
            saves_us=max((last.run_us or 0) - case.wall_us, 0) + (last.between_runs_us or 0),
        )


_CHECKERS = (
    _input_starvation,
    _expensive_ops,
    _tiny_ops,
    _accelerator_use,
    _cpu_fallback,
    _large_transfers,
    _operations,
    _job,
    _peak_memory,
)


def advise(recording: Recording, steps: List[Step]) -> Advice:
    summary = summarize(recording, steps)
    focus = summary.focus
    if focus is None or focus.breakdown is None:
        return Advice(None, None, [], [*summary.warnings, "There is no timed step here, so no checker could run."])
    step = next(each for each in steps if (each.facts.step, each.facts.task) == (focus.step, focus.task))
    case = _Case(summary, focus, Executions(step.trace()), focus.breakdown, focus.wall_us or 0)
    findings = [finding for checker in _CHECKERS for finding in checker(case)] + list(_graph_growth(steps, case))
    for finding in findings:
        finding.source = step.context.tracebacks.place(finding.op) if finding.op else None
    # An idle GPU is the sum of the other findings, so it goes after them.
    findings.sort(key=lambda finding: (finding.checker == "accelerator_use", -(finding.saves_us or 0)))
    caveats = ["The only traced step is a warm-up, so these findings may not hold later."] if focus.warm_up else []
    return Advice(focus.step, focus.wall_us, findings, [*summary.warnings, *focus.warnings, *caveats])
