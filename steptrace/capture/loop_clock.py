"""Times a loop's untraced steps, and the gaps between them."""

import collections
import statistics
from typing import Deque, List, NamedTuple, Optional

_RECENT = 20
_LONG_GAP_SECS = 0.2


class StepTime(NamedTuple):
    step: int
    run_secs: float
    gap_secs: float  # Since the step before.


class LoopClock:
    def __init__(self) -> None:
        self._last_end: Optional[float] = None
        self._times: List[StepTime] = []
        self._recent_runs: Deque[float] = collections.deque(maxlen=_RECENT)
        self._recent_gaps: Deque[float] = collections.deque(maxlen=_RECENT)

    def add(self, step: int, started: float, ended: float, traced: bool = False, contended: bool = False) -> None:
        """`contended` says that steptrace was writing, so a short gap may be only the wait for the interpreter lock."""
        if self._last_end is not None:  # The first run also builds the executor.
            gap = max(started - self._last_end, 0)
            if gap > _LONG_GAP_SECS or not contended:
                self._recent_gaps.append(gap)
            if not traced:
                self._times.append(StepTime(step, ended - started, gap))
                self._recent_runs.append(ended - started)
        self._last_end = ended

    def leave_out(self, seconds: float) -> None:
        """Time that steptrace itself spent since the last step is no part of the coming gap."""
        if self._last_end is not None:
            self._last_end += seconds

    def take_times(self) -> List[StepTime]:
        times, self._times = self._times, []
        return times

    @property
    def usual_run_us(self) -> Optional[int]:
        return _median_us(self._recent_runs)

    @property
    def usual_gap_us(self) -> Optional[int]:
        return _median_us(self._recent_gaps)


def _median_us(seconds: Deque[float]) -> Optional[int]:
    return round(statistics.median(seconds) * 1e6) if len(seconds) >= 3 else None
