"""Do a few steps wait far longer than the rest, in their own run or for their batch?"""

import statistics
from dataclasses import dataclass
from typing import List, Optional, Tuple

from steptrace.model.loop import Loop, StepGroup

_FACTOR = 5  # Times the usual step, which noise alone seldom reaches.
_LEAST_US = 50_000  # A thread that loses its core has it back well before this.
LEAST_STALLS = 3
_REGULAR = 0.1  # Of their period, by which stalls may be early or late.


@dataclass
class Stalls:
    count: int
    each_us: float  # The median, beyond a usual step.
    us: float  # For each step.
    first_step: int
    period: Optional[int]  # In steps, if they keep to one.


def stalled(keys: List[str], untraced: List[StepGroup]) -> List[Tuple[StepGroup, float]]:
    """Each with what its runs of those kinds took beyond the usual."""
    times = [sum(group.runs[key].us for key in keys if key in group.runs) for group in untraced]
    usual_us = statistics.median(micros / group.steps for micros, group in zip(times, untraced))
    least_us = max(_FACTOR * usual_us, _LEAST_US)
    excess = [(group, min(micros - group.steps * usual_us, group.max_us)) for micros, group in zip(times, untraced)]
    return [(group, micros) for group, micros in excess if micros >= least_us]


def find(loop: Loop, untraced: List[StepGroup]) -> Optional[Stalls]:
    keys = [key for key, kind in loop.kinds.items() if (kind.trains or kind.leads_to_steps) and not kind.is_new]
    stalls, steps = stalled(keys, untraced), sum(group.steps for group in untraced)
    if not LEAST_STALLS <= len(stalls) <= steps / _FACTOR:
        return None
    apart = [later.last_step - group.last_step for (group, _), (later, _) in zip(stalls, stalls[1:])]
    period, slack = statistics.median_low(apart), max(group.steps for group, _ in stalls) - 1
    kept = sum(abs(gap - period) <= max(_REGULAR * period, slack) for gap in apart)
    return Stalls(
        len(stalls),
        statistics.median(micros for _, micros in stalls),
        sum(micros for _, micros in stalls) / steps,
        stalls[0][0].last_step,
        period if kept > len(apart) * 2 / 3 and period > 1 else None,
    )
