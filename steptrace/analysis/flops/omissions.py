"""Which of a graph's arithmetic is missing from a trace?

On a CPU, TensorFlow 2's executor stops reporting an op once it has seen it take under 8,000 cycles (`IsExpensive` in
executor.cc). The tracer level that reports every op slows a loop fivefold on 2.15, and later releases ignore it.
"""

import collections
from typing import Counter, Iterable, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from steptrace.analysis.flops import trip_counts
from steptrace.analysis.flops.executed_shapes import fused_parts, static_float_ops
from steptrace.model import names
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph
from steptrace.model.recording import Context
from steptrace.units import count

_MOST_FLOAT_OPS = 8000 * 64  # No core does more in that many cycles.
_LEARNT_AFTER = 90  # Executions. The estimate starts at 100 million cycles, and loses a tenth with each.
_NOTICEABLE = 0.05
_Counts = Counter[Tuple[Graph, str]]


class Omission(NamedTuple):
    ops: List[str]  # In the step's own graph, so a loop stands for its body.
    float_ops: int

    @property
    def warning(self) -> str:
        return (
            f"This trace lacks small ops with about {count(self.float_ops)} FLOPs, so its counts are too low, and "
            "their time shows as idle. TensorFlow 2 stops reporting an op that it has often seen take only a few "
            "microseconds. An earlier step shows more of them."
        )


class _Due(NamedTuple):
    op: str
    float_ops: int  # Of one execution.
    times: int
    seen: int


def of(runs: Executions, context: Context) -> Optional[Omission]:
    """The optimizers prune gradients that nothing needs, so only the other ops count as evidence."""
    graph = context.indexed_graph if _reports_only_slow_ops(runs) else None
    seen = _seen(runs, graph) if graph else None
    if not (graph and seen):
        return None
    due, step = list(_due(graph, sorted(graph.step_nodes()), 1, seen)), runs.trace.info.step or 0
    short = [
        owed._replace(times=owed.times - owed.seen)
        for owed in due
        if owed.seen < owed.times and 0 < owed.float_ops <= _MOST_FLOAT_OPS and step * owed.times > _LEARNT_AFTER
    ]
    if _total(short, with_gradients=False) <= _NOTICEABLE * _total(due, with_gradients=False):
        return None
    return Omission(sorted({owed.op for owed in short}), _total(short, with_gradients=True))


def _total(due: List[_Due], with_gradients: bool) -> int:
    counted = (owed for owed in due if with_gradients or not names.GRADIENT_SCOPE.search(owed.op))
    return sum(owed.float_ops * owed.times for owed in counted)


def _reports_only_slow_ops(runs: Executions) -> bool:
    """That profiler gives no op its inputs. XLA's kernels, which carry their instructions, are not the graph's ops."""
    if runs.has_kernels or not runs.trace.info.timed or len(runs.ops.inputs[1]):
        return False
    ran = (runs.ops[op] for op in np.unique(runs.op).tolist())
    return not any(op.detail or names.is_compiled_call(op.type) for op in ran)


def _seen(runs: Executions, graph: Graph) -> _Counts:
    seen: _Counts = collections.Counter()
    for op_id, times in collections.Counter(runs.op.tolist()).items():
        op = runs.ops[op_id]
        home, name = graph.find(op.name) or (None, "")
        if home:
            seen.update({(home, part): times for part in fused_parts(home, op._replace(name=name))})
    return seen


def _due(graph: Graph, nodes: Iterable[str], times: int, seen: _Counts) -> Iterator[_Due]:
    """A loop whose shapes do not give its trips made at least as many as its commonest op shows."""
    for name in nodes:
        body = graph.body(name, "body") if graph.nodes[name].op in names.LOOP_TYPES else None
        if body:
            shown = max((seen[body, name] for name in body.nodes), default=0)
            trips = times * (trip_counts.trips(graph, name) or 0) or shown or times
            yield from (owed._replace(op=name) for owed in _due(body, body.nodes, trips, seen))
        else:
            yield _Due(name, static_float_ops(graph, name) or 0, times, seen[graph, name])
