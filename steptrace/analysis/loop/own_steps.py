"""Takes other loops' time out of the gaps between a loop's steps."""

import dataclasses
from typing import Dict, List

import numpy as np

from steptrace.model import stacks
from steptrace.model.activity import Activity
from steptrace.model.executions import Column
from steptrace.model.loop import Gap, Loop, Purpose, RunKind, RunTally, StepGroup
from steptrace.model.turns import Turns

_LEFT_OUT = ""
_A_TURN = 0.05  # Of the longest. Less is only a trace of runs whose moment was not recorded.


def of(loop: Loop, turns: Turns) -> Loop:
    """What training waits for, such as an evaluation, becomes a kind of run. Any other loop's time is left out."""
    kinds = dict(loop.kinds)
    by_kind: Dict[str, Column] = {}
    for other, times_us in turns.inside_steps(loop):
        key = _LEFT_OUT
        if loop.activity == Activity.TRAINING != other.activity:
            step = [kind for kind in other.kinds.values() if kind.is_step][-1]
            key = f"{step.name} at {step.stack}"
            kinds[key] = RunKind(stacks.name_of(other), Purpose.OTHER_LOOP, step.stack, runs_model=True)
        by_kind[key] = by_kind.get(key, 0) + times_us
    return dataclasses.replace(loop, kinds=kinds, groups=_groups(loop, by_kind)) if by_kind else loop


def _groups(loop: Loop, by_kind: Dict[str, Column]) -> List[StepGroup]:
    groups, least_us = loop.groups[:], {key: _A_TURN * times_us.max() for key, times_us in by_kind.items()}
    for place in np.flatnonzero(np.sum(list(by_kind.values()), axis=0)).tolist():
        group = groups[place]
        group = groups[place] = dataclasses.replace(group, runs=dict(group.runs), gaps=dict(group.gaps))
        timed_us = sum(tally.us for key, tally in group.runs.items() if loop.kinds[key].purpose == Purpose.OTHER_LOOP)
        for key, times_us in by_kind.items():
            micros, timed_us = float(times_us[place]) - timed_us, max(timed_us - float(times_us[place]), 0)
            taken = _take_from_gaps(loop, group, micros)
            if key == _LEFT_OUT:
                group.min_us, group.max_us = min(group.min_us, group.us / group.steps), min(group.max_us, group.us)
            elif taken.us:
                group.runs[key] = taken if taken.us >= least_us[key] else RunTally(0, taken.us, 0)
    return groups


def _take_from_gaps(loop: Loop, group: StepGroup, micros: float) -> RunTally:
    """From the longest first."""
    taken_us = times = 0.0
    for size in sorted(group.gaps, reverse=True):
        gap = group.gaps[size]
        own_us = min(gap.us, micros - taken_us)
        if own_us > 0:
            outside = {
                stack: us for stack, us in gap.samples_us.items() if not stacks.is_in_runtime(loop.stacks[stack])
            }
            group.gaps[size] = Gap(gap.us - own_us, outside)
            taken_us, times = taken_us + own_us, times + gap.us / (0.75 * 2**size)
    count = min(max(round(times), 1), group.steps)
    return RunTally(count, taken_us, count)
