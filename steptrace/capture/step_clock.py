"""Times each untraced step's own run, and the gap before it."""

import collections
import statistics
from typing import Deque, List, NamedTuple, Optional, Sequence

_RECENT = 20
_LONG_GAP_SECS = 0.2


class StepTimeColumns(NamedTuple):
    steps: List[int]
    runs_us: List[float]
    gaps_us: List[float]  # Since the step before.


class StepClock:
    def __init__(self) -> None:
        self._last_end: Optional[float] = None
        self._times = StepTimeColumns([], [], [])
        self._recent_runs: Deque[float] = collections.deque(maxlen=_RECENT)
        self._recent_gaps: Deque[float] = collections.deque(maxlen=_RECENT)

    def add(self, step: int, started: float, ended: float, traced: bool = False, contended: bool = False) -> None:
        """`contended` says that steptrace was writing, so a short gap may be only the wait for the interpreter lock."""
        if self._last_end is not None:  # The first run also builds the executor.
            gap = max(started - self._last_end, 0)
            if gap > _LONG_GAP_SECS or not contended:
                self._recent_gaps.append(gap)
            if not traced:
                self._times.steps.append(step)
                self._times.runs_us.append((ended - started) * 1e6)
                self._times.gaps_us.append(gap * 1e6)
                self._recent_runs.append(ended - started)
        self._last_end = ended

    def add_untraced(self, steps: range, starts: Sequence[float], ends: Sequence[float]) -> None:
        """Many steps at once, at a fraction of the cost."""
        runs = [end - start for start, end in zip(starts, ends)]
        gaps = [max(start - end, 0) for start, end in zip(starts, (self._last_end or starts[0], *ends))]
        self._times.steps.extend(steps)
        self._times.runs_us.extend([run * 1e6 for run in runs])
        self._times.gaps_us.extend([gap * 1e6 for gap in gaps])
        self._recent_runs.extend(runs[-_RECENT:])
        self._recent_gaps.extend(gaps[-_RECENT:])
        self._last_end = ends[-1]

    def leave_out(self, seconds: float) -> None:
        """Time that steptrace itself spent since the last step is no part of the coming gap."""
        if self._last_end is not None:
            self._last_end += seconds

    def take_times(self) -> StepTimeColumns:
        times, self._times = self._times, StepTimeColumns([], [], [])
        return times

    @property
    def usual_run_us(self) -> Optional[int]:
        return _median_us(self._recent_runs)

    @property
    def usual_gap_us(self) -> Optional[int]:
        return _median_us(self._recent_gaps)


def _median_us(seconds: Deque[float]) -> Optional[int]:
    return round(statistics.median(seconds) * 1e6) if len(seconds) >= 3 else None
