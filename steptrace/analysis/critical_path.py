"""Which chain of dependent ops sets the least that the step could take?"""

from dataclasses import dataclass
from typing import Dict, List

import numpy as np

from steptrace import executions, names
from steptrace.executions import Executions


@dataclass
class CriticalPath:
    length_us: float
    executions: List[int]  # In order.


def critical_path(runs: Executions) -> CriticalPath:
    """The longest chain by op cost, plus the copies between a GPU and another device along it."""
    waits = (runs.kind == executions.TRANSFER) | (runs.kind == executions.CALL)  # Their time is other ops' time.
    costs, devices = np.where(waits, 0, runs.cost_us).tolist(), runs.device.tolist()
    copies = {transfer.tensor: transfer.duration_us for transfer in runs.transfers if not transfer.remote}
    latest: Dict[str, int] = {}  # In a loop, an input comes from its producer's most recent execution.
    lengths: List[float] = []
    previous: List[int] = []
    for index, op_id in enumerate(runs.op.tolist()):
        op, longest, through = runs.ops[op_id], 0.0, -1
        for tensor in op.inputs:
            producer = latest.get(tensor)
            if producer is None:
                tensor = names.split_tensor(tensor)[0]
                tensor = tensor if tensor in latest else names.before_partitioning(tensor)
                producer = latest.get(tensor)
            if producer is not None:
                length = lengths[producer] + (copies.get(tensor, 0) if devices[producer] != devices[index] else 0)
                if length >= longest:
                    longest, through = length, producer
        lengths.append(longest + costs[index])
        previous.append(through)
        latest[op.name] = index
    if not lengths:
        return CriticalPath(0, [])
    path = [max(range(len(lengths)), key=lengths.__getitem__)]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return CriticalPath(lengths[path[0]], path[::-1])
