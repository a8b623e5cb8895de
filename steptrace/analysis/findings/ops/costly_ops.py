"""Makes a finding of some of a step's ops, and finds the lines that are large with nothing measured against them."""

import collections
import re
from dataclasses import dataclass
from typing import Dict, Iterator, List, Optional

from steptrace.analysis.findings.finding import Evidence, Finding
from steptrace.analysis.findings.traced_step import TracedStep
from steptrace.analysis.roofline import lines
from steptrace.analysis.roofline.bounds import Bounded
from steptrace.analysis.roofline.lines import Line
from steptrace.analysis.step.breakdown import TINY_US
from steptrace.model import names
from steptrace.model.activity import Activity
from steptrace.model.executions import Column

_MUCH = 0.2  # Of the ops' time, for ops of which something was measured, if only that they are far from their bound.
_LARGE = 0.4  # Likewise, for a line that only costs much.
_FAR = 5  # Times what one core would need. A sound convolution may well run at a quarter of the best product's rate.
_ONE_OP_US = 5000  # An op that only lost its core for a moment can take nearly this long.
_ONE_OP = 0.6  # Of the ops' time. A layer's own gradient costs at least as much, so no trained op gets past half.
ONE_LINE = 2 / 3  # A line with so much of their time is the one to name, and not the helper that it calls.
_GRADIENT = re.compile(r"(Grad|Backprop)\w*")


@dataclass
class Ops:
    count: int
    members: List[Bounded]  # Empty for a step that is too large to have them.
    line: Optional[Line]  # Of the finding's source, as `summary` shows it.
    measured: object = None  # Its type says what.


def about(
    evidence: Evidence,
    checker: str,
    chosen: Column,
    measured: object = None,
    cause: Optional[str] = None,
    least_share: float = _MUCH,
) -> Iterator[Finding]:
    """Nothing, unless they have that share. `cause` is the op to go to, if that is not the costliest."""
    trace = evidence.trace
    if trace is None or not trace.has_share(chosen, least_share):
        return
    op, sources, micros = cause or trace.typical(chosen), trace.lines(chosen), trace.cost_us(chosen)
    source = (op and trace.place(op)) or next(iter(sources), None)
    members = [ran for ran in trace.bounded() if chosen[ran.place]]
    facts = Ops(int(chosen.sum()), members, trace.table().get(source or ""), measured)
    claims = {**evidence.of_ops(chosen), **evidence.of_trace(Activity.COMPUTE, micros)}
    finding = evidence.per_step(checker, facts, source, micros, claims)
    finding.kind, finding.op, finding.also_at = Activity.COMPUTE, op, [line for line in sources if line != source]
    yield finding


def large_lines(evidence: Evidence) -> Iterator[Finding]:
    """A line of products that run near their bound is what a model is made of. Lines of one kind of op add up."""
    trace = evidence.trace
    if trace is None:
        return
    own = [ran for ran in trace.bounded() if not names.is_compiled_call(ran.op.type) and ran.op.type != "unknown"]
    total_us = sum(ran.us for ran in trace.bounded())
    by_kind: Dict[str, List[Bounded]] = collections.defaultdict(list)
    for key, members in lines.grouped(own, lambda ran: ran.source or ran.op.name).items():
        line = lines.total(key, members)
        products = [ran for ran in members if names.is_product(ran.op.type)]
        is_products = 2 * sum(ran.us for ran in products) > line.us or 2 * _calm_us(trace, products) > _calm_us(
            trace, members
        )
        is_one_op = max(ran.us for ran in members) >= max(_ONE_OP * total_us, trace.wall_us / 2, _ONE_OP_US)
        is_plain = is_products and not is_far(evidence, line) and not (is_one_op and line.bound_us is None)
        if (members[0].source or is_one_op) and not is_plain:
            by_kind[_GRADIENT.sub("", line.op_type) if members[0].source else key] += members
    for members in sorted(by_kind.values(), key=lambda group: -sum(ran.us for ran in group)):
        whole, chosen = lines.total("", members), trace.among(members) & (trace.runs.cost_us >= TINY_US)
        checker = "far_from_bound" if whole.bound_us and whole.us >= _FAR * whole.bound_us else "expensive_ops"
        least_share = _MUCH if is_far(evidence, whole) else _LARGE
        if not _outlasts_a_wait(evidence, chosen, least_share):
            continue
        for finding in about(evidence, checker, chosen, least_share=least_share):
            helper = trace.source.context.user_stack(finding.op or "")[-1:]
            if helper and helper[0].place != finding.source and lines.of(members)[0].us < ONE_LINE * whole.us:
                finding.source, finding.also_at = helper[0].place, trace.lines(chosen)
            yield finding


def _calm_us(trace: TracedStep, members: List[Bounded]) -> float:
    return float(trace.calm_costs()[[ran.place for ran in members]].sum())


def is_far(evidence: Evidence, line: Line) -> bool:
    """Time that went to other processes or to a quota is no line's fault."""
    rates = evidence.machine.rates
    cores = rates.cores if rates and not (evidence.trace and evidence.trace.runs.has_kernels) else 1
    return line.bound_us is not None and _own_share(evidence) * line.us >= _FAR * cores * line.bound_us


def _own_share(evidence: Evidence) -> float:
    lost = evidence.loop and evidence.loop.contention
    return 1 - lost.lost_share if lost else 1


def _outlasts_a_wait(evidence: Evidence, chosen: Column, least_share: float) -> bool:
    """An op can lose its core in each of a few traces. What the ops took beyond the job's own time may be that wait."""
    assert evidence.trace
    calm = evidence.trace.calm_costs()
    beyond_us = calm.sum() - _own_share(evidence) * evidence.trace.cost_us(evidence.trace.computes)
    wait_us = min(max(beyond_us, 0), calm[chosen].max(initial=0), _ONE_OP_US)
    return bool(calm[chosen].sum() - wait_us >= least_share * (calm.sum() - wait_us))
