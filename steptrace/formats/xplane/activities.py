"""Picks the ops, the input pipeline's work and the signs of a step out of all that the profiler recorded."""

import functools
import math
import operator
import re
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from steptrace.formats.xplane import kernels
from steptrace.formats.xplane.compiled_ops import CompiledOps
from steptrace.formats.xplane.planes import Deferred, Line, Stats
from steptrace.model import names
from steptrace.model.job import Rates
from steptrace.model.trace import Op

CPU_ROW, HOST_ROW = "/device:CPU:0", "/host:CPU"
MARKER, WALL_CLOCK = "train", "wall_clock_us"  # What steptrace puts around a step, and its argument: when it began.
OWN_OP = "SyncDevice"  # steptrace waits for a GPU with it.
_WAITS_FOR_INPUT = re.compile(r"(IteratorGetNext\w*)Op::DoCompute")
_CHANGES_SAMPLED = 100
_EAGER, _EAGER_KERNEL = "EagerLocalExecute: ", "EagerKernelExecute"
_NAMES_A_KERNEL = ("tf_op", "annotation", "level 0", "hlo_module", "hlo_op", "name", "edge_name", "memcpy_details")

# The start, end, row, op and thread; the profiler's group; and for a GPU's, the id of the call that launched it.
ProfiledOp = Tuple[float, float, str, Op, str, object, object]


class Landmark(NamedTuple):
    """Something that happens once in each step, perhaps."""

    name: str
    start_us: float
    end_us: float
    number: Optional[int] = None


class _Around(NamedTuple):
    """What the events that enclose another say of it."""

    end_us: float
    is_in_stage: bool
    is_in_call: bool
    run: object  # The id of its executor's run.
    eager_op: str


def wants_line(plane: str, name: str) -> bool:
    """A GPU's other lines only repeat its streams, by op and by scope."""
    return name.startswith(("Stream", "Steps")) if _gpu_of(plane) >= 0 else HOST_ROW in plane


def wants_event(title: str) -> bool:
    return not title.startswith(("$", "ExecutorPropagateOutputs", "ExecutorDoneCallback"))  # "$" is a Python call.


def _gpu_of(plane: str) -> int:
    device = names.parse_device(plane)
    return max(device.number, 0) if device.type == "GPU" else -1


class Activities:
    """It is given one line at a time, and then `finish`."""

    def __init__(self, compiled: Optional[CompiledOps] = None) -> None:
        self.ops: List[ProfiledOp] = []  # On the host.
        self.kernels: List[ProfiledOp] = []  # And a GPU's copies.
        self.pipeline: List[ProfiledOp] = []  # tf.data's stages, and the ops of their functions.
        self.changes: List[Deferred] = []  # Of memory.
        self.markers: List[Landmark] = []  # The program's own.
        self.calls: List[Landmark] = []  # Of a tf.function or a session, outermost only.
        self.waits: List[Landmark] = []  # For input, outside any call.
        self.named_groups: Dict[object, Optional[Landmark]] = {}  # Those that the profiler took for steps.
        self.group_times: Dict[object, Tuple[float, float]] = {}  # On the host.
        self.launch_times: Dict[object, float] = {}
        self.errors: List[str] = []
        self.warnings: List[str] = []
        self.gpu_rates: Optional[Rates] = None
        self.compiled = compiled or CompiledOps()
        self.has_compiled_calls = self.uses_gpu = False
        self.wall_clock_offset_us = 0.0
        self._collectives: List[ProfiledOp] = []  # As they began.
        self._pipeline_runs: Set[object] = set()
        self._kernel_ops: Dict[object, Op] = {}
        self._op_of_title = functools.lru_cache(None)(_op_of_title)

    def add(self, line: Line) -> None:
        gpu = _gpu_of(line.plane)
        if gpu < 0:
            self.uses_gpu |= line.name.startswith(("tf_GPU_Event_Manager", "tf_gpu_"))
            self._add_thread(line)
            self.changes += line.memory
        elif line.name == "Steps":
            for *_, stats in line.events:
                self.named_groups.setdefault(stats.get("group_id"), None)
        else:
            self._add_stream(f"/device:GPU:{gpu}/stream:{line.number}", line)

    def finish(self) -> "Activities":
        self.named_groups.pop(None, None)
        self.changes.sort(key=operator.itemgetter(0))
        self.uses_gpu |= bool(self.kernels or self.launch_times)
        allocators = (str(decode(data).get("allocator_name")) for _, _, data, decode in self.changes[:_CHANGES_SAMPLED])
        self.uses_gpu = self.uses_gpu or any(name.startswith("GPU_") for name in allocators)
        ran, self.ops = [*self.ops, *self._unfinished_collectives()], []
        types = {each[3].type for each in ran}
        # The iterator's own op only hands the work on, and beside a GPU an op that moves nothing is only dispatch.
        sees_waits = any(each[3].name == each[3].type for each in ran if each[3].type.startswith("IteratorGetNext"))
        handing_on = {each for each in types if sees_waits and each.startswith("IteratorGetNext")}
        waiting = {each for each in types if names.op_kind(each) == names.OpKind.INPUT}
        left_out = {OWN_OP, *(each for each in types if self.kernels and names.moves_nothing(each))}
        for start_us, end_us, row, op, thread, group, run in ran:
            is_background = run in self._pipeline_runs or thread.startswith("tf_data")
            if is_background and op.type not in waiting:
                self.pipeline.append((start_us, end_us, HOST_ROW, op, thread, None, None))
            elif not (op.type in left_out or (op.type in handing_on and op.name != op.type)):
                self.ops.append((start_us, end_us, row, op, "", group, None))
        return self

    def _unfinished_collectives(self) -> List[ProfiledOp]:
        """A collective's event encloses what follows it, and so the last one may end only after the profiler has."""
        recorded = {each[3].name for each in self.ops} if self._collectives else set()
        missing = [each for each in self._collectives if each[3].name not in recorded]
        last_us = max((each[0] for each in self.ops), default=0) if missing else 0
        return [
            (each[0], max(last_us, each[1]), *each[2:]) for each in missing if each[0] <= last_us and not self.kernels
        ]

    def _add_stream(self, row: str, line: Line) -> None:
        known = self._kernel_ops
        for start_us, end_us, title, stats in line.events:
            key = title, *map(stats.get, _NAMES_A_KERNEL)
            op = known.get(key) or known.setdefault(key, kernels.op_of(title, stats, self.compiled))
            self.kernels.append((start_us, end_us, row, op, "", stats.get("group_id"), stats.get("correlation_id")))

    def _add_thread(self, line: Line) -> None:
        thread = f"{line.name.partition('/')[0]} #{line.number % (1 << 32)}"
        enclosing = [_Around(math.inf, False, False, None, "")]
        eager_end_us = -math.inf  # Of the latest op, if that is an eager one.
        others = []
        for event in line.events:
            if "correlation_id" in event[3]:
                self.launch_times[event[3]["correlation_id"]] = event[0]
            else:
                others.append(event)
        for start_us, end_us, title, stats in sorted(others, key=lambda each: (each[0], -each[1])):
            while len(enclosing) > 1 and enclosing[-1].end_us <= start_us:
                enclosing.pop()
            around, op = enclosing[-1], self._op_of_title(title)
            if op is None or op.name == op.type or len(enclosing) == 1:
                enclosing.append(self._enter(start_us, end_us, title, stats, around))
                op = op or self._unnamed_op(title, stats, around)
            if title.startswith(names.STAGE_PREFIX):
                self.pipeline.append((start_us, end_us, HOST_ROW, Op(title, title), thread, None, None))
            elif op and around.is_in_stage:
                self.pipeline.append((start_us, end_us, HOST_ROW, op, thread, None, None))
            elif op:
                if start_us < eager_end_us and title != _EAGER_KERNEL:  # It runs as a function, and so has a name too.
                    self.ops.pop()
                eager_end_us = end_us if title == _EAGER_KERNEL else -math.inf
                self.ops.append((start_us, end_us, CPU_ROW, op, thread, stats.get("group_id"), around.run))

    def _unnamed_op(self, title: str, stats: Stats, around: _Around) -> Optional[Op]:
        if title == _EAGER_KERNEL and around.eager_op and names.op_kind(around.eager_op) == names.OpKind.COMPUTE:
            return Op(around.eager_op, around.eager_op)
        return self.compiled.written_op(stats) if "hlo_op" in stats else None

    def _enter(self, start_us: float, end_us: float, title: str, stats: Stats, around: _Around) -> _Around:
        number, group, run = stats.get("step_num"), stats.get("group_id"), stats.get("id", around.run)
        landmark = Landmark(title, start_us, end_us, number if isinstance(number, int) else None)
        if isinstance(stats.get(WALL_CLOCK), int):
            self.wall_clock_offset_us = int(stats[WALL_CLOCK]) - start_us
        if landmark.number is not None or title == "TraceContext":
            self.markers.append(landmark)
        if group is not None:
            first_us, last_us = self.group_times.get(group, (start_us, end_us))
            self.group_times[group] = min(first_us, start_us), max(last_us, end_us)
            if stats.get("step_name"):
                self.named_groups[group] = self.named_groups.get(group) or landmark
        if "kernel_type" in stats and names.is_collective(str(stats["kernel_type"])):
            op = Op(str(stats.get("name")), str(stats["kernel_type"]))
            self._collectives.append((start_us, end_us, CPU_ROW, op, "", group, None))
        if title.startswith("InstantiatedCapturedFunction") and "id" in stats:
            self._pipeline_runs.add(run)
        is_call = title == "SessionRun" or "tf_function_call" in stats
        if not around.is_in_call and (is_call or (around.eager_op and _WAITS_FOR_INPUT.fullmatch(title))):
            (self.calls if is_call else self.waits).append(landmark)
        self.has_compiled_calls |= is_call and str(stats.get("tf_function_call")).endswith("-xla")
        is_stage = title.startswith(names.STAGE_PREFIX)
        eager_op = title[len(_EAGER) :] if title.startswith(_EAGER) else around.eager_op
        return _Around(end_us, around.is_in_stage or is_stage, around.is_in_call or is_call, run, eager_op)


def _op_of_title(title: str) -> Optional[Op]:
    wait = _WAITS_FOR_INPUT.fullmatch(title)
    return Op(wait[1], wait[1]) if wait else kernels.named_op(title)
