"""Builds a workload from traced steps."""

import collections
import dataclasses
import statistics
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from steptrace.analysis.flops import executed_shapes
from steptrace.model import executions, names
from steptrace.model.executions import Column, Executions
from steptrace.model.graph import Graph
from steptrace.model.protos import Message
from steptrace.planning.hardware import GRPC, Cluster, Device, fit_link
from steptrace.planning.workload import Task, Workload, touched_bytes


def _shares_cores(runs: Executions) -> bool:
    """Whether a CPU op may spread over all cores, so that ops which overlap slow each other."""
    return (runs.trace.info.intra_op_threads or 1) > 1


def _needs_no_thread(runs: Executions) -> Column:
    in_python = runs.of_type(lambda op_type: "PyFunc" in op_type)
    return (runs.kind != executions.COMPUTE) | (in_python & _shares_cores(runs))


def _costs(runs: Executions) -> Column:
    """Each execution's time with its device to itself: where k ops shared the cores, each is charged 1/k."""
    costs = np.where(runs.launched, np.maximum(runs.kernel_us, runs.host_us), runs.host_us)
    collective = runs.of_type(lambda op_type: not op_type.endswith(("Recv", "Send", "RecvTensor")))
    costs = np.where(runs.launched & collective & (runs.kind == executions.TRANSFER), runs.kernel_us, costs)
    costs[(runs.kind == executions.CALL) | ((runs.kind == executions.TRANSFER) & ~collective)] = 0
    sharing = ~_needs_no_thread(runs) & ~runs.on_gpu() & _shares_cores(runs)
    tasks = np.array([names.parse_device(name).task_name for name in runs.devices])[runs.device]
    for task in set(tasks[sharing].tolist()) if runs.trace.info.timed else ():
        own = sharing & (tasks == task)
        starts, ends = runs.start[own], runs.start[own] + runs.host_us[own]
        times = np.unique(np.concatenate([starts, ends]))
        running = np.searchsorted(np.sort(starts), times, "right") - np.searchsorted(np.sort(ends), times, "right")
        charged = np.concatenate([[0], np.cumsum(np.diff(times) / np.maximum(running[:-1], 1))])
        costs[own] = charged[np.searchsorted(times, ends)] - charged[np.searchsorted(times, starts)]
    return costs


def _keys(runs: Executions) -> List[Tuple[str, int]]:
    seen: Dict[str, int] = collections.Counter()
    keys = []
    for op in runs.op.tolist():
        seen[runs.ops[op].name] += 1
        keys.append((runs.ops[op].name, seen[runs.ops[op].name]))
    return keys


def measured(steps: Sequence[Executions]) -> Workload:
    """The last step's ops, each at its median cost over all the steps."""
    samples: Dict[Tuple[str, int], List[float]] = collections.defaultdict(list)
    for runs in steps:
        for key, cost in zip(_keys(runs), _costs(runs).tolist()):
            samples[key].append(cost)
    runs = steps[-1]
    copies = {transfer.tensor: transfer.duration_us for transfer in runs.transfers if not transfer.remote}
    tasks = []
    for index, (key, inputs, waits) in enumerate(
        zip(_keys(runs), runs.dependencies(), _needs_no_thread(runs).tolist())
    ):
        op = runs.ops[runs.op[index]]
        task = Task(op.name, op.type, runs.devices[runs.device[index]], inputs, waits=waits)
        task.output_bytes = {output.slot: output.bytes for output in runs.usage(index).outputs}
        task.measured_us, task.measured_transfer_us = statistics.median(samples[key]), copies.get(op.name)
        tasks.append(task)
    runs_of_step = [np.flatnonzero(chosen).tolist() for chosen in runs.by_run()]
    for earlier, later in zip(runs_of_step, runs_of_step[1:]):  # One run ends before the next begins.
        used = {producer for index in earlier for producer, _ in tasks[index].inputs}
        ends = [(index, -1) for index in earlier if index not in used]
        for index in later:
            if not any(producer >= later[0] for producer, _ in tasks[index].inputs):
                tasks[index].inputs = [*tasks[index].inputs, *ends]
    return Workload(tasks)


def estimate_instead(workload: Workload, runs: Executions, metadata: Optional[Message], graph: Optional[Graph]) -> None:
    """For other hardware: FLOPs and bytes take the place of measured times. Waits stay as measured."""
    for task, work in zip(workload.tasks, executed_shapes.work_of(runs, metadata, graph)):
        task.measured_transfer_us = None
        if not task.waits:
            task.measured_us, task.float_ops = None, work.float_ops or 0
            task.moved_bytes = touched_bytes(
                task.type, [each.bytes for each in work.inputs if each], list(task.output_bytes.values())
            )


def cluster_of(runs: Executions) -> Cluster:
    """The trace's own devices, with links fitted to its transfers."""
    info, devices = runs.trace.info, []
    for number, name in enumerate(runs.devices):
        own = (runs.device == number) & ~_needs_no_thread(runs)
        starts, ends = np.sort(runs.start[own]), np.sort(runs.start[own] + runs.host_us[own])
        overlap = int(
            (np.searchsorted(starts, starts, "right") - np.searchsorted(ends, starts, "right")).max(initial=1)
        )
        serial = names.parse_device(name).type == "GPU" or _shares_cores(runs)
        devices.append(Device(name, threads=1 if serial else info.inter_op_threads or overlap))
    return fitted(Cluster(devices), runs)


def fitted(cluster: Cluster, runs: Executions) -> Cluster:
    """Links that the trace has no sized transfer on stay as they are."""
    sent = {runs.ops[op].name: end for op, end in zip(runs.op.tolist(), runs.end.tolist())}
    remote = []
    for transfer in runs.transfers:
        if transfer.remote:  # Leave out the wait for the sender.
            end = transfer.start_us + transfer.duration_us
            remote.append(transfer._replace(duration_us=min(transfer.duration_us, end - sent.get(transfer.tensor, 0))))
    between = fit_link(remote)
    if between and all(device.type == "CPU" for device in cluster.devices):
        between = dataclasses.replace(between, core_share=GRPC.core_share)
    return cluster.with_links(fit_link([transfer for transfer in runs.transfers if not transfer.remote]), between)
