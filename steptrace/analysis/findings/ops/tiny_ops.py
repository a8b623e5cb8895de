"""A step that is spent handing out ops."""

from typing import Iterator, NamedTuple, Optional

import numpy as np

from steptrace.analysis.digest.step_summary import OpType
from steptrace.analysis.findings.finding import Evidence, Finding
from steptrace.analysis.findings.ops.costly_ops import Ops
from steptrace.analysis.findings.traced_step import TracedStep
from steptrace.analysis.step import breakdown, loop_gaps
from steptrace.model import names
from steptrace.model.activity import Activity, Detail

_MANY = 500  # Fewer take about a millisecond untraced, which is not worth saying.
_TRIPS = 4  # Executions of each op, on average.
_MUCH = 0.3  # Of the traced step. Tracing slows such a step most of all.


class TinyOps(NamedTuple):
    commonest: Optional[OpType]  # None: TensorFlow left them out of the trace.
    is_in_a_loop: bool


def find(evidence: Evidence) -> Iterator[Finding]:
    trace = evidence.trace
    if trace is None or not _is_much(trace):
        return
    runs = trace.runs
    tiny = trace.computes & (runs.cost_us < breakdown.TINY_US)
    if trace.time.tiny_ops >= _MANY:
        commonest = max(
            (kind for kind in trace.step.op_types if not names.moves_nothing(kind.type)),
            key=lambda kind: kind.count,
            default=trace.step.op_types[0],
        )
        facts = TinyOps(commonest, bool(tiny.sum() >= _TRIPS * len(np.unique(runs.ops.name_ids[runs.op[tiny]]))))
        op = trace.typical(tiny) or ""
        source = trace.place(op)
    else:
        gaps = loop_gaps.of(runs, trace.graph) if trace.graph and not runs.has_kernels else None
        if not (gaps and gaps.us >= _MUCH * trace.wall_us):
            return
        facts, op, source = TinyOps(None, True), gaps.followed_by, trace.place(gaps.loop)
    # The larger ops of the same line are rewritten with the tiny ones.
    members = [ran for ran in trace.bounded() if source and ran.source == source]
    larger = trace.among(members) & ~tiny
    dispatch_us, larger_us = (
        trace.us(Activity.OVERHEAD, Detail.DISPATCH),
        min(trace.cost_us(larger), trace.us(Activity.COMPUTE)),
    )
    claims = {**evidence.of_ops(tiny | larger), **evidence.of_trace(Activity.COMPUTE, larger_us)}
    parts = [part for part in evidence.parts(Activity.OVERHEAD) if part.detail == Detail.DISPATCH]
    claims.update(evidence.of_loop(parts) if evidence.loop else evidence.of_trace(Activity.OVERHEAD, dispatch_us))
    micros = (
        dispatch_us + larger_us
        if evidence.loop
        else min(dispatch_us + larger_us, trace.step.untraced_us or trace.wall_us)
    )
    finding = evidence.per_step("tiny_ops", Ops(trace.time.tiny_ops, members, None, facts), source, micros, claims)
    finding.kind, finding.op = Activity.OVERHEAD, op
    if dispatch_us:  # An eager step has a finding of its own.
        yield finding


def _is_much(trace: TracedStep) -> bool:
    """An op that lost its core can outlast all the tiny ones. Gaps grow then too, so they are judged only as traced."""
    time = trace.time
    if time.tiny_us + time.idle_us >= _MUCH * trace.wall_us:
        return True
    return time.tiny_ops >= _MANY and time.tiny_us >= _MUCH * (trace.wall_us - time.idle_us - trace.held_up_us())
