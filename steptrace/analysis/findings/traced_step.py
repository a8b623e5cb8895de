"""A typical traced step, and what each of its ops costs in a step that is not traced."""

import collections
import functools
from typing import Callable, Dict, List, Optional, Tuple

import numpy as np

from steptrace.analysis.digest.step_summary import StepSummary
from steptrace.analysis.flops.executed_shapes import Work, work_of
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import costly_lines
from steptrace.analysis.loop.run_split import mostly_dispatch
from steptrace.analysis.roofline import bounds, lines
from steptrace.analysis.roofline.bounds import Bounded
from steptrace.analysis.step import breakdown, op_totals
from steptrace.model import executions
from steptrace.model.activity import Activity, Detail
from steptrace.model.executions import Column, Executions
from steptrace.model.graph import Graph
from steptrace.model.job import Machine
from steptrace.model.recording import Step

LEAST_US = 500  # About what any run costs, whatever its ops.
_OPS_PLACED = 2000
_MOST_DISPATCH_US = 2 * breakdown.TINY_US  # For one op. A longer gap has another cause.


class TracedStep:
    """`loop` and `least_us` are set once it is known which loop the step is from."""

    def __init__(self, step: StepSummary, runs: Executions, source: Step, machine: Machine) -> None:
        assert step.breakdown
        self.step, self.runs, self.source, self.machine = step, runs, source, machine
        self.time, self.wall_us = step.breakdown, step.wall_us or 0
        self.loop: Optional[LoopAccount] = None
        self.least_us: Dict[str, float] = {}  # Each op's, over all the traces like this one.
        self.computes = (runs.kind == executions.COMPUTE) & ~runs.of_type(lambda op_type: "Summary" in op_type)
        self.work, self.bounded = functools.lru_cache(1)(self._work), functools.lru_cache(1)(self._bounded)
        self._costs = functools.lru_cache(1)(self._costs_of_executions)
        self.calm_costs = functools.lru_cache(1)(self._calm_costs)
        self.table = functools.lru_cache(1)(lambda: {line.source: line for line in lines.of(self.bounded())})

    @property
    def graph(self) -> Optional[Graph]:
        """None where it, or the step, is too large to look into."""
        graph = self.source.context.indexed_graph if self.bounded() else None
        return graph if graph and len(graph.nodes) <= bounds.MOST_OPS else None

    def us(self, kind: Activity, detail: Optional[Detail] = None) -> float:
        """In the loop's mean step, of the phase that this step is from. For a lone trace, in the trace."""
        if self.loop is None:
            return breakdown.shares(self.time).get(kind, 0)
        phases = self.loop.phases
        phase = next((known for known in phases if (self.step.step or 0) <= known.last_step), phases[-1])
        own = sum(part.us for part in phase.parts if part.kind == kind and detail in (None, part.detail))
        return own * phase.iterations / (sum(known.iterations for known in phases) or 1)

    def cost_us(self, chosen: Column) -> float:
        """Of those executions, with their dispatch."""
        return float(self._costs()[chosen].sum())

    def cost_by_op(self, chosen: Column) -> Dict[int, float]:
        totals = np.bincount(self.runs.op[chosen], self._costs()[chosen])
        return {op: float(totals[op]) for op in np.flatnonzero(totals).tolist()}

    def has_share(self, chosen: Column, least_share: float) -> bool:
        """Of the ops' time, both here and when calm."""
        return bool(chosen.any()) and all(
            costs[chosen].sum() >= least_share * costs.sum() for costs in (self._costs(), self.calm_costs())
        )

    def held_up_us(self) -> float:
        """How much longer the ops took here than each did in its quickest trace."""
        totals, least = self._here_and_quickest()
        return float((totals - least).sum())

    def among(self, members: List[Bounded]) -> Column:
        chosen = np.zeros(len(self.runs), dtype=bool)
        chosen[[ran.place for ran in members]] = True
        return chosen & self.computes

    def where(self, test: Callable[[str], object]) -> Column:
        """The computing ops whose names pass a test to which one digit is like another."""
        return self.runs.ops.by_form_of_name(lambda name: bool(test(name)))[self.runs.op] & self.computes

    def lines(self, chosen: Column) -> List[str]:
        """The user's lines that have most of these executions' time, the costliest first."""
        by_line: Dict[Optional[str], float] = collections.defaultdict(float)
        for index in self._largest(chosen):
            by_line[self.place(self._name(index))] += float(self._costs()[index])
        return costly_lines(by_line)

    def typical(self, chosen: Column) -> Optional[str]:
        """An op of the line that has most of these executions' time. The costliest of many may be a stray."""
        line, names = self.lines(chosen)[:1], list(map(self._name, self._largest(chosen)))
        return next((name for name in names if self.place(name) in line), next(iter(names), None))

    def costliest(self, chosen: Column) -> Optional[str]:
        return self._name(int(np.argmax(np.where(chosen, self.runs.cost_us, -1)))) if chosen.any() else None

    def place(self, op: str) -> Optional[str]:
        return self.source.context.place(op)

    def _here_and_quickest(self) -> Tuple[Column, Column]:
        totals = np.bincount(self.runs.op, bounds.shared_times(self.runs) * self.computes)
        least = totals.copy()
        for op in op_totals.largest(totals, _OPS_PLACED).tolist():
            least[op] = min(totals[op], self.least_us.get(self.runs.ops[op].name, totals[op]))
        return totals, least

    def _calm_costs(self) -> Column:
        """Going by each op's quickest trace, which a neighbour is least likely to have held up."""
        totals, least = self._here_and_quickest()
        calm: Column = self._costs() * (np.maximum(least, 1e-9) / np.maximum(totals, 1e-9))[self.runs.op]
        return calm

    def _name(self, index: int) -> str:
        return self.runs.ops[self.runs.op[index]].name

    def _largest(self, chosen: Column) -> List[int]:
        return [index for index in op_totals.largest(self._costs() * chosen, _OPS_PLACED).tolist() if chosen[index]]

    def _work(self) -> List[Work]:
        """The shapes of each execution, where the trace or its graph has them."""
        is_small = len(self.runs) <= bounds.MOST_OPS
        return list(work_of(self.runs, self.source.metadata(), self.source.context.indexed_graph)) if is_small else []

    def _bounded(self) -> List[Bounded]:
        return bounds.of_step(self.source, self.runs, self.machine, self.work())

    def _costs_of_executions(self) -> Column:
        """The loop's ops are divided as the trace's are, and its dispatch evenly. So they add up to those parts."""
        shared = bounds.shared_times(self.runs) * (self.computes & ~mostly_dispatch(self.runs))
        dispatch_us = self.us(Activity.OVERHEAD, Detail.DISPATCH) / max(int(self.computes.sum()), 1)
        working: Column = shared * self.us(Activity.COMPUTE) / (float(shared.sum()) or 1)
        return working + self.computes * min(dispatch_us, _MOST_DISPATCH_US)
