"""What a loop's account needs from its traces, which it takes one at a time."""

import copy
import dataclasses
from typing import Dict, List, NamedTuple, Optional

import numpy as np

from steptrace.analysis import warm_up
from steptrace.analysis.input import stage_events
from steptrace.analysis.loop import run_split
from steptrace.analysis.loop.run_split import RunSplit
from steptrace.analysis.roofline.bounds import shared_times
from steptrace.analysis.step.op_totals import largest
from steptrace.model import executions
from steptrace.model.executions import Executions
from steptrace.model.loop import Tally
from steptrace.model.recording import Context
from steptrace.model.trace import Shape, StepInfo

_OPS_KEPT = 300


class SplitRun(NamedTuple):
    train_op: str  # "" if it is its step's only one.
    info: StepInfo
    split: RunSplit


class TracedOp(NamedTuple):
    type: str
    us: float  # Ops that run at once share that time, as in a line's.
    shape: Shape  # Of its first output.


class LoopTraces:
    def __init__(self, context: Optional[Context] = None) -> None:
        self.context = context or Context()
        self.runs: List[SplitRun] = []
        self.stage_events: Dict[str, Tally] = {}
        self.op_threads = 1
        self._ops: Dict[int, Dict[str, TracedOp]] = {}  # The costliest, by step.

    def add(self, runs: Executions, context: Context) -> None:
        info = dataclasses.replace(runs.trace.info, first_run=warm_up.is_cold(runs))
        if info.timed and not info.simulated:
            self.runs += [SplitRun(name, info, split) for name, split in run_split.splits_of(runs)]
            self.context, self.op_threads = context, info.inter_op_threads or info.cores or 1
            if not info.first_run:
                stage_events.own_times(runs.trace, self.stage_events)
                self._ops[info.step or 0] = _costliest(runs)

    def ops(self, first_step: int, last_step: int) -> Dict[str, TracedOp]:
        """Of the quickest trace among some global steps, which noise has disturbed least."""
        found = [ops for step, ops in self._ops.items() if first_step <= step <= last_step]
        return min(found, key=lambda ops: sum(op.us for op in ops.values()), default={})

    def least_op_us(self, first_step: int, last_step: int) -> Dict[str, float]:
        """Each costly op's time in its own quickest trace among those steps. Other processes can only add to it."""
        found = [ops for step, ops in self._ops.items() if first_step <= step <= last_step]
        # An op that a full list leaves out may have taken as long as the last that it kept.
        unlisted = [min(op.us for op in ops.values()) if len(ops) == _OPS_KEPT else 0 for ops in found]
        return {
            name: min(ops[name].us if name in ops else most for ops, most in zip(found, unlisted))
            for name in set().union(*found)
        }

    def within(self, first_step: int, last_step: int) -> "LoopTraces":
        """With only the runs of those steps. A trace of another phase says nothing of them."""
        narrowed = copy.copy(self)
        narrowed.runs = [run for run in self.runs if first_step <= (run.info.step or 0) <= last_step]
        return narrowed

    def steady(self, first_step: float, last_step: float) -> List[SplitRun]:
        """Those of some global steps, or else of any."""
        runs = warm_up.steady(self.runs, lambda run: run.info)
        return [run for run in runs if first_step <= (run.info.step or 0) <= last_step] or runs


def _costliest(runs: Executions) -> Dict[str, TracedOp]:
    """Each with all of its executions."""
    names = runs.ops.name_ids[runs.op]
    totals = np.bincount(names, shared_times(runs) * (runs.kind == executions.COMPUTE))
    last = np.zeros(len(totals), dtype=int)
    last[names] = np.arange(len(names))
    found: Dict[str, TracedOp] = {}
    for name in largest(totals, _OPS_KEPT).tolist():
        if totals[name]:
            op, outputs = runs.ops[runs.op[last[name]]], runs.usage(int(last[name])).outputs
            found[op.name] = TracedOp(op.type, float(totals[name]), outputs[0].shape if outputs else None)
    return found
