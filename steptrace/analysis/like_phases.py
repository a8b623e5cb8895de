"""Sets two loops whose speed changed side by side, over the steps that both ran."""

import dataclasses
from dataclasses import dataclass
from typing import List, NamedTuple, Optional

from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.phases import Phase, mean_parts


@dataclass
class PhaseChange:
    """Steps in which neither loop changed its speed. They have the later loop's numbers, and the times are medians."""

    first_step: int
    last_step: int
    before_us: float
    after_us: float


class LikePhases(NamedTuple):
    changes: List[PhaseChange]
    before: LoopAccount  # This and the next are of those steps alone.
    after: LoopAccount
    ratio: float  # Of the times that their usual steps add up to.


def match(before: LoopAccount, after: LoopAccount) -> Optional[LikePhases]:
    """Steps are counted from each loop's first. None if both are steady."""
    if len(before.phases) == len(after.phases) == 1:
        return None
    old, new = _from_zero(before), _from_zero(after)
    changes, olds, news, offset = [], [], [], after.phases[0].first_step
    for earlier, later in ((earlier, later) for earlier in old for later in new):
        first, last = max(earlier.first_step, later.first_step), min(earlier.last_step, later.last_step)
        if first <= last and not _is_the_machines(earlier, later):
            changes.append(PhaseChange(first + offset, last + offset, earlier.median_us, later.median_us))
            olds.append(dataclasses.replace(earlier, iterations=last - first + 1))
            news.append(dataclasses.replace(later, iterations=last - first + 1))
    old_us, new_us = (sum(one.median_us * one.iterations for one in side) for side in (olds, news))
    return LikePhases(changes, _over(before, olds), _over(after, news), new_us / old_us) if old_us else None


def _from_zero(loop: LoopAccount) -> List[Phase]:
    offset = loop.phases[0].first_step
    return [
        dataclasses.replace(phase, first_step=phase.first_step - offset, last_step=phase.last_step - offset)
        for phase in loop.phases
    ]


def _is_the_machines(one: Phase, other: Phase) -> bool:
    return one.is_crowded_beside(other) or other.is_crowded_beside(one)


def _over(loop: LoopAccount, phases: List[Phase]) -> LoopAccount:
    parts = mean_parts(phases)
    return dataclasses.replace(loop, step_us=sum(part.us for part in parts), parts=parts)
