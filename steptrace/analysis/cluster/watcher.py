"""Which task holds a cluster back, and what crosses its network?"""

import collections
import statistics
from dataclasses import dataclass, field
from typing import Dict, List, Optional, Tuple

import numpy as np

from steptrace.analysis.cluster import absences, workers
from steptrace.analysis.cluster.absences import Absence
from steptrace.analysis.cluster.clock_offsets import ClockPairs
from steptrace.analysis.cluster.stretches import Stretch, StretchFinder
from steptrace.analysis.cluster.workers import TracedTimes, Worker
from steptrace.analysis.job.account import Accountant
from steptrace.analysis.step import breakdown, transfers
from steptrace.analysis.step.breakdown import Intervals
from steptrace.model import executions, names
from steptrace.model.executions import Column, Executions, Transfer
from steptrace.model.recording import Recording

IMBALANCE_FACTOR = 1.5


@dataclass
class Flow:
    """Bytes for each traced step of the workers involved."""

    name: str
    bytes: float


@dataclass
class Server:
    task: str
    bytes: float
    busy_us: float


@dataclass
class ClusterSummary:
    workers: List[Worker]
    stragglers: List[str]
    links: List[Flow]
    variables: List[Flow]
    parameter_servers: List[Server]
    imbalance: Optional[float]  # The busiest parameter server's traffic over the mean.
    clock_offsets_us: Dict[str, float]
    stretches: List[Stretch] = field(default_factory=list)
    absences: List[Absence] = field(default_factory=list)


class ClusterWatcher:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._clocks = ClockPairs()
        self._steps: Dict[str, int] = collections.Counter()
        self._links: Dict[Tuple[str, str, str], float] = collections.defaultdict(float)  # Tracing task, from, to.
        self._variables: Dict[str, float] = collections.defaultdict(float)
        self._busy: Dict[str, float] = collections.defaultdict(float)
        self._times: Dict[str, List[TracedTimes]] = collections.defaultdict(list)

    def add(self, runs: Executions, on_one_clock: Executions) -> None:
        info = runs.trace.info
        remote = [transfer for transfer in transfers.sized(runs) if transfer.remote and transfer.source]
        if not info.timed or not (remote or info.task):
            return
        self._clocks.add(runs)
        self._steps[info.task] += 1
        owners = _variables_by_tensor(runs)
        for transfer in remote:
            source, destination = _ends(transfer)
            self._links[info.task, source, destination] += transfer.bytes or 0
            if transfer.tensor in owners:
                self._variables[owners[transfer.tensor]] += transfer.bytes or 0
        for use in breakdown.device_use(runs):
            self._busy[names.parse_device(use.name).task_name] += use.busy_us
        mine = _on_task(runs, info.task, "")
        own = breakdown.covered(*_own_work(runs, mine))
        start, end = (float(runs.start[mine].min()), float(runs.end[mine].max())) if mine.any() else (0, 0)
        # A traced run also fetches each task's logs, which is no part of the step.
        run_us = min(filter(None, (info.run_us, info.untraced_us)), default=0)
        wall = end - start if info.first_run else max(end - start, run_us)
        self._times[info.task].append(TracedTimes(info, start, own, wall or 1, _held_by_servers(on_one_clock)))

    def result(self, accountants: Dict[str, Accountant]) -> Optional[ClusterSummary]:
        recording, offsets = self._recording, self._clocks.offsets()
        tracks = workers.tracks_of(recording, self._times, offsets)
        if not self._links and len(tracks) < 2:
            return None
        steps = max(sum(self._steps.values()), 1)
        links: Dict[str, float] = collections.defaultdict(float)
        traffic: Dict[str, float] = {task: 0.0 for task in self._busy if task.startswith("ps-")}
        for (task, source, destination), size in self._links.items():
            links[f"{source} -> {destination}"] += size / self._steps[task]
            for end in {source, destination} & set(traffic):
                traffic[end] += size / steps
        origin_us = min(starts_us(recording, offsets).values(), default=0)
        whole, stretches = workers.compare(tracks), StretchFinder(tracks, accountants, offsets).find(origin_us)
        for worker in whole:
            worker.straggler |= any(held.task == worker.task for stretch in stretches for held in stretch.hold_ups)
        uneven = len(traffic) > 1 and any(traffic.values())
        return ClusterSummary(
            whole,
            [worker.task for worker in whole if worker.straggler],
            _largest_first(links),
            _largest_first({name: size / steps for name, size in self._variables.items()}),
            [Server(task, size, self._busy[task] / steps) for task, size in sorted(traffic.items())],
            max(traffic.values()) / statistics.mean(traffic.values()) if uneven else None,
            offsets,
            stretches,
            absences.find(recording, tracks, origin_us),
        )


def starts_us(recording: Recording, offsets: Dict[str, float]) -> Dict[str, float]:
    """When each task's job began, on one clock."""
    return {task: job.started * 1e6 - offsets.get(task, 0) for task, job in recording.jobs.items()}


def _on_task(runs: Executions, *tasks: str) -> Column:
    return np.array([names.parse_device(name).task_name in tasks for name in runs.devices], dtype=bool)[runs.device]


def _own_work(runs: Executions, mine: Column) -> List[Intervals]:
    computes = breakdown.working(runs, mine & (runs.kind == executions.COMPUTE))
    return [*computes, breakdown.on_host(runs, mine & (runs.kind == executions.INPUT))]


def _held_by_servers(runs: Executions) -> Dict[str, float]:
    """For how long the worker had no work while a server computed, or nothing ran until a server did or answered."""
    tasks = np.array([names.parse_device(name).task_name for name in runs.devices])
    servers = {task for task in tasks.tolist() if task.startswith("ps-")}
    ran = np.flatnonzero(runs.kind != executions.TRANSFER)
    if not (servers and len(ran)):
        return {}
    on_server, own = _on_task(runs, *servers), _own_work(runs, ~_on_task(runs, *servers))
    gaps = (runs.start[ran][1:] - np.maximum.accumulate(runs.end[ran])[:-1]).clip(min=0)
    late = tasks[runs.device[np.where(on_server[ran[1:]], ran[1:], ran[:-1])]]
    found = {}
    for server in servers:
        computing = breakdown.working(runs, _on_task(runs, server) & (runs.kind == executions.COMPUTE))
        found[server] = (
            breakdown.covered(*own, *computing) - breakdown.covered(*own) + float(gaps[late == server].sum())
        )
    return found


def _ends(transfer: Transfer) -> Tuple[str, str]:
    return names.parse_device(transfer.source).task_name, names.parse_device(transfer.destination).task_name


def _largest_first(sizes: Dict[str, float]) -> List[Flow]:
    return [Flow(name, size) for name, size in sorted(sizes.items(), key=lambda item: -item[1]) if size]


def _variables_by_tensor(runs: Executions) -> Dict[str, str]:
    """The variable that each tensor is a value of, or a gradient for."""
    variables = {op.name for op in runs.ops if op.type in names.VARIABLE_TYPES}
    owners = {name: name for name in variables}
    for op in runs.ops:
        inputs = [names.before_partitioning(names.split_tensor(name)[0]) for name in op.inputs if name[:1] != "^"]
        variable = next((owners[name] for name in inputs[:1] if name in owners), None)
        if variable and names.OPTIMIZER_TYPES.fullmatch(op.type):
            owners.update({name: variable for name in inputs[1:] if names.GRADIENT_SCOPE.search(name)})
        elif variable and op.type in ("Identity", "ReadVariableOp", "GatherV2", "ResourceGather"):
            owners[op.name] = variable
    return owners
