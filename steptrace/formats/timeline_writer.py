"""Writes traces in Chrome's trace format, for Perfetto and chrome://tracing."""

import dataclasses
import heapq
import json
from json.encoder import encode_basestring_ascii as quote  # type: ignore[attr-defined]
from typing import Dict, Iterator, List, Sequence, Tuple

from steptrace import names
from steptrace.trace import Op, Trace

ROW_SUFFIX = " Compute"  # As TensorFlow's timeline names its rows; other tools look for it.
_BATCH = 2000


def chunks(traces: Sequence[Trace], dataflow: bool = True, memory: bool = False) -> Iterator[str]:
    """The file's text, a piece at a time. Several traces share one timeline, each task on rows of its own."""
    facts = [{**dataclasses.asdict(trace.facts), "source": ""} for trace in traces]
    yield '{"otherData":%s,\n"traceEvents":[\n' % json.dumps({"steptrace": facts})
    batch: List[str] = []
    separator = ""
    for line in _Events(merged=len(traces) > 1).lines(traces, dataflow, memory):
        batch.append(line)
        if len(batch) == _BATCH:
            yield separator + ",\n".join(batch)
            batch, separator = [], ",\n"
    yield (separator if batch else "") + ",\n".join(batch) + "\n]}\n"


def assign_lanes(trace: Trace, order: Sequence[int]) -> List[int]:
    """For each event, the lowest lane of its row that is free at its start. `order` sorts events by start."""
    lanes = [0] * len(trace)
    busy: List[List[Tuple[float, int]]] = [[] for _ in trace.rows.values]
    free: List[List[int]] = [[] for _ in trace.rows.values]
    starts, durations, row_ids = trace.starts, trace.durations, trace.row_ids
    for event in order:
        start, running, idle = starts[event], busy[row_ids[event]], free[row_ids[event]]
        while running and running[0][0] <= start:
            heapq.heappush(idle, heapq.heappop(running)[1])
        lanes[event] = lane = heapq.heappop(idle) if idle else len(running)
        heapq.heappush(running, (start + durations[event], lane))
    return lanes


class _Events:
    def __init__(self, merged: bool) -> None:
        self._merged = merged
        self._pids: Dict[Tuple[str, str], int] = {}
        self._flows = 0

    def lines(self, traces: Sequence[Trace], dataflow: bool, memory: bool) -> Iterator[str]:
        for number, trace in enumerate(traces):
            task = trace.facts.task if self._merged else ""
            for row in ["Allocators", *(row + ROW_SUFFIX for row in trace.rows.values)]:
                if (task, row) not in self._pids:
                    self._pids[task, row] = len(self._pids)
                    label = {"name": f"[{task}] {row}" if task else row}
                    yield json.dumps({"name": "process_name", "ph": "M", "pid": self._pids[task, row], "args": label})
            pids = [self._pids[task, row + ROW_SUFFIX] for row in trace.rows.values]
            tag = ',"trace":%d' % number if self._merged else ""
            yield from self._ops(trace, pids, tag, dataflow)
            if memory:
                yield from _counters(trace, self._pids[task, "Allocators"], tag)

    def _ops(self, trace: Trace, pids: List[int], tag: str, dataflow: bool) -> Iterator[str]:
        starts, durations, ops = trace.starts, trace.durations, trace.ops.values
        order = sorted(range(len(trace)), key=starts.__getitem__)
        lanes = assign_lanes(trace, order)
        executor = [dataflow and names.row_kind(row) == names.EXECUTOR for row in trace.rows.values]
        produced: Dict[str, Tuple[int, int, float]] = {}
        for event in order:
            op, row, lane, start = ops[trace.op_ids[event]], trace.row_ids[event], lanes[event], starts[event]
            pid = pids[row]
            yield '{"ph":"X","cat":"Op","name":%s,"pid":%d,"tid":%d,"ts":%s,"dur":%s,"args":{%s}%s}' % (
                quote(op.type), pid, lane, _number(start), _number(durations[event]), _arguments(op), tag,
            )  # fmt: skip
            if not executor[row]:
                continue
            for tensor in op.inputs:
                source = produced.get(tensor)
                if source is None:
                    node = names.split_tensor(tensor)[0]
                    source = produced.get(node) or produced.get(names.before_partitioning(node))
                if source and (source[0] != pid or source[1] != lane):
                    self._flows += 1
                    flow = '"cat":"DataFlow","name":%s,"id":%d' % (quote(tensor), self._flows)
                    yield '{"ph":"s",%s,"pid":%d,"tid":%d,"ts":%s}' % (flow, source[0], source[1], _number(source[2]))
                    yield '{"ph":"t",%s,"pid":%d,"tid":%d,"ts":%s}' % (flow, pid, lane, _number(start))
            # An arrow must leave from inside the producer's slice, or viewers drop it.
            produced[op.name] = (pid, lane, max(start, start + durations[event] - 1))


def _number(value: float) -> object:
    return int(value) if value.is_integer() else value


def _arguments(op: Op) -> str:
    text = f'"name":{quote(op.name)},"op":{quote(op.type)}'
    for number, tensor in enumerate(op.inputs):
        text += f',"input{number}":{quote(tensor)}'
    return f'{text},"detail":{quote(op.detail)}' if op.detail else text


def _counters(trace: Trace, pid: int, tag: str) -> Iterator[str]:
    records = trace.allocations
    allocators = [quote(name) for name in records.allocators.values]
    in_use = [0] * len(allocators)
    for record in sorted(range(len(records)), key=records.times.__getitem__):
        allocator = records.allocator_ids[record]
        in_use[allocator] += records.sizes[record]
        yield '{"ph":"C","cat":"Memory","name":%s,"pid":%d,"tid":0,"ts":%s,"args":{%s:%d}%s}' % (
            allocators[allocator], pid, _number(records.times[record]), allocators[allocator], in_use[allocator], tag,
        )  # fmt: skip
