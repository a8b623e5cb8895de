"""Finds where a loop's thread is when the process grows.

tracemalloc would be exact for Python's objects, but it misses TensorFlow's, and can crash a thread that allocates
while it starts or stops.
"""

import collections
from typing import Callable, Counter, Dict, List

from steptrace import system
from steptrace.probe import threads

_UNSAMPLED = 0  # The empty stack.


def _gauges() -> List[Callable[[], int]]:
    """The resident size sees everything, but grows at whichever line finds the free memory used up. malloc does not."""
    import psutil

    gauges: List[Callable[[], int]] = [lambda: system.resident_and_peak()[0]]
    if hasattr(psutil, "heap_info"):
        gauges.append(lambda: sum(psutil.heap_info()[:2]))  # In the heap, and mapped apart.
    return gauges


class GrowthMeter:
    """A run's growth is read at its two ends, and samples divide the growth between runs."""

    def __init__(self) -> None:
        self._gauges = _gauges()
        self._grown: List[Counter[int]] = [collections.Counter() for _ in self._gauges]
        self._sizes, self._is_between = [gauge() for gauge in self._gauges], True
        self._lock = threads.RLock()

    def sample(self, stack: int) -> None:
        self._read(stack, self._is_between)

    def begin_run(self) -> None:
        self._read(_UNSAMPLED, self._is_between)
        self._is_between = False

    def end_run(self, stack: int) -> None:
        self._read(stack, True)
        self._is_between = True

    def by_stack(self) -> Dict[str, int]:
        """By malloc's count, if that saw most of the growth."""
        with self._lock:
            resident, counted = self._grown[0], self._grown[-1]
            chosen = counted if 2 * sum(counted.values()) >= sum(resident.values()) else resident
            return {str(stack): grown for stack, grown in chosen.items() if grown}

    def _read(self, stack: int, is_wanted: bool) -> None:
        if is_wanted:
            with self._lock:
                before, self._sizes = self._sizes, [gauge() for gauge in self._gauges]
                for grown, old, new in zip(self._grown, before, self._sizes):
                    grown[stack] += new - old
