"""Runs a tuning's trials within its budget, and says what they show."""

import statistics
from typing import Callable, List, NamedTuple, Optional, Tuple

from steptrace.errors import InputError
from steptrace.tuning import confirmation, same_examples
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.course import Course, Plan
from steptrace.tuning.same_examples import Examples
from steptrace.tuning.sameness import Sameness
from steptrace.tuning.searching import horizon
from steptrace.tuning.searching.horizon import Horizon, Reach
from steptrace.tuning.searching.own_parameters import BatchSizes
from steptrace.tuning.searching.result import Tuning
from steptrace.tuning.trial import NEEDS_NETWORK, Outcome, Trainer, Trial, TrialProfile
from steptrace.tuning.verification import Side, Verifier

AS_IT_IS = Candidate()
_PROFILED_SHARE = 1 / 5  # Of the budget.
_PROFILED_STEPS = 36  # Enough for a few traces after the warm-up.
_SLOW_PROFILED_STEPS = 20
_USUAL_TRIALS = 15
_HANG_FACTOR, _HANG_SECS = 3, 10  # A trial is given up once it takes so many times as long, and so much longer.


class OutOfTimeError(Exception):
    pass


class _Run(NamedTuple):
    candidate: Candidate
    plan: Plan
    trial: Trial


class Bench:
    """It makes the first trial, which is a profile of the program as it is."""

    def __init__(
        self,
        trainer: Trainer,
        batches: BatchSizes,
        budget_secs: float,
        result: Tuning,
        on_trial: Callable[[Tuning], None],
        clock: Callable[[], float],
    ) -> None:
        self._trainer, self._batches, self._result, self._on_trial, self._clock = (
            trainer,
            batches,
            result,
            on_trial,
            clock,
        )
        self._runs: List[_Run] = []
        self._finished: List[Candidate] = []
        self._started = clock()
        self._end = self._started + budget_secs
        self._profiling = Plan(secs=_PROFILED_SHARE * budget_secs, least_steps=_SLOW_PROFILED_STEPS)
        if not trainer.is_sealed:  # It cannot know where the training ends, so it stops as soon as it can.
            self._profiling = Plan(secs=0, least_steps=_PROFILED_STEPS, least_secs=1)
        trial, profile = trainer.profile(AS_IT_IS, self._profiling, budget_secs)
        if profile is None or trial.course is None:
            raise InputError(_why_no_baseline(trial, budget_secs))
        self.first_profile, self.memory_bytes = profile, profile.runtime.memory_bytes
        affordable_secs = budget_secs / _USUAL_TRIALS
        self.horizon = Horizon(trial.course, profile.inspection.epoch_steps, affordable_secs, trainer.is_sealed)
        self._record(AS_IT_IS, None, trial, profile)

    @property
    def spent_secs(self) -> float:
        return self._clock() - self._started

    @property
    def left_secs(self) -> float:
        return self._end - self._clock()

    def profile(self, candidate: Candidate) -> Tuple[Trial, Optional[TrialProfile]]:
        trial, profile = self._trainer.profile(candidate, self._profiling, self._limit(self.profile_secs(candidate)))
        self._record(candidate, None, trial, profile)
        return trial, profile

    def profile_secs(self, candidate: Candidate) -> float:
        first = self._result.trials[0]
        whole_secs = self.trial_secs(candidate, None) / self.trial_secs(AS_IT_IS, None) * first.seconds
        return whole_secs if self.horizon.is_whole else first.seconds

    def time(
        self, candidate: Candidate, reach: Reach, rival: Optional[Candidate] = None, confirms: bool = False
    ) -> Trial:
        """It is ended early if it falls well behind its rival."""
        if self._batches.need_a_profile(candidate):
            self.profile(candidate)
        secs = self.trial_secs(rival or candidate, reach)
        return self._run(candidate, Plan(last_step=reach, secs=rival and 1.25 * secs), secs, confirms)

    def cost(self, candidate: Candidate, reach: Reach, latest: int = 0) -> float:
        """What the search compares, from so many of the latest trials, or from all.

        How long TensorFlow takes to load varies much, so it counts as it usually does.
        """
        trials = self.timed(candidate, reach)[-latest:]
        if not trials or not all(trial.step_us for trial in trials):
            return float("inf")
        alike = (run.trial.course for run in self._runs if run.candidate.opening == candidate.opening)
        usual_secs = statistics.median(course.loaded_secs for course in alike if course)
        noise = [trial.course.loaded_secs - usual_secs for trial in trials if trial.course]
        is_by_example = self._batches.is_varied
        costs = (
            self.measure(trial, reach, is_by_example) - late * (not is_by_example) for trial, late in zip(trials, noise)
        )
        return confirmation.typical(costs)

    def gain(self, old: Candidate, new: Candidate, reach: Reach, latest: int = 0) -> float:
        return self.cost(old, reach, latest) / self.cost(new, reach, latest)

    def measure(self, trial: Trial, reach: Reach, is_by_example: bool) -> float:
        """The seconds of the job, or of an example."""
        assert trial.course
        course = trial.course.until(reach)
        return (course.step_secs() or 0) / (trial.examples or 1) if is_by_example else self.horizon.job_secs(course)

    def timed(self, candidate: Candidate, reach: Reach) -> List[Trial]:
        own = self._unwatched(candidate)
        return [run.trial for run in own if horizon.furthest(run.plan.last_step, reach) == run.plan.last_step]

    def has_finished(self, candidate: Candidate) -> bool:
        return candidate in self._finished

    def trial_secs(self, candidate: Candidate, reach: Reach) -> float:
        """Going by its longest trial so far, or else by the program's as it is."""
        own = [run.trial for run in self._unwatched(candidate) if run.trial.step_us]
        if not own and candidate != AS_IT_IS:
            return self.trial_secs(AS_IT_IS, reach)
        trial = max(own or self._result.trials[:1], key=lambda trial: trial.steps)
        assert trial.course
        return self.horizon.secs_to(trial.course, reach) + max(trial.seconds - trial.course.secs, 0)

    def learning(self, old: Candidate, new: Candidate, reach: Reach) -> Sameness:
        """As `verify` judges it."""
        plan = Plan(watches=True, last_step=reach)
        verifier = Verifier(lambda side, plan: self._watch(old if side == Side.OLD else new, plan))
        course = self._watch(new, plan)  # First, so that if time runs out it is at least known to end.
        return verifier.compare(self._watch(old, plan), course, plan)

    def examples(self, old: Candidate, new: Candidate, reach: Reach) -> Examples:
        plan = Plan(watches=True, last_step=reach)
        own, baseline = self._watch(new, plan).batches, self._watch(old, plan).batches
        again = baseline if same_examples.agree(own, baseline) else self._watch(old, plan, is_fresh=True).batches
        return same_examples.judge(own, baseline, again)

    def _unwatched(self, candidate: Candidate) -> List[_Run]:
        return [run for run in self._runs if run.candidate == candidate and not run.plan.watches]

    def _watch(self, candidate: Candidate, plan: Plan, is_fresh: bool = False) -> Course:
        """A trial that fails has learnt nothing."""
        earlier = [run.trial for run in self._runs if (run.candidate, run.plan) == (candidate, plan) and not is_fresh]
        trial = earlier[0] if earlier else self._run(candidate, plan, self.trial_secs(candidate, plan.last_step))
        return trial.course or Course(0, True, [])

    def _limit(self, secs: float) -> float:
        if secs > self.left_secs:
            raise OutOfTimeError
        return min(max(_HANG_FACTOR * secs, secs + _HANG_SECS), self.left_secs)

    def _run(self, candidate: Candidate, plan: Plan, secs: float, confirms: bool = False) -> Trial:
        trial = self._trainer.run(candidate, plan, self._limit(secs))
        if trial.outcome == Outcome.HUNG and self.left_secs <= 0:
            raise OutOfTimeError
        course, seen = trial.course, self.horizon.seen
        if course and self.memory_bytes and course.peak_bytes > max(self.memory_bytes / 2, 1.1 * seen.peak_bytes):
            trial.step_us, trial.outcome, trial.problem = (
                None,
                Outcome.OUT_OF_MEMORY,
                "it took over half of the memory.",
            )
        elif course and course.is_whole and candidate == AS_IT_IS and not plan.watches:
            self.horizon.seen = course  # Unlike the profile's, its times are the job's own.
        trial.confirms = confirms
        self._record(candidate, plan, trial, None)
        return trial

    def _record(
        self, candidate: Candidate, plan: Optional[Plan], trial: Trial, profile: Optional[TrialProfile]
    ) -> None:
        result = self._result
        trial.examples = self._batches.of(candidate, profile)
        if self._batches.is_varied and result.trials and trial.step_us and not trial.examples:
            trial.step_us, trial.outcome, trial.problem = None, Outcome.NOT_TIMED, "its batch size was not seen"
        self._runs += [_Run(candidate, plan, trial)] if plan else []
        self._finished += [candidate] * bool(trial.course and trial.course.is_whole)
        result.trials.append(trial)
        own = [run.trial for run in self._unwatched(AS_IT_IS)] or result.trials[:1]
        result.baseline_us = result.best_us = statistics.median([t.step_us for t in own if t.step_us] or [0]) or None
        result.baseline_examples = result.best_examples = result.trials[0].examples
        result.seconds = self.spent_secs
        self._on_trial(result)


def _why_no_baseline(trial: Trial, budget_secs: float) -> str:
    if trial.outcome == Outcome.BLOCKED:
        return f"{trial.problem} {trial.said}".strip()
    if trial.outcome == Outcome.HUNG:
        cause = f"the script ran too few steps in {budget_secs:g} s to be timed. Raise --budget."
    elif trial.outcome == Outcome.NOT_TIMED:
        cause = f"the script cannot be tuned: {trial.problem}"
    else:
        how = "crashed" if trial.outcome == Outcome.CRASHED else "ran out of memory"
        cause = f"the script {how} as it is: {trial.problem} {trial.said}".strip()
    return f"{cause} It had tried to reach the network. {NEEDS_NETWORK}" if trial.sought_network else cause
