"""Lays out the user's lines beside their bounds."""

from typing import List, Optional

from steptrace.analysis.roofline.lines import Line
from steptrace.units import duration, share
from steptrace.views import page
from steptrace.views.page import Page, table

_LEAST_SHARE = 0.02


def over_bound(line: Line) -> Optional[str]:
    return f"{line.us / line.bound_us:.1f}x" if line.bound_us else None


def costliest(lines: List[Line]) -> Page:
    total_us = sum(line.us for line in lines)
    named = [
        f"{line.source} ({share(line.us, total_us)}, led by {line.op_type})"
        for line in lines[:3]
        if line.us >= total_us / 10
    ]
    return [page.Line(f"The lines with most of the ops' time: {'; '.join(named)}.")] if named else []


def line_table(lines: List[Line], top: int) -> Page:
    total_us = sum(line.us for line in lines)
    rows = [
        (
            line.source,
            line.us,
            line.us,
            line.bound_us,
            over_bound(line),
            line.limit,
            line.op_type,
        )
        for line in lines[:top]
        if line.us >= _LEAST_SHARE * total_us
    ]
    headings = ("Line", ">Time", ">Share", ">Bound", ">Over it", "Limited by", "Costliest ops")
    return table(headings, rows, (str, duration, lambda us: share(us, total_us), duration, str, str, str))
