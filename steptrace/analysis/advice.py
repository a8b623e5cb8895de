"""What would make the step faster? Each checker looks at a typical step and speaks only when the stakes are real."""

from dataclasses import dataclass
from typing import List, Optional

from steptrace.analysis.findings import accelerator, cluster, graph_growth, memory, ops, waiting
from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.analysis.summary import summarize
from steptrace.model.executions import Executions
from steptrace.model.recording import Recording, Step


@dataclass
class Advice:
    step: Optional[int]
    wall_us: Optional[float]
    findings: List[Finding]  # The largest saving first.
    warnings: List[str]


_CHECKERS = (
    waiting.input_starvation,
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
    summary = summarize(recording, steps)
    focus = summary.focus
    if focus is None or focus.breakdown is None:
        return Advice(None, None, [], [*summary.warnings, "There is no timed step here, so no checker could run."])
    step = next(each for each in steps if (each.info.step, each.info.task) == (focus.step, focus.task))
    evidence = Evidence(summary, steps, focus, Executions(step.trace()), focus.breakdown, focus.wall_us or 0)
    findings = [finding for checker in _CHECKERS for finding in checker(evidence)]
    for finding in findings:
        finding.source = step.context.tracebacks.place(finding.op) if finding.op else None
    # An idle GPU is the sum of the other findings, so it goes after them.
    findings.sort(key=lambda finding: (finding.checker == "accelerator_use", -(finding.saves_us or 0)))
    caveats = ["The only traced step is a warm-up, so these findings may not hold later."] if focus.warm_up else []
    return Advice(focus.step, focus.wall_us, findings, [*summary.warnings, *focus.warnings, *caveats])
