"""What counts as a change of pace, and as a leak. The trainer looks closer by the rules that the analysis judges by."""

import collections
from statistics import median, median_low
from typing import Deque, Optional, Sequence, Tuple

SPEED_FACTOR = 1.5  # A shared machine's own speed wanders by up to a third.
_LEAST_LEAK_BYTES = 16 << 20
STEPS_AFTER_A_CHANGE = (5, 12)  # As for `AUTO_STEPS`.
RECENT_STEPS = 20
MOST_CHANGES = 3
_LEAST_CHANGE_US = 500  # About what any run costs, so no trace could explain less.
_GROWING_READINGS = 6  # They are an eighth apart, so these span a doubling of the steps.
_FIRST_GROWING_STEP = 50  # Until then heaps are settling, and traces are being written.
_MOST_LOOKS = 2  # The first may have seen a cache fill.
_STEPS_IN_A_LOOK = 100  # A sample meets a short line in few of the steps, however long those take.

Reading = Tuple[float, float]  # The steps or loops so far, and the resident size.


def differ(first_us: float, second_us: float, least_us: float = _LEAST_CHANGE_US) -> bool:
    low, high = sorted((first_us, second_us))
    return high >= max(SPEED_FACTOR * low, low + least_us)


def growth(readings: Sequence[Reading], least_bytes: float = 0) -> Tuple[Optional[float], bool]:
    """The bytes for each step, and whether that is a leak: it is steady, and comes to more than a heap settles by."""
    if len(readings) < _GROWING_READINGS:
        return None, False
    thirds = (readings[len(readings) * part // 3 : len(readings) * (part + 1) // 3] for part in range(3))
    first, middle, last = ((median(steps for steps, _ in third), median(size for _, size in third)) for third in thirds)
    rate, usual = _slope(first, last), median_low(map(_slope, readings, readings[1:]))  # Or one jump would count.
    is_steady = min(_slope(first, middle), _slope(middle, last), usual) > rate / 3
    return rate, is_steady and last[1] - first[1] > max(least_bytes, _LEAST_LEAK_BYTES)


def _slope(first: Reading, second: Reading) -> float:
    return (second[1] - first[1]) / max(second[0] - first[0], 1)


class PaceWatch:
    """It is given the median of the latest steps each second."""

    def __init__(self) -> None:
        self._settled_us: Optional[float] = None
        self._steps = self._changes = 0
        self._direction = 0

    def forget(self) -> None:
        """The change that is under way is known already."""
        self._settled_us, self._direction = None, 0

    def has_changed(self, step_us: float, steps: int) -> bool:
        """Yes once it has differed in the same way at two looks, which share none of their steps."""
        if steps < self._steps + RECENT_STEPS or self._changes >= MOST_CHANGES:
            return False
        settled_us = self._settled_us = self._settled_us or step_us
        differs = differ(step_us, settled_us)
        earlier, self._direction, self._steps = (
            self._direction,
            (1 if step_us > settled_us else -1) if differs else 0,
            steps,
        )
        if not (differs and earlier == self._direction):
            return False
        self._settled_us, self._direction, self._changes = step_us, 0, self._changes + 1
        return True


class LeakWatch:
    """It is given the resident size between steps."""

    def __init__(self) -> None:
        self._readings: Deque[Reading] = collections.deque(maxlen=_GROWING_READINGS)
        self._looks = self._look_ends = 0

    def wants_more_steps(self, steps: int) -> bool:
        return steps < self._look_ends

    def is_best_look(self, steps: int) -> bool:
        """A later look replaces the first only once it is whole, as the loop may end before that."""
        return self._looks == 1 or not self.wants_more_steps(steps)

    def is_growing(self, steps: int, resident_bytes: int) -> bool:
        if steps < _FIRST_GROWING_STEP or self._looks >= _MOST_LOOKS:
            return False
        self._readings.append((steps, resident_bytes))
        if not growth(list(self._readings))[1]:
            return False
        self._readings.clear()
        self._looks, self._look_ends = self._looks + 1, steps + _STEPS_IN_A_LOOK
        return True
