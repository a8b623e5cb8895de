"""How far a trial must run, and what the whole job would take going by one that was cut short."""

import math
from typing import Optional

from steptrace.tuning.course import Course

Reach = Optional[int]  # The step at which a trial ends. None: it runs the whole job.
_STEADY_SECS, _STEADY_STEPS = 1.5, 16  # Of training after the first step, to show its pace.
_NEARLY_WHOLE = 1.4
START = 2  # The reach that shows only a job's start. The pace of later steps would add nothing but its noise.


class Horizon:
    """
    Args:
        seen: the longest run of the program as it is.
        epoch_steps: 0 if it has no epochs, or none was seen.
        affordable_secs: for each trial.
        can_finish: a trial may run the code after training.
    """

    def __init__(self, seen: Course, epoch_steps: int, affordable_secs: float, can_finish: bool) -> None:
        self.seen, self._affordable_secs, self._can_finish = seen, affordable_secs, can_finish
        first_secs = seen.ticks[min(1, len(seen.ticks) - 1)][1]
        self._steady = min(max(seen.step_at(first_secs + _STEADY_SECS), _STEADY_STEPS), seen.steps)
        self._epoch_steps = epoch_steps if self.secs_to(seen, 2 * epoch_steps + 1) <= affordable_secs else 0

    @property
    def is_whole(self) -> bool:
        return self.seen.is_whole and self._can_finish

    def can_show(self, period: Optional[int]) -> bool:
        return self.is_whole or (period is not None and (self._can_finish or 2 * period < self.seen.steps))

    def reach(self, period: Optional[int]) -> Reach:
        """An even number of periods, so that the later half of the steps has its fair share of what comes in each."""
        if period is None:
            return None
        period = max(period, self._epoch_steps)
        steps = 2 * period * math.ceil(self._steady / (2 * period)) + 1 if period else self._steady
        if self.is_whole and self.seen.secs <= max(
            self._affordable_secs / 2, _NEARLY_WHOLE * self.secs_to(self.seen, steps)
        ):
            return None
        return steps if self._can_finish else min(steps, self.seen.steps)

    def secs_to(self, course: Course, reach: Reach) -> float:
        """Of a trial of the same code as that course's."""
        if reach is None:
            return self.job_secs(course)
        course = course.until(reach)
        return course.secs + max(reach - course.steps, 0) * (course.step_secs() or 0)

    def job_secs(self, course: Course) -> float:
        """As far as the job was seen. The steps that it did not reach go at its later pace, and the rest as ever."""
        if course.is_whole:
            return course.secs
        if len(course.ticks) <= START < len(self.seen.ticks):
            return course.secs + self.seen.secs - self.seen.until(START).secs
        after_secs = self.seen.secs - self.seen.ticks[-1][1] if self.is_whole else 0
        return course.secs + max(self.seen.steps - course.steps, 0) * (course.step_secs() or 0) + after_secs


def furthest(*reaches: Reach) -> Reach:
    return None if None in reaches else max(filter(None, reaches))
