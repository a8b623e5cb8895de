"""Writes traces in Chrome's trace format, for Perfetto and chrome://tracing."""

import dataclasses
import json
from array import array
from json.encoder import encode_basestring_ascii as quote  # type: ignore[attr-defined]
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

import numpy as np

from steptrace.model import names
from steptrace.model.names import RowKind
from steptrace.model.trace import Trace

ROW_SUFFIX = " Compute"  # As TensorFlow's timeline names its rows; other tools look for it.
_PYTHON_LABEL = names.PYTHON_ROW + ROW_SUFFIX
_BATCH = 2000
_MOST_LANES = 1000  # Of one row. Beyond them events overlap, so that finding a lane stays cheap.


def chunks(traces: Sequence[Trace], dataflow: bool = True, memory: bool = False) -> Iterator[str]:
    """The file's text, a piece at a time. Several traces share one timeline, each task on rows of its own."""
    info = [{**dataclasses.asdict(trace.info), "source": ""} for trace in traces]
    yield '{"otherData":%s,\n"traceEvents":[\n' % json.dumps({"steptrace": info})
    batch: List[str] = []
    separator = ""
    for line in _Events(merged=len(traces) > 1).lines(traces, dataflow, memory):
        batch.append(line)
        if len(batch) == _BATCH:
            yield separator + ",\n".join(batch)
            batch, separator = [], ",\n"
    yield (separator if batch else "") + ",\n".join(batch) + "\n]}\n"


class _Events:
    def __init__(self, merged: bool) -> None:
        self._merged = merged
        self._pids: Dict[Tuple[str, str], int] = {}
        self._flows = 0
        self._tids: Dict[Tuple[int, str], int] = {}

    def lines(self, traces: Sequence[Trace], dataflow: bool, memory: bool) -> Iterator[str]:
        for number, trace in enumerate(traces):
            task = trace.info.task if self._merged else ""
            rows = ["Allocators", *(row + ROW_SUFFIX for row in trace.rows.values)]
            new_rows = [row for row in rows if (task, row) not in self._pids]
            new_rows.sort(key=lambda row: row != _PYTHON_LABEL)
            for row in new_rows:
                self._pids[task, row] = len(self._pids)
            pids = [self._pids[task, row] for row in rows[1:]]
            tids: Dict[Tuple[int, int], int] = {}
            # Threads are named first: many scripts take the last name that they see for a pid to be its row's.
            yield from self._name_threads(trace, pids, tids)
            for row in new_rows:
                label = {"name": f"[{task}] {row}" if task else row}
                yield json.dumps({"name": "process_name", "ph": "M", "pid": self._pids[task, row], "args": label})
                if row == _PYTHON_LABEL:  # Above the ops.
                    above = {**label, "sort_index": -1}
                    yield json.dumps(
                        {"name": "process_sort_index", "ph": "M", "pid": self._pids[task, row], "args": above}
                    )
            tag = ',"trace":%d' % number if self._merged else ""
            yield from self._ops(trace, pids, tids, tag, dataflow)
            if memory:
                yield from _counters(trace, self._pids[task, "Allocators"], tag)

    def _name_threads(self, trace: Trace, pids: List[int], tids: Dict[Tuple[int, int], int]) -> Iterator[str]:
        """Gives each thread of each row a lane in `tids`, beyond those that other events use."""
        for row, thread in sorted(set(zip(trace.row_ids, trace.thread_ids))) if any(trace.thread_ids) else ():
            pid, name = key = pids[row], trace.threads.values[thread]
            if thread and key not in self._tids:
                self._tids[key] = _MOST_LANES + 1 + len(self._tids)
                yield json.dumps(
                    {"name": "thread_name", "ph": "M", "pid": pid, "tid": self._tids[key], "args": {"name": name}}
                )
            tids[row, thread] = self._tids.get(key, 0)

    def _ops(
        self, trace: Trace, pids: List[int], tids: Dict[Tuple[int, int], int], tag: str, dataflow: bool
    ) -> Iterator[str]:
        """This loop is most of the cost of a timeline, so it calls nothing that it can do in line."""
        starts, durations, ops = _numbers(trace.starts), _numbers(trace.durations), trace.ops.values
        events = sorted(zip(starts, range(len(trace)), durations, trace.row_ids, trace.op_ids, trace.thread_ids))
        arrows = [dataflow and names.row_kind(row) == RowKind.EXECUTOR for row in trace.rows.values]
        categories = ["Python" if row == names.PYTHON_ROW else "Op" for row in trace.rows.values]
        lane_ends: List[List[float]] = [[] for _ in pids]
        produced: Dict[str, Tuple[str, float]] = {}
        for start, _, duration, row, op_id, thread in events:
            if thread:  # A thread's events share a lane, where viewers nest them.
                lane = tids[row, thread]
            else:
                ends, lane = lane_ends[row], 0
                for end in ends:
                    if end <= start:
                        ends[lane] = start + duration
                        break
                    lane += 1
                else:
                    lane = min(lane, _MOST_LANES)
                    ends[lane:] = [start + duration]
            name, op_type, inputs, detail = ops[op_id]
            place, op_type, more = f'"pid":{pids[row]},"tid":{lane}', quote(op_type), ""
            for number, tensor in enumerate(inputs):
                quoted = quote(tensor)
                more += f',"input{number}":{quoted}'
                source = arrows[row] and (produced.get(tensor) or _producer(produced, tensor))
                if source and source[0] != place:
                    self._flows += 1
                    flow = f'"cat":"DataFlow","name":{quoted},"id":{self._flows}'
                    yield f'{{"ph":"s",{flow},{source[0]},"ts":{source[1]}}},\n{{"ph":"t",{flow},{place},"ts":{start}}}'
            if detail:
                more += f',"detail":{quote(detail)}'
            yield (
                f'{{"ph":"X","cat":"{categories[row]}","name":{op_type},{place},"ts":{start},"dur":{duration},'
                f'"args":{{"name":{quote(name)},"op":{op_type}{more}}}{tag}}}'
            )
            if arrows[row]:
                # An arrow must leave from inside the producer's slice, or viewers drop it.
                produced[name] = (place, start + duration - 1 if duration > 1 else start)


def _producer(produced: Dict[str, Tuple[str, float]], tensor: str) -> Optional[Tuple[str, float]]:
    node = tensor[1:] if tensor[:1] == "^" else tensor.partition(":")[0]
    return produced.get(node) or produced.get(names.before_partitioning(node))


def _numbers(values: "array[float]") -> Sequence[float]:
    """As ints where all are whole, which print shorter and faster."""
    exact = np.frombuffer(values, dtype=float) if values else np.zeros(0)
    whole = exact.astype(np.int64)
    return list((whole if (whole == exact).all() else exact).tolist())


def _counters(trace: Trace, pid: int, tag: str) -> Iterator[str]:
    records = trace.allocations
    allocators = [quote(name) for name in records.allocators.values]
    in_use = [0] * len(allocators)
    for time, _, allocator, size in sorted(
        zip(_numbers(records.times), range(len(records)), records.allocator_ids, records.sizes)
    ):
        in_use[allocator] += size
        name = allocators[allocator]
        level = f'"args":{{{name}:{in_use[allocator]}}}'
        yield f'{{"ph":"C","cat":"Memory","name":{name},"pid":{pid},"tid":0,"ts":{time},{level}{tag}}}'
