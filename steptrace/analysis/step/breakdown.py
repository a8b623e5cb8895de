"""Where did the step's wall time go?"""

from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple

import numpy as np

from steptrace.model import executions
from steptrace.model.activity import Activity
from steptrace.model.executions import Column, Executions

TINY_US = 25  # Below this, running an op costs about as much as its arithmetic.
Intervals = Tuple[Column, Column]


@dataclass
class Breakdown:
    """The first four add up to the wall time. Where they overlap, compute counts first, then input, then transfer."""

    compute_us: float
    input_us: float
    transfer_us: float
    idle_us: float
    tiny_us: float  # The part of `compute_us` in which only tiny ops ran.
    tiny_ops: int


@dataclass
class DeviceUse:
    name: str
    busy_us: float
    ops: int
    launch_us: Optional[float]  # Host time spent launching this GPU's kernels, where the trace has it all.
    has_kernels: bool


def covered(*groups: Intervals) -> float:
    """The length of the union of intervals."""
    starts, ends = np.concatenate([group[0] for group in groups]), np.concatenate([group[1] for group in groups])
    if not len(starts):
        return 0.0
    if (starts[1:] < starts[:-1]).any():
        order = np.argsort(starts, kind="stable")
        starts, ends = starts[order], ends[order]
    reach = np.maximum.accumulate(ends)
    gaps = starts[1:] - reach[:-1]
    return float(reach[-1] - starts[0] - gaps[gaps > 0].sum())


def on_host(runs: Executions, chosen: Column) -> Intervals:
    places, window = np.flatnonzero(chosen), runs.trace.info.window_us  # A scattered mask is slow to index by.
    starts = runs.start[places]
    ends = starts + runs.host_us[places]
    return (starts.clip(*runs.window()), ends.clip(*runs.window())) if window else (starts, ends)


def on_gpu(runs: Executions, chosen: Column) -> Intervals:
    kernels = chosen[runs.kernel_owner]
    return runs.kernel_start[kernels], runs.kernel_end[kernels]


def working(runs: Executions, chosen: Column) -> List[Intervals]:
    """When the chosen executions did their work: their kernels, or else their time on the host."""
    return [on_gpu(runs, chosen), on_host(runs, chosen & ~runs.by_kernel_time)]


def split_wall_time(runs: Executions) -> Breakdown:
    first, last = runs.window()
    computes = runs.kind == executions.COMPUTE
    tiny = computes & (runs.cost_us < TINY_US)
    compute = working(runs, computes)
    waits = [on_host(runs, runs.kind == executions.INPUT)]
    starts = np.array([transfer.start_us for transfer in runs.transfers], dtype=float)
    ends = starts + np.array([transfer.duration_us for transfer in runs.transfers], dtype=float)
    moves = runs.kind == executions.TRANSFER
    transfers = [(starts, ends), on_host(runs, moves), on_gpu(runs, moves)]
    computing, or_waiting, or_moving = (
        covered(*compute),
        covered(*compute, *waits),
        covered(*compute, *waits, *transfers),
    )
    return Breakdown(
        compute_us=computing,
        input_us=or_waiting - computing,
        transfer_us=or_moving - or_waiting,
        idle_us=max(last - first - runs.between_runs_us() - or_moving, 0),
        tiny_us=computing - covered(*working(runs, computes & ~tiny)),
        tiny_ops=int(tiny.sum()),
    )


def shares(time: Breakdown) -> Dict[Activity, float]:
    """They add up to the wall time."""
    return {
        Activity.COMPUTE: time.compute_us - time.tiny_us,
        Activity.INPUT: time.input_us,
        Activity.TRANSFER: time.transfer_us,
        Activity.OVERHEAD: time.idle_us + time.tiny_us,
    }


def verdict(time: Breakdown) -> Activity:
    by_verdict = shares(time)
    return max(by_verdict, key=by_verdict.__getitem__)


def device_use(runs: Executions) -> List[DeviceUse]:
    uses = []
    for number, name in enumerate(runs.devices):
        here = runs.device == number
        computes, launched = here & (runs.kind == executions.COMPUTE), here & runs.launched
        busy = covered(on_gpu(runs, here)) if launched.any() else covered(*working(runs, computes))
        launch = float(runs.host_us[launched].sum()) if (runs.event[launched] >= 0).all() and launched.any() else None
        busy = busy if runs.trace.info.timed else float(runs.cost_us[computes].sum())
        uses.append(DeviceUse(name, busy, int(here.sum()), launch, bool(launched.any())))
    return sorted(uses, key=lambda use: use.name)
