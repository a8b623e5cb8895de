"""Which of a loop's steps can be believed, and what do they say that a step takes?"""

import statistics
from typing import List, Optional, Sequence

from steptrace.model.loop_times import Disturbance, LoopSpan, LoopTimes, Tally, warm_up_steps

_ENOUGH = 8
_LEAST = 2
_SAMPLING_EFFECT = 0.1  # Sampled steps that differ from the rest by more than this are left out.
_REFILL_FACTOR = 0.75
_UNTRACED = (Disturbance.NONE, Disturbance.SAMPLED)


class MeasuredSteps:
    """The steps after the warm-up.

    A trace changes how long the train op runs, but not how often things happen nor the time around it. So a traced
    step counts for those, lest work that happens every Nth step be missed, and only untraced ones time the train op.
    """

    def __init__(self, times: LoopTimes) -> None:
        self.times = times
        warm = [span for span in times.spans if span.first > warm_up_steps(times.steps)]
        calm = [span for span in warm if span.disturbance != Disturbance.CONTENDED]
        self.is_contended = _steps(_only(calm, _UNTRACED)) < min(_ENOUGH, _steps(warm) // 3)
        self.spans = warm if self.is_contended else calm
        self._untraced = _only(self.spans, (*_UNTRACED, Disturbance.CONTENDED))
        self.count = _steps(self.spans)
        self.untraced_count = _steps(self._untraced)

    @property
    def are_enough(self) -> bool:
        return self.untraced_count >= _LEAST and not self.times.threads_share_steps

    @property
    def gap_us(self) -> float:
        return sum(span.gap_us for span in self.spans) / self.count

    @property
    def steptrace_us(self) -> float:
        """For each untraced step."""
        return sum(span.steptrace_us for span in self._untraced) / self.untraced_count

    def per_step(self, kind: str) -> float:
        """How often a kind of run happens."""
        return _tally(self.spans, kind).count / self.count

    def mean_us(self, kind: str) -> float:
        if not (self.times.kinds[kind].trains or self.times.kinds[kind].leads_to_steps):
            return _tally(self.spans, kind).mean_us
        plain, sampled = (_means(_only(self._untraced, [each]), kind) for each in _UNTRACED)
        if len(plain) >= _ENOUGH and sampled and not _alike(statistics.median(plain), statistics.median(sampled)):
            return _tally(_only(self._untraced, [Disturbance.NONE]), kind).mean_us
        return _tally(self._untraced, kind).mean_us or _tally(self.spans, kind).mean_us

    def refilled_us(self, kind: str) -> Optional[float]:
        """The run's time just after a trace, if that is clearly less than usual: its input was then ready."""
        after, usual = _means(_only(self.spans, [Disturbance.AFTER_TRACE]), kind), sorted(_means(self._untraced, kind))
        if not (after and usual) or statistics.median_low(after) > _REFILL_FACTOR * usual[len(usual) // 4]:
            return None
        return statistics.median_low(after)

    def iterations_us(self) -> List[float]:
        """The time of each untraced pass through the loop; in a long run, of each span's mean pass."""
        length = self.times.steps_per_iteration
        found: List[float] = []
        micros, steps, following = 0.0, 0, 0
        for span in self._untraced:
            if steps and span.first != following:
                micros, steps = 0, 0
            micros, steps, following = micros + span.us, steps + span.steps, span.first + span.steps
            if steps >= length:
                found.append(micros / steps * length)
                micros, steps = 0, 0
        return found

    @property
    def outside_train_ops_us(self) -> float:
        """For each step. It needs no untraced step."""
        others = [key for key, kind in self.times.kinds.items() if not kind.trains]
        return self.gap_us + sum(_tally(self.spans, key).us for key in others) / self.count


def _only(spans: List[LoopSpan], disturbances: Sequence[Disturbance]) -> List[LoopSpan]:
    return [span for span in spans if span.disturbance in disturbances]


def _steps(spans: List[LoopSpan]) -> int:
    return sum(span.steps for span in spans)


def _tally(spans: List[LoopSpan], kind: str) -> Tally:
    own = [span.runs[kind] for span in spans if kind in span.runs]
    return Tally(sum(each.count for each in own), sum(each.us for each in own))


def _means(spans: List[LoopSpan], kind: str) -> List[float]:
    return [span.runs[kind].mean_us for span in spans if kind in span.runs]


def _alike(first: float, second: float) -> bool:
    return abs(first - second) <= _SAMPLING_EFFECT * first
