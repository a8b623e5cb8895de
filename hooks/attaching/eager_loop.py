"""What the adapters for TensorFlow 2 share: a loop that has no session, and a tracer around its steps."""

import contextlib
import dataclasses
import sys
import uuid
import weakref
from time import perf_counter
from typing import Any, Callable, Dict, Hashable, Iterable, List, Optional, Set

from steptrace.capture.role import RunRole
from steptrace.hooks.adapters import hook_lines
from steptrace.hooks.adapters.failures import interruption_of
from steptrace.hooks.adapters.probes import time_python_ops
from steptrace.hooks.backends import devices
from steptrace.hooks.backends.tf2_profiler import ProfilerBackend, ProfilerRecorder
from steptrace.hooks.base import StepHook, overrides
from steptrace.hooks.graph import datasets, destination, op_counts
from steptrace.hooks.graph.eager_ops import EagerOps
from steptrace.hooks.graph.functions import FunctionGraphSource
from steptrace.hooks.runtime.compat import VERSION, tf
from steptrace.hooks.runtime.hook_state import state_of
from steptrace.hooks.runtime.joined_loop import JoinedLoop, StepUnreadableError, step_info
from steptrace.hooks.runtime.subscriber import Subscriber
from steptrace.hooks.runtime.tracer import OpenRun, TimedRun, Tracer
from steptrace.interception import Patches
from steptrace.model.loop import Loop, LoopStyle, RunKind, Tally
from steptrace.model.trace import StepInfo
from steptrace.probe.loop_log import KnownRun, LoopLog
from steptrace.probe.stacks import RawStack, StackTable, stack_at
from steptrace.probe.threads import get_ident
from steptrace.record.channel import JobInfo
from steptrace.record.layout import PREDICT
from steptrace.record.manifest import LoopState

_MODEL, _BATCHES = "_steptrace_model", "_steptrace_batches"
NOT_A_STEP = RunRole(is_step=False)


def counter_of(optimizer: Any) -> Any:
    """The `tf.Variable` behind an optimizer's `iterations`, which is what a function's graph knows it by."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    variable = optimizer.iterations if vars(optimizer).get("_iterations") is None else optimizer._iterations
    variable = vars(variable).get("_value", variable)
    counter = getattr(variable, "values", [variable])[0]
    vars(counter)[_BATCHES] = getattr(optimizer, "gradient_accumulation_steps", None) or 1
    return counter


class EagerLoop(JoinedLoop):
    shares_counter = False

    def __init__(self, task: str, stage: str, counter: Optional[Any]) -> None:
        self.functions, self.task, self.stage = FunctionGraphSource(), task, stage
        self.graph = self.functions  # For a traced eager step, that step's own.
        self.model = "" if counter is None else vars(counter).setdefault(_MODEL, uuid.uuid4().hex[:8])
        self.counter: Callable[[], Optional[Any]] = lambda: None
        if counter is not None:
            self.counter = weakref.ref(counter)
        # With gradient accumulation, Keras's variable counts batches.
        self.batches_per_step: int = 1 if counter is None else vars(counter).get(_BATCHES, 1)
        self.hook_names: Set[str] = set()
        self.gpus = devices.chosen_gpus()
        self.began_at = stack_at(sys._getframe())
        self._patches = Patches()
        self.steps_per_call = 1

    def read_step(self) -> Optional[int]:
        batches = self.read_batches()
        return batches and batches // self.batches_per_step

    def read_batches(self) -> Optional[int]:
        counter = self.counter()
        try:
            return None if counter is None else int(counter.numpy())
        except tf.errors.OpError as error:
            raise StepUnreadableError from error

    def describe(self) -> StepInfo:
        threads = tf.config.threading
        inter, intra = threads.get_inter_op_parallelism_threads(), threads.get_intra_op_parallelism_threads()
        return step_info(self.task, inter, intra)

    def most_ops(self) -> float:
        """Nothing tells for an eager step, but Python cannot give TensorFlow ops nearly as fast as a graph can."""
        function, length = self.functions.function, self.functions.open_length
        return op_counts.most_ops(function.graph.get_operations(), length, self.steps_per_call) if function else 0

    def set_probes(self, log: Optional[LoopLog]) -> None:
        self._patches.undo()
        self._patches = time_python_ops(log) if log else self._patches

    def annotate(self, loop: Loop, stacks: StackTable) -> None:
        loop.stack, loop.graph_ops_at_end = stacks.number(self.began_at), self.graph.op_count
        loop.hook_lines = hook_lines.find(self.hook_names, self.began_at, stacks, loop.style == LoopStyle.KERAS)


class TracedLoop:
    """A step is opened before its first run, which may be well before the one that ends it.

    Making one opens the hooks' folders, and so may raise a `FolderError`.
    """

    def __init__(self, hooks: List[StepHook], stage: str, counter: Optional[Any]) -> None:
        where = destination.of_eager_loop(stage)
        self.loop = EagerLoop(where.task, stage, counter)
        self.tracer = Tracer(self.loop, ProfilerBackend, hooks)
        self.log = self.tracer.log
        self.bypasses = Patches()  # They last for one call of Keras's.
        self.log.loop.style, self.log.loop.runs_ahead = LoopStyle.CUSTOM, devices.run_behind_the_host()
        self.kinds: Dict[Hashable, KnownRun] = {}
        self.latest_step: Optional[KnownRun] = None
        self.input: Optional[KnownRun] = None
        self._open_as: Optional[RunRole] = None
        self._opened: Optional[OpenRun[ProfilerRecorder]] = None
        self.eager_ops: Optional[EagerOps] = None  # While a step that may be eager is traced.
        self._is_fast = False
        self._batches: Optional[int] = None  # That its optimizer has taken, where it adds several up.
        try:
            for hook in hooks if stage != PREDICT else ():  # Keras's `predict` is timed, but not traced.
                job = JobInfo(VERSION, *where)
                self.tracer.subscribe(Subscriber(self.tracer.probe, hook, job, self.loop, self.log.loop.model))
                if overrides(hook, "before_run") or overrides(hook, "after_run"):
                    text = f"{type(hook).__name__}'s before_run and after_run are not called, as there is no session"
                    state_of(hook).warn_once("no session", text)
        except BaseException:
            self.tracer.finish(LoopState.STOPPED)
            raise
        self.name_hooks(hooks)

    @property
    def recorder(self) -> Optional[ProfilerRecorder]:
        return self._opened.recorder if self._opened else None

    @property
    def is_compiled(self) -> bool:
        return self.latest_step is not None and self.latest_step.kind.is_compiled

    def learn(self, identity: Hashable, kind: RunKind, role: RunRole, stack: Optional[RawStack] = None) -> KnownRun:
        kind.stack = self.log.stacks.number(stack or stack_at(sys._getframe()))
        known = self.kinds[identity] = self.log.known_run(identity, kind, role)
        return known

    def name_hooks(self, hooks: Iterable[Any]) -> None:
        """So that time in the methods of hooks and callbacks is booked to their classes."""
        for hook in hooks:
            self.loop.hook_names.add(type(hook).__name__)
            for name in (each for each in dir(type(hook)) if each.startswith("on_")):
                method = getattr(hook, name)
                is_inherited = getattr(method, "__qualname__", "").startswith(("Callback.", "StepHook."))
                if hasattr(method, "__code__") and not is_inherited:
                    self.log.stacks.name(method.__code__, f"{type(hook).__name__}.{name}")

    def begin_call(self) -> None:
        """Keras's `fit`, `evaluate` or `predict` is about to take its first step."""
        self.tracer.lose_count()
        self._batches, self.bypasses = None, self.tracer.probe.patches()
        self.loop.began_at, earlier = stack_at(sys._getframe()), self.log.loop.stack
        self.log.begin(self.log.stacks.number(self.loop.began_at))
        loop = self.log.loop
        loop.style, loop.stages = LoopStyle.KERAS, loop.stages if loop.stack == earlier else []

    def end_call(self) -> None:
        self.abandon()
        self.bypasses.undo()
        self.tracer.end_call()
        self.log.loop.style = LoopStyle.CUSTOM

    def describe_input(self, iterator: Any) -> None:
        dataset = getattr(iterator, "_dataset", None)
        if dataset is not None and not self.log.loop.stages:
            self.log.loop.stages = stages = datasets.stages_of(dataset, self.log.stacks)
            sizes = [stage.batch_size for stage in stages if stage.batch_size > 1]
            self.loop.functions.batch_size = self.loop.functions.batch_size or (sizes[-1] if sizes else 0)

    def open(self, known: KnownRun) -> None:
        """It does nothing if such a step is already open."""
        if self._open_as == known.role:
            return
        if self._open_as:
            self.abandon()
        now = perf_counter()
        self._is_fast = self.log.admits(known, now)
        self._opened = None if self._is_fast else self.tracer.before(known, now)
        self._open_as = known.role
        if self.recorder and self.loop.functions.function is None:
            self.eager_ops = self.eager_ops or EagerOps()
        else:
            self._take_eager_ops()

    def note(self, known: KnownRun, started: float, ended: float) -> None:
        """For a run that does not end a step."""
        self.log.events.append((known, started, ended, get_ident()))
        if self._opened and self._opened.recorder:
            self._opened.earlier.append(TimedRun(known, started, ended))
        elif len(self.log.events) > 10_000:  # No step may ever come, and the probe may have no thread.
            self.log.pass_on()
        elif self.log.dense_until and self.tracer.aim(known):
            self.log.ended(None, ended)

    @property
    def adds_up_batches(self) -> bool:
        """One step is several calls. Where Keras joins calls, they are taken as they come."""
        return self.loop.batches_per_step > 1 and self.log.loop.steps_per_execution == 1

    def close(self, known: KnownRun, started: float, ended: float) -> None:
        self.latest_step = known
        if self.adds_up_batches and not self._ends_a_step():
            self.note(self._earlier_batch(known), started, ended)
            return
        opened, self._opened, self._open_as = self._opened, None, None
        if self._is_fast:
            self._is_fast = False
            self.log.events.append((known, started, ended, get_ident()))
        elif opened:
            opened.known = known
            if opened.recorder and opened.planned:
                opened.recorder.step = opened.planned.step_before + (known.role.stride or 1)
            if opened.recorder and self.log.loop.runs_ahead:
                devices.wait()  # It is the step's time, and not steptrace's.
                ended = perf_counter()
            eager_ops = self._take_eager_ops()
            self.loop.graph = eager_ops if eager_ops and self.loop.functions.function is None else self.loop.functions
            try:
                self.tracer.after(opened, started, ended)
            finally:
                self.loop.graph = self.loop.functions

    def _take_eager_ops(self) -> Optional[EagerOps]:
        taken, self.eager_ops = self.eager_ops, None
        if taken:
            taken.stop()
            taken.compiled_at = self.loop.functions.compiled_at
        return taken

    def _ends_a_step(self) -> bool:
        """A loss scale may skip a batch, so the count is checked wherever a wait for the device costs nothing more."""
        expected = (self._batches or 0) + 1
        is_due = expected % self.loop.batches_per_step == 0
        is_checked = self._batches is None or (is_due and not self._is_fast)
        with contextlib.suppress(StepUnreadableError):
            expected = (self.loop.read_batches() or 0) if is_checked else expected
        self._batches = expected
        return expected > 0 and expected % self.loop.batches_per_step == 0

    def _earlier_batch(self, last: KnownRun) -> KnownRun:
        identity, name = ("earlier batch", id(last)), f"{last.kind.name} before the update"
        if identity not in self.kinds:
            kind = dataclasses.replace(last.kind, name=name, train_op=name, is_step=False, probed=Tally())
            self.kinds[identity] = self.log.known_run(identity, kind, NOT_A_STEP)
        return self.kinds[identity]

    def abandon(self, error: Optional[BaseException] = None) -> None:
        """No step came, or it raised."""
        opened, self._opened, self._open_as, self._is_fast = self._opened, None, None, False
        self._take_eager_ops()
        if error is not None and not isinstance(error, StopIteration):
            self.tracer.failed(opened, True, interruption_of(error, None, None))
        elif opened:
            self.tracer.abandon(opened)
        else:
            self.tracer.settle()

    def finish(self, state: LoopState) -> None:
        self.abandon()
        self.bypasses.undo()
        self.tracer.finish(state)
        self.loop.graph = self.loop.functions = FunctionGraphSource()  # The old would keep the variables alive.
