"""Sets a version of a program against another: is the whole job faster, and does it learn the same?"""

import time
from dataclasses import dataclass, field
from typing import Callable, List, Optional, Tuple

from steptrace.text_enum import TextEnum
from steptrace.tuning import sameness
from steptrace.tuning.confirmation import LEAST_PAIRS, MOST_PAIRS, Speedup, speedup, typical
from steptrace.tuning.course import Course, Plan
from steptrace.tuning.sameness import Difference, Same, Sameness, What

_WATCHED_SHARE = 1 / 5  # Of the budget, for each of the three trials that may have to be watched.
_LEAST_STEPS = 10  # Of a timed trial that is cut short.
_SETTLED = 1.1  # More pairs are not worth the wait once the interval is this narrow.


class Side(TextEnum):
    OLD = "old"
    NEW = "new"


@dataclass
class Verification:
    faster: bool = False
    slower: bool = False
    job_speedup: Optional[float] = None  # To `timed_steps`, if the job was not run whole.
    job: Optional[Speedup] = None  # The same, with its interval.
    step: Optional[Speedup] = None  # Of the later half of the steps.
    old_us: Optional[float] = None
    new_us: Optional[float] = None
    timed_steps: Optional[int] = None  # None: the whole job.
    same: Same = Same.UNKNOWN
    first_difference: Optional[Difference] = None
    matched: List[What] = field(default_factory=list)
    steps: int = 0  # That the watched trials ran.
    compared_steps: int = 0
    is_watched_whole: bool = False
    has_weights: bool = False  # That its steps changed.
    budget_needed: Optional[float] = None  # For what this one left out, where that is known.
    diff: List[str] = field(default_factory=list)  # From the old version, without strings and comments.


class Verifier:
    """
    Args:
        run: makes one trial.
    """

    def __init__(self, run: Callable[[Side, Plan], Course], clock: Callable[[], float] = time.monotonic) -> None:
        self._run, self._clock = run, clock
        self._fixed_secs = 0.0  # What a trial costs outside its own process.

    def verify(self, budget_secs: float) -> Verification:
        began = self._clock()
        old = self._run(Side.OLD, Plan(watches=True, secs=_WATCHED_SHARE * budget_secs))
        self._fixed_secs = max(self._clock() - began - old.secs, 0)
        # A version that has become much slower, or never ends, is cut short too.
        plan = Plan(
            True, last_step=None if old.is_whole else old.steps, secs=max(_WATCHED_SHARE * budget_secs, 2 * old.secs)
        )
        new = self._run(Side.NEW, plan)
        found = self.compare(old, new, plan)
        result = Verification(same=found.same, first_difference=found.first_difference, matched=found.matched)
        result.steps, result.compared_steps = min(old.steps, new.steps), found.steps
        result.is_watched_whole, result.has_weights = old.is_whole and new.is_whole, sameness.has_weights(old)
        self._time(result, old, new, began + budget_secs)
        if result.job is None:
            pair_secs = _least_secs(old) + _least_secs(new) + 2 * self._fixed_secs
            # Half as much again, since the next trials will not take just as long.
            result.budget_needed = max(1.5 * LEAST_PAIRS * pair_secs / (1 - 3 * _WATCHED_SHARE), 2 * budget_secs)
        return result

    def compare(self, old: Course, new: Course, plan: Plan) -> Sameness:
        """It watches the old version again, by that plan, if it must."""
        if not sameness.has_weights(old) or sameness.are_identical(old, new):
            return sameness.judge(old, new)
        nudged = self._run(Side.OLD, plan._replace(nudges=True))
        found = sameness.judge(old, new, nudged)
        if found.first_difference and found != sameness.judge(old, new, nudged, repeats=False):
            # The two agreed exactly at first. Would the old code have gone on agreeing with itself?
            until = found.first_difference.step + _LEAST_STEPS
            again = self._run(Side.OLD, plan._replace(last_step=until))
            return sameness.judge(old, new, nudged, sameness.are_identical(old, again, until))
        return found

    def _time(self, result: Verification, old: Course, new: Course, deadline: float) -> None:
        pair_secs = (deadline - self._clock()) / LEAST_PAIRS - 2 * self._fixed_secs
        if not (result.is_watched_whole and old.secs + new.secs <= pair_secs):
            old_secs = pair_secs * old.secs / (old.secs + new.secs)
            result.timed_steps = min(old.step_at(old_secs), new.step_at(pair_secs - old_secs))
            if result.timed_steps < _LEAST_STEPS:
                return
            # Where a call runs many steps, both must be able to stop at the same one.
            both = {step for step, _ in old.ticks} & {step for step, _ in new.ticks}
            result.timed_steps = max((step for step in both if step <= result.timed_steps), default=result.timed_steps)
        pairs: List[Tuple[Course, Course]] = []
        while len(pairs) < MOST_PAIRS and not _is_settled(result.job):
            if len(pairs) >= LEAST_PAIRS and self._clock() + pairs[-1][0].secs + pairs[-1][1].secs > deadline:
                break
            order = list(Side)[:: -1 if len(pairs) % 2 else 1]  # So that neither always finds the caches warm.
            timed = {side: self._run(side, Plan(last_step=result.timed_steps)) for side in order}
            pairs.append((timed[Side.OLD], timed[Side.NEW]))
            result.job = speedup(*zip(*((before.secs, after.secs) for before, after in pairs)))
        paces = [(before.step_secs(), after.step_secs()) for before, after in pairs]
        known = [(before, after) for before, after in paces if before and after]
        result.step = speedup(*zip(*known)) if known else None
        result.old_us, result.new_us = (1e6 * typical(course.secs for course in side) for side in zip(*pairs))
        assert result.job
        result.job_speedup = result.job.factor
        result.faster, result.slower = result.job.low > 1, result.job.high < 1


def _least_secs(course: Course) -> float:
    """Of a trial that can be timed."""
    if course.steps < _LEAST_STEPS:
        return course.secs + (_LEAST_STEPS - course.steps) * (course.step_secs() or 0) * (not course.is_whole)
    return next(age for step, age in course.ticks if step >= _LEAST_STEPS)


def _is_settled(found: Optional[Speedup]) -> bool:
    return bool(found and (found.is_a_win or found.is_a_loss or found.high / found.low < _SETTLED))
