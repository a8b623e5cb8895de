"""Books every moment of a loop's thread to a run, to steptrace, or to the Python between them, in bounded space."""

import collections
import dataclasses
import math
from typing import TYPE_CHECKING, Deque, Dict, List, NamedTuple, Optional, Set, Tuple, TypeVar

from steptrace.capture.role import RunRole
from steptrace.capture.window import MOST_AIMED_GAP_SECS
from steptrace.model.activity import Activity
from steptrace.model.job import RESOLUTION_US, Gauge, Runs, Span
from steptrace.model.loop import (
    LONGEST_ITERATION,
    Gap,
    Loop,
    RunKind,
    RunTally,
    Stay,
    StepGroup,
    Watch,
    steps_per_iteration,
)
from steptrace.record import job_file
from steptrace.record.channel import Density
from steptrace.record.job_file import Entries

if TYPE_CHECKING:
    from steptrace.scribe.job_book import JobBook

_GROUPS_OF_A_WIDTH = 1024  # Then groups become twice as wide.
_MANY_GROUPS, _GROUPS_OF_A_WIDTH_THEN = 16_384, 16  # For a job that has that many already.
_MOST_LOOPS, _LEAST_SHARE_THEN = 500, 0.001  # Further loops become spans, unless they take this much of the job.
_MOST_ROWS = 256
_MOST_STEPS_WITH_STRETCHES = 100  # Later ones have their Python only in their timelines.
_LEAST_PYTHON_US = 2000  # With less between its runs, a step's timeline gets no Python row.
_LEAST_SPARSE_GAP_SECS = 2 * RESOLUTION_US / 1e6
_SAMPLE_SLACK_SECS = 0.002
_UNNUMBERED = -1
# What is worked out here. The trainer describes the rest of a loop.
_BOOKED = (
    "number", "start_us", "end_us", "steps", "first_step", "last_step", "threads_share_steps", "sampled",
    "eager_samples_us", "groups", "stretches", "thread",
)  # fmt: skip
Row = TypeVar("Row", Span, Runs)


def merged(earlier: Row, later: Row) -> Row:
    sums = {name: getattr(earlier, name) + getattr(later, name) for name in earlier._fields if name in _SUMMED}
    return earlier._replace(end_us=max(earlier.end_us, later.end_us), **sums)


_SUMMED = ("times", "us", "before_us")


class _Sample(NamedTuple):
    time: float
    secs: float  # Since the sample before or, for an aimed one, that it took.
    stack: int
    density: Density


class _Row:
    """Runs of one kind since the latest step, or for no key steptrace's own work."""

    def __init__(self, key: Optional[str], follows_at_once: bool, started: float) -> None:
        self.key, self.follows_at_once, self.started, self.ended = key, follows_at_once, started, started
        self.count, self.secs, self.before_secs = 0, 0.0, 0.0


class LoopBook:
    """It keeps one loop after another."""

    def __init__(self, job: "JobBook") -> None:
        self._job, self.loop = job, Loop()
        self.thread: Optional[int] = None  # The one that ran the loop's first step.
        self.steps = 0  # Of all its loops and threads.
        self.step = 0  # The global step, counted on from the latest that is known.
        self.booked_to = self._began = self._gap = self._sampling_secs = 0.0
        self._roles: Dict[str, RunRole] = {}
        self._other_threads: Dict[str, Set[int]] = collections.defaultdict(set)
        self._samples: Deque[_Sample] = collections.deque(maxlen=20_000)
        self._train_ops: Deque[str] = collections.deque(maxlen=3 * LONGEST_ITERATION)
        self._stretches: Deque[Tuple[float, float, int]] = collections.deque(maxlen=2000)
        self._step_starts: Deque[float] = collections.deque(maxlen=LONGEST_ITERATION)
        self._rows: List[_Row] = []
        self._latest_rows: Dict[Tuple[Optional[str], bool], _Row] = {}
        self._placed: List[Tuple[_Sample, float]] = []  # In this step's gaps, each with the time that it stands for.
        self._is_watched = False
        self._reset()

    def _reset(self) -> None:
        self._groups: Dict[Watch, StepGroup] = {}
        self._width, self._room, self._groups_to_widening = 1, 1, self._groups_of_a_width()
        self._was_traced = self._is_listed = False
        self.thread, self.loop.number = None, _UNNUMBERED

    def describe(self, loop: Loop) -> None:
        loop.kinds = {**self.loop.kinds, **loop.kinds}
        self.loop = dataclasses.replace(loop, **{name: getattr(self.loop, name) for name in _BOOKED})

    def add_kind(self, key: str, kind: RunKind, role: RunRole) -> None:
        self.loop.kinds[key], self._roles[key] = kind, role

    def watch(self, is_close: bool) -> None:
        self._is_watched = is_close

    def add_sample(self, now: float, secs: float, stack: int, density: Density) -> None:
        self._samples.append(_Sample(now, secs, stack, density))

    def add_gauge(self, now: float, cpu_secs: float, resident: int, peak: int) -> None:
        if self._job.loop_count < _MOST_LOOPS:
            gauge = Gauge(self._job.us(now), cpu_secs * 1e6, resident, peak, self._number(), self.loop.steps)
            self._job.entries.gauges.append(gauge)

    def add_runs(self, runs: List[Tuple[Optional[str], float, float, int]]) -> None:
        for run in runs:
            self.add_run(*run)

    def add_run(
        self,
        key: Optional[str],
        started: float,
        ended: float,
        thread: int,
        step: Optional[int] = None,
        is_traced: bool = False,
    ) -> None:
        """No key stands for steptrace's own work."""
        kind = self.loop.kinds[key] if key else None
        is_step = key is not None and self._roles[key].is_step
        if key and is_step:
            self.steps += 1
            self.step = self.step + (self._roles[key].stride or 1) if step is None else step
            if self.thread is None:
                self._begin_at(started, thread)
        if thread != (self._job.start.main_thread if self.thread is None else self.thread):
            if key and len(self._other_threads[key]) < 256:
                self._other_threads[key].add(thread)
            self.loop.threads_share_steps |= is_step
            return
        gap = max(started - self.booked_to, 0) if self.booked_to else 0.0
        if self._samples and self._samples[0].time <= ended:
            gap -= self._place_samples(started, ended, gap, bool(kind and kind.is_eager and not is_traced))
        self._gap += gap
        self.booked_to = ended
        if kind and (self._is_watched or is_traced):
            self._stretches.append((started, ended, kind.stack))
        if key and is_step:
            self._close_step(key, ended - started, is_traced)
        else:
            self._add_to_row(key, started, ended, gap)

    def keep_python(self, step: int) -> List[Stay]:
        """Where the thread was during the latest iteration, which ended with that traced step."""
        steps, start = steps_per_iteration(reversed(self._train_ops)), self._job.start
        since = self._step_starts[-min(steps, len(self._step_starts))] if self._step_starts else math.inf
        stretches = [
            Stay(round((began + start.started - start.origin) * 1e6), round((ended - began) * 1e6), stack)
            for began, ended, stack in sorted(self._stretches)
            if began >= since and self._is_watched
        ]
        of_runs = {kind.stack for kind in self.loop.kinds.values() if kind.is_step}
        if sum(each.duration_us for each in stretches if each.stack not in of_runs) < _LEAST_PYTHON_US:
            return []
        if self._job.steps_with_stretches < _MOST_STEPS_WITH_STRETCHES:
            self._job.steps_with_stretches += 1
            self.loop.stretches[step] = stretches
        return stretches

    def begin(self, now: float) -> None:
        self.loop.start_us = self._job.us(now)

    def end(self, now: Optional[float] = None) -> None:
        """By default, with its last step."""
        job, loop = self._job, self.loop
        loop.end_us = loop.end_us if now is None else job.us(now)
        self._keep_rows()
        self._samples.clear()
        self._close_groups()
        if self._list():
            self._hand_over_steps()
            job.entries.loops.append(self._description())
        elif loop.steps:
            job.keep_span(self._as_span())
        self.loop = dataclasses.replace(loop, start_us=0, end_us=0, steps=0, groups=[], stretches={})
        self.loop.eager_samples_us, self.loop.grown_bytes = {}, {}
        self._reset()

    def finish(self) -> None:
        self.end()
        self._job.loops = {number: each for number, each in self._job.loops.items() if each is not self}

    def hand_over(self, still_open: Entries) -> None:
        """Gives the job what is complete, and adds the rest to `still_open`."""
        still_open.spans += [self._own_span(row) for row in self._rows if row.key is None]
        still_open.runs += [self._runs(row, row.key) for row in self._rows if row.key]
        if self._list():
            self._hand_over_steps()
            still_open.loops.append(self._description())
            still_open.groups += [(self.loop.number, group) for group in self._groups.values()]
        elif self.loop.steps:
            still_open.spans.append(self._as_span())

    def _description(self) -> job_file.JsonObject:
        self.loop.steps_per_iteration = steps_per_iteration(reversed(self._train_ops))
        for key, threads in self._other_threads.items():
            self.loop.kinds[key].threads = len(threads)
        return job_file.description(self.loop)

    def _begin_at(self, started: float, thread: int) -> None:
        self._keep_rows()
        self.thread, self._began, self.booked_to = thread, started, started
        self.loop.thread = self._job.threads.number(thread)
        self.loop.first_step, self.loop.start_us = self.step, self.loop.start_us or self._job.us(started)

    def _place_samples(self, started: float, ended: float, gap: float, is_eager: bool) -> float:
        """Those that fell between two runs say where the gap went. An eager run may hold any Python too.

        Returns the seconds of the gap that an aimed sample itself took.
        """
        between = []
        while self._samples and self._samples[0].time <= ended:
            sample = self._samples.popleft()
            if self.booked_to < sample.time < started:
                between.append(sample)
            elif is_eager and sample.time >= started and self.loop.steps > 1 and sample.density != Density.AIMED:
                seen, key = self.loop.eager_samples_us, str(sample.stack)
                seen[key] = seen.get(key, 0) + round(min(sample.secs, sample.time - started) * 1e6)
        is_long = gap > 2 * MOST_AIMED_GAP_SECS and len(between) > 1  # The aim was taken for a usual, short gap.
        for sample in (each for each in between if each.density == Density.AIMED and not is_long):
            self._placed.append((sample, gap))
            self._stretches.append((self.booked_to, started, sample.stack))
            self._sampling_secs += min(sample.secs, started - sample.time)
            return min(sample.secs, started - sample.time)
        for sample in between:
            self._placed.append((sample, min(sample.secs, gap + _SAMPLE_SLACK_SECS)))
            if self._is_watched:
                self._stretches.append((max(sample.time - sample.secs, self.booked_to), sample.time, sample.stack))
        return 0

    def _add_to_row(self, key: Optional[str], started: float, ended: float, gap: float) -> None:
        follows_at_once = gap * 1e6 <= RESOLUTION_US
        if not follows_at_once and len(self._rows) < _MOST_ROWS:
            self._latest_rows = {}
        row = self._latest_rows.get((key, follows_at_once))
        if row is None:
            row = self._latest_rows[key, follows_at_once] = _Row(key, follows_at_once, started)
            self._rows.append(row)
        row.count += 1
        row.secs += ended - started
        row.before_secs += gap
        row.ended = ended

    def _close_step(self, key: str, run_secs: float, is_traced: bool) -> None:
        """It is called for every step, so it is written for speed."""
        loop, origin, began, ended, gap = self.loop, self._job.start.origin, self._began, self.booked_to, self._gap
        watch = Watch.SAMPLED if self._is_watched else Watch.NONE
        if is_traced or self._was_traced:
            watch, self._was_traced = Watch.TRACED if is_traced else Watch.AFTER_TRACE, is_traced
        loop.steps += 1
        group = self._groups.get(watch)
        if group is None:
            group = self._groups[watch] = StepGroup(loop.steps, watch, (began - origin) * 1e6, min_us=math.inf)
        micros = (ended - began - (self._book_rows(group) if self._rows or self._sampling_secs else 0)) * 1e6
        tally = group.runs.get(key) or group.runs.setdefault(key, RunTally())
        tally.count += 1
        tally.steps += 1
        tally.us += run_secs * 1e6
        size = int(gap * 1e6).bit_length()
        alike = group.gaps.get(size) or group.gaps.setdefault(size, Gap())
        alike.us += gap * 1e6
        if self._placed:
            for sample, weight in self._placed:
                if sample.density != Density.SPARSE or gap >= _LEAST_SPARSE_GAP_SECS:
                    alike.samples_us[sample.stack] = alike.samples_us.get(sample.stack, 0) + weight * 1e6
            self._placed = []
        group.min_us, group.max_us = min(group.min_us, micros), max(group.max_us, micros)
        if self._is_watched:
            loop.sampled.add(1, (ended - began) * 1e6)
            self._step_starts.append(began)
        group.steps += 1
        group.end_us = loop.end_us = (ended - origin) * 1e6
        group.last_step = loop.last_step = self.step
        self._train_ops.append(loop.kinds[key].train_op)
        self._began, self._gap = ended, 0.0
        self._room -= 1
        if not self._room:
            self._close_groups()

    def _book_rows(self, group: StepGroup) -> float:
        """Returns the seconds of the step that were steptrace's."""
        own_secs, seen = self._sampling_secs, set()
        for row in self._rows:
            if row.key is None:
                own_secs += row.secs
                continue
            tally = group.runs.get(row.key) or group.runs.setdefault(row.key, RunTally())
            tally.add(row.count, row.secs * 1e6)
            tally.steps += row.key not in seen
            seen.add(row.key)
        group.steptrace_us += own_secs * 1e6
        self._rows, self._latest_rows, self._sampling_secs = [], {}, 0.0
        return own_secs

    def _keep_rows(self) -> None:
        """No step followed them."""
        for row in self._rows:
            self._job.keep_runs(self._runs(row, row.key)) if row.key else self._job.keep_span(self._own_span(row))
        self._rows, self._latest_rows, self._placed, self._gap, self._sampling_secs = [], {}, [], 0.0, 0.0

    def _own_span(self, row: _Row) -> Span:
        return Span(
            Activity.STEPTRACE, "", 0, self._job.us(row.started), self._job.us(row.ended), row.count, row.secs * 1e6
        )

    def _runs(self, row: _Row, key: str) -> Runs:
        kind, us = self.loop.kinds[key], self._job.us
        facts = kind.purpose, kind.trains or kind.leads_to_steps, kind.runs_model, kind.gives_scalars
        times = us(row.started), us(row.ended), row.count, row.secs * 1e6, row.before_secs * 1e6
        return Runs._make([kind.name, kind.stack, *facts, row.follows_at_once, *times, max(kind.examples, 0)])

    def _as_span(self) -> Span:
        loop, kind = self.loop, [each for each in self.loop.kinds.values() if each.is_step][-1]
        return Span(loop.activity, kind.train_op or kind.name, kind.stack, loop.start_us, loop.end_us, 1, loop.us)

    def _groups_of_a_width(self) -> int:
        return _GROUPS_OF_A_WIDTH if self._job.group_count < _MANY_GROUPS else _GROUPS_OF_A_WIDTH_THEN

    def _close_groups(self) -> None:
        self.loop.groups += self._groups.values()
        self._job.group_count += len(self._groups)
        self._groups_to_widening -= len(self._groups)
        if self._groups_to_widening <= 0:
            self._width, self._groups_to_widening = 2 * self._width, self._groups_of_a_width()
        self._groups, self._room = {}, self._width

    def _number(self) -> int:
        if self.loop.number == _UNNUMBERED:
            self.loop.number, self._job.loop_count = self._job.loop_count, self._job.loop_count + 1
        return self.loop.number

    def _list(self) -> bool:
        """Whether the loop has its own place in the record."""
        job, loop = self._job, self.loop
        has_place = (
            loop.number != _UNNUMBERED or job.loop_count < _MOST_LOOPS or loop.us > _LEAST_SHARE_THEN * loop.end_us
        )
        if loop.steps and has_place and not self._is_listed:
            self._number()
            self._is_listed = True
            job.entries.loops.append(self._description())
        return self._is_listed

    def _hand_over_steps(self) -> None:
        loop, entries = self.loop, self._job.entries
        entries.groups += [(loop.number, group) for group in loop.groups]
        entries.stretches += [(loop.number, *each) for each in loop.stretches.items()]
        loop.groups, loop.stretches = [], {}
