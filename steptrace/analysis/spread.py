"""How much does a measure vary over steps, and do two samples of it really differ?"""

import bisect
import math
from dataclasses import dataclass
from typing import Sequence

import numpy as np

MIN_SAMPLES = 3
_SIGNIFICANT_Z = 2.33  # One side, 1%.


@dataclass
class Spread:
    median: float
    low: float  # The quartiles.
    high: float
    min: float
    max: float
    count: int


def spread(values: Sequence[float]) -> Spread:
    smallest, low, median, high, largest = map(float, np.percentile(values, [0, 25, 50, 75, 100]))
    return Spread(median, low, high, smallest, largest, len(values))


def _without_stalls(values: Sequence[float]) -> Sequence[float]:
    """Sorted, and less the slowest quarter where there are enough: noise only ever adds time."""
    return sorted(values)[: max(len(values) - len(values) // 4, 5)]


def clearly_above(higher: Sequence[float], lower: Sequence[float]) -> bool:
    """A Mann-Whitney test. Samples too small to reach 1% must not overlap at all."""
    if min(len(higher), len(lower)) < MIN_SAMPLES:
        return False
    higher, ordered = _without_stalls(higher), _without_stalls(lower)
    wins = sum(bisect.bisect_left(ordered, value) + bisect.bisect_right(ordered, value) for value in higher) / 2
    pairs = len(higher) * len(ordered)
    return (
        wins == pairs or (wins - pairs / 2) / math.sqrt(pairs * (len(higher) + len(ordered) + 1) / 12) > _SIGNIFICANT_Z
    )
