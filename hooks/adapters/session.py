"""What the adapters for graph-mode loops share: a `tf.Session` as a `Loop`, and a tracer around its runs."""

import os
import weakref
from time import perf_counter
from typing import TYPE_CHECKING, Any, Callable, List, Optional, Tuple

from steptrace.capture.role import RunRole
from steptrace.hooks.backends.run_metadata import RunMetadataBackend
from steptrace.hooks.graph.live_graph import LiveGraphSource
from steptrace.hooks.graph.run_roles import RunRoles
from steptrace.hooks.runtime.compat import VERSION, tf
from steptrace.hooks.runtime.loop import Interruption, Loop, StepUnreadableError
from steptrace.hooks.runtime.subscriber import Subscriber
from steptrace.hooks.runtime.tracer import Tracer
from steptrace.model.recording import Failure
from steptrace.model.trace import StepInfo
from steptrace.store import run_folder
from steptrace.store.layout import Destination
from steptrace.store.manifest import JobState

if TYPE_CHECKING:
    from steptrace.hooks.base import StepHook

Execute = Callable[[Any, Any], Any]  # Runs the step with these `RunOptions` and this `RunMetadata`.
_MESSAGE_LIMIT = 20_000


class _StepRead(List[Any]):
    """The fetches of steptrace's own read of the counter, which every adapter lets pass."""


class SessionLoop(Loop):
    def __init__(self, session: Any, destination: Destination, roles: RunRoles) -> None:
        self._session = weakref.ref(session)  # A session that its program drops must still free its memory.
        self._config, self._task, self._roles = getattr(session, "_config", None), destination.task, roles
        self.graph = LiveGraphSource(session.graph)
        self.shares_counter = bool(getattr(session, "sess_str", ""))

    def read_step(self) -> Optional[int]:
        variable, session = self._roles.global_step, self._session()
        if variable is None or session is None:
            return None
        try:
            return int(type(session).run(session, _StepRead([variable]))[0])  # The class's, to pass by our wrapper.
        except tf.errors.OpError as error:
            raise StepUnreadableError from error

    def describe(self) -> StepInfo:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        config = self._config or tf.ConfigProto()
        inter, intra = config.inter_op_parallelism_threads, config.intra_op_parallelism_threads
        return StepInfo(
            task=self._task,
            cores=cores,
            inter_op_threads=max(inter, 1) if inter else cores,
            intra_op_threads=intra or cores,
        )


def is_own_read(fetches: Any) -> bool:
    return type(fetches) is _StepRead


class TracedSession:
    """A tracer for one session. An adapter passes each of the session's runs through `run`."""

    def __init__(self, session: Any, destination: Destination, roles: RunRoles) -> None:
        self._graph, self._destination, self.roles = session.graph, destination, roles
        self.tracer = Tracer(
            SessionLoop(session, destination, roles), RunMetadataBackend(getattr(session, "_config", None))
        )
        self._fast_path = self.tracer.fast_path
        self._finalizer = weakref.finalize(session, self.tracer.finish, JobState.STOPPED, wait=False)
        self._finalizer.atexit = False  # The tracer's own exit handler also waits for the writer.

    def subscribe(self, hook: "StepHook") -> None:
        if all(subscriber.hook is not hook for subscriber in self.tracer.subscribers):
            job = run_folder.JobInfo(VERSION, *self._destination)
            self.tracer.subscribe(Subscriber(hook, job, self._graph))

    def run(
        self,
        fetches: Any,
        execute: Execute,
        options: Any,
        metadata: Any,
        are_callers: Callable[[], Tuple[bool, bool]] = lambda: (True, True),
        prepare: Optional[Callable[[Any], Any]] = None,
    ) -> Any:
        """Calls `execute`, with other options and metadata if the run is to be traced.

        Args:
            are_callers: says whether the options, and the metadata, are the program's own objects.
            prepare: is given a traced run's options first, and is not timed.
        """
        fast, step = self._fast_path, None
        role = self.roles.known(fetches) or self.role_of(fetches)
        started = perf_counter()
        if role is fast.role and fast.runs_left > 0 and started < fast.until:
            fast.runs_left -= 1
        else:
            if role.resets:
                self.tracer.lose_count()
            step = self.tracer.before(role) if role.is_step else None
            if step is None:
                return execute(options, metadata)
        try:
            if step:
                if step.recorder:
                    options, metadata = step.recorder.arguments(options, metadata, *are_callers())
                    if prepare:
                        prepare(options)
                started = perf_counter()
            results = execute(options, metadata)
        except BaseException as error:
            self.tracer.failed(step, _interruption(error))
            raise
        if step:
            self.tracer.after(step, started, perf_counter())
        else:
            fast.times.append((started, perf_counter()))
        return results

    def notice(self, fetches: Any) -> None:
        """For a run that is never a step, but may still move the counter."""
        role = self.role_of(fetches)
        if role.resets or (role.is_step and self.roles.global_step is not None):
            self.tracer.lose_count()

    def role_of(self, fetches: Any) -> RunRole:
        try:
            return self.roles.of(fetches)
        except Exception as error:
            self.tracer.survive(error)
            return RunRole(is_step=False)

    def finish(self, state: JobState) -> None:
        self._finalizer.detach()
        self.tracer.finish(state)


def _interruption(error: BaseException) -> Interruption:
    name, errors = type(error).__name__, tf.errors
    if not isinstance(error, errors.OpError) or isinstance(error, (errors.OutOfRangeError, errors.CancelledError)):
        return Interruption(name, input_ran_out=isinstance(error, errors.OutOfRangeError))
    failure, op = Failure(0, name, error.message[:_MESSAGE_LIMIT]), error.op
    if isinstance(op, tf.Operation):
        failure.op, failure.op_type, failure.device = op.name, op.type, op.device
        failure.input_shapes = [each.shape.as_list() if each.shape.ndims is not None else None for each in op.inputs]
    return Interruption(name, failure=failure)
