"""What would make the step faster? Gathers the findings, and ranks them by the time that they would save."""

from dataclasses import dataclass
from typing import List, Optional

from steptrace.analysis.findings import accelerator, cluster, dense_gradient, graph_growth, memory, ops, waiting
from steptrace.analysis.findings.evidence import WORTH_IT, Evidence, Finding, is_worth_saying
from steptrace.analysis.findings.input_pipeline import input_pipeline
from steptrace.analysis.findings.loop import around_the_train_op
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import PartKind
from steptrace.analysis.summary import Summary, summarize
from steptrace.model.executions import Executions
from steptrace.model.recording import Recording, Step


@dataclass
class Advice:
    step: Optional[int]
    wall_us: Optional[float]
    findings: List[Finding]  # The largest saving first.
    warnings: List[str]
    step_us: Optional[float] = None  # Of the whole loop, where that was measured.


_CHECKERS = (
    waiting.input_starvation,
    dense_gradient.dense_gradient,
    ops.expensive_ops,
    ops.tiny_ops,
    accelerator.accelerator_use,
    accelerator.cpu_fallback,
    waiting.large_transfers,
    ops.operations,
    cluster.job,
    memory.peak_memory,
    graph_growth.graph_growth,
)


def advise(recording: Recording, steps: List[Step]) -> Advice:
    return advise_on(summarize(recording, steps), steps)


def advise_on(summary: Summary, steps: List[Step], runs: Optional[Executions] = None) -> Advice:
    """`runs` are those of the step in focus, if they are at hand."""
    focus, loop = summary.focus, summary.loop
    findings, caveats = [], list(summary.warnings)
    if focus is not None and focus.breakdown is not None:
        step = next(each for each in steps if (each.info.step, each.info.task) == (focus.step, focus.task))
        runs = Executions(step.trace()) if runs is None else runs
        findings = _in_the_trace(Evidence(summary, steps, focus, runs, focus.breakdown, focus.wall_us or 0, step))
        caveats += focus.warnings
        caveats += ["The only traced step is a warm-up, so these findings may not hold later."] if focus.warm_up else []
    elif focus is not None and focus.horovod:
        caveats.append("A Horovod timeline has no ops, so no checker could run. `summary` shows its tensors.")
    else:
        caveats.append(
            f"There is no timed step here, so {'the ops were not checked' if loop else 'no checker could run'}."
        )
    if loop:
        cores = next((step.info.cores for step in steps if step.info.cores), 1)
        findings = _worth_saying([*findings, *around_the_train_op(loop), *input_pipeline(loop, cores)], loop)
        caveats += loop.warnings
    _leave_the_rest_to_idle_gpus(findings)
    findings.sort(key=lambda finding: -finding.saving_us)
    number, wall_us = (focus.step, focus.wall_us) if focus and focus.breakdown else (None, None)
    return Advice(number, wall_us, findings, caveats, loop.step_us if loop else None)


def _in_the_trace(evidence: Evidence) -> List[Finding]:
    findings = [finding for checker in _CHECKERS for finding in checker(evidence)]
    if any(finding.checker == "dense_gradient" for finding in findings):  # It explains the costliest op.
        findings = [finding for finding in findings if finding.checker != "expensive_ops"]
    for finding in findings:
        finding.source = evidence.source.context.tracebacks.place(finding.op) if finding.op else None
        finding.saving_us = finding.saving_us or finding.saves_us or 0
        if finding.kind and finding.saves_us:
            finding.saves_us = evidence.untraced(finding.saves_us, finding.kind)
            finding.saving_us = evidence.untraced(finding.saving_us, finding.kind)
    return findings


def _worth_saying(findings: List[Finding], loop: LoopAccount) -> List[Finding]:
    """Behind input that is made ahead and still too slow, saving time anywhere else only lengthens the wait."""
    if any(finding.checker in ("eager", "retracing") for finding in findings):  # They explain the idle time.
        findings = [finding for finding in findings if finding.checker != "tiny_ops"]
    input_sets_the_pace = loop.input and loop.input.is_buffered and loop.us(PartKind.INPUT) > WORTH_IT * loop.step_us
    return [
        finding
        for finding in findings
        if finding.kind is None
        or (
            is_worth_saying(finding.saving_us, loop.step_us)
            and (finding.kind == PartKind.INPUT or not input_sets_the_pace)
        )
    ]


def _leave_the_rest_to_idle_gpus(findings: List[Finding]) -> None:
    """An idle GPU is the sum of the other findings, so it is credited only with what they leave."""
    others = [finding.saving_us for finding in findings if finding.checker != "accelerator_use" and finding.saving_us]
    idle = [finding for finding in findings if finding.checker == "accelerator_use"]
    for finding in idle:
        finding.saving_us = max(min([finding.saving_us - sum(others), *others]), 0)
    findings[:] = [finding for finding in findings if finding.checker != "accelerator_use"] + idle
