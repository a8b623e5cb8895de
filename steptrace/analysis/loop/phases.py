"""Did the loop's speed change, and at which step?"""

import collections
from dataclasses import dataclass, field
from typing import Dict, List, NamedTuple, Tuple

import numpy as np

from steptrace.analysis.loop.parts import Label, Part, PartList
from steptrace.capture.changes import differ
from steptrace.model.activity import Activity
from steptrace.model.executions import Column
from steptrace.model.loop import StepGroup
from steptrace.model.redaction import PRIVATE

_BINS = 256
_LEAST_BINS, _LEAST_STEPS = 4, 10  # For quartiles to mean something.
_LEAST_US = 1e6  # At the slower pace. Anything shorter is a stall or a lull, and no phase.
_DEPTH = 4  # Up to sixteen phases.


@dataclass
class Phase:
    first_step: int
    last_step: int
    step_us: float
    verdict: Activity
    parts: List[Part] = field(default_factory=list, metadata={PRIVATE: True})
    iterations: float = field(default=0, metadata={PRIVATE: True})  # That were measured.
    median_us: float = field(default=0, metadata={PRIVATE: True})
    crowded_share: float = field(default=0, metadata={PRIVATE: True})
    during_us: Tuple[float, float] = field(default=(0, 0), metadata={PRIVATE: True})  # In its job.

    def is_crowded_beside(self, quick: "Phase") -> bool:
        """Whether other processes explain most of what it takes beyond that one."""
        return self.step_us * (self.crowded_share - quick.crowded_share) > (self.step_us - quick.step_us) / 2 > 0


class _Bins(NamedTuple):
    """Of equal numbers of steps, since rare work shows in every wide group's mean but only in a few narrow ones'."""

    firsts: List[int]
    steps: Column
    step_us: Column


def first_steps(untraced: List[StepGroup], has_changed_feeds: bool = False) -> List[int]:
    """Of each phase after the first, counted from 1 in the loop. Where the feeds changed, a short one will do."""
    bins, least_us = _binned(untraced), 0 if has_changed_feeds else _LEAST_US
    edges = [0, *_cuts(np.log(bins.step_us + 1), 0, _DEPTH), len(bins.firsts)]
    while len(edges) > 2:  # Cut wherever it helps most, then join the neighbours that are most alike.
        contrasts = [_contrast(bins, least_us, *three) for three in zip(edges, edges[1:], edges[2:])]
        if min(contrasts)[0]:
            break
        del edges[contrasts.index(min(contrasts)) + 1]
    return [_exact(untraced, bins, *three) for three in zip(edges, edges[1:], edges[2:])]


def _exact(groups: List[StepGroup], bins: _Bins, start: int, cut: int, end: int) -> int:
    """Within the two bins at a cut, the step that leaves the fewest groups on the wrong side."""
    before_us, after_us = np.median(bins.step_us[start:cut]), np.median(bins.step_us[cut:end])
    near = [group for group in groups if bins.firsts[cut - 1] <= group.first <= bins.firsts[cut + 1]]
    is_like_before = [
        ((change.us / change.steps) ** 2 < before_us * after_us) == (before_us < after_us) for change in near
    ]
    return near[int(np.argmax(np.cumsum([0, *np.where(is_like_before[:-1], 1, -1)])))].first


def _binned(groups: List[StepGroup]) -> _Bins:
    width = max([sum(group.steps for group in groups) // _BINS, *(group.steps for group in groups)])
    firsts: List[int] = []
    totals: List[List[float]] = []
    for group in groups:
        if not totals or totals[-1][0] >= width:
            firsts.append(group.first)
            totals.append([0, 0])
        totals[-1][0] += group.steps
        totals[-1][1] += group.us
    steps, micros = np.array(totals, dtype=float).reshape(-1, 2).T
    return _Bins(firsts, steps, micros / steps)


def _cuts(values: Column, offset: int, depth: int) -> List[int]:
    count = len(values)
    if not depth or count < 2 * _LEAST_BINS:
        return []
    padded = np.pad(values, 2, "edge")
    smooth = np.median([padded[shift : shift + count] for shift in range(5)], axis=0)  # A spike is no change.
    left = np.arange(_LEAST_BINS, count - _LEAST_BINS + 1)
    cut = int(left[np.argmax(np.cumsum(smooth - smooth.mean())[left - 1] ** 2 / (left * (count - left)))])
    return [*_cuts(values[:cut], offset, depth - 1), offset + cut, *_cuts(values[cut:], offset + cut, depth - 1)]


def _contrast(bins: _Bins, least_us: float, start: int, cut: int, end: int) -> Tuple[bool, float]:
    """Whether the two sides of a cut are different phases, and the ratio of their medians."""
    fast, slow = sorted((slice(start, cut), slice(cut, end)), key=lambda side: np.median(bins.step_us[side]))
    fast_us, slow_us = (float(np.median(bins.step_us[side])) for side in (fast, slow))
    are_apart = np.percentile(bins.step_us[slow], 25) > np.percentile(bins.step_us[fast], 75)
    are_long = min(bins.steps[fast].sum(), bins.steps[slow].sum()) >= _LEAST_STEPS
    lasts = all(bins.steps[side].sum() * slow_us >= least_us for side in (fast, slow))
    return bool(differ(fast_us, slow_us) and are_apart and are_long and lasts), slow_us / max(fast_us, 1)


def mean_parts(phases: List[Phase]) -> List[Part]:
    """No one trace stands for a loop whose speed changed, so each phase is divided by its own."""
    parts, iterations = PartList(), sum(phase.iterations for phase in phases)
    rates: Dict[Label, float] = collections.defaultdict(float)
    for phase in phases:
        for part in phase.parts:
            label, share = part.label(), phase.iterations / iterations
            parts.add(label._replace(source=part.source), part.us * share, basis=part.basis)
            rates[label] += (part.runs_per_step or 0) * share
    found = parts.largest_first()
    for part in found:
        part.runs_per_step = rates[part.label()] or None
    return found
