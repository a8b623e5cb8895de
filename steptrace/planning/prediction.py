"""How long would the step take, as it is or with something changed?"""

import dataclasses
import math
import re
import statistics
from dataclasses import dataclass, field
from typing import Dict, List, Optional, Sequence, Tuple

from steptrace.errors import InputError, unknown
from steptrace.formats.tensorflow_bridge import infer_shapes
from steptrace.model import names
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph
from steptrace.model.names import OpKind
from steptrace.model.recording import Recording, Step, without_warm_ups
from steptrace.model.trace import Trace
from steptrace.planning import replay
from steptrace.planning import workload as workloads
from steptrace.planning.hardware import Cluster, ClusterSource, Link, load_cluster
from steptrace.planning.simulator import Simulator
from steptrace.planning.workload import Task, Workload
from steptrace.text_enum import TextEnum

_MOST_TRACING_US = 10  # Per op. Whatever more a traced step took is spread over its ops in proportion.
_MOST_STEPS = 30


@dataclass
class WhatIf:
    """Changes to try. Each defaults to no change."""

    faster: Dict[str, float] = field(default_factory=dict)  # By op type, op name or name scope; `inf` makes it free.
    free_input: bool = False
    cluster: ClusterSource = None  # Other hardware: anything that `load_cluster` takes.
    link: Optional[Link] = None
    threads: Optional[int] = None  # How many ops a CPU runs at once.
    placement: Dict[str, str] = field(default_factory=dict)  # From an op name or scope to a device.
    placed_ops: Dict[str, str] = field(default_factory=dict)  # From a placed graph; ops it lacks stay put.
    edges: Sequence[Tuple[str, str]] = ()  # The second op of each pair waits for the first.


class CostOrigin(TextEnum):
    MEASURED = "measured"
    ESTIMATED = "estimated"


@dataclass
class Prediction:
    predicted_us: float
    baseline_us: Optional[float]  # With no what-if. None without a trace.
    uncalibrated_us: Optional[float]  # The baseline before the tracing overhead is taken off.
    untraced_us: Optional[float]  # The recorded time that the baseline is calibrated to.
    costs: CostOrigin
    steps: List[Optional[int]]
    peak_bytes: Dict[str, int]
    warnings: List[str]


def predict(
    recording: Recording, steps: List[Step], what_if: WhatIf, batch_size: Optional[int] = None
) -> Tuple[Prediction, Trace]:
    baseline = uncalibrated = untraced = None
    if steps:
        steps = [step for step in steps if step.info.task == steps[-1].info.task]
        steps = without_warm_ups(steps, lambda step: step.info.first_run)[-_MOST_STEPS:]
        traced = [Executions(trace) for _, trace in recording.read(steps)]
        traced = [runs for runs in traced if runs.trace.info.timed] or traced
        steps = [step for step in steps if any(runs.trace.info.step == step.info.step for runs in traced)]
        workload, cluster = replay.measured(traced), replay.cluster_of(traced[-1])
        uncalibrated, untraced = _makespan(workload, cluster), _untraced_us(recording, steps)
        measured_tasks = list(workload.tasks)
        baseline = _calibrate(workload, cluster, untraced) if untraced else uncalibrated
        if not untraced:
            workload.warnings.append(
                "No untraced step was recorded, so the ops' times still include the cost of tracing."
            )
        if what_if.cluster is not None:
            if not any(task.output_bytes for task in measured_tasks):
                raise InputError(
                    f"{recording.path}: has no shapes, so its ops cannot be costed on other hardware. Use run metadata."
                )
            meta = steps[-1].context.graph
            workload.tasks = measured_tasks
            for task in measured_tasks if len(cluster.devices) == 1 else ():
                task.device = ""  # It ran there for want of anything else.
            replay.estimate_instead(workload, traced[-1], steps[-1].metadata(), meta and Graph(meta))
    elif recording.context.graph is None:
        raise recording.nothing_traced()
    elif what_if.cluster is None:
        raise InputError(f"{recording.path}: a graph has no measured costs. Name the hardware, as in --cluster=k40x4.")
    else:
        graph = Graph(recording.context.graph)
        warnings = infer_shapes(graph, batch_size)
        workload = workloads.of_graph(graph)
        workload.warnings += warnings
    cluster = _apply(what_if, workload, cluster if what_if.cluster is None else load_cluster(what_if.cluster))
    simulator, placement = Simulator(workload, cluster), _placement(workload, cluster)
    timing = simulator.run(placement)
    peaks = simulator.peaks(placement, timing)
    full = [device.name for device, peak in zip(cluster.devices, peaks) if peak > device.memory_bytes]
    prediction = Prediction(
        timing.makespan,
        baseline,
        uncalibrated,
        untraced,
        CostOrigin.MEASURED if what_if.cluster is None else CostOrigin.ESTIMATED,
        [step.info.step for step in steps],
        {device.name: peak for device, peak in zip(cluster.devices, peaks) if peak},
        [*recording.warnings, *workload.warnings, *(f"{name} would run out of memory." for name in full)],
    )
    return prediction, simulator.trace(placement, timing)


def _untraced_us(recording: Recording, steps: List[Step]) -> Optional[float]:
    times = recording.step_times.get(steps[-1].info.task)
    usual = times.near(None) if times and not steps[-1].info.runs else None
    nearby = [step.info.untraced_us for step in steps if step.info.untraced_us]
    return usual.mean_us if usual and usual.steps >= 3 else statistics.median(nearby) if nearby else None


def _placement(workload: Workload, cluster: Cluster) -> List[int]:
    """An op whose device the cluster lacks goes to the fastest one."""
    everywhere = range(len(cluster.devices))
    chosen = {device.name: index for index, device in enumerate(cluster.devices)}
    for name in {task.device for task in workload.tasks} - set(chosen):
        chosen[name] = cluster.preferred(cluster.matching(name) or everywhere)
        if name and not cluster.matching(name):
            workload.warnings.append(f"The cluster has no {name}; its ops run on {cluster.devices[chosen[name]].name}.")
    return [chosen[task.device] for task in workload.tasks]


def _makespan(workload: Workload, cluster: Cluster) -> float:
    return Simulator(workload, cluster).run(_placement(workload, cluster)).makespan


def _calibrate(workload: Workload, cluster: Cluster, untraced_us: float) -> float:
    """Takes the tracing overhead off the ops; or, where they leave time over, gives that to the session itself."""
    working = [(task, task.measured_us or 0) for task in workload.tasks if not task.waits]
    spare = untraced_us - _makespan(workload, cluster)
    if spare >= 0:
        users = {producer for task in workload.tasks for producer, _ in task.inputs}
        ends = [(index, -1) for index in range(len(workload.tasks)) if index not in users]
        last = Task(
            "(outside the ops)", "SessionOverhead", workload.tasks[-1].device, ends, measured_us=spare, waits=True
        )
        workload.tasks.append(last)
        return _makespan(workload, cluster)
    low, high = 0.0, 2.0
    for _ in range(14):
        cut = (low + high) / 2  # Up to 1 it is the fixed cost per op; beyond, a share of what is left.
        for task, cost in working:
            task.measured_us = max(cost - min(cut, 1) * _MOST_TRACING_US, cost / 20) * min(2 - cut, 1)
        makespan = _makespan(workload, cluster)
        low, high = (cut, high) if makespan > untraced_us else (low, cut)
    return makespan


def _chosen(workload: Workload, key: str) -> List[Task]:
    """Ops of that type or name, or in that scope; a scope includes its gradients."""
    in_scope = re.compile(rf"(.*{names.GRADIENT_SCOPE.pattern})?{re.escape(key.rstrip('/'))}(_grad)?(/.*)?")
    found = [task for task in workload.tasks if task.type == key] or [
        task for task in workload.tasks if in_scope.fullmatch(task.name)
    ]
    if not found:
        raise unknown(
            "op type or scope",
            key,
            {name for task in workload.tasks for name in (task.type, task.name.partition("/")[0])},
        )
    return found


def _apply(what_if: WhatIf, workload: Workload, cluster: Cluster) -> Cluster:
    tasks = workload.tasks
    for key, factor in what_if.faster.items():
        if not factor > 0:
            raise InputError(f"{key}: a speed-up must be above 0, not {factor!r}.")
        for task in _chosen(workload, key):
            task.speedup *= factor
    for task in tasks:
        if what_if.free_input and names.op_kind(task.type) == OpKind.INPUT:
            task.speedup = math.inf
        if what_if.link:
            task.measured_transfer_us = None
    by_name = {task.name: index for index, task in enumerate(tasks)}
    for task in tasks:
        task.device = what_if.placed_ops.get(task.name) or task.device
    for key, device in what_if.placement.items():
        if not cluster.matching(device) or not names.parse_device(device).type:
            raise unknown("device", device, [each.name for each in cluster.devices])
        for task in _chosen(workload, key):
            task.device = device
    for pair in what_if.edges:
        for name in pair:
            if name not in by_name:
                raise unknown("op", name, by_name)
        tasks[by_name[pair[1]]].inputs.append((by_name[pair[0]], -1))
    devices = [
        dataclasses.replace(d, threads=what_if.threads) if what_if.threads and d.type == "CPU" else d
        for d in cluster.devices
    ]
    return dataclasses.replace(cluster, devices=devices).with_links(what_if.link, what_if.link)
