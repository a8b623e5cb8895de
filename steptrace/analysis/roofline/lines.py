"""Adds up ops' times and bounds, by the user's line or by anything else."""

import collections
from dataclasses import dataclass
from typing import Callable, Dict, List, Optional, Sequence

from steptrace.analysis.roofline.bounds import Bounded, Limit

_KNOWN = 0.5  # Of a line's time. With less, the bound of the rest would say little.


@dataclass
class Line:
    source: str
    us: float  # Forward and backward together.
    bound_us: Optional[float]
    limit: Optional[Limit]  # What most of the bound is for.
    op_type: str  # The costliest.
    float_ops: int  # Of the ops that have a count.
    moved_bytes: float  # Of the ops whose shapes are known.
    unknown_ops: int = 0  # Without a FLOP count, or missing from the trace. Above 0, `float_ops` is a lower bound.


def grouped(bounded: Sequence[Bounded], key: Callable[[Bounded], Optional[str]]) -> Dict[str, List[Bounded]]:
    groups: Dict[str, List[Bounded]] = collections.defaultdict(list)
    for ran in bounded:
        groups[key(ran) or ""].append(ran)
    groups.pop("", None)
    return groups


def total(source: str, bounded: Sequence[Bounded]) -> Line:
    by_limit: Dict[Limit, float] = collections.defaultdict(float)
    by_type: Dict[str, float] = collections.defaultdict(float)
    known_us = 0.0
    for member in bounded:
        by_type[member.op.type] += member.us
        if member.limit:
            by_limit[member.limit] += member.bound_us or 0
            known_us += member.us
    micros, float_ops = sum(by_type.values()), sum(ran.work.float_ops or 0 for ran in bounded)
    moved_bytes = sum(ran.moved_bytes or 0 for ran in bounded)
    line = Line(source, micros, None, None, max(by_type, key=by_type.__getitem__), float_ops, moved_bytes)
    line.unknown_ops = sum(ran.work.float_ops is None for ran in bounded)
    if by_limit and known_us >= _KNOWN * micros:
        line.bound_us, line.limit = sum(by_limit.values()), max(by_limit, key=by_limit.__getitem__)
    return line


def of(bounded: Sequence[Bounded], lacks_small_ops: bool = False) -> List[Line]:
    """The largest first. The ops that a trace lacks may be any line's."""
    found = [total(source, own) for source, own in grouped(bounded, lambda ran: ran.source).items()]
    for line in found:
        line.unknown_ops += lacks_small_ops
    return sorted(found, key=lambda line: -line.us)
