"""The job's account: its time from start to exit in parts that add up, and an account of each of its loops."""

import collections
import dataclasses
import functools
import sys
from dataclasses import dataclass, field
from typing import Callable, Dict, List, Optional, Sequence, Tuple

from steptrace.analysis.job import forward_work
from steptrace.analysis.job.forward_work import ForwardWork
from steptrace.analysis.job.hangs import awaited_by
from steptrace.analysis.job.parts import ChildTime, JobPart, parts_of, parts_over_time
from steptrace.analysis.loop import own_steps
from steptrace.analysis.loop.account import LoopAccount, account_of, pieces_of
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.phases import Phase
from steptrace.analysis.loop.traces import LoopTraces
from steptrace.capture.changes import RECENT_STEPS
from steptrace.errors import InputError
from steptrace.model.activity import Activity, Detail
from steptrace.model.executions import Column, Executions
from steptrace.model.job import Job, JobState
from steptrace.model.loop import Loop, StepGroup
from steptrace.model.recording import Recording, Step
from steptrace.model.redaction import PRIVATE
from steptrace.model.stacks import place_of
from steptrace.model.turns import Turns
from steptrace.record import choosing

_TRACES_READ = 3  # Of a loop that is not the one shown.
_LEAST_SHARE = 0.01  # Of all the loops' time. A model that takes less is not worth reading traces for.
_SHORT_LOOP = 10  # In steps. Its warm-up and one trace would leave too few.
_RECENT_US = 10e6
_START_UP = {
    Activity.IMPORTS: "imports",
    Activity.PYTHON: "Python",
    Activity.GRAPH_BUILD: "building the graph",
    Activity.COMPILE: "tracing",
    Activity.RESTORE: "session and restore",
}


@dataclass
class Restart:
    """What it cost to resume from a checkpoint."""

    first_step: int
    steps_again: int  # That the job before had already taken.
    again_us: float
    down_us: float  # From that job's last step to this one's start.
    start_us: float  # To the end of this job's first step.
    us: float


@dataclass
class Stuck:
    seconds: float
    source: Optional[str]
    waits_for: str


@dataclass
class LikeChildren:
    """Those that trained at one line, such as folds or trials."""

    source: Optional[str]
    count: int
    wall_us: float  # This and the next two are added up, though they may have run at once.
    training_us: float
    steps: int
    folder: str  # Of the one that trained the longest.


@dataclass
class JobAccount:
    wall_us: float
    state: JobState
    parts: List[JobPart]
    loops: List[LoopAccount]
    number: int  # In its folder.
    jobs_in_folder: int
    restart: Optional[Restart]
    stuck: Optional[Stuck]  # When it was last seen.
    record: Job = field(metadata={PRIVATE: True}, repr=False)
    forward_work: Callable[[], List[ForwardWork]] = field(metadata={PRIVATE: True}, repr=False)
    children: List["JobAccount"] = field(default_factory=list)  # Those that trained, at any depth.
    like_children: List[LikeChildren] = field(default_factory=list)
    start_us: float = 0  # This and the next are a child's: from its parent's start, and within its parent's folder.
    folder: str = ""

    @property
    def own_us(self) -> float:
        """What it would have taken as a script, without steptrace."""
        between_cells = [part for part in self.parts if part.detail == Detail.BETWEEN_CELLS]
        return self.wall_us - self.us(Activity.STEPTRACE) - sum(part.us for part in between_cells)

    def us(self, kind: Activity) -> float:
        return sum(part.us for part in self.parts if part.kind == kind)

    def end_at(self, wall_us: float) -> None:
        """For the verdict, whose own making has lengthened the job since it was read."""
        own = [part for part in self.parts if part.detail == Detail.OWN_WORK]
        unexplained = [part for part in self.parts if part.kind == Activity.UNEXPLAINED]
        for part in (own or unexplained)[:1]:  # A record that was cut short has no such part of steptrace's.
            part.us, self.wall_us = part.us + wall_us - self.wall_us, wall_us
        self.parts.sort(key=lambda part: -part.us)


class Accountant:
    """For one task. It is given the traces that are read anyway, and reads a few of any other loop's."""

    def __init__(self, recording: Recording, task: str) -> None:
        self._recording, self.task, self.job = recording, task, recording.jobs[task]
        self._traces: Dict[str, LoopTraces] = collections.defaultdict(LoopTraces)  # By session.
        self.turns = Turns(self.job.loops)
        self._measured = {
            loop.number: MeasuredSteps(self.job, own_steps.of(loop, self.turns)) for loop in self.job.loops
        }
        self._accounts: Dict[int, LoopAccount] = {}
        self._pools: Dict[str, MeasuredSteps] = {}
        self._by_model: Dict[object, List[Loop]] = collections.defaultdict(list)
        for loop in self.job.loops:
            self._by_model[loop.activity, loop.stage, loop.model].append(loop)

    def add(self, step: Step, runs: Executions) -> None:
        """A trace of no loop of this job's is one of a job that it resumed."""
        session = step.info.session if self._recording.loop_of(step.info) else ""
        self._traces[session].add(runs, step.context)

    def alike(self, loop: Loop) -> List[Loop]:
        """Itself, and the others that did the same with the same model."""
        return self._by_model[loop.activity, loop.stage, loop.model]

    def loop(self, loop: Loop) -> LoopAccount:
        if loop.number not in self._accounts:
            account = self._accounts[loop.number] = account_of(
                self._measured[loop.number].loop, self.measured(loop), self._traces_of(loop)
            )
            account.wall_us = self.turns.us(loop)
            if self.job.state is None or loop is next(other for other in self.job.loops if other.stage == loop.stage):
                account.startup_us = {**self._start_up(loop), **account.startup_us}
        return self._accounts[loop.number]

    def recent(self, loop: Loop) -> Optional[LoopAccount]:
        """Of its latest steps alone."""
        first = min((group.first for group in loop.groups if group.end_us >= loop.end_us - _RECENT_US), default=1)
        first = max(
            group.first for group in loop.groups if group.first <= max(min(first, loop.steps - RECENT_STEPS), 1)
        )
        return self._of_steps(loop, first, loop.steps)

    def between(self, loop: Loop, start_us: float, end_us: float) -> Optional[LoopAccount]:
        firsts = [group.first for group in loop.groups if start_us < group.end_us <= end_us]
        return self._of_steps(loop, min(firsts), max(firsts)) if firsts else None

    def _of_steps(self, loop: Loop, first: int, last: int) -> Optional[LoopAccount]:
        measured = self._measured[loop.number].between(first, last)
        return account_of(measured.loop, measured, self._traces_of(loop)) if measured.are_enough else None

    def least_op_us(self, loop: Loop, step: int) -> Dict[str, float]:
        """Over the traces of the phase that has that step."""
        phases = self.loop(loop).phases
        phase = next((phase for phase in phases if step <= phase.last_step), phases[-1])
        bounds = (phase.first_step, phase.last_step) if len(phases) > 1 else (0, sys.maxsize)
        return self._traces_of(loop).least_op_us(*bounds)

    def pieces(self, loop: Loop, least_us: float, phase: Phase) -> List[Phase]:
        return pieces_of(
            phase, self._measured[loop.number], self._traces_of(loop), least_us, len(self.loop(loop).phases) > 1
        )

    def whole(self, children: Sequence[ChildTime] = ()) -> Optional[JobAccount]:
        job, choice = self.job, self._recording.choices[self.task]
        if job.state is None:
            return None
        loops, restart = list(map(self.loop, job.loops)), _restart(job, choice.before if choice.resumes else None)
        parts = parts_of(job, self._measured, self.turns, children=children)
        forward = functools.partial(forward_work.of_job, job, self._measured.values())
        return JobAccount(
            job.wall_us, job.state, parts, loops, choice.number, choice.of, restart, _stuck(job), job, forward
        )

    def parts_over_time(self, edges_us: Column) -> List[Tuple[JobPart, Column]]:
        return parts_over_time(self.job, self._measured, self.turns, edges_us)

    def _start_up(self, loop: Loop) -> Dict[str, float]:
        if self.job.state is None:  # Format 1 kept just these.
            return {span.name: span.us for span in self.job.spans if span.name}
        totals: Dict[Activity, float] = collections.defaultdict(float)
        until_us = loop.groups[0].start_us if loop.groups else loop.start_us
        for part in parts_of(self.job, self._measured, self.turns, until_us):
            totals[part.kind] += part.us
        return {name: totals[kind] for kind, name in _START_UP.items() if kind in totals}

    def measured(self, loop: Loop) -> MeasuredSteps:
        """For a short loop, the steps of all the calls of `fit`, or the like, on its model."""
        calls = (
            [other for other in self.alike(loop) if other.session == loop.session] if loop.steps < _SHORT_LOOP else []
        )
        if len(calls) < 2:
            return self._measured[loop.number]
        if loop.session not in self._pools:
            groups: List[StepGroup] = []
            steps = 0
            calls = [self._measured[call.number].loop for call in calls]
            for call in calls:
                groups += [dataclasses.replace(group, first=steps + group.first) for group in call.groups]
                steps += call.steps
            kinds = {key: kind for call in calls for key, kind in call.kinds.items()}
            pool = dataclasses.replace(calls[-1], groups=groups, steps=steps, kinds=kinds)
            self._pools[loop.session] = MeasuredSteps(self.job, pool)
        return self._pools[loop.session]

    def _traces_of(self, loop: Loop) -> LoopTraces:
        recording, is_main = self._recording, loop is self._recording.loops.get(self.task)
        share = sum(map(self.turns.us, self.alike(loop))) / (sum(map(self.turns.us, self.job.loops)) or 1)
        if loop.session not in self._traces and (is_main or share >= _LEAST_SHARE):
            traces = [step for step in recording.traces if step.info.task == self.task]
            own = [step for step in traces if step.info.session == loop.session]
            found = (own or choosing.traces_of(self.job, loop, traces))[-_TRACES_READ:]
            if found and found[-1].info.session not in self._traces:
                self._read([step for step in found if step.info.session == found[-1].info.session])
            if found or (is_main and "" in self._traces):
                self._traces[loop.session] = self._traces[found[-1].info.session if found else ""]
        return self._traces.get(loop.session) or LoopTraces(recording.context if is_main else None)

    def _read(self, steps: List[Step]) -> None:
        for step in steps:
            try:
                self.add(step, Executions(step.trace()))
            except InputError as error:
                self._recording.warn(f"Skipped {error}")


def _stuck(job: Job) -> Optional[Stuck]:
    hang = next((hang for hang in job.hangs if not hang.is_over), None)
    if hang is None or job.state == JobState.FINISHED:
        return None
    stack = job.stacks[hang.stack]
    return Stuck((hang.end_us - hang.start_us) / 1e6, place_of(stack), awaited_by(hang, stack).what)


def _restart(job: Job, previous: Optional[Job]) -> Optional[Restart]:
    now, before = (
        [loop for loop in one.own_loops() if loop.activity == Activity.TRAINING and loop.groups] if one else []
        for one in (job, previous)
    )
    if not (now and before and previous and previous.state):
        return None
    first, last = now[0], before[-1]
    again = [
        group for loop in previous.leading_up_to(last) for group in loop.groups if group.last_step >= first.first_step
    ]
    again_us = sum(loop.us * min((loop.last_step - first.first_step + 1) / loop.steps, 1) for loop in again)
    down_us, start_us = max((job.started - previous.started) * 1e6 - last.end_us, 0), first.groups[0].end_us
    steps_again = max(last.last_step - first.first_step + 1, 0)
    return Restart(first.first_step, steps_again, again_us, down_us, start_us, again_us + down_us + start_us)
