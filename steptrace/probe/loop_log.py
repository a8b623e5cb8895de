"""Notes a loop's runs for the scribe, and remembers the latest, from which the tracer decides when to look closer."""

import collections
import copy
import dataclasses
import math
import os
import statistics
import time
from time import perf_counter
from typing import TYPE_CHECKING, Callable, Deque, Dict, List, NamedTuple, Optional, Tuple

from steptrace import system
from steptrace.capture.changes import RECENT_STEPS
from steptrace.capture.role import RunRole
from steptrace.model.loop import Loop, PythonOp, RunKind, steps_per_iteration
from steptrace.probe import threads
from steptrace.probe.growth_meter import GrowthMeter
from steptrace.probe.threads import get_ident

if TYPE_CHECKING:
    from steptrace.probe.owner import Probe

_MOST_KINDS = 500
_RECENT_EVENTS = 1000
_GAUGE_SPACING = 8  # The next reading comes after an eighth as many steps again.


class KnownRun:
    """One kind of run, as an adapter hands it in."""

    def __init__(self, key: str, kind: RunKind, role: RunRole) -> None:
        self.key, self.kind, self.role = key, kind, role


# The kind of run, or None for steptrace's own work; its start and end; and its thread.
Event = Tuple[Optional[KnownRun], float, float, int]


class UsualStep(NamedTuple):
    """Medians of the latest untraced steps, in seconds."""

    run: float
    between: float  # Two of those runs.
    by_kind: Dict[KnownRun, float]
    gaps: Dict[KnownRun, float]  # After a run of each kind.

    @property
    def secs(self) -> float:
        return self.run + self.between


class LoopLog:
    """It serves one loop after another. On the fast path an adapter only appends to `events`.

    Args:
        loop: the first loop, with all that is known of it so far.
        describe: adds what only the adapter knows. It may read files, and is called on any thread.
        gpus: which of CUDA's the loop runs on. None: all.
    """

    def __init__(
        self,
        probe: "Probe",
        loop: Loop,
        describe: Callable[[Loop], None] = lambda _: None,
        gpus: Optional[List[str]] = None,
    ) -> None:
        self.probe, self.stacks, self.loop, self._describe = probe, probe.stacks, loop, describe
        self.number, self._gpus = next(probe.numbers), gpus
        self.events: List[Event] = []
        self.thread: Optional[int] = None  # The one that ran the loop's first step.
        self.steps = 0  # Of all its loops and threads.
        self.began: float = 0
        self.dense_until: float = 0
        self.growth: Optional[GrowthMeter] = None  # While a leak is being looked for.
        self.each_second: Callable[[], None] = lambda: None
        self.inside_python_ops: Dict[int, str] = {}  # Each thread's token.
        # The fast path lets so many more steps of one role, and the runs between them, go by without the tracer.
        self.fast_role: Optional[RunRole] = None
        self.fast_steps_left = self.fast_until = 0.0
        self.others_until = 0.0  # For runs that could not be traced, even next to a step that will be.
        self._runs: Dict[object, KnownRun] = {}
        self._recent: Deque[Event] = collections.deque(maxlen=_RECENT_EVENTS)
        self._traced: Deque[float] = collections.deque(maxlen=2 * RECENT_STEPS)  # When those steps began.
        self._fast_steps = self._gauge_due = 0
        self._lock = threads.RLock()
        self.introduce()
        probe.loops = [*probe.loops, self]

    def introduce(self) -> None:
        cuda = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("CUDA_DEVICE_ORDER")
        self.probe.tell("add_loop", self.number, (*cuda, self._gpus))
        for run in list(self._runs.values()):
            self.tell("add_kind", run.key, copy.copy(run.kind), run.role)

    def tell(self, name: str, *arguments: object) -> None:
        """Calls a method of the scribe's `LoopBook`."""
        self.probe.tell("of_loop", self.number, name, arguments)

    def admits(self, known: KnownRun, now: float) -> bool:
        """Whether a run may take the fast path."""
        role, is_open = known.role, self.fast_steps_left > 0 and now < self.fast_until
        if role.is_step:
            if is_open and role == self.fast_role:
                self.fast_steps_left -= 1
                return True
            return False
        return not role.resets and (is_open or (now < self.others_until and not known.kind.train_op))

    def ended(self, known: Optional[KnownRun], started: float) -> None:
        self.events.append((known, started, perf_counter(), get_ident()))

    def known_run(self, identity: object, kind: RunKind, role: RunRole) -> KnownRun:
        """Runs of one identity are booked together. Past a limit, so are all new kinds of one purpose."""
        with self._lock:
            if identity not in self._runs and len(self._runs) >= _MOST_KINDS:
                identity = kind.purpose, kind.is_step, kind.is_new, kind.train_op, role
            if identity not in self._runs:
                self._runs[identity] = run = KnownRun(str(len(self._runs)), kind, role)
                self.loop.kinds[run.key] = kind
                self.tell("add_kind", run.key, copy.copy(kind), role)
            return self._runs[identity]

    def pass_on(self) -> None:
        with self._lock:
            events = self.events[:]
            del self.events[: len(events)]
            self._fast_steps += self._count(events)
            if events:
                self.tell("add_runs", [(known and known.key, began, ended, by) for known, began, ended, by in events])

    def take_fast_steps(self) -> int:
        """How many steps have come through `events` since it was last asked."""
        with self._lock:
            self.pass_on()
            steps, self._fast_steps = self._fast_steps, 0
            return steps

    def add_step(self, known: KnownRun, started: float, ended: float, step: int, is_traced: bool) -> None:
        """For one that did not take the fast path."""
        with self._lock:
            self.pass_on()
            self._count([(known, started, ended, get_ident())])
            self._traced.extend([started] if is_traced else [])
            self.tell("add_run", known.key, started, ended, get_ident(), step, is_traced)

    def begin(self, stack: int) -> None:
        """For a loop whose start is known. Any other starts with its first step."""
        self.end()
        self.loop.stack = stack
        self.tell("begin", perf_counter())

    def end(self, at_last_step: bool = True) -> None:
        """Any later step begins another loop."""
        self.describe()
        with self._lock:
            self.tell("end", None if at_last_step else perf_counter())
            self.loop = dataclasses.replace(self.loop, steps=0, grown_bytes={})
            self.thread, self._gauge_due = None, 0

    def finish(self) -> None:
        self.end()
        self.tell("finish")
        self.dense_until, self._describe, self.each_second = 0, lambda _: None, lambda: None
        self.probe.loops = [each for each in self.probe.loops if each is not self]

    def describe(self) -> None:
        self.pass_on()
        loop = self.loop
        if loop.steps:
            self._describe(loop)
        # Copies, since the loop goes on while they are sent.
        ops = {
            token: dataclasses.replace(op, samples_us=dict(op.samples_us))
            for token, op in list(loop.python_ops.items())
        }
        self.tell("describe", dataclasses.replace(loop, kinds=dict(loop.kinds), python_ops=ops))

    def read_gauges(self, regardless: bool = False) -> Optional[int]:
        """Between steps, ever more thinly. Returns the resident size, if it was read."""
        if not regardless and self.steps_to_gauges > 0:
            return None
        self._gauge_due = self.loop.steps + 1 + self.loop.steps // _GAUGE_SPACING
        resident, peak = system.resident_and_peak()
        self.tell("add_gauge", perf_counter(), time.process_time(), resident, peak)
        return resident

    @property
    def steps_to_gauges(self) -> float:
        return self._gauge_due - self.loop.steps if self.probe.is_recording else math.inf

    @property
    def steps_per_iteration(self) -> int:
        runs = (known for known, _, _, thread in reversed(list(self._recent)) if known and thread == self.thread)
        return steps_per_iteration(known.kind.train_op for known in runs if known.role.is_step)

    def usual_step(self) -> Optional[UsualStep]:
        """None until there have been three."""
        events = [each for each in list(self._recent) if each[3] == self.thread]
        ends = [place for place, (known, *_) in enumerate(events) if known and known.role.is_step]
        traced = set(self._traced)
        calm = [(a, b) for a, b in zip(ends, ends[1:]) if traced.isdisjoint((events[a][1], events[b][1]))]
        runs, betweens = [], []
        by_kind: Dict[KnownRun, List[float]] = collections.defaultdict(list)
        gaps: Dict[KnownRun, List[float]] = collections.defaultdict(list)
        for before, last in calm[-RECENT_STEPS:]:
            latest, between = events[before][0], 0.0
            for (_, _, since, _), (known, started, ended, _) in zip(events[before:last], events[before + 1 :]):
                between += max(started - since, 0) + (ended - started if known else 0)
                if latest and started - since > 0:
                    gaps[latest].append(started - since)
                if known:
                    latest = known
                    by_kind[known].append(ended - started)
            runs.append(events[last][2] - events[last][1])
            betweens.append(between - runs[-1])
        if len(runs) < 3:
            return None
        usual = {known: statistics.median(each) for known, each in by_kind.items()}
        # steptrace's own work cuts a gap in pieces, of which the program's is the long one.
        longest = {
            known: statistics.median(sorted(each)[-len(by_kind.get(known, each)) :]) for known, each in gaps.items()
        }
        return UsualStep(statistics.median(runs), statistics.median(betweens), usual, longest)

    def sample_densely(self, until: float) -> None:
        """With a limit, as a loop may never take another step. 0 ends it at once."""
        if bool(until) != bool(self.dense_until):
            self.pass_on()
            self.tell("watch", bool(until))
        was_dense, self.dense_until = self.dense_until, until
        if until and not was_dense:
            self.probe.sampler.bell.ring()

    def python_op(self, token: str) -> PythonOp:
        return self.loop.python_ops.get(token) or self.loop.python_ops.setdefault(token, PythonOp())

    def _count(self, events: List[Event]) -> int:
        steps = [thread for known, _, _, thread in events if known and known.role.is_step]
        if steps and self.thread is None:
            self.thread, self.began = steps[0], perf_counter()
        self.steps += len(steps)
        self.loop.steps += steps.count(self.thread or 0)
        self._recent.extend(events)
        return len(steps)
