"""Sets the search's winner against the program as it is, in fresh pairs, and sees it to the end of the job."""

from typing import List, Optional, Tuple

from steptrace.tuning import confirmation
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.sameness import Same
from steptrace.tuning.searching.bench import AS_IT_IS, Bench, OutOfTimeError
from steptrace.tuning.searching.horizon import Reach
from steptrace.tuning.searching.result import Conclusion, Extent, Tuning
from steptrace.tuning.trial import Trial

RESERVED_PAIRS = 5  # An overwhelming gain needs only the least.
_OVERWHELMING = 1.6


class Final:
    def __init__(self, bench: Bench, result: Tuning) -> None:
        self._bench, self._result = bench, result

    def reserve(self, reach: Reach) -> float:
        """The seconds to keep for it. Before there is a gain it hopes for an overwhelming one."""
        bench, best = self._bench, self._result.best
        before, after = bench.trial_secs(AS_IT_IS, reach), bench.trial_secs(best, reach)
        ending = self._ending_secs(reach)
        if best == AS_IT_IS:
            return confirmation.LEAST_PAIRS * (before + after / _OVERWHELMING) + ending
        pairs = confirmation.LEAST_PAIRS + 0.3 if before > _OVERWHELMING * after else RESERVED_PAIRS
        return pairs * (before + after) + ending

    def _ending_secs(self, reach: Reach) -> float:
        """For running the best to its end, where trials of that reach will not."""
        bench, best = self._bench, self._result.best
        return bench.trial_secs(best, None) * bool(reach and bench.horizon.is_whole and not bench.has_finished(best))

    def run(self, least_reach: Reach, reference: Candidate) -> Conclusion:
        """`reference` is what the best must learn the same as."""
        result, bench, sides = self._result, self._bench, (AS_IT_IS, self._result.best)
        is_by_example = result.best.own_parameters != AS_IT_IS.own_parameters
        can_be_whole = bench.horizon.is_whole and not is_by_example and self.reserve(None) <= bench.left_secs
        reach = result.timed_steps = None if can_be_whole else least_reach
        result.extent = Extent.WHOLE if reach is None else Extent.PROJECTED if bench.horizon.is_whole else Extent.START
        runs: Tuple[List[Trial], List[Trial]] = ([], [])
        while (
            len(runs[0]) < confirmation.MOST_PAIRS
            and sum(bench.trial_secs(side, reach) for side in sides) + self._ending_secs(reach) <= bench.left_secs
        ):
            try:
                for side in (0, 1) if len(runs[0]) % 2 else (1, 0):
                    runs[side].append(bench.time(sides[side], reach, confirms=True))
            except OutOfTimeError:
                break
            if not all(side[-1].step_us for side in runs):
                result.failed += [] if runs[1][-1].step_us else [gain.what for gain in result.favoured]
                break  # What fails now and then is no win.
            secs = [[bench.measure(trial, reach, is_by_example) for trial in side] for side in runs]
            result.speedup = confirmation.speedup(*secs)
            if result.speedup and result.speedup.is_hopeless:
                return Conclusion.NOTHING_BETTER
            if result.speedup and result.speedup.is_a_win:
                flaw = self._flaw_at_the_end(reference)
                if flaw:
                    result.speedup = None
                    return flaw
                result.improved, result.settings, result.changes = True, result.candidate, result.favoured
                result.baseline_us, result.best_us = (
                    confirmation.typical(t.step_us or 0 for t in side) for side in runs
                )
                result.best_examples, result.job_steps = runs[1][0].examples, max(bench.horizon.seen.steps, reach or 0)
                if not is_by_example:
                    result.job_speedup = result.speedup.factor
                    result.baseline_job_us, result.best_job_us = (1e6 * confirmation.typical(side) for side in secs)
                return Conclusion.FASTER
        return Conclusion.UNCONFIRMED

    def _flaw_at_the_end(self, reference: Candidate) -> Optional[Conclusion]:
        """An edit could make the job fail after the steps that were timed, so the patched job must end once.

        Nor can the source show everything, such as files that are rewritten. So spare time watches that run.
        """
        result, bench, best = self._result, self._bench, self._result.best
        sides = reference, best
        if not (bench.horizon.is_whole and best.edits):
            return None
        learning = None
        try:
            if best.edits != reference.edits and sum(bench.trial_secs(side, None) for side in sides) <= bench.left_secs:
                learning = bench.learning(*sides, None)
            elif not bench.has_finished(best):
                bench.time(best, None)
        except OutOfTimeError:
            return None if bench.has_finished(best) else Conclusion.UNCONFIRMED
        if not bench.has_finished(best):
            result.failed += [gain.what for gain in result.favoured]
            return Conclusion.UNCONFIRMED
        if learning and result.learning and learning.steps >= result.learning.steps:
            result.learning = learning
        if learning and learning.same == Same.DIFFERENT:
            result.refused.append(" with ".join(gain.what for gain in result.favoured))
            result.favoured, result.candidate = [], {}
            return Conclusion.NOTHING_BETTER
        return None
