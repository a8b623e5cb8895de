"""Names the stage that limits a pipeline, or the queue that is starved, from the graph and all that was timed."""

import collections
import functools
import math
import re
from dataclasses import dataclass, field
from typing import Dict, Iterable, List, Optional, Set, Tuple

from steptrace.analysis import awaited, contention
from steptrace.analysis.awaited import AwaitedWork, Doing
from steptrace.analysis.input import stage_events
from steptrace.analysis.input.stages import AUTOTUNE, Pipelines, Stage, eager_pipeline
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.traces import LoopTraces
from steptrace.model import waits
from steptrace.model.frames import Stack
from steptrace.model.graph import Graph
from steptrace.model.loop import Purpose, Tally
from steptrace.model.stacks import callee_of, function_of, place_of

_FULL = 0.6  # Of its threads' time. From about there on, other stages' calls queue behind a stage's.
_COMPUTING = 0.6  # Of a function's time, on a CPU.
_NOTICEABLE_WAIT = 0.05  # Of the step. Taking a batch that is ready stays below this.
_LIMITING = 0.25  # Of the pipeline's time. If no stage has that much, none can be blamed.
_RANDOM = re.compile(r"^(?!Stateless).*(Random|TruncatedNormal|Multinomial|SampleDistorted)")
_CHEAP_STAGES = (
    "Repeat",
    "Shuffle",
    "Take",
    "Skip",
    "Prefetch",
    "Zip",
    "Range",
    "Tensor",
    "TensorSlice",
    "Concatenate",
    "Shard",
)
_TAKE_A_FUNCTION = ("", "map", "map_with_legacy_function", "flat_map", "interleave", "apply")
_CHANGES_COUNT = ("Filter", "Unbatch", "FlatMap", "Interleave", "ParallelInterleave", "Skip", "Shard", "GroupByWindow")


@dataclass
class PythonWork:
    """The `py_func`s or generator of a stage or a queue's producers, timed in untraced and traced steps alike."""

    function: Optional[str]
    source: Optional[str]  # Its costliest line.
    call_us: float
    us: float  # For each step, over all threads.
    cpu_share: float  # Near 1 it computes, and near 0 it waits.
    awaited: Optional[AwaitedWork] = None  # If it waits for another thread or process, or for the interpreter.

    @property
    def computes(self) -> bool:
        """And so needs the interpreter."""
        return self.cpu_share > _COMPUTING or bool(self.awaited and self.awaited.doing == Doing.INTERPRETER)


@dataclass
class StageTime:
    op: str
    type: str
    source: Optional[str]
    parallelism: int  # -1: autotuned.
    elements: Optional[float]  # For each step.
    us: Optional[float] = None  # Of each step, given its parallelism. None: not measured.
    element_us: Optional[float] = None
    is_inferred: bool = False  # Its time is what the measured stages leave over.
    limits: bool = False
    is_batched_later: bool = False
    is_prefetched: bool = False
    is_cached: bool = False
    is_repeated: bool = False
    is_deterministic: bool = True  # So are all the stages before it, apart from the order of their elements.
    follows_shuffle: bool = False
    is_filtered_later: bool = False
    elements_used: float = 0  # For each step, going by the sizes of the batches after it.
    is_keras_own: bool = False
    added_by: str = ""  # The library's function that the user's line called.
    components: int = 0
    element_bytes: int = 0
    python: Optional[PythonWork] = None
    draws_random: bool = False  # With TensorFlow's ops.

    @property
    def is_a_librarys(self) -> bool:
        """Its function is not the user's, who can neither edit it nor give it settings."""
        return bool(re.search("Map|Interleave", self.type)) and self.added_by not in _TAKE_A_FUNCTION

    def at_once(self, op_threads: int) -> int:
        """Each call of its function needs one of the session's threads."""
        return op_threads if self.parallelism == AUTOTUNE else max(min(self.parallelism, op_threads), 1)


@dataclass
class QueueTime:
    name: str
    source: Optional[str]  # Of its producers.
    producers: List[str]  # The enqueue ops.
    threads: Optional[int]
    python: Optional[PythonWork]


@dataclass
class InputReport:
    op: str  # The one that waits.
    source: Optional[str]
    is_buffered: bool
    op_threads: int  # How many ops, and so how many calls of a map's function, can run at once.
    stages: List[StageTime] = field(default_factory=list)  # From the source to the last.
    queue: Optional[QueueTime] = None

    @property
    def limiting(self) -> Optional[StageTime]:
        return next((stage for stage in self.stages if stage.limits), None)


class InputReporter:
    def __init__(self, measured: MeasuredSteps, traces: LoopTraces) -> None:
        self._measured, self._loop, self._context = measured, measured.loop, traces.context
        self._awaited: Dict[object, Optional[AwaitedWork]] = {}
        self._events, self._op_threads = traces.stage_events, traces.op_threads

    def is_buffered(self, op: str) -> bool:
        """True also where the graph does not say."""
        last = self._pipeline(op)
        return last is None or any(stage.runs_ahead for stage in last.walk())

    def serial_python_us(self, op: str) -> float:
        """For each step, the time in the busiest Python stage that has one thread."""
        last = self._pipeline(op)
        serial = [self._python(stage.python_tokens) for stage in last.walk() if stage.parallelism == 1] if last else []
        return max((python.us for python in serial if python), default=0)

    def busiest_stage_us(self, op: str) -> float:
        """For each step. A parallel stage's time is divided among its threads."""
        last = self._pipeline(op)
        return max((stage.us or 0 for stage in (self._stage_times(last) if last else [])), default=0)

    def python_cpu_us(self, op: str) -> float:
        """For each step, what the pipeline's Python computes."""
        last = self._pipeline(op)
        works = [self._python(stage.python_tokens) for stage in last.walk()] if last else []
        return sum(work.us * work.cpu_share for work in works if work)

    def report(self, op: str, step_us: float, wait_us: float) -> InputReport:
        place, last = self._context.tracebacks.place, self._pipeline(op)
        report = InputReport(op, place(op), self.is_buffered(op), self._op_threads)
        if last:
            report.stages = self._stage_times(last)
            # A pipeline that runs ahead, and is still waited for, works for the whole step.
            _find_limit(
                report,
                step_us if report.is_buffered else wait_us,
                wait_us > _NOTICEABLE_WAIT * step_us,
                self._own_share(),
                self._measured.busy_cores(),
            )
            return report
        graph = self._context.indexed_graph
        if graph and op in graph.nodes and "QueueDequeue" in graph.nodes[op].op:
            report.queue = self._queue(graph, graph.inputs[op][0][0])
        return report

    def _own_share(self) -> float:
        load = contention.between(self._measured.job, self._loop.start_us, self._loop.end_us)
        return 1 - min((load and load.crowded_share) or 0, 0.99)

    def _pipeline(self, op: str) -> Optional[Stage]:
        """Of several candidates, the one that was seen at work."""
        if self._loop.stages:
            return eager_pipeline(self._loop)
        graph = self._context.indexed_graph
        if graph is None or op not in graph.nodes or "Iterator" not in graph.nodes[op].op:
            return None

        def activity(last: Stage) -> Tuple[float, int]:
            python_us = sum(self._busy_us(stage.python_tokens) for stage in last.walk())
            return python_us, len(stage_events.by_stage(last, self._events))

        pipelines = Pipelines(graph)
        last = max(pipelines.behind(op), key=activity, default=None)
        return stage_events.mark_fused(pipelines.with_added_prefetch(last), self._events) if last else None

    def _stage_times(self, last: Stage) -> List[StageTime]:
        events, found = stage_events.by_stage(last, self._events), []
        batches = self._loop.steps_per_iteration * self._loop.steps_per_execution

        def visit(stage: Stage, elements: Optional[float], later: List[Stage]) -> None:
            place = place_of(stage.stack) or self._context.tracebacks.place(stage.op)
            time = StageTime(stage.op, stage.type, place, stage.parallelism, elements)
            time.is_batched_later = any("Batch" in other.type and other.type != "Unbatch" for other in later)
            time.is_prefetched = any(other.type == "Prefetch" for other in later)
            time.is_cached = any(other.type == "Cache" for other in later)
            time.is_repeated = any("Repeat" in other.type for other in last.walk())
            time.draws_random = any(map(_RANDOM.search, stage.function_ops))
            so_far = [op for earlier in stage.walk() for op in earlier.function_ops]
            time.is_deterministic = not any(_RANDOM.search(op) or "PyFunc" in op for op in so_far)
            time.follows_shuffle = any("Shuffle" in earlier.type for earlier in stage.walk())
            time.is_filtered_later = any(after.type == "Filter" for after in later)
            time.elements_used = batches * functools.reduce(int.__mul__, (after.batch_size for after in later), 1)
            time.components, time.element_bytes = stage.components, stage.element_bytes
            time.is_keras_own = stage.is_keras_own
            time.added_by = callee_of(stage.stack or self._context.tracebacks.stacks.get(stage.op, ())).split(" ")[0]
            time.python = self._python(stage.python_tokens)
            self._time_stage(time, stage, events.get(stage.op))
            found.append(time)
            for source in stage.inputs:
                own, theirs = events.get(stage.op), events.get(source.op)
                ratio: Optional[float] = stage.batch_size
                if stage.type in _CHANGES_COUNT:
                    ratio = theirs.count / own.count if own and own.count and theirs else None
                visit(source, elements and ratio and elements * ratio, [*later, stage])

        visit(last, batches, [])
        return found[::-1]

    def _time_stage(self, time: StageTime, stage: Stage, events: Optional[Tally]) -> None:
        """The event of a stage that runs ahead is only its caller's wait, and so says nothing of its cost."""
        if events and events.count and not stage.runs_ahead and time.elements:
            time.element_us = max(events.mean_us, 0)
            time.us = time.element_us * time.elements
        if time.python and time.python.us >= (time.us or 0):
            time.us, time.element_us = time.python.us / time.at_once(self._op_threads), time.python.call_us
        if time.python and time.elements is None:
            time.elements = time.python.us / time.python.call_us

    def _queue(self, graph: Graph, queue: str) -> QueueTime:
        producers = [user for user in graph.users[queue] if graph.nodes[user].op.startswith("QueueEnqueue")]
        # Behind this queue there may be others, whose producers are then the ones at work.
        behind: Set[str] = set()
        pending = list(producers)
        while pending:
            reached = graph.upstream([pending.pop()]) - behind
            behind |= reached
            queues = [name for name in reached if "Queue" in graph.nodes[name].op and not graph.inputs[name]]
            pending += [user for name in queues for user in graph.users[name] if "Enqueue" in graph.nodes[user].op]
        by_hand = [kind for kind in self._loop.kinds.values() if kind.purpose == Purpose.ENQUEUE and kind.threads]
        source = self._context.tracebacks.place(producers[0] if producers else queue)
        threads = self._loop.queue_threads.get(queue)
        if by_hand and not threads:
            source, threads = place_of(self._loop.stacks[by_hand[-1].stack]), max(kind.threads for kind in by_hand)
        tokens = Pipelines(graph).python_tokens([graph.nodes[name] for name in behind])
        return QueueTime(queue, source, producers, threads, self._python(tokens))

    def _busy_us(self, tokens: Iterable[str]) -> float:
        return sum(self._loop.python_ops[token].calls.us for token in tokens if token in self._loop.python_ops)

    def _python(self, tokens: Set[str]) -> Optional[PythonWork]:
        loop = self._loop
        ops = [loop.python_ops[token] for token in sorted(tokens) if token in loop.python_ops]
        busy_us = sum(op.calls.us for op in ops)
        if not (busy_us and loop.sampled.count):
            return None
        places: Dict[Tuple[Optional[str], Optional[str]], float] = collections.defaultdict(float)
        works: Dict[Optional[str], AwaitedWork] = {}
        for stack, micros in (
            (loop.stacks[int(key)], sampled_us) for op in ops for key, sampled_us in op.samples_us.items()
        ):
            work = self._behind(stack)
            works.update({work.source: work} if work else {})
            if work or place_of(stack):
                places[(work.function, work.source) if work else (function_of(stack), place_of(stack))] += micros
        function, source = max(places, key=places.__getitem__, default=(None, None))
        main = max(ops, key=lambda op: op.calls.us)
        step_us = busy_us / loop.sampled.count * loop.steps_per_iteration
        cpu_share, work = min(sum(op.cpu_us for op in ops) / busy_us, 1), works.get(source) or self._held_up_at(source)
        return PythonWork(function, source, main.calls.mean_us, step_us, cpu_share, work)

    def _behind(self, stack: Stack) -> Optional[AwaitedWork]:
        if stack not in self._awaited and waits.is_for_others(stack):
            self._awaited[stack] = awaited.behind(self._measured.job, stack, self._measured.during_us)
        return self._awaited.get(stack)

    def _held_up_at(self, source: Optional[str]) -> Optional[AwaitedWork]:
        """Its own clock says whether a function computes, but only the kernel says what else it waits for."""
        if source and source not in self._awaited:
            self._awaited[source] = awaited.at(self._measured.job, source, self._measured.during_us)
        work = self._awaited.get(source)
        return work if work and work.doing in (Doing.INTERPRETER, Doing.DISK, Doing.NETWORK) else None


def _find_limit(
    report: InputReport, pipeline_us: float, waits: bool, own_share: float, busy_cores: Optional[float]
) -> None:
    """A stage leaves no event if it is fused, runs ahead or outlasts the trace; nor does any on TF 2.

    If only one such stage could be costly, the time that the others do not explain is its. `own_share` is what other
    processes left of the loop. They lengthen a stage that computes, and not one that sleeps.
    """
    if not waits:
        return
    left_us = pipeline_us - sum(stage.us or 0 for stage in report.stages)
    unmeasured = [stage for stage in report.stages if stage.us is None and stage.type not in _CHEAP_STAGES]
    suspects = [
        stage for stage in unmeasured if "Map" in stage.type or "Interleave" in stage.type or "Parse" in stage.type
    ]
    suspects = suspects or [stage for stage in unmeasured if "Batch" not in stage.type] or unmeasured

    def alone_us(stage: StageTime) -> float:
        cpu_share = min(stage.python.cpu_share / own_share, 1) if stage.python else 1
        return (stage.us or 0) * (1 - cpu_share * (1 - own_share))

    if suspects and left_us * own_share > max(map(alone_us, report.stages)):
        has_events = any(stage.us is not None and not stage.python for stage in report.stages)
        if len(suspects) > 1 and not has_events:
            return
        stage = suspects[0]  # Those after it wait for it, and so outlast the trace as well.
        stage.us, stage.is_inferred = left_us, True
        # Threads that hand small elements on are mostly idle, however many it may have.
        threads = min(stage.at_once(report.op_threads), max(busy_cores / own_share, 1) if busy_cores else math.inf)
        stage.element_us = left_us * threads / stage.elements if stage.elements else None
    # Python that fills the threads makes other stages queue for them, and so seem slow.
    filling = [
        stage
        for stage in report.stages
        if stage.python and stage.python.us > _FULL * pipeline_us * stage.at_once(report.op_threads)
    ]
    limiting = max(filling or report.stages, key=alone_us)
    limiting.limits = (limiting.us or 0) >= _LIMITING * pipeline_us
