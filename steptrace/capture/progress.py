"""One hook's progress through its schedule in one loop."""

import abc
import copy
import itertools
from typing import Callable, List, Optional, Sequence, TypeVar

from steptrace.capture.schedule import AUTO_STEPS, NEVER, Schedule
from steptrace.capture.triggers import FlightRecorder, Trigger
from steptrace.errors import describe_exception

_MOST_LISTED = 1000
Answer = TypeVar("Answer")


class Listener(abc.ABC):
    """Is told what went wrong with a schedule."""

    @abc.abstractmethod
    def missed(self, step: int, reason: str, unless_written: bool = False) -> None:
        """`unless_written` says that another session may have traced it."""

    @abc.abstractmethod
    def problem(self, text: str) -> None:
        """Something failed, and training goes on."""


class ScheduleProgress:
    """Outlives a session that is recovered, so that no step is traced twice and counted steps carry on."""

    def __init__(self, schedule: Schedule, listener: Listener, auto_steps: Sequence[int] = AUTO_STEPS) -> None:
        """`auto_steps` count from the loop's start, and serve a schedule that says "auto"."""
        self._schedule, self.listener = schedule, listener
        self._auto_steps = list(auto_steps) if schedule.is_auto else []
        self._picked: List[int] = []  # Nobody asked for these by number, so none is ever missed.
        self.triggers: List[Trigger] = copy.deepcopy(schedule.triggers)
        self.recorder = next((trigger for trigger in self.triggers if isinstance(trigger, FlightRecorder)), None)
        self.settled = 0  # Every scheduled step up to here has been traced or reported.
        self.target = schedule.next_after(0)
        self.last_step = 0

    def ask(self, trigger: Trigger, question: Callable[[Trigger], Answer]) -> Optional[Answer]:
        """A trigger may be the user's own code, so its failure must cost nothing but itself."""
        try:
            return question(trigger)
        except Exception as error:
            self.triggers = [each for each in self.triggers if each is not trigger]
            self.listener.problem(
                f"{type(trigger).__name__} is no longer asked, as it raised {describe_exception(error)}"
            )
            return None

    def ask_all(self, question: Callable[[Trigger], object]) -> List[Trigger]:
        """Returns the triggers that said yes."""
        return [trigger for trigger in self.triggers if self.ask(trigger, question)]

    def start_at(self, step: int) -> None:
        """Steps that were over before this session began are not this session's to trace."""
        for passed in self._scheduled(step, periodic=False):
            self.listener.missed(passed, f"the run began after it, at global step {step}", unless_written=True)
        self._picked += [step + offset for offset in self._auto_steps]
        self._auto_steps = []
        self._settle(step)

    def pick(self, steps: Sequence[int]) -> None:
        """More steps, for a schedule that leaves the choice to steptrace."""
        if self._schedule.is_auto:
            self._picked += steps
            self._settle(self.settled)

    @property
    def is_picked(self) -> bool:
        """Whether nobody asked for the next step that it wants."""
        return self.target < self._schedule.next_after(self.settled)

    def pass_over(self, instead: Optional[int]) -> None:
        """The step that was picked is not traced. If it was the last, `instead` takes its place."""
        self._picked = [each for each in self._picked if each > self.target] or ([instead] if instead else [])
        self._settle(self.settled)

    def reached(self, step: int) -> List[int]:
        """The scheduled steps that a trace of `step` answers."""
        answered = self._scheduled(step)
        for jumped in answered:
            if jumped != step:
                self.listener.missed(jumped, f"the global step jumped past it; step {step} was traced in its place")
        self._settle(step)
        return answered

    def stop_at(self, step: int, why: str) -> List[int]:
        """Returns the steps that were never reached."""
        self.last_step, left = step, self._scheduled(NEVER, periodic=False)
        for missed in left:
            self.listener.missed(missed, f"never reached: {why}", unless_written=True)
        return left

    def _scheduled(self, through: float, periodic: bool = True) -> List[int]:
        return list(itertools.islice(self._schedule.between(self.settled, through, periodic), _MOST_LISTED))

    def _settle(self, step: int) -> None:
        self.settled = max(self.settled, step)
        self._picked = [each for each in self._picked if each > self.settled]
        self.target = min([self._schedule.next_after(self.settled), *self._picked])
