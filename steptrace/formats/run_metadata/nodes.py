"""Reads step stats into a `Trace`, from the bytes of each node."""

import bisect
import functools
import itertools
from typing import Dict, Iterator, List, NamedTuple, Sequence, Tuple, cast

import numpy as np

from steptrace.formats.op_numbers import OpNumbers
from steptrace.formats.protobuf import columns
from steptrace.formats.protobuf.columns import NO_NUMBER, NO_TEXT
from steptrace.formats.protobuf.declared_messages import Declared, declare
from steptrace.formats.run_metadata import labels
from steptrace.model import names, protos
from steptrace.model.executions import Column
from steptrace.model.names import RowKind
from steptrace.model.protos import Message, MessageClass
from steptrace.model.trace import NO_USAGE, Numbering, Op, Output, Shape, Trace, Usage, extend

_BATCH = 2000
_MESSAGES: Declared = {
    "Run": {1: ("stats", "Stats")},
    "Stats": {1: ("devices", ["Device"])},
    "Device": {1: ("name", "string"), 2: ("nodes", ["bytes"]), 3: ("threads", ["Thread"])},
    "Thread": {1: ("number", "uint32"), 2: ("name", "string")},
    "Nodes": {
        1: ("names", ["string"]),
        2: ("starts", ["int64"]),
        5: ("durations", ["int64"]),
        6: ("memories", ["bytes"]),
        7: ("last_output", "bytes"),
        8: ("labels", ["string"]),
        10: ("threads", ["int64"]),
    },
    "Memories": {1: ("allocators", ["string"]), 6: ("records", "Records")},
    "Records": {1: ("times", ["int64"]), 2: ("sizes", ["int64"])},
}


class Device(NamedTuple):
    name: str
    nodes: Sequence[bytes]
    threads: Dict[int, str]


@functools.lru_cache(1)
def classes() -> Dict[str, MessageClass]:
    return declare("nodes", _MESSAGES)


def devices_of(stats: Message) -> List[Device]:
    """From a "Stats" of `classes`."""
    return [Device(each.name, each.nodes, {one.number: one.name for one in each.threads}) for each in stats.devices]


def to_trace(devices: List[Device]) -> Trace:
    trace, first = Trace(), 0
    for device in (device for device in devices if device.nodes):
        _add_device(trace, device)
        events = np.arange(first, len(trace), dtype=np.int32)
        trace.row_ids.frombytes(np.full_like(events, trace.rows.number(device.name)).tobytes())
        trace.usage_ids.frombytes(((events + 1) * (names.row_kind(device.name) == RowKind.EXECUTOR)).tobytes())
        first = len(trace)
    trace.usages = Numbering(cast(List[Usage], _UsagesOnDemand([device.nodes for device in devices])))
    return trace


def _add_device(trace: Trace, device: Device) -> None:
    kind, titles, threads = names.row_kind(device.name), [], []

    def parse(new: List[Tuple[str, str]]) -> List[Op]:
        return list(itertools.starmap(labels.parser_for(device.name), new))

    ops: OpNumbers[Tuple[str, str]] = OpNumbers(trace, parse)
    texts, numbers = [NO_TEXT], [NO_NUMBER]
    marker = classes()["Nodes"](
        names=texts, labels=texts, starts=numbers, durations=numbers, threads=numbers, memories=[b"-"]
    )
    for start in range(0, len(device.nodes), _BATCH):
        nodes = device.nodes[start : start + _BATCH]
        found = columns.merged(marker, nodes)
        node_names, node_labels = (columns.texts(each, len(nodes)) for each in (found.names, found.labels))
        if kind == RowKind.EXECUTOR:
            _add_allocations(trace, found.memories[:])
        elif kind == RowKind.HOST:
            titles += node_names
            threads += columns.numbers(found.threads, len(nodes))
        extend(trace.op_ids, ops.of(list(zip(node_names, node_labels))))
        for times, values in ((trace.starts, found.starts), (trace.durations, found.durations)):
            extend(times, columns.numbers(values, len(nodes)))
    named = labels.stage_threads(titles, threads, device.threads)
    extend(trace.thread_ids, trace.threads.numbers(named) or [0] * len(device.nodes))


def _add_allocations(trace: Trace, marked: List[bytes]) -> None:
    """For the nodes that are about to be added."""
    is_memory = np.array(list(map(len, marked))) != 1
    memories = list(itertools.compress(marked, is_memory.tolist()))
    if not memories:
        return
    marker = classes()["Memories"](allocators=[NO_TEXT], records={"times": [NO_NUMBER]})
    found = columns.merged(marker, memories)
    times, sizes = np.array(found.records.times[:], dtype=np.int64), found.records.sizes[:]
    is_record = times != NO_NUMBER
    times, memory_of = times[is_record], np.cumsum(~is_record)[is_record] - 1
    if len(sizes) != len(times):  # A 0 is left out, and records have no marker to show where.
        times, sizes, memory_of = _one_by_one(memories)
    records, allocators = trace.allocations, columns.texts(found.allocators, len(memories))
    extend(records.allocator_ids, records.allocators.numbers(map(allocators.__getitem__, memory_of.tolist())))
    records.times.frombytes(times.astype(float).tobytes())
    extend(records.sizes, sizes)
    nodes = np.cumsum(~is_memory)[is_memory] - 1 + len(trace)
    records.owners.frombytes(nodes[memory_of].astype(np.int32).tobytes())


def _one_by_one(memories: List[bytes]) -> Tuple[Column, List[int], Column]:
    used = map(protos.AllocatorMemoryUsed.FromString, memories)
    records = [(place, record) for place, memory in enumerate(used) for record in memory.allocation_records]
    times, sizes = [record.alloc_micros for _, record in records], [record.alloc_bytes for _, record in records]
    return np.array(times), sizes, np.array([place for place, _ in records], dtype=int)


class _UsagesOnDemand:
    """Few questions need any node's outputs, and none needs many."""

    def __init__(self, nodes: List[Sequence[bytes]]) -> None:
        self._nodes, self._firsts = nodes, [1, *(1 + end for end in itertools.accumulate(map(len, nodes)))]
        self._shapes: Dict[bytes, Shape] = {}
        self._usage = functools.lru_cache(maxsize=1 << 16)(self._read)

    def _read(self, index: int) -> Usage:
        device = bisect.bisect_right(self._firsts, index) - 1
        node, outputs = protos.NodeExecStats.FromString(self._nodes[device][index - self._firsts[device]]), []
        for output in node.output:
            tensor = output.tensor_description
            key = tensor.shape.SerializeToString()  # Far cheaper than walking the dimensions again.
            if key not in self._shapes:
                self._shapes[key] = protos.shape_of(tensor.shape)
            size = tensor.allocation_description.requested_bytes
            outputs.append(Output(output.slot, tensor.dtype, self._shapes[key], size))
        sizes = [(memory.total_bytes, memory.peak_bytes, memory.live_bytes) for memory in node.memory]
        return Usage(tuple(outputs), *map(sum, zip(*sizes)))

    def __getitem__(self, index: int) -> Usage:
        return self._usage(index) if index else NO_USAGE

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[Usage]:
        return map(self.__getitem__, range(len(self)))
