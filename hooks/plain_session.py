"""Gives a plain `tf.Session` loop what the hooks give a `MonitoredSession`."""

import contextlib
from time import perf_counter
from typing import Any, Callable, Iterable, Iterator, List, Optional, Union

from steptrace.errors import InputError
from steptrace.hooks import destination
from steptrace.hooks.capture_hook import CaptureHook
from steptrace.hooks.compat import tf
from steptrace.hooks.step_roles import StepRoles
from steptrace.hooks.tracer import Tracer

Execute = Callable[[Any, Any], Any]
Hooks = Union[CaptureHook, Iterable[CaptureHook]]


def checked_hooks(*given: Hooks) -> List[CaptureHook]:
    hooks = [hook for item in given for hook in (item if isinstance(item, Iterable) else [item])]
    for hook in hooks:
        if not isinstance(hook, CaptureHook):
            raise InputError(f"{hook!r} is not a TraceHook, CostModelHook or ProfilerHook of steptrace's.")
    return hooks


class PlainSession:
    """Drives a `Tracer` around a session's runs."""

    def __init__(
        self, session: Any, hooks: List[CaptureHook], where: destination.Destination, roles: StepRoles
    ) -> None:
        self._hooks, self._graph = hooks, session.graph
        self.tracer = Tracer(session, where, roles)
        for hook in hooks:
            self.tracer.subscribe(hook._subscribe(session.graph, where))

    def call(
        self,
        fetches: Any,
        execute: Execute,
        options: Any,
        metadata: Any,
        prepare: Optional[Callable[[Any], Any]] = None,
    ) -> Any:
        """Runs `execute(options, metadata)`. A traced run gets a copy of the options, and `prepare` first, untimed."""
        run = self.tracer.before(fetches)
        if run is None:
            return execute(options, metadata)
        if run.options is not None:
            merged = tf.RunOptions.FromString(options.SerializeToString() if options is not None else b"")
            level = max(merged.trace_level, run.options.trace_level)
            merged.MergeFrom(run.options)
            merged.trace_level = level
            run.metadata_is_callers = metadata is not None
            options, metadata = merged, tf.RunMetadata() if metadata is None else metadata
        try:
            if prepare and run.options is not None:
                prepare(options)
                run.started = perf_counter()
            results = execute(options, metadata)
        except BaseException as error:
            self.tracer.failed(run, error)
            raise
        self.tracer.after(run, metadata)
        return results

    def finish(self, state: str) -> None:
        if not self.tracer.finished:
            self.tracer.finish(state)
            for hook in self._hooks if state == "finished" else ():
                hook._after_finish(self._graph)


@contextlib.contextmanager
def tracing(session: Any, *hooks: Hooks) -> Iterator[Any]:
    """Within the block, `session.run` (and so `op.run` and `tensor.eval`) is traced on the hooks' schedules.

    Initializers, savers and summaries are not steps.

        with tracing(session, TraceHook("run", steps=[1, 99])):
            for _ in range(100):
                session.run(train_op)
    """
    where = destination.find(session.graph)
    roles = StepRoles(session.graph, where.stage == destination.TRAIN, skip_housekeeping=True)
    plain = PlainSession(session, checked_hooks(*hooks), where, roles)
    shadowed, original = vars(session).get("run"), session.run

    def run(
        fetches: Any, feed_dict: Any = None, options: Optional[Any] = None, run_metadata: Optional[Any] = None
    ) -> Any:
        return plain.call(fetches, lambda *traced: original(fetches, feed_dict, *traced), options, run_metadata)

    session.run = run
    state = "stopped"
    try:
        yield session
        state = "finished"
    finally:
        del session.run
        vars(session).update({"run": shadowed} if shadowed else {})
        plain.finish(state)
