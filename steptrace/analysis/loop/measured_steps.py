"""Which of a loop's steps can be believed, and what do they say that a step takes?"""

import collections
import copy
import statistics
from typing import Deque, Dict, List, Optional, Sequence, Tuple

from steptrace.analysis import contention
from steptrace.analysis.coverage import Coverage
from steptrace.analysis.loop import pauses
from steptrace.analysis.warm_up import warm_up_steps
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import users_frames
from steptrace.model.job import Job
from steptrace.model.loop import Loop, RunTally, StepGroup, Watch

_ENOUGH = 8  # Steps, for a median that one or two stalls cannot move.
_LEAST = 2
_SAMPLING_EFFECT = 0.1  # Sampled steps that differ from the rest by more than `diff`'s threshold are left out.
_CLEARLY_FASTER = 0.75  # Of the usual run. Noise adds time, and seldom takes this much off.
_DRAINING = 0.6  # Likewise, for a single run.
_MOST_DRAINING_STEPS = 100  # Few buffers hold more batches.
_UNTRACED = (Watch.NONE, Watch.SAMPLED)


class MeasuredSteps:
    """The steps after the warm-up.

    A trace changes how long the train op runs, but not how often things happen nor the time around it. So a traced
    step counts for those, lest work that happens every Nth step be missed, and only untraced ones time the train op.
    """

    def __init__(self, job: Job, loop: Loop) -> None:
        self.job, self.loop, self._writing = job, loop, Coverage.of(job, Activity.STEPTRACE, Detail.WRITING)
        self.is_whole, self.pauses = True, pauses.find(job, loop)
        paused = {pause.group.first for pause in self.pauses}
        groups = [group for group in _with_draining_marked(loop) if group.first not in paused]
        written = self._writing.us([group.start_us for group in groups], [group.end_us for group in groups]).tolist()
        calm = [
            group
            for group, micros in zip(groups, written)
            if group.watch == Watch.TRACED or micros <= (group.end_us - group.start_us) / 2
        ]
        self.sampled = [group for group in calm if group.first > _LEAST]  # Whose samples can be believed.
        skipped = 0 if loop.has_only_step_times else warm_up_steps(loop.steps)
        warm, calm = ([group for group in chosen if group.first > skipped] for chosen in (groups, calm))
        self.is_contended = _steps(_only(calm, _UNTRACED)) < min(_ENOUGH, _steps(_only(warm, _UNTRACED)) // 3 + 1)
        self.is_contended &= len(calm) < len(warm)
        chosen = warm if self.is_contended else calm
        # steptrace waits for the device around a traced step, and the next then has nothing to wait for.
        self._take((loop.runs_ahead and _only(chosen, _UNTRACED)) or chosen)

    def _take(self, groups: List[StepGroup]) -> None:
        self.groups, self.untraced = groups, _only(groups, _UNTRACED)
        self.count, self.untraced_count = _steps(groups), _steps(self.untraced)
        self._tallies: Dict[Watch, Dict[str, List[RunTally]]] = {
            watch: collections.defaultdict(list) for watch in Watch
        }
        for group in groups:
            for kind, tally in group.runs.items():
                self._tallies[group.watch][kind].append(tally)

    def between(self, first: int, last: int) -> "MeasuredSteps":
        """Only those steps, counted from 1."""
        part = copy.copy(self)
        part.is_whole = False
        part._take([group for group in self.groups if first <= group.first <= last])
        return part

    @property
    def are_enough(self) -> bool:
        return self.untraced_count >= _LEAST and not (self.is_handed_steps or self.loop.has_only_step_times)

    @property
    def is_handed_steps(self) -> bool:
        """Its thread is one of several that take steps, and between those it idles in a pool, so it has no loop."""
        groups = self.sampled if self.loop.threads_share_steps else ()
        samples = [item for group in groups for gap in group.gaps.values() for item in gap.samples_us.items()]
        return sum(-micros if users_frames(self.loop.stacks[stack]) else micros for stack, micros in samples) > 0

    @property
    def during_us(self) -> List[Tuple[float, float]]:
        groups = self.loop.groups if self.is_whole else self.groups
        return [(groups[0].start_us, max(group.end_us for group in groups))] if groups else []

    @property
    def gap_us(self) -> float:
        return sum(group.gap_us for group in self.groups) / self.count

    @property
    def hidden_us(self) -> float:
        """For each untraced step, the work that an input or a device can do while steptrace holds the loop up.

        That is sure only for a step's length. In a longer pause the buffer fills, or the device runs out of work.
        """
        return sum(min(group.steptrace_us, group.us) for group in self.untraced) / self.untraced_count

    def per_step(self, kind: str) -> float:
        """How often a kind of run happens."""
        return self.runs(kind) / self.count

    def runs(self, kind: str) -> int:
        return sum(tally.count for tally in self._of(kind))

    def is_rare(self, kind: str) -> bool:
        """Most steps go by without it."""
        return 2 * sum(tally.steps for tally in self._of(kind)) <= self.count

    def in_a_row(self, kind: str) -> int:
        """How many of a rare kind come between two steps, as the batches of an evaluation do."""
        steps = sum(tally.steps for tally in self._of(kind))
        return max(round(self.runs(kind) / steps), 1) if steps and self.is_rare(kind) else 1

    def mean_us(self, kind: str) -> float:
        if not (self.loop.kinds[kind].trains or self.loop.kinds[kind].leads_to_steps):
            return _mean(self._of(kind))
        plain, sampled = (self._of(kind, [watch]) for watch in _UNTRACED)
        if len(plain) >= _ENOUGH and sampled and abs(_median(sampled) / _median(plain) - 1) > _SAMPLING_EFFECT:
            return _mean(plain)
        return _mean(plain + sampled) or _mean(self._of(kind))

    def quick_us(self, kind: str) -> float:
        """The lower quartile of its untraced runs."""
        usual = sorted(tally.mean_us for tally in self._of(kind, _UNTRACED))
        return usual[len(usual) // 4] if usual else 0

    def refilled_us(self, kind: str) -> Optional[float]:
        """The run's time just after a trace, if that is clearly less than usual: its input was then ready.

        Where other processes take the cores, a run is also quick whenever they pause.
        """
        after = [tally.mean_us for tally in self._of(kind, [Watch.AFTER_TRACE])]
        if not after:
            return None
        after_us = statistics.median_low(after)
        load = contention.between(self.job, self.loop.start_us, self.loop.end_us)
        alone_us = self.quick_us(kind) * (1 - ((load and load.crowded_share) or 0))
        return after_us if after_us < _CLEARLY_FASTER * alone_us else None

    def iterations_us(self) -> List[float]:
        """The time of each untraced pass through the loop; in a long run, of each group's mean pass."""
        length = self.loop.steps_per_iteration
        found: List[float] = []
        micros, steps, following = 0.0, 0, 0
        for group in self.untraced:
            if steps and group.first != following:
                micros, steps = 0, 0
            micros, steps, following = micros + group.us, steps + group.steps, group.first + group.steps
            if steps >= length:
                found.append(micros / steps * length)
                micros, steps = 0, 0
        return found

    @property
    def outside_train_ops_us(self) -> float:
        """For each step. It needs no untraced step."""
        others = [key for key, kind in self.loop.kinds.items() if not kind.trains]
        return self.gap_us + sum(tally.us for key in others for tally in self._of(key)) / self.count

    def busy_cores(self) -> Optional[float]:
        """The process's CPU time over the wall time, between readings that steptrace left alone."""
        readings = [gauge for gauge in self.job.gauges if gauge.loop == self.loop.number and gauge.steps >= _LEAST]
        starts, ends = [gauge.time_us for gauge in readings[:-1]], [gauge.time_us for gauge in readings[1:]]
        traced = Coverage((group.start_us, group.end_us, group.us) for group in _only(self.loop.groups, [Watch.TRACED]))
        disturbed = (traced.us(starts, ends) + self._writing.us(starts, ends)).tolist()
        calm = [
            (after.time_us - before.time_us, after.cpu_us - before.cpu_us)
            for before, after, micros in zip(readings, readings[1:], disturbed)
            if micros < _SAMPLING_EFFECT * (after.time_us - before.time_us)
        ]
        return sum(cpu for _, cpu in calm) / sum(wall for wall, _ in calm) or None if calm else None

    def _of(self, kind: str, watches: Sequence[Watch] = tuple(Watch)) -> List[RunTally]:
        return [tally for watch in watches for tally in self._tallies[watch].get(kind, ())]


def _with_draining_marked(loop: Loop) -> List[StepGroup]:
    """Input buffers refill behind a slow traced step, so the next steps may be too fast.

    Together they can gain no more time than the trace took. Steps that stay fast are the loop's new pace.
    """
    waits = [key for key, kind in loop.kinds.items() if kind.leads_to_steps]
    timed = waits or [key for key, kind in loop.kinds.items() if kind.is_step]  # What a full buffer would shorten.
    recent: Deque[RunTally] = collections.deque(maxlen=15)
    groups, head_start_us, drained = [], 0.0, 0
    for group in loop.groups:
        tally = next((group.runs[key] for key in timed if key in group.runs), None)
        if group.watch == Watch.TRACED:
            # With no untraced step before it, there is no usual pace for later ones to be faster than.
            head_start_us, drained = (0 if drained else head_start_us) + (group.us if recent else 0), 0
        elif head_start_us > 0 and tally and recent:
            usual_us, drained = _median(recent), drained + 1
            is_draining = group.steps == 1 and tally.mean_us < _DRAINING * usual_us and drained <= _MOST_DRAINING_STEPS
            gain_us = max(usual_us - tally.mean_us, 0)
            head_start_us -= gain_us
            if is_draining and group.us < _CLEARLY_FASTER * (group.us + gain_us):  # Less could not mislead.
                group = copy.copy(group)
                group.watch = Watch.AFTER_TRACE
            elif group.watch != Watch.AFTER_TRACE:
                head_start_us = 0
        if tally and group.watch in _UNTRACED and group.first > 1:
            recent.append(tally)
        groups.append(group)
    return groups


def _only(groups: List[StepGroup], watches: Sequence[Watch]) -> List[StepGroup]:
    return [group for group in groups if group.watch in watches]


def _steps(groups: List[StepGroup]) -> int:
    return sum(group.steps for group in groups)


def _mean(tallies: List[RunTally]) -> float:
    return sum(tally.us for tally in tallies) / max(sum(tally.count for tally in tallies), 1)


def _median(tallies: Sequence[RunTally]) -> float:
    return statistics.median(tally.mean_us for tally in tallies) or 1
