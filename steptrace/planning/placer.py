"""Places a graph's ops on a cluster's devices."""

import collections
import time
from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple

from steptrace.errors import InputError
from steptrace.formats.tensorflow_bridge import infer_shapes
from steptrace.model import protos
from steptrace.model.graph import Graph
from steptrace.model.protos import Message
from steptrace.planning import constraints, list_scheduling
from steptrace.planning import workload as workloads
from steptrace.planning.hardware import Cluster
from steptrace.planning.list_scheduling import Problem
from steptrace.planning.search import Search, evaluate
from steptrace.planning.simulator import Simulator
from steptrace.units import size

_WRITING_SECS = 0.3


@dataclass
class Placed:
    predicted_us: float
    single_device_us: float
    single_device_fits: bool
    round_robin_us: float
    heft_us: float
    bound_us: float
    ops_per_device: Dict[str, int]  # Of the step's ops.
    peak_bytes: Dict[str, int]
    plans_tried: int
    warnings: List[str]


def place(
    meta: Message,
    cluster: Cluster,
    budget_secs: float,
    seed: int = 0,
    batch_size: Optional[int] = None,
    ignore_devices: bool = False,
    most_tries: Optional[int] = None,
) -> Tuple[Message, Placed]:
    """A placed copy of `meta`. The same seed tries the same plans in the same order; the budget decides how many."""
    deadline = time.monotonic() + budget_secs - _WRITING_SECS
    graph = Graph(protos.convert(meta, protos.MetaGraphDef))
    for node in graph.nodes.values() if ignore_devices else ():
        node.device = ""
    warnings = infer_shapes(graph, batch_size)
    workload, groups = workloads.of_graph(graph), constraints.groups(graph, cluster)
    simulator = Simulator(workload, cluster)
    numbers: Dict[int, int] = {}  # Only the groups with an op in the step are searched.
    group_of = [numbers.setdefault(groups.of_node[task.name], len(numbers)) for task in workload.tasks]
    problem = Problem(simulator, group_of, [groups.allowed[group] for group in numbers])
    methods = (list_scheduling.one_device, list_scheduling.round_robin, list_scheduling.heft, list_scheduling.by_memory)
    plans = [method(problem) for method in methods] + [
        list_scheduling.earliest_finish(problem, reserve) for reserve in (False, True)
    ]
    single, round_robin, heft, *_ = starts = [evaluate(problem, plan) for plan in plans]
    bound = simulator.lower_bound([problem.allowed[group] for group in group_of])
    _check_total_memory(problem)
    search = Search(problem, seed)
    best = search.improve(min(starts, key=lambda start: start.score), bound, deadline, most_tries)
    placement = problem.placement(best.plan)
    peaks = dict(zip(cluster.devices, simulator.peaks(placement, best.timing)))
    if best.excess_bytes:
        worst = max(peaks, key=lambda device: peaks[device] - device.memory_bytes)
        raise InputError(
            f"no placement was found that fits: the best is {size(best.excess_bytes)} over in all, and needs "
            f"{size(peaks[worst])} on {worst.name}, which has {size(worst.memory_bytes)}."
        )
    _assign(graph, groups, cluster, {group: best.plan[number] for group, number in numbers.items()})
    counts = collections.Counter(cluster.devices[device].name for device in placement)
    return graph.meta, Placed(
        best.makespan,
        single.makespan,
        not single.excess_bytes,
        round_robin.makespan,
        heft.makespan,
        bound,
        dict(sorted(counts.items())),
        {device.name: peak for device, peak in peaks.items() if peak},
        search.tried,
        warnings + workload.warnings,
    )


def _check_total_memory(problem: Problem) -> None:
    """Refuses at once what no search could fit."""
    devices = problem.simulator.cluster.devices
    stored: Dict[int, int] = collections.Counter()
    for task, group in zip(problem.simulator.tasks, problem.group_of):
        stored[group] += task.resident_bytes
        room = max(devices[device].memory_bytes for device in problem.allowed[group])
        if stored[group] > room:
            raise InputError(
                f"nothing fits: {task.name} needs {size(stored[group])}, "
                f"{size(stored[group] - room)} more than any device has."
            )
    needed, room = sum(stored.values()), sum(device.memory_bytes for device in devices)
    if needed > room:
        raise InputError(
            f"nothing fits: the variables alone need {size(needed)}, {size(needed - room)} more than the cluster has."
        )


def _assign(graph: Graph, groups: constraints.Groups, cluster: Cluster, chosen: Dict[int, int]) -> None:
    """Initializers and savers go beside an op that they feed, or else to the first device that they may have."""
    for name in reversed(graph.in_order()):
        group = groups.of_node[name]
        if group not in chosen:
            beside = (chosen.get(groups.of_node[user], -1) for user in graph.users[name])
            allowed = groups.allowed[group]
            chosen[group] = next((device for device in beside if device in allowed), allowed[0])
        graph.nodes[name].device = cluster.devices[chosen[group]].name
