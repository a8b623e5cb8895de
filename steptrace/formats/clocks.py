"""Repairs the broken timestamps of real GPU traces, and splits a file that holds several runs."""

import bisect
import collections
from typing import Dict, List, Set

import numpy as np

from steptrace.model import names
from steptrace.model.executions import Column, column
from steptrace.model.names import RowKind
from steptrace.model.op_table import OpTable
from steptrace.model.trace import Trace
from steptrace.units import plural

_DAY_US = 86_400e6


def split_runs(trace: Trace) -> List[Trace]:
    # Runs merged into one file may be weeks apart, but no one step lasts a day.
    return [repair(run) for run in _split(repair(trace, 30 * _DAY_US))]


def repair(trace: Trace, limit_us: float = _DAY_US) -> Trace:
    """Moves a GPU whose clock has another origin, and sets aside single events with impossible times."""
    starts, durations, row_ids = map(np.asarray, (trace.starts, trace.durations, trace.row_ids))
    with np.errstate(invalid="ignore", over="ignore"):
        if not len(trace) or (np.ptp(starts) < limit_us and 0 <= durations.min() <= durations.max() < limit_us):
            return trace
    kinds = [names.row_kind(row) for row in trace.rows.values]
    with np.errstate(invalid="ignore", over="ignore"):
        possible = np.isfinite(starts) & (durations >= 0) & (durations < limit_us)
        on_executor = possible & np.array([kind == RowKind.EXECUTOR for kind in kinds])[row_ids]
        reference = _middle(starts[on_executor if on_executor.any() else possible])
        sound = possible & (np.abs(starts - reference) < limit_us)
        if sound.all():
            return trace
        gpus: Dict[int, List[int]] = collections.defaultdict(list)
        for row_id, (row, kind) in enumerate(zip(trace.rows.values, kinds)):
            if kind in names.GPU_ROWS:
                gpus[names.parse_device(row).number].append(row_id)
        shifts: Dict[str, float] = {}
        for rows in gpus.values():
            adrift = [row for row in rows if not sound[row_ids == row].any()]
            members = possible & np.isin(row_ids, adrift)
            if members.sum() * 2 > np.isin(row_ids, rows).sum() or (
                members.any() and starts[members].max() < reference
            ):
                members &= np.abs(starts - _middle(starts[members])) < limit_us
                shift = _shift_to_launches(trace, np.flatnonzero(members), np.flatnonzero(on_executor & sound))
                shifts.update({trace.rows.values[row]: shift for row in adrift})
                sound |= members
    repaired = trace.select(np.flatnonzero(sound).tolist(), shifts)
    if shifts:
        repaired.warnings.append(
            "The GPU rows use another clock than the host's. They were moved so that no kernel starts before its "
            "launch: durations are exact, positions are not."
        )
    if not sound.all():
        repaired.warnings.append(f"Set aside {plural(int((~sound).sum()), 'event')} with impossible timestamps.")
    return repaired


def _middle(values: Column) -> float:
    """A median that is one of the values: the mean of two clocks is on neither."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0


def _shift_to_launches(trace: Trace, kernels: Column, launches: Column) -> float:
    def first_starts(events: Column) -> Dict[str, float]:
        firsts: Dict[str, float] = {}
        for event in sorted(events.tolist(), key=trace.starts.__getitem__):
            firsts.setdefault(trace.ops.values[trace.op_ids[event]].name.partition(":")[0], trace.starts[event])
        return firsts

    ran, launched = first_starts(kernels), first_starts(launches)
    earliest = min(launched.values(), default=0) - min(ran.values())
    return max([earliest, *(launched[name] - start for name, start in ran.items() if name in launched)])


def _split(trace: Trace) -> List[Trace]:
    """A run begins when a device starts its graph again, at _SOURCE, while nothing else is running."""
    sources = set(np.flatnonzero(OpTable.of(trace.ops.values).named(["_SOURCE"])).tolist())
    executor = [names.row_kind(row) == RowKind.EXECUTOR for row in trace.rows.values]
    source_rows = column(trace.row_ids)[np.isin(column(trace.op_ids), list(sources))]
    if len(source_rows) == len(np.unique(source_rows)):
        return [trace]
    boundaries: List[float] = []
    started: Set[int] = set()
    busy_until = -np.inf
    for event in sorted(range(len(trace)), key=trace.starts.__getitem__):
        row, start = trace.row_ids[event], trace.starts[event]
        if executor[row] and trace.op_ids[event] not in sources:
            busy_until = max(busy_until, start + trace.durations[event])
        elif executor[row]:
            if row in started and start >= busy_until:
                boundaries.append(start)
                started = set()
            started.add(row)
    runs: List[List[int]] = [[] for _ in range(len(boundaries) + 1)]
    for event, start in enumerate(trace.starts):
        runs[bisect.bisect_right(boundaries, start)].append(event)
    return [trace.select(events) for events in runs if events] if boundaries else [trace]
