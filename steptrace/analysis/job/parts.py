"""Divides a job's time. What was timed comes first, and samples divide what is left."""

import collections
import functools
from dataclasses import dataclass, field
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

import numpy as np

from steptrace.analysis import awaited
from steptrace.analysis.awaited import AwaitedWork
from steptrace.analysis.coverage import Coverage
from steptrace.analysis.job.hangs import awaited_by
from steptrace.analysis.job.labels import OWN, SETTING_UP, Labels, Rank
from steptrace.analysis.job.loose_runs import spans_of
from steptrace.analysis.job.timeline import Taken, Timeline
from steptrace.analysis.loop.call_sites import CallSites
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.parts import Basis, Label
from steptrace.model import waits
from steptrace.model.activity import Activity, Detail
from steptrace.model.executions import Column
from steptrace.model.job import MAIN_THREAD, Job, Sample, Span
from steptrace.model.loop import Loop, Purpose, StepGroup, Watch
from steptrace.model.redaction import PRIVATE
from steptrace.model.stacks import SAVING, activity_at, callee_of, place_of
from steptrace.model.turns import Turns

_MERGES_LINES = (Activity.IMPORTS, Activity.PYTHON, Activity.GRAPH_BUILD)  # These show only their costliest line.
LEAST_NOTICED_US = 500_000  # Nobody notices less, once.
_IDLE_CORES = 0.5
_LEAST_FOLLOWED = 0.01  # Of the job.
_TRACED = Label(Activity.STEPTRACE, "taking traces")
_UNSEEN = Label(Activity.UNEXPLAINED, "before steptrace began to watch")
_NO_PYTHON = Label(Activity.UNEXPLAINED, "other commands")
_UNSAMPLED = Label(Activity.UNEXPLAINED, "since the last sample")


@dataclass
class JobPart:
    kind: Activity
    name: str
    us: float
    count: int  # How often it happened. Samples can tell two times apart only if a loop began between them.
    source: Optional[str]
    basis: Basis  # Of most of it.
    detail: Detail = field(default=Detail.NONE, metadata={PRIVATE: True})
    idle_us: float = field(
        default=0, metadata={PRIVATE: True}
    )  # Sampled while the process neither used nor wanted a CPU.
    callee: str = field(default="", metadata={PRIVATE: True})  # The library's function that has most of its time.
    awaited: Optional[AwaitedWork] = field(default=None, metadata={PRIVATE: True})  # If it is a wait for that.

    @property
    def mostly_waits(self) -> bool:
        return self.idle_us >= self.us / 2

    @property
    def is_avoidable(self) -> bool:
        """Every job must import TensorFlow, and a notebook's pauses are the user's."""
        is_pythons_own = self.kind == Activity.IMPORTS and self.source is None
        return not is_pythons_own and self.detail not in (Detail.FRAMEWORK, Detail.BETWEEN_CELLS)


class ChildTime(NamedTuple):
    start_us: float
    us: float
    by_kind: Dict[Activity, float]


class _Total:
    def __init__(self) -> None:
        self.by_source: Dict[Optional[str], float] = collections.defaultdict(float)
        self.by_basis: Dict[Basis, float] = collections.defaultdict(float)
        self.by_callee: Dict[str, float] = collections.defaultdict(float)
        self.timed, self.idle_us = 0, 0.0
        self.awaited: Optional[AwaitedWork] = None
        self.occasions: Set[int] = set()
        self.taken: List[Taken] = []


def parts_of(
    job: Job,
    measured: Dict[int, MeasuredSteps],
    turns: Turns,
    until_us: Optional[float] = None,
    children: Sequence[ChildTime] = (),
) -> List[JobPart]:
    """Largest first. `measured` is by the loop's number."""
    divider = _Divider(job, measured, turns, job.wall_us if until_us is None else until_us, children=children)
    return [part for part, _ in divider.parts()]


def parts_over_time(
    job: Job, measured: Dict[int, MeasuredSteps], turns: Turns, edges_us: Column
) -> List[Tuple[JobPart, Column]]:
    """With each part's time between every two neighbouring edges, which run from the job's start to its end."""
    divider = _Divider(job, measured, turns, job.wall_us, edges_us.tolist())
    parts, slices, found = divider.parts(), edges_us.searchsorted(divider.timeline.edges[:-1], "right") - 1, []
    for part, taken in parts:
        where = np.concatenate([slices[piece.first : piece.first + len(piece.us)] for piece in taken])
        found.append((part, np.bincount(where, np.concatenate([piece.us for piece in taken]), len(edges_us) - 1)))
    return found


class _Divider:
    def __init__(
        self,
        job: Job,
        measured: Dict[int, MeasuredSteps],
        turns: Turns,
        until_us: float,
        cuts: Sequence[float] = (),
        children: Sequence[ChildTime] = (),
    ) -> None:
        self._job, self._measured, self._labels = job, measured, Labels(job)
        self._spans, self._turns = spans_of(job), turns
        self._totals: Dict[Label, _Total] = collections.defaultdict(_Total)
        self._samples = sorted(
            sample for sample in job.samples if sample.thread == MAIN_THREAD and sample.start_us < until_us
        )
        self._sampled = {stack: self._labels.of_sample(job.stacks[stack]) for stack in {s.stack for s in self._samples}}
        idle = [
            load
            for load in job.loads
            if load.cpu_us + (load.queued_us or 0) < _IDLE_CORES * (load.end_us - load.start_us)
        ]
        self._idle = Coverage((load.start_us, load.end_us, load.end_us - load.start_us) for load in idle)
        self._awaited = self._followed()
        self._loop_starts = np.sort([loop.start_us for loop in job.loops])
        ends = [(loop.start_us, loop.end_us) for loop in job.loops] + [sample[:2] for sample in self._samples]
        ends += [(span.start_us, span.end_us) for span in self._spans] + [hang[:2] for hang in job.hangs]
        ends += [(child.start_us, child.start_us + child.us) for child in children]
        self._children, self.timeline = children, Timeline(until_us, [*cuts, *(time for pair in ends for time in pair)])

    def parts(self) -> List[Tuple[JobPart, List[Taken]]]:
        job = self._job
        # One inside another gets nothing, unless it is a pause.
        spans = sorted(self._spans, key=lambda span: (span.activity != Activity.STUCK, span.start_us, -span.end_us))
        loops = sorted(job.loops, key=lambda loop: loop.us)
        is_run = [
            span.detail == Detail.SET_UP or span.activity in (Activity.TRAINING, Activity.OTHER_RUN) for span in spans
        ]
        for hang in job.hangs:
            stack = job.stacks[hang.stack]
            label = Label(Activity.STUCK, f"waiting for {awaited_by(hang, stack).what}", place_of(stack))
            self._add(label, self.timeline.take(hang.start_us, hang.end_us), 1)
        self._add_spans([span for span, late in zip(spans, is_run) if not late])
        self._add_samples(Rank.ANY)
        self._add_loops([loop for loop in loops if loop.activity != Activity.TRAINING])
        self._add_samples(Rank.TRAINING)
        self._add_loops([loop for loop in loops if loop.activity == Activity.TRAINING])
        self._add_spans([span for span, late in zip(spans, is_run) if late])
        if self._children:
            self._add_children()
        self._add_samples(Rank.NONE)
        self._add(_NO_PYTHON, self.timeline.take(0, job.wall_us * bool(self._children and not self._samples)))
        self._add(_UNSEEN, self.timeline.take(0, self._samples[0].start_us if self._samples else 0))
        self._add(_UNSAMPLED, self.timeline.take(0, job.wall_us))
        parts = [
            JobPart(
                label.kind,
                label.name,
                sum(total.by_source.values()),
                total.timed or len(total.occasions) or 1,
                max(total.by_source, key=total.by_source.__getitem__),
                max(total.by_basis, key=total.by_basis.__getitem__),
                label.detail,
                total.idle_us,
                next((name for name, us in total.by_callee.items() if 2 * us > sum(total.by_source.values())), ""),
                total.awaited,
            )
            for label, total in self._totals.items()
        ]
        return sorted(zip(parts, (total.taken for total in self._totals.values())), key=lambda pair: -pair[0].us)

    def _add(self, label: Label, taken: Taken, times: int = 0, basis: Basis = Basis.MEASURED) -> _Total:
        micros = taken.total_us
        if micros < 1e-3:
            return _Total()
        total = self._totals[label._replace(source=None) if label.kind in _MERGES_LINES else label]
        total.by_source[label.source] += micros
        total.by_basis[basis] += micros
        total.timed += times
        total.taken.append(taken)
        return total

    def _add_spans(self, spans: List[Span]) -> None:
        for span in spans:
            label = self._labels.of_span(span)
            if label:
                basis = Basis.INFERRED if span.activity == Activity.IMPORTS else Basis.MEASURED
                taken = self.timeline.take(span.start_us, span.end_us, span.us)
                self._add(
                    label,
                    taken,
                    0
                    if span.detail == Detail.LEAD_IN or span.kind == (Activity.STEPTRACE, Detail.NONE)
                    else span.times,
                    basis,
                )

    def _add_samples(self, rank: Rank) -> None:
        chosen = [sample for sample in self._samples if self._sampled[sample.stack][1] == rank]
        starts, ends = np.array([sample.start_us for sample in chosen]), np.array([sample.end_us for sample in chosen])
        occasions = np.searchsorted(self._loop_starts, ends).tolist()
        taken, idle = self.timeline.take_each(starts, ends), self._idle.us(starts, ends).tolist()
        callees = {stack: callee_of(self._job.stacks[stack]) for stack in {sample.stack for sample in chosen}}
        for sample, own, occasion, idle_us in zip(chosen, taken, occasions, idle):
            micros = own.total_us
            if micros:
                work, label = self._awaited.get(sample.stack), self._sampled[sample.stack][0]
                label = Label(Activity.PYTHON, work.name, work.source) if work else label
                total = self._add(label, own, basis=Basis.SAMPLED)
                total.awaited = total.awaited or work
                total.occasions.add(occasion)
                total.by_callee[callees[sample.stack]] += micros
                total.idle_us += min(idle_us, micros)

    def _followed(self) -> Dict[int, Optional[AwaitedWork]]:
        """By the stack at which the main thread waited for long."""
        by_stack: Dict[int, List[Tuple[float, float]]] = collections.defaultdict(list)
        for sample in (sample for sample in self._samples if self._sampled[sample.stack][1] != Rank.ANY):
            by_stack[sample.stack].append(sample[:2])
        return {
            stack: awaited.behind(self._job, self._job.stacks[stack], during)
            for stack, during in by_stack.items()
            if sum(end - start for start, end in during) >= _LEAST_FOLLOWED * self._job.wall_us
        }

    def _add_children(self) -> None:
        """While this process waits, its time is theirs: shared among those alive, and divided as their own is."""
        edges, alive = self.timeline.edges, np.zeros(len(self.timeline.edges) - 1)
        for child in self._children:
            alive[slice(*edges.searchsorted([child.start_us, child.start_us + child.us]))] += 1
        at_work = Coverage((e.start_us, e.end_us, e.end_us - e.start_us) for e in self._at_work())
        each_us = self.timeline.free * (1 - at_work.us(edges[:-1], edges[1:]) / np.diff(edges)) / np.maximum(alive, 1)
        for child in self._children:
            first, last = edges.searchsorted([child.start_us, child.start_us + child.us]).tolist()
            for kind, micros in child.by_kind.items():
                taken = self.timeline.take_at(first, each_us[first:last] * micros / (child.us or 1))
                self._add(Label(kind, "in child processes", detail=Detail.IN_CHILDREN), taken, 1, Basis.INFERRED)

    def _at_work(self) -> List[Sample]:
        """A wait may show no frame of its own, as in `os.system`. The process is then seen to be idle at that stack."""
        starts, ends = [sample.start_us for sample in self._samples], [sample.end_us for sample in self._samples]
        read = Coverage((load.start_us, load.end_us, load.end_us - load.start_us) for load in self._job.loads)
        lead_us: Dict[int, float] = collections.defaultdict(float)
        for sample, idle_us, read_us in zip(self._samples, self._idle.us(starts, ends), read.us(starts, ends)):
            lead_us[sample.stack] += 2 * idle_us - read_us
        stacks = self._job.stacks
        return [
            sample
            for sample in self._samples
            if lead_us[sample.stack] <= 0 and not waits.is_for_others(stacks[sample.stack])
        ]

    def _add_loops(self, loops: List[Loop]) -> None:
        for loop in loops:
            owned = functools.partial(self._turns.between, loop)
            label, left = self._labels.of_loop(loop), self.timeline.take_owned(loop.start_us, loop.end_us, owned)
            for apart in _apart_from_steps(self._measured[loop.number], label) if left.total_us else ():
                self._add(apart.label, self.timeline.split_off(left, apart.us, apart.where), apart.times, apart.basis)
            self._add(label, left, 1)


class _Apart(NamedTuple):
    label: Label
    us: float
    where: Coverage
    times: int
    basis: Basis


def _in(groups: Iterable[Tuple[StepGroup, float]]) -> Coverage:
    return Coverage((group.start_us, group.end_us, micros) for group, micros in groups if micros)


def _apart_from_steps(measured: MeasuredSteps, label: Label) -> Iterator[_Apart]:
    """What a loop's time holds that is not the loop's own work, and that no span shows."""
    loop, sites = measured.loop, CallSites(measured)
    own_us = [group.steptrace_us for group in loop.groups]
    yield _Apart(OWN, sum(own_us), _in(zip(loop.groups, own_us)), 0, Basis.MEASURED)
    for pause in (pause for pause in measured.pauses if not pause.is_from_outside):
        slow = Label(Activity.UNEXPLAINED, f"{pause.name}, beyond a usual one", label.source)
        yield _Apart(slow, pause.us, _in([(pause.group, pause.us)]), 1, Basis.INFERRED)
    kinds, usual = loop.kinds, {key: measured.mean_us(key) for key in loop.kinds}
    steps = [usual[key] for key, kind in kinds.items() if kind.is_step and not kind.is_new and usual[key]]
    for key, kind in kinds.items():
        tallies = [(group, group.runs[key]) for group in loop.groups if key in group.runs]
        count, micros = sum(tally.count for _, tally in tallies), sum(tally.us for _, tally in tallies)
        times = [(group, tally.us) for group, tally in tallies]
        if kind.purpose == Purpose.SET_UP and (loop.activity != Activity.TRAINING or measured.is_rare(key)):
            if activity_at(loop.stacks[kind.stack]) not in SAVING:  # Or else it has a span.
                yield _Apart(
                    SETTING_UP._replace(source=sites.place(kind.stack)), micros, _in(times), count, Basis.MEASURED
                )
        elif kind.is_new and kind.purpose != Purpose.TRACING:
            alike = [
                usual[k] for k, other in kinds.items() if other.name == kind.name and not other.is_new and usual[k]
            ]
            for usual_us in sorted(alike or (steps if kind.is_step else []))[:1]:
                first = Label(Activity.COMPILE, "first runs, beyond a usual one", label.source)
                yield _Apart(first, max(micros - count * usual_us, 0), _in(times), count, Basis.INFERRED)
        elif kind.trains and measured.untraced_count:
            traced = [(group, tally) for group, tally in tallies if group.watch == Watch.TRACED]
            extra_us = max(sum(tally.us - tally.count * usual[key] for _, tally in traced), 0)
            where = _in((group, tally.us) for group, tally in traced)
            yield _Apart(_TRACED, extra_us, where, sum(tally.count for _, tally in traced), Basis.INFERRED)
        elif kind.purpose == Purpose.OTHER and count and sites.evaluates(key):
            own = sites.of_run(key)
            if own.kind == Activity.EVALUATION:
                evaluation = Label(Activity.EVALUATION, own.name, own.source)
                yield _Apart(evaluation, micros, _in(times), sum(tally.steps for _, tally in tallies), Basis.MEASURED)
