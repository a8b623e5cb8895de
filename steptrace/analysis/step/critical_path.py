"""Which chain of dependent ops sets the least that the step could take?"""

from array import array
from dataclasses import dataclass

import numpy as np

from steptrace.model import executions
from steptrace.model.executions import Column, Executions


@dataclass
class CriticalPath:
    length_us: float
    executions: Column  # In order.


NO_PATH = CriticalPath(0, np.zeros(0, dtype=np.int64))


def critical_path(runs: Executions) -> CriticalPath:
    """The longest chain by op cost, plus the copies between a GPU and another device along it."""
    waits = (runs.kind == executions.TRANSFER) | (runs.kind == executions.CALL)  # Their time is other ops' time.
    costs = np.where(waits, 0, runs.cost_us)
    if not len(costs) or not len(runs.ops.inputs[1]):  # TensorFlow 2's profiler records no op's inputs.
        return NO_PATH
    users, producers, _ = runs.edges()
    added = costs[users]
    copies = {transfer.tensor: transfer.duration_us for transfer in runs.transfers if not transfer.remote}
    for edge in np.flatnonzero(runs.device[users] != runs.device[producers]).tolist() if copies else ():
        added[edge] += copies.get(runs.ops[runs.op[producers[edge]]].name, 0)
    so_far = costs.tolist()
    for user, producer, micros in zip(users.data, producers.data, added.data):
        length = so_far[producer] + micros
        if length > so_far[user]:
            so_far[user] = length
    lengths, previous = np.array(so_far), np.full(len(costs), -1)
    decisive = lengths[producers] + added >= lengths[users]
    previous[users[decisive]] = producers[decisive]
    path, before, index = array("i"), previous.data, int(lengths.argmax())
    while index >= 0:
        path.append(index)
        index = before[index]
    return CriticalPath(so_far[path[0]], np.array(path[::-1]))
