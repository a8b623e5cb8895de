"""Which tensors moved between devices?"""

import collections
from dataclasses import dataclass
from typing import Dict, List, Optional, Set, Tuple

import numpy as np

from steptrace.model import names
from steptrace.model.executions import TRANSFER, Executions, Transfer


@dataclass
class Traffic:
    tensor: str
    source: str
    destination: str
    count: int
    bytes: Optional[int]
    total_us: float  # Between tasks, this includes waiting for the sender.


def sized(runs: Executions) -> List[Transfer]:
    """The transfers, with the producer's exact output size where a label gives a rounded one or none."""
    wanted = {names.before_partitioning(transfer.tensor) for transfer in runs.transfers}
    sizes: Dict[str, int] = {}
    for index in runs.named(wanted) if wanted else ():
        if len(runs.usage(index).outputs) == 1:
            sizes[runs.ops[runs.op[index]].name] = runs.usage(index).outputs[0].bytes
    found = []
    for transfer in runs.transfers:
        tensor = names.before_partitioning(transfer.tensor)
        exact = sizes.get(tensor)
        rounded = transfer.bytes is None or (
            exact and transfer.bytes > 100_000 and abs(exact - transfer.bytes) < 60_000
        )
        found.append(transfer._replace(tensor=tensor, bytes=exact if exact and rounded else transfer.bytes))
    return _with_destinations(runs, found) + _unlogged(runs, found)


def _with_destinations(runs: Executions, copies: List[Transfer]) -> List[Transfer]:
    """Only its sender records a copy between GPUs. It went to the other GPU that uses its tensor, if one does."""
    if all(copy.destination or not copy.source for copy in copies):
        return copies
    users, producers, _ = runs.edges()
    crosses = (runs.device[users] != runs.device[producers]) & runs.on_gpu()[users]
    takers: Dict[str, Set[str]] = collections.defaultdict(set)
    for user, producer in zip(users[crosses].tolist(), producers[crosses].tolist()):
        takers[runs.ops[runs.op[producer]].name].add(runs.devices[runs.device[user]])
    others = [set() if copy.destination else takers[copy.tensor] - {copy.source} for copy in copies]
    return [copy._replace(destination=min(to)) if len(to) == 1 else copy for copy, to in zip(copies, others)]


def _unlogged(runs: Executions, logged: List[Transfer]) -> List[Transfer]:
    """Tensors that crossed between tasks with no record of it, which is why they have no duration.

    TensorFlow turns a worker's log of transfers on with a message of its own, and does not wait for it. So the first
    transfers of a step may be under way before then.
    """
    tasks = [names.parse_device(name).task_name for name in runs.devices]
    if len(set(tasks) - {""}) < 2:
        return []
    seen = {(transfer.tensor, names.parse_device(transfer.destination).task_name) for transfer in logged}
    task_of, found = np.array(tasks)[runs.device], []
    users, producers, slots = runs.edges()
    crosses = (task_of[users] != task_of[producers]) & (slots >= 0) & (runs.kind[users] != TRANSFER)
    for user, producer in zip(users[crosses].tolist(), producers[crosses].tolist()):
        name, outputs = runs.ops[runs.op[producer]].name, runs.usage(producer).outputs
        if (name, task_of[user]) not in seen and len(outputs) == 1:
            seen.add((name, task_of[user]))
            ends = runs.devices[runs.device[producer]], runs.devices[runs.device[user]]
            found.append(Transfer(name, *ends, outputs[0].bytes, float(runs.end[producer]), 0, True))
    return found


def by_tensor(runs: Executions) -> List[Traffic]:
    """Slowest first."""
    found: Dict[Tuple[str, str, str], Traffic] = {}
    for transfer in sized(runs):
        key = (transfer.tensor, transfer.source, transfer.destination)
        traffic = found.setdefault(key, Traffic(*key, 0, 0, 0))
        traffic.count += 1
        traffic.total_us += transfer.duration_us
        traffic.bytes = None if transfer.bytes is None or traffic.bytes is None else traffic.bytes + transfer.bytes
    return sorted(found.values(), key=lambda traffic: -traffic.total_us)
