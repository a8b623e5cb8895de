"""Reads Chrome traces: TensorFlow's `Timeline`, the TF 2 profiler's trace.json, and steptrace's own."""

import bisect
import collections
import dataclasses
import re
from array import array
from typing import Any, Dict, List, Optional, Sequence, Tuple

from steptrace import names
from steptrace.formats import labels
from steptrace.formats.timeline_writer import ROW_SUFFIX
from steptrace.trace import Facts, Op, Table, Trace

_TASK_PREFIX = re.compile(r"\[[^\]]*\] ")
_PROFILER_OP = re.compile(r"([\w.][\w.\-/>]*):([A-Z_]\w*)")
_STEP_MARKERS = ("SessionRun", "TraceContext")
_UNGROUPED = -1
_INPUT_WAIT = Op("IteratorGetNextOp::DoCompute", "IteratorGetNext")  # The op's own event only hands the work on.


class TimelineCollector:
    """An `object_hook` that takes each event as it is parsed, so that the whole tree is never in memory."""

    def __init__(self) -> None:
        self.events_seen = 0
        self._trace = Trace()  # It gets its rows at the end: a row's name may follow its events.
        self._track_ids = array("i")
        self._tracks: Table[Tuple[Any, int, Any]] = Table()
        self._groups = array("q")
        self._process_names: Dict[Tuple[Any, int], str] = {}
        self._thread_names: Dict[Tuple[Any, Any], str] = {}
        self._renamings: Dict[Any, int] = {}  # Files joined end to end reuse a pid for another row.
        self._open: Dict[Tuple[Any, Any], List[Dict[str, Any]]] = collections.defaultdict(list)
        self._counters: List[Tuple[int, str, float, int]] = []
        self._marker_starts: List[float] = []
        self._profiler_format = False

    def __call__(self, fields: Dict[str, Any]) -> Optional[Dict[str, Any]]:
        phase = fields.get("ph")
        if phase is None:
            return fields
        self.events_seen += 1
        if phase == "X":
            self._slice(fields, float(fields.get("dur", 0)))
        elif phase == "M":
            self._metadata(fields)
        elif phase == "C" and fields.get("cat") == "Memory":
            for allocator, level in fields["args"].items():
                self._counters.append((fields.get("trace", _UNGROUPED), allocator, float(fields["ts"]), int(level)))
        elif phase == "B":
            self._open[fields.get("pid"), fields.get("tid")].append(fields)
        elif phase == "E" and self._open[fields.get("pid"), fields.get("tid")]:
            begun = self._open[fields.get("pid"), fields.get("tid")].pop()
            self._slice(begun, float(fields["ts"]) - float(begun["ts"]))
        return None

    def _metadata(self, event: Dict[str, Any]) -> None:
        pid = event.get("pid")
        if event.get("name") == "thread_name":
            self._thread_names[pid, event.get("tid")] = str(event["args"]["name"])
        elif event.get("name") == "process_name":
            name, renamings = str(event["args"]["name"]), self._renamings.get(pid, 0)
            if self._process_names.get((pid, renamings), name) != name:
                renamings = self._renamings[pid] = renamings + 1
            self._process_names[pid, renamings] = name

    def _slice(self, event: Dict[str, Any], duration: float) -> None:
        arguments = event.get("args") or {}
        if event.get("cat") == "Op" or ("op" in arguments and "name" in arguments):
            op, thread, group = _timeline_op(event, arguments), None, event.get("trace", _UNGROUPED)
        else:
            if event.get("name") in _STEP_MARKERS:
                self._marker_starts.append(float(event["ts"]))
            found = _profiler_op(event, arguments)
            if found is None:
                return
            op, thread, group = found, event.get("tid", 0), int(arguments.get("group_id", _UNGROUPED))
            self._profiler_format = True
        pid = event.get("pid")
        self._trace.add("", op, float(event["ts"]), duration)
        self._track_ids.append(self._tracks.number((pid, self._renamings.get(pid, 0), thread)))
        self._groups.append(group)

    def traces(self, document: Any) -> List[Trace]:
        """One for each step that the file marks. A file that marks none gives one, which may hold several runs."""
        trace = self._trace
        rows = [self._row_name(*track) for track in self._tracks.values]
        trace.rows = Table()
        numbers = [trace.rows.number(row) for row in rows]
        trace.row_ids = array("i", map(numbers.__getitem__, self._track_ids))
        if self._profiler_format:
            return self._profiler_steps()
        other = document.get("otherData") if isinstance(document, dict) else None
        own = other.get("steptrace") if isinstance(other, dict) else None
        if not own:
            return [trace]  # TensorFlow's own memory counters are not read: they miss most allocations.
        if len(own) == 1:
            return [self._with_facts(trace, own[0], _UNGROUPED)]
        members = self._members()
        return [self._with_facts(trace.select(members[n]), facts, n) for n, facts in enumerate(own) if n in members]

    def _row_name(self, pid: Any, renamings: int, thread: Any) -> str:
        name = self._process_names.get((pid, renamings), f"process {pid}")
        prefix = _TASK_PREFIX.match(name)
        name = name[prefix.end() if prefix else 0 :]
        if thread is None:
            return name[: -len(ROW_SUFFIX)] if name.endswith(ROW_SUFFIX) else name
        thread_name, device = self._thread_names.get((pid, thread), ""), names.parse_device(name)
        if device.type == "GPU":  # Its other threads only repeat the streams, by op and by scope.
            return f"/device:GPU:{device.number}/stream:{thread}" if thread_name.startswith("Stream") else ""
        in_background = thread_name.startswith("tf_data")
        return "/device:CPU:0" if "/host:" in name and not in_background else ""

    def _members(self) -> Dict[int, List[int]]:
        members = collections.defaultdict(list)
        for event, group in enumerate(self._groups):
            members[group].append(event)
        return members

    def _with_facts(self, trace: Trace, facts: Dict[str, Any], group: int) -> Trace:
        trace.facts = facts_from(facts)
        levels: Dict[str, int] = {}
        for counter_group, allocator, time, level in self._counters:
            if counter_group == group:
                trace.allocations.add(allocator, time, level - levels.get(allocator, 0), -1)
                levels[allocator] = level
        return trace

    def _profiler_steps(self) -> List[Trace]:
        trace = self._trace
        members = self._members()
        if set(members) == {_UNGROUPED}:
            boundaries, members = sorted(self._marker_starts)[1:], collections.defaultdict(list)
            for event, start in enumerate(trace.starts):
                members[bisect.bisect_right(boundaries, start)].append(event)
        else:
            members.pop(_UNGROUPED, None)
        steps = [_profiler_step(trace, members[group], self._track_ids) for group in sorted(members)]
        return [step for step in steps if len(step)]


def facts_from(fields: Dict[str, Any]) -> Facts:
    """Facts from JSON, without any that have the wrong type."""
    facts = Facts()
    for field in dataclasses.fields(facts):
        value, default = fields.get(field.name), getattr(facts, field.name)
        expected: Any = type(default) if default is not None else (int, float) if field.name.endswith("_us") else int
        if isinstance(value, expected):
            setattr(facts, field.name, value)
    return facts


def _timeline_op(event: Dict[str, Any], arguments: Dict[str, Any]) -> Op:
    name = str(arguments.get("name", event.get("name", "")))
    op_type = str(arguments.get("op", event.get("name", ""))).partition("#")[0] or "unknown"
    if op_type == "unknown" and ":" in name:
        return labels.parse_op("/stream#", name, str(arguments.get("detail", "")))
    inputs: List[str] = []
    while f"input{len(inputs)}" in arguments:
        inputs.append(str(arguments[f"input{len(inputs)}"]))
    return Op(name, name if name == "RecvTensor" else op_type, tuple(inputs), str(arguments.get("detail", "")))


def _profiler_op(event: Dict[str, Any], arguments: Dict[str, Any]) -> Optional[Op]:
    title = str(event.get("name", ""))
    if title == _INPUT_WAIT.name:
        return _INPUT_WAIT
    annotation = arguments.get("tf_op") or arguments.get("long_name") or title
    match = _PROFILER_OP.fullmatch(str(annotation).partition("#")[0])
    if "memcpy_details" in arguments or title.lower().startswith("memcpy"):
        return Op(match[1] if match else title, title, (), str(arguments.get("memcpy_details", "")))
    if match:
        return Op(match[1], match[2], (), title if "tf_op" in arguments else "")
    return Op("unknown", "unknown", (), title) if "kernel_details" in arguments else None


def _profiler_step(trace: Trace, events: List[int], threads: Sequence[int]) -> Trace:
    """Leaves out ops that ran inside an input op: they are the pipeline's, and their time is the step's wait."""
    step, asked = Trace(), None
    inside_input_until: Dict[int, float] = {}
    for event in sorted(events, key=trace.starts.__getitem__):
        row, op, start, duration, _ = trace[event]
        thread = threads[event]
        if op == _INPUT_WAIT:
            if asked is not None:
                step.durations[asked] = max(step.durations[asked], start + duration - step.starts[asked])
        elif row and start >= inside_input_until.get(thread, start):
            step.add(row, op, start, duration)
            if names.op_kind(op.type) == names.INPUT:
                asked, inside_input_until[thread] = len(step) - 1, start + duration
    return step
