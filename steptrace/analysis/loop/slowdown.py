"""What differs between a loop's quickest phase and the one that cost it the most?"""

import collections
import statistics
from dataclasses import dataclass
from typing import Counter, Dict, List, Optional

from steptrace.analysis.loop.parts import Basis, Part
from steptrace.analysis.loop.phases import Phase
from steptrace.analysis.loop.traces import LoopTraces
from steptrace.capture.changes import SPEED_FACTOR
from steptrace.model.activity import Activity
from steptrace.model.loop import ChangedInput
from steptrace.model.trace import Shape

_STANDS_OUT = 3  # Times the factor by which the rest of the step grew.


@dataclass
class GrownOps:
    """Those of the line whose ops grew most."""

    source: Optional[str]
    before_us: float
    after_us: float
    op: str  # The one that grew most, of those whose output changed its shape if any did.
    type: str
    before_shape: Shape
    after_shape: Shape
    usual_growth: float  # The median factor, over all the ops.

    @property
    def is_reshaped(self) -> bool:
        return None not in (self.before_shape, self.after_shape) and self.before_shape != self.after_shape


@dataclass
class Slowdown:
    quick: Phase
    slow: Phase
    step_us: float  # What all the slower phases took beyond the quick one's pace, spread over all the steps.
    is_creeping: bool  # Each of several phases is slower than the one before.
    part: Part  # Of the slow phase: the one that grew most.
    part_before_us: float
    ops: Optional[GrownOps]
    feed: Optional[ChangedInput]  # That changed as one of the two phases began.

    @property
    def is_the_jobs(self) -> bool:
        """A machine slows all of a step alike. So the job is the cause only if its inputs, or one piece of it, grew."""
        ops, part, quick, slow = self.ops, self.part, self.quick, self.slow
        if self.feed or (ops and ops.is_reshaped):
            return True
        if part.kind in (Activity.UNEXPLAINED, Activity.OVERHEAD) or (part.kind == Activity.COMPUTE and not ops):
            return False
        before_us, after_us = (ops.before_us, ops.after_us) if ops else (self.part_before_us, part.us)
        rest_growth = (slow.step_us - after_us) / max(quick.step_us - before_us, 1)
        stands_out = after_us >= _STANDS_OUT * before_us * max(ops.usual_growth if ops else rest_growth, 1)
        is_most = part.us - self.part_before_us >= (slow.step_us - quick.step_us) / 2
        was_seen_before = before_us > 0 or quick.verdict != Activity.UNEXPLAINED or part.basis == Basis.SAMPLED
        is_alike_alone = (
            slow.crowded_share > 0 and slow.step_us * (1 - slow.crowded_share) < SPEED_FACTOR * quick.step_us
        )
        return stands_out and is_most and was_seen_before and not is_alike_alone


def find(phases: List[Phase], traces: LoopTraces, changed_feeds: Dict[str, ChangedInput]) -> Optional[Slowdown]:
    if len(phases) < 2:
        return None
    quick = min(phases, key=lambda phase: phase.step_us)
    lost = [(phase.step_us - quick.step_us) * phase.iterations for phase in phases]
    slow, before = phases[lost.index(max(lost))], {(part.kind, part.name): part.us for part in quick.parts}
    part = max(slow.parts, key=lambda part: part.us - before.get((part.kind, part.name), 0))
    is_creeping = len(phases) > 2 and all(a.step_us < b.step_us for a, b in zip(phases, phases[1:]))
    ops = _grown_ops(quick, slow, traces) if part.kind == Activity.COMPUTE else None
    later = max(quick, slow, key=lambda phase: phase.first_step)
    feed = next(
        (feed for step, feed in changed_feeds.items() if later.first_step <= int(step) <= later.last_step), None
    )
    step_us = sum(lost) / sum(phase.iterations for phase in phases)
    return Slowdown(quick, slow, step_us, is_creeping, part, before.get((part.kind, part.name), 0), ops, feed)


def _grown_ops(quick: Phase, slow: Phase, traces: LoopTraces) -> Optional[GrownOps]:
    before, after = (traces.ops(phase.first_step, phase.last_step) for phase in (quick, slow))
    if not (before and after):
        return None
    place = traces.context.tracebacks.place
    growth = {name: cost.us - (before[name].us if name in before else 0) for name, cost in after.items()}
    by_line: Counter[Optional[str]] = collections.Counter()
    for name, micros in growth.items():
        by_line[place(name)] += round(micros)
    source = by_line.most_common(1)[0][0]
    own = [name for name in after if place(name) == source]
    reshaped = [name for name in own if name in before and before[name].shape != after[name].shape]
    op = max(reshaped or own, key=growth.__getitem__)  # A weight's gradient grows too, but keeps its shape.
    before_us, after_us = (sum(c.us for name, c in ops.items() if place(name) == source) for ops in (before, after))
    shape = before[op].shape if op in before else None
    growths = [after[name].us / before[name].us for name in after if name in before and before[name].us]
    return GrownOps(
        source, before_us, after_us, op, after[op].type, shape, after[op].shape, statistics.median(growths or [1])
    )
