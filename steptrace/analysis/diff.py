"""What got slower or faster between two runs, beyond their noise?"""

from dataclasses import dataclass, field
from typing import Dict, List, Optional, Sequence

from steptrace.analysis import op_totals
from steptrace.analysis.spread import MIN_SAMPLES, Spread, clearly_above, spread
from steptrace.analysis.summary import Summarizer, steady
from steptrace.model.recording import Recording, Step
from steptrace.text_enum import TextEnum

DEFAULT_THRESHOLD = 0.10
_OP_THRESHOLD = 0.15  # A group of ops must change by this much of itself,
_OP_SHARE = 0.05  # and by this much of the step, to be listed.
_MIN_UNTRACED = 10


class Direction(TextEnum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"  # Within the noise.


class Basis(TextEnum):
    """Which steps a comparison of step times rests on."""

    TRACED = "traced"
    UNTRACED = "untraced"


@dataclass
class Change:
    name: str
    before_us: Spread
    after_us: Spread
    change: Optional[float]  # Of the medians: 0.25 is 25% slower. None if it took no time before.
    direction: Direction


@dataclass
class OpChange:
    name: str
    type: str
    total_us: float


@dataclass
class Diff:
    before: str
    after: str
    regressed: bool
    conclusive: bool  # False: too few steps to tell a change from noise.
    threshold: float
    basis: Basis
    step_time: Optional[Change]
    op_types: List[Change]  # Those that changed; when not conclusive, the largest differences.
    scopes: List[Change]
    added: List[OpChange]
    removed: List[OpChange]
    warnings: List[str] = field(default_factory=list)


class _Side:
    def __init__(self, recording: Recording, steps: List[Step]) -> None:
        summarizer, ops, scopes = Summarizer(recording), {}, {}
        for step, trace in recording.read(steps):
            summary, runs, _ = summarizer.add(step, trace)
            ops[id(summary)] = {t.name: (t.type, t.total_us) for t in op_totals.by_name(runs)}
            scopes[id(summary)] = {t.name: t.total_us for t in op_totals.by_scope(runs)}
        kept = steady(summarizer.result().steps)
        self.walls = [step.wall_us for step in kept if step.wall_us is not None]
        self.types = [{total.type: total.total_us for total in step.op_types} for step in kept]
        self.scopes = [scopes[id(step)] for step in kept]
        self.ops = [ops[id(step)] for step in kept]
        self.untraced = [span.mean_us for times in recording.step_times.values() for span in times.spans]

    def only_here(self, other: "_Side") -> List[OpChange]:
        """Ops in most steps of this side and none of the other. An op that runs now and then has not come or gone."""
        elsewhere = set().union(*other.ops)
        found = []
        for name in set().union(*self.ops) - elsewhere:
            present = [step[name] for step in self.ops if name in step]
            if len(present) * 2 > len(self.ops):
                found.append(OpChange(name, present[0][0], spread([time for _, time in present]).median))
        return sorted(found, key=lambda op: (-op.total_us, op.name))


def _compare(name: str, before: Sequence[float], after: Sequence[float], threshold: float) -> Change:
    old, new = spread(before), spread(after)
    # Noise only ever adds time, so a real change moves the fast steps too.
    slower = new.median > old.median * (1 + threshold) and new.low > old.low * (1 + threshold)
    faster = old.median > new.median * (1 + threshold) and old.low > new.low * (1 + threshold)
    direction = Direction.SAME
    if slower and clearly_above(after, before):
        direction = Direction.SLOWER
    elif faster and clearly_above(before, after):
        direction = Direction.FASTER
    return Change(name, old, new, new.median / old.median - 1 if old.median else None, direction)


def _changes(before: List[Dict[str, float]], after: List[Dict[str, float]], drift: float) -> List[Change]:
    """`drift` is how the step as a whole moved within its noise; a group must move beyond that."""
    floor = _OP_SHARE * spread([sum(step.values()) for step in before]).median
    judged = min(len(before), len(after)) >= MIN_SAMPLES
    found = []
    for name in sorted(set().union(*before, *after)):
        old, new = [step.get(name, 0) for step in before], [step.get(name, 0) for step in after]
        change = _compare(name, old, new, _OP_THRESHOLD + drift)
        if abs(change.after_us.median - change.before_us.median) > floor and (
            change.direction != Direction.SAME or not judged
        ):
            found.append(change)
    return sorted(found, key=lambda change: -abs(change.after_us.median - change.before_us.median))


def compare(
    before: Recording,
    before_steps: List[Step],
    after: Recording,
    after_steps: List[Step],
    threshold: float = DEFAULT_THRESHOLD,
) -> Diff:
    old, new = _Side(before, before_steps), _Side(after, after_steps)
    basis, samples = Basis.TRACED, (old.walls, new.walls)
    if min(map(len, samples)) < MIN_SAMPLES and min(len(old.untraced), len(new.untraced)) >= _MIN_UNTRACED:
        basis, samples = Basis.UNTRACED, (old.untraced, new.untraced)
    step_time = _compare("step", *samples, threshold) if all(samples) else None
    drift = min(abs(step_time.change or 0), threshold) if step_time and step_time.direction == Direction.SAME else 0
    return Diff(
        before.path,
        after.path,
        regressed=step_time is not None and step_time.direction == Direction.SLOWER,
        conclusive=min(map(len, samples)) >= MIN_SAMPLES,
        threshold=threshold,
        basis=basis,
        step_time=step_time,
        op_types=_changes(old.types, new.types, drift),
        scopes=_changes(old.scopes, new.scopes, drift),
        added=new.only_here(old),
        removed=old.only_here(new),
        warnings=before.warnings + after.warnings,
    )
