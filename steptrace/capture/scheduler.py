"""Decides for each step whether to trace it, for whom, and under which number."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Callable, List, NamedTuple, Optional, Sequence, Tuple

from steptrace.capture.progress import ScheduleProgress
from steptrace.capture.role import RunRole
from steptrace.capture.schedule import NEVER
from steptrace.capture.step_counter import StepCounter
from steptrace.capture.triggers import Trigger


class Claim(NamedTuple):
    """Why one hook wants the coming step."""

    progress: ScheduleProgress
    scheduled: bool
    triggers: List[Trigger]

    @property
    def only_if_slow(self) -> bool:
        return not self.scheduled and self.triggers == [self.progress.recorder]


class Award(NamedTuple):
    """A trace that one hook gets."""

    progress: ScheduleProgress
    triggers: List[Trigger]
    answers: List[int]  # The scheduled steps that it stands for.


class PlannedStep(NamedTuple):
    role: RunRole
    claims: List[Claim]  # Empty: it is not to be traced.
    step_before: int
    was_read: bool  # False: `step_before` was counted.


@dataclass
class FinishedStep:
    step: int
    advanced: bool = False  # Whether the run took the counter to a new step.
    awards: List[Award] = field(default_factory=list)
    typical_for: List[ScheduleProgress] = field(default_factory=list)  # Flight recorders that found it ordinary.


class Scheduler:
    """All hooks of a loop share one, so that they agree on the step and trace it once.

    Args:
        read_step: returns the global step, or None when steps are only counted.
        shared: whether other workers may move the global step.
        clock: the time in seconds.
    """

    def __init__(
        self, read_step: Callable[[], Optional[int]], shared: bool, clock: Callable[[], float] = perf_counter
    ) -> None:
        self._counter, self._clock = StepCounter(read_step, shared), clock
        self._schedules: List[ScheduleProgress] = []
        self._target = NEVER
        self._started = self._numbers_every_step = False
        self._running = 0
        self._announced: Optional[int] = None
        self.steps_run = 0

    @property
    def step(self) -> int:
        """The latest step: an estimate, while other workers move the counter."""
        return self._counter.value

    @property
    def steps_to_target(self) -> float:
        """1 if the next step is scheduled."""
        return self._target - self._counter.value

    def nearest(self) -> List[ScheduleProgress]:
        return [each for each in self._schedules if each.target == self._target]

    def add(self, progress: ScheduleProgress, numbers_every_step: bool = False) -> None:
        """`numbers_every_step` makes each `FinishedStep.step` exact, at the cost of a read where counting is not."""
        self._schedules.append(progress)
        self._numbers_every_step |= numbers_every_step
        if self._started:
            progress.start_at(self._counter.value)
        else:
            self._counter.value = max(self._counter.value, progress.last_step)
        self._retarget()

    def pick(self, offsets: Sequence[int]) -> None:
        """So many steps from now."""
        for each in self._schedules:
            each.pick([self.step + offset for offset in offsets])
        self._retarget()

    def pass_over(self, progress: ScheduleProgress, offset: Optional[int]) -> None:
        """For a step that was picked. With an offset, one so many steps from now may take its place."""
        progress.pass_over(offset and self.step + offset)
        self._retarget()

    def mark_start(self) -> None:
        """In a cluster, steps that others take between now and this loop's first run are jumps, not history."""
        if self._counter.shared and not self._started:
            self._start(self._counter.read(self._clock()))
            self._counter.forget()

    def lose_count(self) -> None:
        """Something may have moved the counter, so it must be read again."""
        self._counter.forget()

    def before(self, role: RunRole) -> PlannedStep:
        """For a run that is a step. `after` or `abandon` must follow."""
        counter, now, reach = self._counter, self._clock(), -NEVER
        if self._running or not role.regular:
            counter.share()
        was_read = counter.near(self._target, role, now)
        if was_read:
            counter.read(now)
            if not self._started:
                self._start(counter.value)
            reach = counter.may_reach(role)
        claims = [
            Claim(each, each.target <= reach and each.target != NEVER, each.ask_all(lambda trigger: trigger.due(now)))
            for each in self._schedules
        ]
        self._running += 1
        return PlannedStep(
            role, [claim for claim in claims if claim.scheduled or claim.triggers], counter.value, was_read
        )

    def after(self, planned: PlannedStep, run_secs: float) -> FinishedStep:
        counter, now, is_first = self._counter, self._clock(), not self.steps_run
        self._running -= 1
        self.steps_run += 1
        counter.count(planned.role)
        finished, claims = FinishedStep(counter.value), []
        for claim in planned.claims:
            recorder = claim.progress.recorder
            if recorder and recorder in claim.triggers and not recorder.keeps(run_secs):
                claim.triggers.remove(recorder)
                finished.typical_for.append(claim.progress)
            if claim.scheduled or claim.triggers:
                claims.append(claim)
        if claims or (counter.shared and (planned.was_read or self._numbers_every_step)):
            finished.step = counter.read(now)
            if planned.was_read:
                counter.saw_jump(finished.step - planned.step_before)
        finished.advanced = finished.step not in (planned.step_before, self._announced)
        self._announced = finished.step
        for claim in claims:
            self._award(claim, planned, finished)
        for each in () if is_first else self._schedules:  # The first run also builds the executor.
            each.ask_all(lambda trigger: trigger.observe(now, run_secs, bool(planned.claims)))
        return finished

    def abandon(self, planned: Optional[PlannedStep]) -> None:
        """The run raised. None stands for one that was not asked about."""
        self._running -= planned is not None
        self._counter.forget()  # The increment may have happened all the same.

    def allowance(self, role: RunRole, lead: int = 0) -> Tuple[float, float]:
        """How many more runs of this role, and until when, need not be asked about. It stops `lead` steps early."""
        if self._running or self._numbers_every_step or any(each.triggers for each in self._schedules):
            return 0, -NEVER
        return self._counter.headroom(self._target - lead, role)

    def count_unasked(self, role: RunRole, runs: int) -> None:
        """For the runs that took place under an `allowance`."""
        self._counter.count(role, runs)
        self.steps_run += runs

    def _award(self, claim: Claim, planned: PlannedStep, finished: FinishedStep) -> None:
        """A run that was traced in case it reached the target, and did not, is dropped."""
        progress, step = claim.progress, finished.step
        stood_still = planned.was_read and step == planned.step_before
        if step > progress.settled and (progress.target <= step or (claim.triggers and not stood_still)):
            finished.awards.append(Award(progress, claim.triggers, progress.reached(step)))
            for trigger in claim.triggers:
                progress.ask(trigger, lambda each: each.served(self._clock()))
            self._retarget()

    def _start(self, step: int) -> None:
        self._started = True
        for each in self._schedules:
            each.start_at(step)
        self._retarget()

    def _retarget(self) -> None:
        self._target = min((each.target for each in self._schedules), default=NEVER)
