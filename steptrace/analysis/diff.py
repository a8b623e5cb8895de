"""What got slower or faster between two runs, beyond their noise?"""

import dataclasses
import statistics
from dataclasses import dataclass, field
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from steptrace.analysis import like_phases, side_by_side
from steptrace.analysis.digest import make_up
from steptrace.analysis.digest.layers import Layer, LayerTree, costs_of
from steptrace.analysis.digest.make_up import Difference, MakeUp
from steptrace.analysis.job import change as job_change
from steptrace.analysis.job.change import JobChange
from steptrace.analysis.like_phases import PhaseChange
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import Part, totals_by_kind
from steptrace.analysis.roofline import bounds
from steptrace.analysis.side_by_side import PartChange, SideBySide
from steptrace.analysis.spread import MIN_SAMPLES, Spread, clearly_above, spread
from steptrace.analysis.step import op_totals
from steptrace.analysis.summary import Summarizer, steady
from steptrace.model import executions
from steptrace.model.activity import Activity
from steptrace.model.executions import Executions
from steptrace.model.loop import LoopStyle
from steptrace.model.recording import Recording, Step
from steptrace.text_enum import TextEnum

DEFAULT_THRESHOLD = 0.10
_OP_THRESHOLD = 0.15  # A group of ops must change by this much of itself,
_OP_SHARE = 0.05  # and by this much of the step, to be listed.
_SLOW = 1.5  # Times the earlier run's median step.
_MANY_SLOW, _MANY_SLOW_SHARE = 30, 0.1  # More than a machine's hiccups.
_MIN_UNTRACED = 8  # What is left of ten once the warm-up is taken off.
# Timed work that the machine's noise cannot bring about, however seldom it happens.
_DELIBERATE = (
    Activity.CHECKPOINT,
    Activity.SUMMARY,
    Activity.EVALUATION,
    Activity.HOOK,
    Activity.OTHER_RUN,
    Activity.GRAPH_CHANGE,
    Activity.PYTHON,
)
_COUNTED = (make_up.Aspect.OP_COUNT, make_up.Aspect.FUSION)
_UNSEEN = (
    "TensorFlow 2 left small ops out of some traces, so ops are not compared by count, and their FLOPs are too low. "
    "A change in their time is given only if it exceeds those traces' idle time."
)
_PORT = (
    "One run used a session and the other did not, so parts are compared by kind and ops by family: "
    "fused and library ops count as their main op, and all of the optimizer's as one."
)


class Direction(TextEnum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"  # Within the noise.


class ComparedSteps(TextEnum):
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
    conclusive: bool  # False: too few steps, or too uneven ones, to tell a change from noise.
    threshold: float
    basis: ComparedSteps
    step_time: Optional[Change]
    op_types: List[Change]  # Those that changed; when not conclusive, the largest differences.
    added: List[OpChange]
    removed: List[OpChange]
    warnings: List[str] = field(default_factory=list)
    before_step_us: Optional[float] = None  # The mean of the whole loop, where both runs measured it.
    after_step_us: Optional[float] = None
    parts: List[PartChange] = field(default_factory=list)  # Of the loop, the largest change first.
    layers: List[Change] = field(default_factory=list)  # At any depth, with their gradients and updates.
    side_by_side: Optional[SideBySide] = None  # Every figure of both runs, changed or not.
    phases: List[PhaseChange] = field(default_factory=list)  # Empty if both loops are steady.
    job: Optional[JobChange] = None
    differences: List[Difference] = field(default_factory=list)  # In what the step is made of.
    slow_share: float = 0  # By how much more of its untraced steps the later run has slow ones.


class _Side:
    """Its times are for one of the optimizer's steps, however many Keras ran in each execution."""

    def __init__(self, recording: Recording, steps: List[Step]) -> None:
        summarizer, ops, families, trees = Summarizer(recording), {}, {}, {}
        self.has_session = all(times.style == LoopStyle.SESSION for times in recording.loops.values())
        self.is_known = any(not loop.has_only_step_times for loop in recording.loops.values())
        per = max((times.steps_per_execution for times in recording.loops.values()), default=1)
        for step, trace in recording.read(steps) if steps or not recording.jobs else ():
            summary, runs, _ = summarizer.add(step, trace)
            ops[id(summary)] = {t.name: (t.type, t.total_us / per) for t in op_totals.by_name(runs)}
            families[id(summary)] = {t.name: t.total_us / per for t in op_totals.by_family(runs)}
            trees[id(summary)] = LayerTree(runs, None).root
        whole = summarizer.result()
        kept, self.job = steady(whole.steps), whole.job
        self.loop = _for_one_step(whole.training, per) if whole.training else None
        self.families = [families[id(step)] for step in kept]
        self.walls = [step.wall_us / per for step in kept if step.wall_us is not None]
        self.types = [{total.type: total.total_us / per for total in step.op_types} for step in kept]
        self.ops = [ops[id(step)] for step in kept]
        self.layers = [{node.name: node.micros / per for node in trees[id(step)].walk() if node.name} for step in kept]
        lacking = [step.breakdown.idle_us / per for step in kept if step.lacks_small_ops and step.breakdown]
        self.unseen_us = max(lacking, default=0)  # The most that the ops which its traces lack can have taken.
        self.tree: Optional[Layer] = None
        self.make_up = MakeUp([], 0)
        if whole.focus:
            step, runs = summarizer.source_of(whole.focus)
            self.make_up = MakeUp(bounds.of_step(step, runs, whole.machine), _batch_size(whole.training, step, runs))
            sizes = LayerTree(runs, costs_of(recording, step, runs)).root
            self.tree = side_by_side.typical_tree(sizes, [trees[id(step)] for step in kept], per)
        loops = {task: loop for task, loop in recording.loops.items() if not loop.threads_share_steps}
        measured = [summarizer.accountants[task].measured(loop) for task, loop in loops.items()]
        around = [step.outside_train_ops_us * step.loop.steps_per_iteration for step in measured if step.count]
        self.around_us = statistics.mean(around) / per if around else None
        self.untraced = [micros / per for step in measured for micros in step.iterations_us()]

    def only_here(self, other: "_Side") -> List[OpChange]:
        """Ops in most steps of this side and none of the other. An op that runs now and then has not come or gone."""
        if not other.ops:
            return []
        elsewhere = set().union(*other.ops)
        found = []
        for name in set().union(*self.ops) - elsewhere:
            present = [step[name] for step in self.ops if name in step]
            if len(present) * 2 > len(self.ops):
                found.append(OpChange(name, present[0][0], spread([time for _, time in present]).median))
        return sorted((op for op in found if op.total_us >= other.unseen_us), key=lambda op: (-op.total_us, op.name))


def _batch_size(loop: Optional[LoopAccount], step: Step, runs: Executions) -> int:
    """0 where neither the run's inputs nor its batch show it."""
    graph = step.context.indexed_graph
    known = [kind.examples for kind in loop.kinds if kind.trains] if loop else []
    read = [runs.usage(index).outputs for index in np.flatnonzero(runs.kind == executions.INPUT).tolist()]
    known += [graph.batch_size if graph else 0, *(one[0].shape[0] for one in read if one and one[0].shape)]
    return next((size for size in known if size > 0), 0)


def _by_family(types: List[Dict[str, float]], family: str) -> None:
    for step in types:
        step[family] = sum([step.pop(one) for one in list(step) if op_totals.family_of(one) == family])


def _for_one_step(loop: LoopAccount, per: int) -> LoopAccount:
    def divided(parts: List[Part]) -> List[Part]:
        return [dataclasses.replace(part, us=part.us / per) for part in parts]

    phases = [
        dataclasses.replace(
            phase, step_us=phase.step_us / per, median_us=phase.median_us / per, parts=divided(phase.parts)
        )
        for phase in loop.phases
    ]
    return dataclasses.replace(loop, step_us=loop.step_us / per, parts=divided(loop.parts), phases=phases)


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


def _changes(before: List[Dict[str, float]], after: List[Dict[str, float]], drift: float, floor: float) -> List[Change]:
    """`drift` is how the step as a whole moved within its noise; a group must move beyond that, and by `floor`."""
    if not (before and after):
        return []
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


def _step_times(old: _Side, new: _Side) -> Tuple[ComparedSteps, Tuple[List[float], List[float]]]:
    """Whole untraced steps where there are enough. Otherwise the traces, with any known time around them."""
    untraced, traced = min(len(old.untraced), len(new.untraced)), min(len(old.walls), len(new.walls))
    if untraced >= _MIN_UNTRACED or untraced >= MIN_SAMPLES > traced:
        return ComparedSteps.UNTRACED, (old.untraced, new.untraced)
    around = (old.around_us, new.around_us) if old.around_us is not None and new.around_us is not None else (0, 0)
    return ComparedSteps.TRACED, ([wall + around[0] for wall in old.walls], [wall + around[1] for wall in new.walls])


def _by_kind(loop: LoopAccount) -> LoopAccount:
    """One part of each kind, at the line of the largest."""
    sources = {part.kind: part.source for part in reversed(loop.parts)}
    parts = [Part(kind, "all of it", micros, sources[kind]) for kind, micros in totals_by_kind(loop.parts).items()]
    return dataclasses.replace(loop, parts=parts)


def _part_changes(before: LoopAccount, after: LoopAccount) -> List[PartChange]:
    changes: Dict[Tuple[Activity, str], PartChange] = {}
    for loop in (before, after):
        for part in loop.parts:
            change = changes.setdefault((part.kind, part.name), PartChange(part.kind, part.name, part.source, 0, 0))
            if loop is before:
                change.before_us += part.us
            else:
                change.after_us, change.source = change.after_us + part.us, part.source
    return sorted(changes.values(), key=lambda change: -abs(change.after_us - change.before_us))


def _judge_by_means(
    step: Change, before: LoopAccount, after: LoopAccount, parts: List[PartChange], threshold: float
) -> bool:
    """Work done every Nth step moves the mean and not the median. Returns whether the verdict can be trusted."""
    step.change = after.step_us / before.step_us - 1
    deliberate = sum(part.after_us - part.before_us for part in parts if part.kind in _DELIBERATE)
    if step.change > threshold and deliberate > threshold * before.step_us:
        step.direction = Direction.SLOWER
    elif 1 / (1 + step.change) - 1 > threshold and -deliberate > threshold * after.step_us:
        step.direction = Direction.FASTER
    elif (step.direction == Direction.SLOWER) != (step.change > 0) or abs(step.change) < threshold / 2:
        step.direction = Direction.SAME  # What most steps lost, the rest made up for, or the other way round.
    return step.direction != Direction.SAME or step.change <= 2 * threshold


def _slow_share(before: List[float], after: List[float]) -> float:
    least_us = _SLOW * statistics.median(before)
    old, new = (statistics.mean(micros > least_us for micros in side) for side in (before, after))
    return max(new - old, 0)


def _is_often_slow(slow_share: float, steps: int, before: LoopAccount, after: LoopAccount) -> bool:
    """And not because other processes took its cores."""
    old, new = ((side.contention and side.contention.crowded_share) or 0 for side in (before, after))
    is_crowded = (new - old) * after.step_us > (after.step_us - before.step_us) / 2
    return slow_share >= _MANY_SLOW_SHARE and slow_share * steps >= _MANY_SLOW and not is_crowded


def _name(recording: Recording) -> str:
    choice = next(iter(recording.choices.values()), None)
    return f"{recording.path}, job {choice.number}" if choice and choice.of > 1 else recording.path


def compare(
    before: Recording,
    before_steps: List[Step],
    after: Recording,
    after_steps: List[Step],
    threshold: float = DEFAULT_THRESHOLD,
) -> Diff:
    old, new = _Side(before, before_steps), _Side(after, after_steps)
    basis, samples = _step_times(old, new)
    step_time = _compare("step", *samples, threshold) if all(samples) else None
    conclusive = min(map(len, samples)) >= MIN_SAMPLES
    loops = (old.loop, new.loop) if old.loop and new.loop and basis == ComparedSteps.UNTRACED else None
    alike = like_phases.match(*loops) if loops else None
    if alike and step_time:
        loops, moved = (alike.before, alike.after), Direction.SLOWER if alike.ratio > 1 else Direction.FASTER
        step_time.direction = moved if max(alike.ratio, 1 / alike.ratio) > 1 + threshold else Direction.SAME
    job = job_change.compare(old.job, new.job) if old.job and new.job else None
    is_port = old.is_known and new.is_known and old.has_session != new.has_session
    if is_port:  # The two name nothing alike.
        loops = (_by_kind(loops[0]), _by_kind(loops[1])) if loops else None
        for side in (old, new):
            side.types, side.ops, side.layers, side.tree = side.families, [], [], None
    differences = [] if is_port else make_up.differences(old.make_up, new.make_up)
    unseen_us = max(old.unseen_us, new.unseen_us)
    differences = [change for change in differences if not (unseen_us and change.aspect in _COUNTED)]
    for change in (change for change in differences if change.aspect == make_up.Aspect.FUSION):
        _by_family(
            [*old.types, *new.types], change.name
        )  # Or the one type would seem to grow by all of the other's time.
    parts = _part_changes(*loops) if loops else []
    slow_share = _slow_share(*samples) if loops else 0
    if loops and step_time:
        conclusive = _judge_by_means(step_time, *loops, parts, threshold)
        if not conclusive and _is_often_slow(slow_share, len(samples[1]), *loops):
            conclusive, step_time.direction = True, Direction.SLOWER
    drift = min(abs(step_time.change or 0), threshold) if step_time and step_time.direction == Direction.SAME else 0
    floor = _OP_SHARE * spread([sum(step.values()) for step in old.types]).median if old.types else 0
    floor += unseen_us
    is_slower = step_time is not None and step_time.direction == Direction.SLOWER
    return Diff(
        _name(before),
        _name(after),
        regressed=is_slower or (job is not None and job.change > threshold),
        conclusive=conclusive,
        threshold=threshold,
        basis=basis,
        step_time=step_time,
        op_types=_changes(old.types, new.types, drift, floor),
        added=new.only_here(old),
        removed=old.only_here(new),
        warnings=before.warnings + after.warnings + [_PORT] * is_port + [_UNSEEN] * bool(unseen_us),
        before_step_us=loops[0].step_us if loops else None,
        after_step_us=loops[1].step_us if loops else None,
        parts=[part for part in parts if loops and abs(part.after_us - part.before_us) > _OP_SHARE * loops[0].step_us],
        layers=_changes(old.layers, new.layers, drift, floor),
        phases=alike.changes if alike else [],
        job=job,
        differences=differences,
        slow_share=slow_share,
        side_by_side=SideBySide(
            parts,
            side_by_side.paired_trees(old.tree, new.tree),
            side_by_side.paired(old.types, new.types),
            side_by_side.paired(
                *([{name: pair[1] for name, pair in step.items()} for step in side.ops] for side in (old, new))
            ),
        ),
    )
