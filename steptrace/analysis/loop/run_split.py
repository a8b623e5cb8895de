"""How do a train op's untraced microseconds divide, going by its traces?"""

import dataclasses
import statistics
from dataclasses import dataclass
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from steptrace.analysis.step import breakdown
from steptrace.model import executions
from steptrace.model.activity import Activity
from steptrace.model.executions import Column, Executions

# Tracing has made a step of tiny ops seven times slower, so this much of their time and the gaps' may be its own.
_TRACING_SHARE = 0.8
_RUNTIME_US = 300  # For waking the runtime's threads before a run's first op, and the caller's after its last.
_VISIBLE_WAIT = 0.1  # Of a trace. Beside ops of any size, taking a batch that is ready stays below this.
_SATURATED = 0.8  # Of the step. A stage that is at work for so long hardly ever finds its buffer full.
_AGREEMENT = 1.25  # The median of three traces of one program varies by this factor.
_MANY = 100  # Ops of one type, enough for their commonest time to be the type's own.
_HELD_UP_US = 1000  # A thread that loses its core gets it back within about this.


@dataclass
class RunSplit:
    """One traced run. The times add up to its wall time."""

    us: Dict[Activity, float]
    costliest: Dict[Activity, str]  # The op, for each kind that has one.

    @property
    def total_us(self) -> float:
        return sum(self.us.values())

    def without_summaries(self) -> "RunSplit":
        return dataclasses.replace(self, us={**self.us, Activity.SUMMARY: 0})


def splits_of(runs: Executions) -> List[Tuple[str, RunSplit]]:
    """For each run of a step, its train op ("" if it is the only one) and its split."""
    if not runs.trace.info.runs:
        return [("", _split(runs))]
    starts = np.array(runs.trace.starts)
    numbers = np.searchsorted([run.start_us for run in runs.trace.info.runs[1:]], starts, "right")
    found = []
    for number, run in enumerate(runs.trace.info.runs):
        own = runs.trace.select(np.flatnonzero(numbers == number).tolist())
        own.info.runs = []
        found += [(run.train_op, _split(Executions(own)))] if len(own) else []
    return found


def _split(runs: Executions) -> RunSplit:
    time, computes = breakdown.split_wall_time(runs), runs.kind == executions.COMPUTE
    summaries = computes & runs.of_type(lambda op_type: "Summary" in op_type)
    working = computes & ~summaries & ~mostly_dispatch(runs)
    working_us = breakdown.covered(*breakdown.working(runs, working))
    summary_us = breakdown.covered(*breakdown.working(runs, working | summaries)) - working_us
    chosen = {
        Activity.COMPUTE: working,
        Activity.INPUT: runs.kind == executions.INPUT,
        Activity.TRANSFER: runs.kind == executions.TRANSFER,
        Activity.SUMMARY: summaries,
    }
    return RunSplit(
        {
            Activity.COMPUTE: working_us,
            Activity.INPUT: time.input_us,
            Activity.TRANSFER: time.transfer_us,
            Activity.OVERHEAD: time.idle_us + time.compute_us - working_us - summary_us,
            Activity.SUMMARY: summary_us,
        },
        {kind: _costliest(runs, among) for kind, among in chosen.items() if among.any()},
    )


def mostly_dispatch(runs: Executions) -> Column:
    """Tiny ops, ops of a tiny type that were only held up, and ops that stack or unstack hundreds of them."""
    found = runs.cost_us < breakdown.TINY_US
    type_of = runs.ops.type_ids[runs.op]
    counts, tiny = np.bincount(type_of), np.bincount(type_of, found)
    found |= ((counts >= _MANY) & (tiny > 0.9 * counts))[type_of] & (runs.cost_us < _HELD_UP_US)
    if tiny.sum() >= _MANY:
        found |= (np.diff(runs.ops.inputs[0]) >= _MANY)[runs.op] | runs.of_type("Unpack".__eq__)
    return found


def _costliest(runs: Executions, among: Column) -> str:
    return runs.ops[runs.op[np.argmax(np.where(among, runs.cost_us, -1))]].name


def typical(splits: List[RunSplit]) -> RunSplit:
    middle = sorted(splits, key=lambda split: split.total_us)[(len(splits) - 1) // 2]
    return RunSplit(
        {kind: statistics.median(split.us[kind] for split in splits) for kind in middle.us}, middle.costliest
    )


class UntracedSigns(NamedTuple):
    """What the untraced steps showed, beside their time."""

    is_buffered: bool  # Input is made ahead, by a prefetch or a queue.
    refilled_us: Optional[float]  # What the run took just after a trace, if that was clearly less.
    input_python_us: float  # For each step, in the input's busiest Python stage that has one thread.
    step_us: float
    input_stage_us: float = 0  # Likewise in its busiest stage of any kind, with however many threads.


def divide(split: RunSplit, micros: float, signs: UntracedSigns) -> Dict[Activity, float]:
    """Divides an untraced run.

    A buffer refills behind a slow traced step, which then waits too little. So where input is buffered and there is
    any sign of waiting, the wait is what the ops leave over.
    """
    work = {**split.us, Activity.INPUT: 0.0}
    if signs.is_buffered and Activity.INPUT in split.costliest:
        work_us = sum(work.values()) - _TRACING_SHARE * work[Activity.OVERHEAD] + _RUNTIME_US
        work_us = min(work_us, signs.refilled_us or work_us)
        waits = (
            split.us[Activity.INPUT] >= max(_VISIBLE_WAIT * split.total_us, _HELD_UP_US)
            or signs.refilled_us
            or signs.input_python_us > _SATURATED * signs.step_us
            # Slow traced steps lengthen that step. A stage as slow as the run explains what no trace shows.
            or (signs.input_python_us > _SATURATED * micros and micros > _AGREEMENT * split.total_us)
            # Traces miss the stages that outlast them, so one that has most of a run that they lack is sign enough.
            or signs.input_stage_us > micros / 2 > split.total_us
        )
        if waits and work_us < micros:
            return {**_fitted(work, work_us), Activity.INPUT: micros - work_us}
    parts = _fitted(split.us, micros)
    if not signs.is_buffered and parts[Activity.INPUT] < signs.input_python_us < micros:
        return {**_fitted(work, micros - signs.input_python_us), Activity.INPUT: signs.input_python_us}
    return parts


def agree(first_us: float, second_us: float) -> bool:
    return max(first_us, second_us) <= _AGREEMENT * min(first_us, second_us)


def _fitted(traced: Dict[Activity, float], micros: float) -> Dict[Activity, float]:
    """Tracing inflates tiny ops and the gaps between them most, so those give way first.

    Time beyond what traces vary by is unexplained, since nothing has measured it.
    """
    parts, spare = dict(traced), micros - sum(traced.values())
    parts[Activity.OVERHEAD] += (
        min(spare, _RUNTIME_US) if spare > 0 else max(spare, -_TRACING_SHARE * parts[Activity.OVERHEAD])
    )
    total = sum(parts.values())
    if micros > _AGREEMENT * total:
        return {**parts, Activity.UNEXPLAINED: micros - total}
    return {kind: us * micros / total if total else 0 for kind, us in parts.items()}
