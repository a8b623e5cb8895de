"""Which chain of dependent ops sets the least that the step could take?"""

from dataclasses import dataclass
from typing import List

import numpy as np

from steptrace.model import executions
from steptrace.model.executions import Executions


@dataclass
class CriticalPath:
    length_us: float
    executions: List[int]  # In order.


def critical_path(runs: Executions) -> CriticalPath:
    """The longest chain by op cost, plus the copies between a GPU and another device along it."""
    waits = (runs.kind == executions.TRANSFER) | (runs.kind == executions.CALL)  # Their time is other ops' time.
    costs, devices = np.where(waits, 0, runs.cost_us).tolist(), runs.device.tolist()
    copies = {transfer.tensor: transfer.duration_us for transfer in runs.transfers if not transfer.remote}
    lengths: List[float] = []
    previous: List[int] = []
    for index, inputs in enumerate(runs.dependencies()):
        longest, through = 0.0, -1
        for producer, _ in inputs:
            length = lengths[producer]
            if copies and devices[producer] != devices[index]:
                length += copies.get(runs.ops[runs.op[producer]].name, 0)
            if length >= longest:
                longest, through = length, producer
        lengths.append(longest + costs[index])
        previous.append(through)
    if not lengths:
        return CriticalPath(0, [])
    path = [max(range(len(lengths)), key=lengths.__getitem__)]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return CriticalPath(lengths[path[0]], path[::-1])
