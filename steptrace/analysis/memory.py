"""How much memory did the step need, and what held it?"""

from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple

import numpy as np

from steptrace.model.executions import Column, column
from steptrace.model.trace import Trace


@dataclass
class Holder:
    op: str
    type: str
    bytes: int
    shapes: List[List[int]]  # Of the op's outputs.
    source: Optional[str] = None
    scratch_bytes: int = 0  # Of `bytes`, what the op holds beyond its outputs while it runs.


@dataclass
class Peak:
    """Counts what the step allocated. Variables, and all else allocated before it, are not in the records."""

    allocator: str
    peak_bytes: int
    at_us: float  # On the trace's clock.
    holders: List[Holder]  # Largest first.


def curves(trace: Trace) -> Dict[str, Tuple[Column, Column, Column]]:
    """For each allocator: its records' indices in order of time, their times, and the bytes in use after each."""
    records = trace.allocations
    allocators, times, sizes = column(records.allocator_ids), column(records.times), column(records.sizes)
    found = {}
    for number, allocator in enumerate(records.allocators.values):
        own = np.flatnonzero(allocators == number)
        own = own[np.argsort(times[own], kind="stable")]
        found[allocator] = own, times[own], np.cumsum(sizes[own])
    return found


def peaks(trace: Trace, holders: int = 10) -> List[Peak]:
    """By replaying the allocation records. Largest first."""
    owners, sizes = column(trace.allocations.owners), column(trace.allocations.sizes)
    found = []
    for allocator, (records, times, levels) in curves(trace).items():
        top = int(levels.argmax())
        so_far = records[: top + 1]
        so_far = so_far[owners[so_far] >= 0]
        held = np.bincount(owners[so_far], sizes[so_far], 1)
        largest = [event for event in np.argsort(-held, kind="stable")[:holders].tolist() if held[event] > 0]
        if levels[top] > 0:
            found.append(
                Peak(
                    allocator,
                    int(levels[top]),
                    float(times[top]),
                    [_holder(trace, e, held[e], float(times[top])) for e in largest],
                )
            )
    return sorted(found, key=lambda peak: -peak.peak_bytes)


def _holder(trace: Trace, index: int, size: float, time_us: float) -> Holder:
    event = trace[index]
    shapes = [list(output.shape) for output in event.usage.outputs if output.shape is not None]
    scratch = int(size) - sum(output.bytes for output in event.usage.outputs) if shapes else 0
    is_running = event.start_us + event.duration_us >= time_us
    return Holder(event.op.name, event.op.type, int(size), shapes, scratch_bytes=max(scratch, 0) * is_running)
