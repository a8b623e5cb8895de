"""Reduces a trace's repeated events to one record per execution of an op, plus its transfers."""

import bisect
import collections
import functools
import re
from array import array
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, Tuple, Union

import numpy as np
from numpy import ndarray as Column

from steptrace.model import names
from steptrace.model.names import OpKind, RowKind
from steptrace.model.op_table import OpTable
from steptrace.model.trace import Op, Trace, Usage

_ActivityKey = Tuple[int, str, float, float]  # The GPU, node, start and duration.
KINDS = (OpKind.COMPUTE, OpKind.INPUT, OpKind.TRANSFER, OpKind.CALL)
COMPUTE, INPUT, TRANSFER, CALL = range(4)

_REMOTE = re.compile(r"\[([\d.]+)(M?B)\] (?:\[.*?\] )?(\S+) from (\S+) to (\S+)")
_COPY_BYTES = re.compile(r"(\d+) bytes|size:(\d+)")
_DIRECTION = re.compile(r"memcpy([HDP])(?:to|2)([HDP])", re.IGNORECASE)
_EDGE = re.compile(r"^edge_\d+_")


class Transfer(NamedTuple):
    tensor: str
    source: str  # "" where the trace does not say.
    destination: str
    bytes: Optional[int]
    start_us: float
    duration_us: float
    remote: bool  # Between tasks. The duration then includes waiting for the sender.


class _GpuEvent(NamedTuple):
    """A kernel or copy on a GPU."""

    node: str
    start_us: float
    duration_us: float
    op: Op
    row: str


def column(values: "Union[array[int], array[float]]") -> Column:
    """A numpy copy of one of a trace's arrays."""
    return np.array(memoryview(values))


class Executions:
    """Columns with one entry per execution, in order of start.

    `host_us` is the executor's time, which on a GPU is mostly the launch. `cost_us` is kernel time for op types that
    launched kernels on that device type, else host time, so a type's total never mixes the two.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.ops = OpTable.of(trace.ops.values)
        self.devices: List[str] = []
        self._device_ids: Dict[Tuple[str, str, int], int] = {}
        self._take_executor_events()
        kernels, copies = _gpu_activity(trace)
        self.has_kernels = bool(kernels)
        self._gpus = self._match_gpus(kernels, copies)
        kernels = self._name_collective_kernels(kernels)
        self._attach(kernels)
        self.kind = _kinds(self.ops)[self.op]
        self._choose_costs()
        self._count_opaque_calls_as_compute()
        self.transfers = self._remote_transfers() + [self._local_transfer(copy) for copy in copies]

    def __len__(self) -> int:
        return len(self.op)

    def usage(self, execution: int) -> Usage:
        event = self.event[execution]
        return self.trace.usages.values[self.trace.usage_ids[event] if event >= 0 else 0]

    def span(self) -> Tuple[float, float]:
        """The first start and the last end."""
        starts = [self.start.min()] if len(self) else []
        ends = [self.end.max()] if len(self) else []
        starts += [self.kernel_start.min()] if self.has_kernels else []
        starts += [transfer.start_us for transfer in self.transfers]
        ends += [transfer.start_us + transfer.duration_us for transfer in self.transfers]
        return float(min(starts, default=0)), float(max(ends, default=0))

    def window(self) -> Tuple[float, float]:
        """When the step began and ended. A host may launch a step's kernels while its GPU runs the step before."""
        given = self.trace.info.window_us
        return (given[0], given[-1]) if given else self.span()

    def by_run(self) -> List[Column]:
        """For each run of the step, in order, which executions are its own."""
        later_starts = [run.start_us for run in self.trace.info.runs[1:]]
        number = np.searchsorted(later_starts, self.start, "right") if later_starts else np.zeros(len(self), dtype=int)
        return [number == each for each in range(len(later_starts) + 1)]

    def between_runs_us(self) -> float:
        """The time from one run's last op to the next run's first, where several train ops take turns."""
        own = [chosen for chosen in self.by_run() if chosen.any()] if self.trace.info.runs else []
        return float(sum(max(self.start[b].min() - self.end[a].max(), 0) for a, b in zip(own, own[1:])))

    def edges(self) -> Tuple[Column, Column, Column]:
        """The user, producer and slot of each input, by user. In a loop, the producer is its op's latest execution."""
        bounds, tensors = self.ops.inputs
        firsts, counts, name_ids = bounds[self.op], np.diff(bounds)[self.op], self.ops.name_ids[self.op]
        users = np.repeat(np.arange(len(self)), counts)
        tensors = tensors[np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(len(users))]
        nodes, slots = self.sources_of_names()
        by_name, wanted = np.argsort(name_ids, kind="stable"), nodes[tensors]
        keys = name_ids[by_name].astype(np.int64) * len(self) + by_name
        before = np.searchsorted(keys, wanted * len(self) + users) - 1
        found = (before >= 0) & (name_ids[by_name[before]] == wanted)
        return users[found], by_name[before[found]], slots[tensors[found]]

    def sources_of_names(self) -> Tuple[Column, Column]:
        """For each of `ops.names`, the number of the name of the op that it is or comes from, or -1; and the slot."""
        known, texts, ran = self.ops.names.numbers, self.ops.names.values, self.ops.name_ids[self.op]
        nodes, slots = np.full(len(texts) + 1, -1), np.zeros(len(texts), dtype=np.int32)
        nodes[ran] = ran
        has_run, is_input = nodes >= 0, np.zeros(len(nodes), dtype=bool)
        is_input[self.ops.inputs[1]] = True
        for tensor in np.flatnonzero(is_input & ~has_run).tolist():
            node, slots[tensor] = names.split_tensor(texts[tensor])
            number = known.get(node, -1)
            number = number if has_run[number] else known.get(names.before_partitioning(node), -1)
            nodes[tensor] = number if has_run[number] else -1
        return nodes[:-1], slots

    def dependencies(self) -> List[List[Tuple[int, int]]]:
        """For each execution, the execution and slot behind each input."""
        inputs: List[List[Tuple[int, int]]] = [[] for _ in range(len(self))]
        for user, producer, slot in zip(*(each.tolist() for each in self.edges())):
            inputs[user].append((producer, slot))
        return inputs

    def of_type(self, question: Callable[[str], bool]) -> Column:
        """The answer for each execution's op type."""
        return self.ops.by_type(question)[self.op]

    def named(self, op_names: Iterable[str]) -> List[int]:
        """The executions of the ops with these names."""
        return list(np.flatnonzero(self.ops.named(op_names)[self.op]).tolist())

    def on_gpu(self) -> Column:
        return np.array([names.parse_device(name).type == "GPU" for name in self.devices], dtype=bool)[self.device]

    def _device_id(self, name: str) -> int:
        device = names.parse_device(name)
        key = (device.task_name, device.type or name, device.number)
        if key not in self._device_ids:
            self._device_ids[key] = len(self.devices)
            self.devices.append(f"/device:GPU:{device.number}" if names.row_kind(name) in names.GPU_ROWS else name)
        return self._device_ids[key]

    def _take_executor_events(self) -> None:
        trace = self.trace
        kinds = [names.row_kind(row) for row in trace.rows.values]
        wanted = RowKind.EXECUTOR if RowKind.EXECUTOR in kinds else RowKind.HOST
        row_devices = [self._device_id(row) if kind == wanted else -1 for row, kind in zip(trace.rows.values, kinds)]
        devices = np.array(row_devices, dtype=np.int32)[column(trace.row_ids)]
        ops, starts = column(trace.op_ids), column(trace.starts)
        keep = devices >= 0
        if wanted == RowKind.HOST:
            # With no executor rows, the host row's "name:Type" events are the only record.
            keep &= self.ops.by_type(lambda op_type: op_type.isidentifier() and op_type != "unknown")[ops]
            self.ops = OpTable.of([op._replace(name=op.name.partition(":")[0]) for op in self.ops])
        events = np.flatnonzero(keep)
        self.event = events[np.argsort(starts[events], kind="stable")]
        self.op, self.device = ops[self.event], devices[self.event]
        self.start, self.host_us = starts[self.event], column(trace.durations)[self.event]

    def _match_gpus(self, kernels: List[_GpuEvent], copies: List[_GpuEvent]) -> Dict[int, int]:
        """The device behind each CUDA ordinal. Streams are named by those, which `visible_device_list` renumbers."""
        if not (kernels or copies):
            return {}
        on_gpu = self.on_gpu()
        launches = [each for each in self.named({kernel.node for kernel in kernels}) if on_gpu[each]]
        launched_on = {self.ops[self.op[each]].name: int(self.device[each]) for each in launches}
        votes = collections.Counter((_ordinal(k.row), launched_on[k.node]) for k in kernels if k.node in launched_on)
        matched: Dict[int, int] = {}
        for (ordinal, device), _ in votes.most_common():
            if ordinal not in matched and device not in matched.values():
                matched[ordinal] = device
        ordinals = {_ordinal(each.row) for each in (*kernels, *copies)} - set(matched)
        gpus = {n for n, name in enumerate(self.devices) if names.parse_device(name).type == "GPU"}
        gpus -= set(matched.values())
        return {**matched, ordinals.pop(): gpus.pop()} if len(ordinals) == len(gpus) == 1 else matched

    def _gpu_of(self, row: str) -> int:
        return self._gpus[_ordinal(row)] if _ordinal(row) in self._gpus else self._device_id(row)

    def _name_collective_kernels(self, kernels: List[_GpuEvent]) -> List[_GpuEvent]:
        """NCCL launches from a thread of its own, so its kernels name no op. Each is the oldest open collective's."""
        if not any(map(_is_nccl, kernels)):
            return kernels
        collectives = np.flatnonzero(self.of_type(names.is_collective))
        starts, unserved = self.start[collectives], np.ones(len(collectives), dtype=bool)
        ends, named = starts + self.host_us[collectives], []
        for kernel in kernels:
            if _is_nccl(kernel):
                here = (self.device[collectives] == self._gpu_of(kernel.row)) & (starts <= kernel.start_us)
                is_open = here & (ends >= kernel.start_us)
                choices = [*np.flatnonzero(is_open & unserved)[:1], *np.flatnonzero(is_open)[:1]]
                choices += [*np.flatnonzero(here & unserved)[:1]]  # An op may return before its kernel starts.
                op = self.ops[self.op[collectives[choices[0]]]] if choices else Op(kernel.node, "NcclKernel")
                unserved[choices[:1]] = False
                kernel = kernel._replace(node=op.name, op=op)
            named.append(kernel)
        return named

    def _attach(self, kernels: List[_GpuEvent]) -> None:
        """Gives each kernel to the execution that launched it, inventing one where no launch was recorded."""
        launched = {kernel.node for kernel in kernels}
        launches: Dict[str, List[int]] = collections.defaultdict(list)
        for execution in self.named(launched) if kernels else ():
            launches[self.ops[self.op[execution]].name].append(execution)
        starts = {node: self.start[executions].tolist() for node, executions in launches.items()}
        invented: Dict[Tuple[str, int], int] = {}
        extra: List[Tuple[Op, int, float]] = []
        owners, gpus = (
            [],
            {
                row: self._gpu_of(row)
                for row in dict.fromkeys(kernel.row for kernel in kernels if kernel.node not in starts)
            },
        )
        latest: Dict[str, str] = {}  # The op of each stream's last kernel.
        for kernel in kernels:
            if kernel.node in starts:
                owner = launches[kernel.node][max(bisect.bisect_right(starts[kernel.node], kernel.start_us) - 1, 0)]
                if names.parse_device(self.devices[self.device[owner]]).type != "GPU":
                    self.device[owner] = self._gpu_of(kernel.row)  # Merged files can mislabel a row.
            else:
                key = (kernel.node, gpus[kernel.row])
                if key not in invented or latest.get(kernel.row, kernel.node) != kernel.node:
                    invented[key] = len(self) + len(extra)
                    extra.append((Op(kernel.node, kernel.op.type), key[1], kernel.start_us))
                owner = invented[key]
            owners.append(owner)
            latest[kernel.row] = kernel.node
        self.kernel_names = [kernel.op.detail for kernel in kernels]
        self.kernel_owner = np.array(owners, dtype=np.int64)
        if extra:
            self._insert(extra)
        self.kernel_start = np.array([kernel.start_us for kernel in kernels], dtype=float)
        durations = np.array([kernel.duration_us for kernel in kernels], dtype=float)
        self.kernel_end = self.kernel_start + durations
        self.kernel_us = np.bincount(self.kernel_owner, durations, len(self)) if kernels else np.zeros(len(self))
        self.launched = np.zeros(len(self), dtype=bool)
        self.launched[self.kernel_owner] = True
        self.end = self.start + self.host_us
        np.maximum.at(self.end, self.kernel_owner, self.kernel_end)

    def _insert(self, extra: List[Tuple[Op, int, float]]) -> None:
        invented, devices, starts = zip(*extra)
        ops = np.arange(len(extra)) + len(self.ops)
        self.ops.extend(invented)
        order = np.argsort(np.append(self.start, starts), kind="stable")
        self.event = np.append(self.event, [-1] * len(extra))[order]
        self.op, self.device = np.append(self.op, ops)[order], np.append(self.device, devices)[order]
        self.start = np.append(self.start, starts)[order]
        self.host_us = np.append(self.host_us, [0.0] * len(extra))[order]
        self.kernel_owner = np.argsort(order)[self.kernel_owner]

    def _choose_costs(self) -> None:
        self.by_kernel_time = self.launched
        if self.has_kernels:
            types = self.ops.type_ids[self.op]
            self.by_kernel_time = np.isin(types, types[self.launched]) & self.on_gpu()
        self.cost_us = np.where(self.by_kernel_time, self.kernel_us, self.host_us)

    def _count_opaque_calls_as_compute(self) -> None:
        """A call that has kernels, or whose body left no events, is a compiled function and itself the work."""
        calls = np.flatnonzero(self.kind == CALL)
        bodies = self.start[self.kind != CALL]
        inside = np.searchsorted(bodies, self.end[calls], "left") - np.searchsorted(bodies, self.start[calls], "right")
        self.kind[calls[(inside <= 0) | self.launched[calls]]] = COMPUTE

    def _remote_transfers(self) -> List[Transfer]:
        transfers = []
        for execution in np.flatnonzero(self.of_type("RecvTensor".__eq__)).tolist():
            op = self.ops[self.op[execution]]
            times = float(self.start[execution]), float(self.host_us[execution])
            label = _REMOTE.match(op.detail)
            if label:
                size = round(float(label[1]) * (1 << 20 if label[2] == "MB" else 1))
                transfers.append(Transfer(_EDGE.sub("", label[3]), label[4], label[5], size, *times, True))
            else:
                transfers.append(Transfer("unknown", "", self.devices[self.device[execution]], None, *times, True))
        return transfers

    def _local_transfer(self, copy: _GpuEvent) -> Transfer:
        gpu = self.devices[self._gpu_of(copy.row)]
        host = next((name for name in self.devices if names.parse_device(name).type == "CPU"), "/device:CPU:0")
        direction = _DIRECTION.search(f"{copy.op.name} {copy.op.type} {copy.op.detail}")
        ends = {"HD": (host, gpu), "DH": (gpu, host)}.get((direction[1] + direction[2]).upper() if direction else "")
        size = _COPY_BYTES.search(copy.op.detail)
        source, destination = ends or (gpu if direction else "", "")
        byte_count = int(size[1] or size[2]) if size else None
        return Transfer(
            _EDGE.sub("", copy.node), source, destination, byte_count, copy.start_us, copy.duration_us, False
        )


def _ordinal(row: str) -> int:
    return names.parse_device(row).number


def _is_nccl(kernel: _GpuEvent) -> bool:
    is_unnamed = kernel.op.type == "unknown" or kernel.node == "unknown"
    return is_unnamed and "nccl" in f"{kernel.node} {kernel.op.detail}".lower()


def _is_ops_own(copy: _GpuEvent) -> bool:
    """A copy within one GPU, unless it carries a tensor to another device."""
    direction = _DIRECTION.search(f"{copy.op.name} {copy.op.type} {copy.op.detail}")
    is_sent = "edge_" in f"{copy.node} {copy.op.detail}" or names.op_kind(copy.op.type) == OpKind.TRANSFER
    return bool(direction and (direction[1] + direction[2]).upper() == "DD" and not is_sent)


def _kinds(ops: OpTable) -> Column:
    kinds = ops.by_type(lambda op_type: KINDS.index(names.op_kind(op_type))).astype(np.int8)
    waits = np.flatnonzero(kinds == INPUT).tolist()
    kinds[[op for op in waits if "sync_token_q" in ops[op].name]] = TRANSFER  # SyncReplicasOptimizer's barrier.
    return kinds


def _gpu_activity(trace: Trace) -> Tuple[List[_GpuEvent], List[_GpuEvent]]:
    """Kernels and copies, each once, whichever rows repeat them."""
    rows, row_ids = trace.rows.values, column(trace.row_ids)
    kinds, gpus = list(map(names.row_kind, rows)), list(map(_ordinal, rows))
    events = np.flatnonzero(np.isin(row_ids, [index for index, kind in enumerate(kinds) if kind in names.GPU_ROWS]))
    columns = row_ids, column(trace.op_ids), column(trace.starts), column(trace.durations)
    used = {op_id: trace.ops.values[op_id] for op_id in np.unique(columns[1][events]).tolist()}
    nodes = {op_id: op.name.partition(":")[0] or "unknown" for op_id, op in used.items()}
    sightings: Dict[_ActivityKey, List[Tuple[int, Op]]] = collections.defaultdict(list)
    for row, op_id, start, duration in zip(*(each[events].tolist() for each in columns)):
        sightings[gpus[row], nodes[op_id], start, duration].append((row, used[op_id]))
    found: Tuple[List[_GpuEvent], List[_GpuEvent]] = ([], [])
    for (_, node, start, duration), seen in sorted(sightings.items(), key=lambda item: item[0][2]):
        (row, op), repeats = seen[0], 1
        is_copy, seen_on = _says_copy(op), [kinds[row]]
        for other_row, other in seen[1:]:
            seen_on.append(kinds[other_row])
            if _says_copy(other) or op.type == "unknown" != other.type:
                row, op, is_copy = other_row, other, is_copy or _says_copy(other)
            repeats = max(repeats, sum(each == other_row for each, _ in seen))
        is_copy = is_copy or bool(_EDGE.match(node))
        is_copy = is_copy or (RowKind.MEMCPY in seen_on and RowKind.ALL_STREAMS not in seen_on)
        activity = _GpuEvent(node, start, duration, op, rows[row])
        found[is_copy and not _is_ops_own(activity)].extend([activity] * repeats)
    return found


@functools.lru_cache(1 << 14)
def _says_copy(op: Op) -> bool:
    return bool(_DIRECTION.search(f"{op.name} {op.type} {op.detail}"))
