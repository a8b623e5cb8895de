"""Steps so short that calling them is much of their time."""

from dataclasses import dataclass
from typing import Iterator

from steptrace.analysis.findings.finding import Evidence, Finding
from steptrace.analysis.loop.between_steps import BARE_STEP_CALLS
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import LoopStyle

FEW_EXAMPLES = 4
_MOSTLY = 1 / 2
_MUCH = 1 / 6  # For a loop whose batch can grow without changing its results.
_LEAST_STEPS = 50
_MOST_BETWEEN_US = 5000  # A longer gap outlasts the switch interval, and so would have been sampled if all were well.


@dataclass
class ShortSteps:
    calling_us: float  # The framework's own work, and the dispatch of small ops.
    examples: int  # In a step. 0: unknown.


def find(evidence: Evidence) -> Iterator[Finding]:
    loop, graph = evidence.loop, evidence.trace and evidence.trace.graph
    if loop is None:
        return
    parts = [
        part for part in loop.parts if part.kind == Activity.OVERHEAD and part.detail in (Detail.NONE, Detail.DISPATCH)
    ]
    gaps = [part for part in loop.parts if part.detail == Detail.BETWEEN_RUNS]
    parts += [part for part in gaps if part.us * (1 - loop.crowded_share) < _MOST_BETWEEN_US]
    untraced = [part for part in loop.parts if part.detail == Detail.UNTRACED]
    # Of a step that was not traced, as much is the call as an empty one takes.
    bare_us = min(
        sum(part.us for part in untraced), BARE_STEP_CALLS * evidence.machine.call_us / (1 - loop.crowded_share)
    )
    calling_us = sum(part.us for part in parts) + bare_us
    examples = max((kind.examples for kind in loop.kinds if kind.trains), default=0)
    facts = ShortSteps(calling_us, examples if examples > 0 else graph.batch_size if graph else 0)
    usual_share = (calling_us - max(loop.step_us - loop.median_step_us, 0) / 2) / (loop.median_step_us or loop.step_us)
    if loop.kind != Activity.TRAINING:
        is_found = loop.style == LoopStyle.KERAS and loop.steps_run >= _LEAST_STEPS and usual_share >= _MUCH
        checker, parts = "small_batches", loop.parts  # Its ops are less efficient on few examples too.
    elif 0 < facts.examples <= FEW_EXAMPLES:
        is_found, checker, parts = usual_share >= _MOSTLY, "tiny_batch", loop.parts
    else:
        is_found = loop.style == LoopStyle.KERAS and loop.steps_per_execution == 1 and usual_share >= _MOSTLY
        checker, parts = "short_steps", parts + untraced
    if is_found:
        finding = evidence.per_step(
            checker, facts, loop.source, sum(part.us for part in parts), evidence.of_loop(parts)
        )
        finding.kind = Activity.OVERHEAD
        yield finding
