"""The process's resident size: how it grows over steps, and what it would be at another batch size."""

import math
import statistics
from dataclasses import dataclass
from typing import List, Optional, Tuple

from steptrace.analysis.footprint.footprint import Levels
from steptrace.capture import changes
from steptrace.model.job import Job
from steptrace.model.loop import Loop, Watch

_MAPPED_BYTES = 32 << 20  # glibc gives a buffer of this size back to the system as soon as it is freed.
_HEAP_FACTOR = 1.6  # Smaller ones stay in a heap for each thread. benchmarks/memory.py checks this.
_MOST_HEAP_FACTOR = 3
_FIRST_RUN_BYTES = 25_000_000  # Executors, kernels and the pages of code that they touch.
_LEAST_STEPS = 30


@dataclass
class Resident:
    before_bytes: int  # Before the first step, with the variables made.
    peak_bytes: int
    untraced_peak_bytes: int  # Up to the first trace, whose records leave holes in the heaps.
    last_bytes: int
    growth_bytes_per_step: Optional[float]  # Over the last three quarters of the steps. None: too few.
    is_leaking: bool
    samples: List[Tuple[int, int]]  # The steps that had run, and the size.


def resident(job: Job, loop: Loop, step_bytes: float) -> Optional[Resident]:
    """Heaps take some tens of steps to settle, so growth is a leak only if it is steady, and more than a step holds."""
    samples = [gauge for gauge in job.gauges if gauge.loop == loop.number and gauge.resident_bytes]
    if not samples:
        return None
    late = [(gauge.steps, gauge.resident_bytes) for gauge in samples if gauge.steps >= samples[-1].steps / 4]
    growth, is_leaking = changes.growth(late if samples[-1].steps >= _LEAST_STEPS else [], step_bytes)
    first_traced = next((group.first for group in loop.groups if group.watch == Watch.TRACED), math.inf)
    peak = max(gauge.peak_bytes for gauge in samples)
    untraced_peak = max((gauge.peak_bytes for gauge in samples if gauge.steps < first_traced), default=peak)
    return Resident(
        samples[0].resident_bytes,
        peak,
        untraced_peak,
        samples[-1].resident_bytes,
        growth,
        is_leaking,
        [(s.steps, s.resident_bytes) for s in samples],
    )


class ProcessModel:
    """`levels` are the host's, and `measured` is from a run at their batch size."""

    def __init__(self, levels: Levels, measured: Resident, has_run: bool) -> None:
        self._levels, self._least_bytes = levels, measured.untraced_peak_bytes if has_run else 0
        # The rest were there before the first step, and so are in what was measured then.
        self._comes_later = (levels.starts > -math.inf) | [block.fills_later for block in levels.blocks]
        small, large = self._heap_and_mapped(1)
        # More than the heaps can explain was loaded by the first steps, such as a cache.
        late = [size for steps, size in measured.samples if 2 * steps >= measured.samples[-1][0]]
        loaded = statistics.median_low(late) - _MOST_HEAP_FACTOR * small - large if has_run else 0
        self._fixed_bytes = max(measured.before_bytes + _FIRST_RUN_BYTES, loaded)

    def bytes(self, factor: float) -> float:
        small, large = self._heap_and_mapped(factor)
        return max(self._fixed_bytes + _HEAP_FACTOR * small + large, self._least_bytes if factor >= 1 else 0)

    def _heap_and_mapped(self, factor: float) -> Tuple[float, float]:
        """A heap stays at its highest level, so the two peaks add up whenever they occur."""
        sizes = self._levels.sizes(factor) * self._comes_later
        is_small = sizes < _MAPPED_BYTES
        return self._levels.peak(sizes * is_small), self._levels.peak(sizes * ~is_small)
