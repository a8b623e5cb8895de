"""Reads a Chrome trace's events into traces."""

import collections
import functools
import itertools
import re
from array import array
from typing import Dict, FrozenSet, Iterable, List, Optional, Sequence, Tuple

import numpy as np

from steptrace.formats.files import typed_json
from steptrace.formats.files.json_text import Json, JsonObject, check_nesting
from steptrace.formats.protobuf import messages
from steptrace.formats.run_metadata import labels
from steptrace.formats.timeline.tf2_profiler import ProfilerEvents
from steptrace.formats.timeline.writer import ROW_SUFFIX
from steptrace.model.executions import column
from steptrace.model.trace import Numbering, Op, StepInfo, Trace, extend

_TASK_PREFIX = re.compile(r"\[[^\]]*\] ")
UNGROUPED = -1
_CONTAINERS: FrozenSet[type] = frozenset((dict, list))
_Track = Tuple[Json, int, Json]  # The pid, how often it was renamed, and the tid.


class TimelineCollector:
    """An `object_hook` that takes each event as it is parsed, so that the whole tree is never in memory."""

    def __init__(self) -> None:
        self.events_seen = 0
        self.trace = Trace()  # It gets its rows at the end: a row's name may follow its events.
        self._track_ids = array("i")
        self._tracks: Numbering[_Track] = Numbering()
        self._track_of = functools.lru_cache(None)(self._number_track)
        self._groups = array("q")
        self._process_names: Dict[Tuple[Json, int], str] = {}
        self._thread_names: Dict[Tuple[Json, Json], str] = {}
        self._renamings: Dict[Json, int] = {}  # Files joined end to end reuse a pid for another row.
        self._open: Dict[Tuple[Json, Json], List[JsonObject]] = collections.defaultdict(list)
        self._counters: List[Tuple[int, str, float, int]] = []
        self._others = ProfilerEvents()

    def __call__(self, fields: JsonObject) -> Optional[JsonObject]:
        phase = fields.get("ph")
        if phase is None:
            if not _CONTAINERS.isdisjoint(map(type, fields.values())) and "traceEvents" not in fields:
                check_nesting(fields)  # It may be an event's, and so never reach the document.
            return fields
        self.events_seen += 1
        if phase == "X":
            self._slice(fields, float(fields.get("dur", 0)))
        elif phase == "M":
            self._metadata(fields)
        elif phase == "C" and fields.get("cat") == "Memory":
            for allocator, level in fields["args"].items():
                self._counters.append((fields.get("trace", UNGROUPED), allocator, float(fields["ts"]), int(level)))
        elif phase == "B":
            self._open[fields.get("pid"), fields.get("tid")].append(fields)
        elif phase == "E" and self._open[fields.get("pid"), fields.get("tid")]:
            begun = self._open[fields.get("pid"), fields.get("tid")].pop()
            if fields.get("args"):
                begun["args"] = {**(begun.get("args") or {}), **fields["args"]}
            self._slice(begun, float(fields["ts"]) - float(begun["ts"]))
        return None

    def add_ops(
        self,
        op_ids: Sequence[int],
        starts_us: List[float],
        durations_us: List[float],
        lanes: Iterable[Tuple[Json, Json]],
        groups: List[int],
    ) -> None:
        """A lane is a pid and a tid."""
        extend(self.trace.starts, starts_us)
        extend(self.trace.durations, durations_us)
        extend(self.trace.op_ids, op_ids)
        extend(self._track_ids, list(itertools.starmap(self._track_of, lanes)))
        extend(self._groups, groups)

    def _number_track(self, pid: Json, tid: Json) -> int:
        return self._tracks.number((pid, self._renamings.get(pid, 0), tid))

    def why_no_ops(self) -> str:
        rows = self._process_names.values()
        if any(row.startswith("/host:") for row in rows) and "Allocators" not in rows:
            return (
                "is the TensorFlow 2 profiler's trace, but it has only the host's events, and no ops. "
                "None ran while it was on, or host_tracer_level was below 2."
            )
        if not self.events_seen or "Allocators" in rows:
            return messages.NO_OPS
        return "is a Chrome trace, but steptrace does not understand it: none of its events is a TensorFlow op."

    def _metadata(self, event: JsonObject) -> None:
        pid = event.get("pid")
        if event.get("name") == "thread_name":
            self._thread_names[pid, event.get("tid")] = str(event["args"]["name"])
        elif event.get("name") == "process_name":
            name, renamings = str(event["args"]["name"]), self._renamings.get(pid, 0)
            if self._process_names.get((pid, renamings), name) != name:
                renamings = self._renamings[pid] = renamings + 1
                self._track_of.cache_clear()
            self._process_names[pid, renamings] = name

    def _slice(self, event: JsonObject, duration: float) -> None:
        arguments = event.get("args") or {}
        if not (event.get("cat") == "Op" or ("op" in arguments and "name" in arguments)):
            self._others.add(event, arguments, duration)
            return
        op_id, lane = self.trace.ops.number(op_of(arguments, event)), (event.get("pid"), event.get("tid", 0))
        self.add_ops([op_id], [float(event["ts"])], [duration], [lane], [event.get("trace", UNGROUPED)])

    def traces(self, document: Json) -> List[Trace]:
        """One for each step that the file marks. A file that marks none gives one, which may hold several runs."""
        trace = self.trace
        if not len(trace):
            return self._others.traces(self._names_of)
        rows = [self._row_name(pid, renamings) for pid, renamings, _ in self._tracks.values]
        trace.usage_ids = array("i", [0]) * len(trace)
        numbers = [trace.rows.number(row) for row in rows]
        trace.row_ids = self._by_event(numbers)
        threads = [trace.threads.number(self._thread_names.get((pid, tid), "")) for pid, _, tid in self._tracks.values]
        trace.thread_ids = self._by_event(threads)
        other = document.get("otherData") if isinstance(document, dict) else None
        own = other.get("steptrace") if isinstance(other, dict) else None
        if not own:
            return [trace]  # TensorFlow's own memory counters are not read: they miss most allocations.
        if len(own) == 1:
            return [self._with_info(trace, own[0], UNGROUPED)]
        members = self._members()
        return [self._with_info(trace.select(members[n]), info, n) for n, info in enumerate(own) if n in members]

    def _by_event(self, by_track: List[int]) -> "array[int]":
        return array("i", np.array(by_track, dtype=np.int32)[column(self._track_ids)].tobytes())

    def _row_name(self, pid: Json, renamings: int) -> str:
        name = self._process_names.get((pid, renamings), f"process {pid}")
        prefix = _TASK_PREFIX.match(name)
        name = name[prefix.end() if prefix else 0 :]
        return name[: -len(ROW_SUFFIX)] if name.endswith(ROW_SUFFIX) else name

    def _names_of(self, pid: Json, tid: Json) -> Tuple[str, str]:
        return self._row_name(pid, 0), self._thread_names.get((pid, tid), "")

    def _members(self) -> Dict[int, List[int]]:
        members = collections.defaultdict(list)
        for event, group in enumerate(self._groups):
            members[group].append(event)
        return members

    def _with_info(self, trace: Trace, info: JsonObject, group: int) -> Trace:
        trace.info = typed_json.structure(info, StepInfo)
        levels: Dict[str, int] = {}
        for counter_group, allocator, time, level in self._counters:
            if counter_group == group:
                trace.allocations.add(allocator, time, level - levels.get(allocator, 0), -1)
                levels[allocator] = level
        return trace


def op_of(arguments: JsonObject, event: Optional[JsonObject] = None) -> Op:
    """Without the event, it raises a `KeyError` unless the arguments say all."""
    whole = {"name": event.get("name", ""), "op": event.get("name", ""), **arguments} if event else arguments
    name, op_type = str(whole["name"]), str(whole["op"]).partition("#")[0] or "unknown"
    if op_type == "unknown" and ":" in name:
        return labels.kernel_op(False, name, str(arguments.get("detail", "")))
    inputs, key = [], "input0"
    while key in arguments:
        inputs.append(str(arguments[key]))
        key = f"input{len(inputs)}"
    return Op(name, name if name == "RecvTensor" else op_type, tuple(inputs), str(arguments.get("detail", "")))
