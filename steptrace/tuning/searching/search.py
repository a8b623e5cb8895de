"""Profiles a job, tries the remedies for what it spends its time on, and has the best confirmed, within a budget."""

import contextlib
import dataclasses
import time
from typing import Callable, List, Optional, Sequence, Tuple

from steptrace.errors import InputError
from steptrace.remedies.remedy import Change
from steptrace.remedies.source.files import Project
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.course import Course
from steptrace.tuning.same_examples import Examples
from steptrace.tuning.sameness import Same
from steptrace.tuning.searching import horizon, moves, survey
from steptrace.tuning.searching.bench import AS_IT_IS, Bench, OutOfTimeError
from steptrace.tuning.searching.final import RESERVED_PAIRS, Final
from steptrace.tuning.searching.horizon import Reach
from steptrace.tuning.searching.moves import TuningMove
from steptrace.tuning.searching.own_parameters import BatchSizes, Varied
from steptrace.tuning.searching.result import Conclusion, Doubt, Gain, Tuning
from steptrace.tuning.settings import Settings
from steptrace.tuning.trial import Trainer, TrialProfile

_SLIGHT, _PAIRS_AGAIN = 1.02, 3  # Asked in so many pairs, of a remedy for a measured cost that one trial did not show.
_PROMISING = 1.04
_CLEAR = 1.1  # Asked of a gain that was seen once, or that only a more extreme setting gives.
_OBVIOUS = 1.25  # A smaller gain could be noise, so both sides run again before it is believed.
_CANNOT_EDIT = "a trial that changes your real files cannot be given other source"
_CANNOT_FINISH = "it shows only late in the job, and a trial that has the network must not run the code after training"


class Tuner:
    """`result` is up to date after each trial, so it is whole whenever `run` is interrupted."""

    def __init__(
        self,
        trainer: Trainer,
        program: Sequence[str],
        varied: Sequence[Varied],
        allowed: Sequence[Change],
        on_trial: Callable[[Tuning], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._trainer, self._program, self._varied, self._allowed = trainer, program, varied, allowed
        self._on_trial, self._clock = on_trial, clock
        self._reference = AS_IT_IS  # What the best must learn the same as. It has the changes that were allowed not to.
        self._done: List[Tuple[str, Optional[str]]] = []
        self._doubtful: List[TuningMove] = []  # They remove a measured cost, and seemed neither faster nor slower.
        self.result = Tuning()

    def run(self, budget_secs: float) -> Tuning:
        result, batches = self.result, BatchSizes(self._varied, self._program)
        self._bench = bench = Bench(self._trainer, batches, budget_secs, result, self._on_trial, self._clock)
        self._final = Final(bench, result)
        if self._varied and result.baseline_examples is None:
            raise InputError(
                "cannot tell how many examples a step takes, so --vary has nothing to compare by. "
                "Name the batch size's flag with --vary, and give its present value after the script."
            )
        self._project, self._reach = Project(bench.first_profile.inspection.files), bench.horizon.reach(0)
        pending = [varied.move(self._program) for varied in self._varied]
        late = self._search([*pending, *self._moves(bench.first_profile, bench.horizon.seen)])
        # With nothing to confirm, the time is better spent on finding out whether a larger budget would pay.
        late = [move for move in late if result.favoured or not self._try(move, is_provable=False)]
        kept_secs = bench.left_secs / 2  # A small gain takes many pairs to confirm.
        with contextlib.suppress(OutOfTimeError):
            for move in self._doubtful:
                self._look_again(move, kept_secs)
        result.out_of_time = list(dict.fromkeys(move.name for move in late))
        result.conclusion = (
            self._final.run(self._reach, self._reference) if result.favoured else Conclusion.NOTHING_BETTER
        )
        if late or result.conclusion == Conclusion.UNCONFIRMED:
            result.budget_needed = self._budget_for(late, budget_secs)
        result.seconds = bench.spent_secs
        return result

    def _search(self, pending: List[TuningMove]) -> List[TuningMove]:
        """Returns the moves for which there was no time."""
        result, bench, late = self.result, self._bench, []
        while pending:
            move = pending.pop(0)
            late += [] if self._try(move) else [move]
            is_stale = result.profiled != result.best and result.best.own_parameters == AS_IT_IS.own_parameters
            # A new profile must not take the time of what is known to be worth trying.
            rest_secs = sum(len(move.options) for move in pending if move.secs) * bench.trial_secs(
                result.best, self._reach
            )
            spare_secs = bench.left_secs - self._reserve(self._reach) - 3 * rest_secs
            if is_stale and spare_secs > 3 * bench.profile_secs(result.best):
                trial, profile = bench.profile(result.best)
                result.profiled = result.best
                if profile and trial.course:
                    # It cannot see the lines that the patch wrote, so the edits that are known stay, behind the new.
                    new = self._moves(profile, trial.course)
                    keys = [(move.name, move.source) for move in new]
                    known = [move for move in (*pending, *late) if move.edit and (move.name, move.source) not in keys]
                    pending, late = sorted([*new, *known], key=lambda move: (not move.secs, move in known)), []
        return late

    def _moves(self, profile: TrialProfile, course: Course) -> List[TuningMove]:
        result = self.result
        found = survey.of(profile, course, self._project, result.best.patch)
        result.session_share = moves.session_share(found.job) if found.job.loop else None
        result.has_session, result.findings = found.has_session, found.findings
        edits = []
        for edit in found.edits:
            is_too_late = not (self._trainer.is_sealed or self._bench.horizon.can_show(edit.period))
            why = edit.doubt or _CANNOT_EDIT * (not self._trainer.can_edit) or _CANNOT_FINISH * is_too_late
            doubt = Doubt(str(edit.place), edit.what, why)
            is_wanted = edit.changes in (Change.NOTHING, *self._allowed) and not result.best.edits
            result.unproven += [doubt] * (bool(why) and is_wanted and doubt not in result.unproven)
            edits += [edit] * (not why)
        worth = [move for move in moves.worth_trying(found.job, edits) if (move.name, move.source) not in self._done]
        result.held_back.update(
            {move.name: move.risk for move in worth if move.risk and move.risk not in self._allowed}
        )
        is_patched = bool(result.best.edits)  # A setting names its lines as they were before that.
        worth = [move for move in worth if not (is_patched and move.options[0].settings.parallel_calls)]
        return [move for move in worth if not move.risk or move.risk in self._allowed]

    def _try(self, move: TuningMove, is_provable: bool = True) -> bool:
        """Says whether there was time."""
        result, bench = self.result, self._bench
        if not bench.horizon.can_show(move.period):
            return False
        start = best = result.best
        is_whole, reach = True, self._reach_of(move)
        try:
            for candidate in self._candidates(move):
                spare_secs = bench.left_secs - (self._reserve(reach) + self._watching_secs(move)) * is_provable
                if self._beats(candidate, best, reach, spare_secs, is_extreme=move.is_ladder and best != start):
                    best = candidate
                elif move.is_ladder:
                    break
        except OutOfTimeError:
            is_whole = False
        try:
            is_refused = best != start and not self._settle(move, best, reach)
        except OutOfTimeError:
            return False
        others = [option for option in move.options if self._on_top(option) != best and not move.is_ladder]
        if is_refused:
            result.refused.append(_words(best.settings, start.settings) if others else move.name)
            if others:  # The next fastest may learn the same.
                return self._try(dataclasses.replace(move, options=others), is_provable)
        elif best == start and is_whole:
            self._pass_over(move, reach)
        self._done += [(move.name, move.source)] * (is_whole or best != start)
        return is_whole

    def _candidates(self, move: TuningMove) -> List[Candidate]:
        return [candidate for candidate in map(self._on_top, move.options) if candidate.fits]

    def _on_top(self, option: Candidate) -> Candidate:
        # The real job may build pipelines that no trial gets as far as.
        is_wary = (option.settings.parallel_calls or option.settings.prefetch) and Change.NUMBERS not in self._allowed
        return self.result.best.plus(option).plus(Candidate(Settings(only_stateless=True if is_wary else None)))

    def _beats(self, candidate: Candidate, best: Candidate, reach: Reach, spare_secs: float, is_extreme: bool) -> bool:
        bench = self._bench
        secs, lacks_a_rival = bench.trial_secs(best, reach), not bench.timed(best, reach)
        if (1 + lacks_a_rival) * secs > spare_secs:
            raise OutOfTimeError
        if lacks_a_rival:
            bench.time(best, reach)
        bench.time(candidate, reach, best)
        least = _CLEAR if is_extreme else _PROMISING
        if least < bench.gain(best, candidate, reach) < _OBVIOUS:
            if (3 + lacks_a_rival) * secs <= spare_secs:
                bench.time(best, reach)
                bench.time(candidate, reach, best)
                # Of many settings one is always lucky, so its gain must show again without the trial that chose it.
                if candidate.edits == best.edits and bench.gain(best, candidate, reach, latest=1) <= _PROMISING:
                    return False
            else:
                least = _CLEAR
        return bench.gain(best, candidate, reach) > least

    def _look_again(self, move: TuningMove, kept_secs: float) -> None:
        """One trial cannot tell a gain of a few percent, and several of those add up. So spare time runs pairs."""
        result, bench, reach = self.result, self._bench, self._reach_of(move)
        for candidate in self._candidates(move):
            best = result.best
            spare_secs = bench.left_secs - max(self._reserve(reach), kept_secs) - self._watching_secs(move)
            if 2 * _PAIRS_AGAIN * bench.trial_secs(best, reach) > spare_secs:
                return
            for pairs in range(1, _PAIRS_AGAIN + 1):
                for side in (candidate, best) if pairs % 2 else (best, candidate):
                    bench.time(side, reach)
                if bench.gain(best, candidate, reach, pairs) * _PROMISING ** (_PAIRS_AGAIN - pairs) <= _SLIGHT:
                    return
            is_refused = not self._settle(move, candidate, reach, _PAIRS_AGAIN)
            result.refused += [move.name] * is_refused
            if is_refused or result.best == candidate:
                result.no_faster.remove(move.name)

    def _reach_of(self, move: TuningMove) -> Reach:
        return horizon.START if move.edit and move.edit.precedes_tensorflow else self._bench.horizon.reach(move.period)

    def _pass_over(self, move: TuningMove, reach: Reach) -> None:
        trials = [trial for candidate in self._candidates(move) for trial in self._bench.timed(candidate, reach)]
        has_failed = not any(trial.step_us for trial in trials)
        if trials:
            (self.result.failed if has_failed else self.result.no_faster).append(move.name)
        gains = (self._bench.gain(self.result.best, candidate, reach) for candidate in self._candidates(move))
        self._doubtful += [move] if move.secs and any(gain * _CLEAR > 1 for gain in gains) else []

    def _settle(self, move: TuningMove, found: Candidate, reach: Reach, pairs: int = 0) -> bool:
        """Keeps it if its gain lasts, in the latest pairs or in all trials. False if it changes what it may not."""
        result, bench, watched = self.result, self._bench, self._watched_reach(move)
        if move.runs_state_sooner:
            untuned = Candidate(Settings(flags=found.settings.flags, gin_params=found.settings.gin_params))
            ordered = Candidate(Settings(**{**found.settings.changes(), "any_order": None}), found.edits)
            draws = bench.first_profile.runtime.input_draws_random  # In threads they come in another order.
            seen = Examples.UNKNOWN if draws else bench.examples(untuned, ordered, watched)
            if seen == Examples.CHANGED:
                return False
            result.first_batches = seen
        may_differ = (
            move.risk in (Change.NUMBERS, Change.ORDER) or found.own_parameters != self._reference.own_parameters
        )
        learning = None if may_differ else bench.learning(self._reference, found, watched)
        if learning and learning.same == Same.DIFFERENT:
            return False
        gain = bench.gain(result.best, found, reach, pairs)
        # The trials that watched it have also shown how long each side takes to load.
        if gain <= (_SLIGHT if pairs else _PROMISING):
            if not pairs:
                self._pass_over(move, reach)
            return True
        self._reference = found if may_differ else self._reference
        result.learning = learning if self._reference == AS_IT_IS else None
        what = move.name if move.edit or move.secs else _words(found.settings, result.best.settings)
        result.favoured.append(Gain(move.source, what, gain))
        result.best, result.candidate = found, found.applied.changes()
        result.can_change += [move.risk] if move.risk and move.risk not in result.can_change else []
        self._reach = horizon.furthest(reach, self._reach)
        return True

    def _watched_reach(self, move: TuningMove) -> Reach:
        """As far as the best so far has been watched, and as this one could change what is learnt."""
        periods = [edit.period for edit in (*self.result.best.edits, move.edit) if edit and not edit.is_after_training]
        return horizon.furthest(*map(self._bench.horizon.reach, [0, *periods]))

    def _watching_secs(self, move: TuningMove) -> float:
        return (1 if self.result.favoured else 2) * self._bench.trial_secs(self.result.best, self._watched_reach(move))

    def _reserve(self, reach: Reach) -> float:
        return self._final.reserve(horizon.furthest(reach, self._reach))

    def _budget_for(self, late: List[TuningMove], budget_secs: float) -> float:
        """An option that looks better is run again beside the best so far, and is then watched."""
        bench = self._bench
        reaches = [bench.horizon.reach(move.period) for move in late for _ in move.options]
        secs = [bench.trial_secs(AS_IT_IS, reach) for reach in [self._reach, *reaches]]
        return max(bench.spent_secs + 4 * sum(secs) + 2 * RESERVED_PAIRS * max(secs), 2 * budget_secs)


def _words(settings: Settings, before: Settings) -> str:
    return str(
        Settings(**{name: value for name, value in settings.changes().items() if value != getattr(before, name)})
    )
