"""Follows the global step by counting runs, and reads it only when a target may be near."""

import collections
import math
from typing import Callable, Deque, NamedTuple, Optional, Tuple

from steptrace.capture.role import RunRole


class _ReadMargins(NamedTuple):
    """How early the counter is read before a target."""

    speed_margin: int  # How many times faster than last seen the counter might move.
    near_steps: int
    unread_secs: float


_ALONE = _ReadMargins(speed_margin=2, near_steps=4, unread_secs=10.0)
_SHARED = _ReadMargins(speed_margin=8, near_steps=32, unread_secs=1.0)


class StepCounter:
    """Reading costs a `Session.run`. Fetching the step beside the train op would be cheaper, but is a race.

    Args:
        read: returns the global step, or None when steps are only counted.
        shared: whether other workers may move it.
    """

    def __init__(self, read: Callable[[], Optional[int]], shared: bool) -> None:
        self._read = read
        self._margins = _SHARED if shared else _ALONE
        self.value = self._last_read = 0  # `value` is an estimate between reads.
        self._read_at = -math.inf
        self._runs = 0
        self._per_run = 1.0
        self._per_sec = 0.0
        self._reads_owed = 2  # The second read shows how fast it moves.
        self._jumps: Deque[int] = collections.deque(maxlen=8)

    @property
    def shared(self) -> bool:
        return self._margins is _SHARED

    def share(self) -> None:
        self._margins = _SHARED

    def forget(self) -> None:
        """Something moved the counter by an unknown amount."""
        self._reads_owed, self._runs = 2, 0

    def count(self, role: RunRole, runs: int = 1) -> None:
        self._runs += runs
        self.value += runs * (role.stride or 1)

    def headroom(self, target: float, role: RunRole) -> Tuple[float, float]:
        """For how many more runs, and until when, the target is surely not near."""
        if self._reads_owed:
            return 0, -math.inf
        margin, near_steps, unread_secs = self._margins
        per_run = max(self._per_run, role.stride or 0)
        steps = (target - near_steps - self._last_read) / margin - per_run
        moved = max(self.value - self._last_read, self._runs * self._per_run)
        return (steps - moved) / per_run, self._read_at + min(
            unread_secs, steps / self._per_sec if self._per_sec else math.inf
        )

    def near(self, target: float, role: RunRole, now: float) -> bool:
        runs, until = self.headroom(target, role)
        return runs <= 0 or now > until

    def read(self, now: float) -> int:
        value = self._read()
        if value is not None:
            if self._runs:
                if value != self.value:
                    self.share()
                self._per_run = max((value - self._last_read) / self._runs, 1.0)
                if self.shared:
                    self._per_sec = (value - self._last_read) / max(now - self._read_at, 1e-6)
            self.value = value
        self._reads_owed = max(self._reads_owed - 1, 0)
        self._last_read, self._read_at, self._runs = self.value, now, 0
        return self.value

    def may_reach(self, role: RunRole) -> float:
        """The furthest that the coming run is likely to take the counter, judged just after a read."""
        stride, seen = role.stride, max(self._jumps, default=None)
        if seen is None:
            return self.value + (stride or math.inf)
        return self.value + max(stride or 1, seen if seen <= (stride or seen) else 2 * seen)

    def saw_jump(self, steps: int) -> None:
        """How far the counter moved between the start and the end of one run."""
        self._jumps.append(steps)
