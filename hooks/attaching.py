"""Attaches hooks to every session that a program makes, with no change to its loop."""

import atexit
import functools
import logging
import os
import threading
from typing import Any, Callable, Dict, List, Optional, Tuple

from tensorflow.python.client.session import BaseSession
from tensorflow.python.training.monitored_session import _MonitoredSession

from steptrace.errors import InputError
from steptrace.hooks import destination
from steptrace.hooks.capture_hook import CaptureHook
from steptrace.hooks.compat import tf
from steptrace.hooks.folder_claim import check_writable
from steptrace.hooks.monitored_session import LINK
from steptrace.hooks.plain_session import Execute, Hooks, PlainSession, checked_hooks
from steptrace.hooks.step_roles import StepRoles
from steptrace.hooks.trace_hook import TraceHook
from steptrace.schedule import Steps

_log = logging.getLogger("steptrace")
_WATCH = "_steptrace_watch"
_active: List["Attachment"] = []


class _Watch:
    """One plain session. It gets a tracer at its first step, so that sessions which only save or load leave nothing."""

    def __init__(self, owner: "Attachment", graph: Any) -> None:
        self.owner, self.where = owner, destination.find(graph)
        self.roles = StepRoles(graph, self.where.stage == destination.TRAIN, skip_housekeeping=True)
        self.plain: Optional[PlainSession] = None
        self.training = self.ignored = False


class Attachment:
    """Undone by `detach`, by leaving its `with` block, or at exit."""

    def __init__(self, hooks: List[CaptureHook]) -> None:
        self._hooks, self._pid = hooks, os.getpid()
        self._patched: List[Tuple[Any, str, Any]] = []
        self._plain: List[PlainSession] = []
        self._monitoring = threading.local()
        self._lock = threading.RLock()
        self._saw_session = self._saw_training = False
        self._patch(_MonitoredSession, "__init__", self._monitored_init)
        self._patch(_MonitoredSession._CoordinatedSessionCreator, "create_session", self._create_session)
        self._patch(BaseSession, "run", self._run)
        self._patch(BaseSession, "make_callable", self._make_callable)
        self._patch(BaseSession, "_make_callable_from_options", self._make_callable_from_options)
        self._patch(BaseSession, "close", self._close)
        _active.append(self)
        atexit.register(self.detach)

    def __enter__(self) -> "Attachment":
        return self

    def __exit__(self, *error: Any) -> None:
        self.detach()

    def detach(self) -> None:
        """Restores TensorFlow and flushes. A `MonitoredSession` that is still open keeps its hooks until it closes."""
        if self not in _active or os.getpid() != self._pid:
            return
        _active.remove(self)
        atexit.unregister(self.detach)
        for owner, name, original in self._patched:
            setattr(owner, name, original)
        for plain in self._plain:
            plain.finish("finished")
        if not any(hook._tally.traced for hook in self._hooks):
            _log.warning("steptrace: nothing was traced: %s", self._why_nothing())

    def _why_nothing(self) -> str:
        steps = max(hook._tally.steps for hook in self._hooks)
        if steps:
            return f"the program ran {steps:,} steps, and none was scheduled or set off a trigger."
        if self._saw_session:
            return (
                "no run of a session was a step. A step runs the op that "
                "increments the global step, or else the train op."
            )
        return "the program ran no tf.Session. Eager code and tf.function need TensorFlow's own profiler."

    def _patch(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        self._patched.append((owner, name, original))
        setattr(owner, name, patched)

    def _monitored_init(
        self, original: Any, session: Any, session_creator: Any, hooks: Any, *args: Any, **kwargs: Any
    ) -> None:
        self._saw_session = True
        theirs = list(hooks or ())
        original(
            session, session_creator, theirs + [hook for hook in self._hooks if hook not in theirs], *args, **kwargs
        )

    def _create_session(self, original: Any, creator: Any) -> Any:
        """The runs that set a monitored session up are not a plain loop's."""
        self._monitoring.now = True
        try:
            return original(creator)
        finally:
            self._monitoring.now = False

    def _watch(self, session: Any) -> _Watch:
        watch = vars(session).get(_WATCH)
        if watch is None or watch.owner is not self:
            watch = vars(session)[_WATCH] = _Watch(self, session.graph)
            watch.ignored = getattr(self._monitoring, "now", False)
            self._saw_session = True
        return watch

    def _call(
        self, session: Any, fetches: Any, execute: Execute, options: Any, metadata: Any, prepare: Any = None
    ) -> Any:
        try:
            plain = self._plain_session(session, fetches)
        except Exception as error:
            self._watch(session).ignored, plain = True, None
            _log.warning("steptrace: cannot trace this session (%s). Training goes on.", error)
        return plain.call(fetches, execute, options, metadata, prepare) if plain else execute(options, metadata)

    def _plain_session(self, session: Any, fetches: Any) -> Optional[PlainSession]:
        watch = self._watch(session)
        if watch.ignored or LINK in vars(session) or self not in _active or os.getpid() != self._pid:
            return None
        if watch.plain and watch.training:
            return watch.plain
        with self._lock:
            if watch.roles.of(fetches).is_step and (watch.plain is None or watch.training != watch.roles.has_train_op):
                if watch.plain:  # Its runs so far were preparation: the graph has only now got a train op.
                    watch.plain.finish("finished")
                watch.training = watch.roles.has_train_op
                self._saw_training |= watch.training
                after_training = not watch.training and watch.where.stage == destination.TRAIN and self._has_trained()
                where = watch.where._replace(stage="predict") if after_training else watch.where
                watch.plain = PlainSession(session, self._hooks, where, watch.roles)
                self._plain = [plain for plain in self._plain if not plain.tracer.finished] + [watch.plain]
        return watch.plain

    def _has_trained(self) -> bool:
        return self._saw_training or (not self._plain and any(hook._tally.steps for hook in self._hooks))

    def _run(
        self,
        original: Any,
        session: Any,
        fetches: Any,
        feed_dict: Any = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        return self._call(
            session, fetches, functools.partial(original, session, fetches, feed_dict), options, run_metadata
        )

    def _make_callable(
        self, original: Any, session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Any:
        fast = original(session, fetches, feed_list, accept_options)
        if feed_list is not None:  # That kind goes through `run`.
            return fast
        with_options = fast if accept_options else original(session, fetches, None, True)

        def execute(options: Any, metadata: Any) -> Any:
            return (
                fast() if options is None and metadata is None else with_options(options=options, run_metadata=metadata)
            )

        return lambda options=None, run_metadata=None: self._call(session, fetches, execute, options, run_metadata)

    def _make_callable_from_options(self, original: Any, session: Any, callable_options: Any) -> Any:
        """Graph-mode Keras. Options are fixed when such a callable is made, so tracing takes a second one."""
        template = type(callable_options).FromString(callable_options.SerializeToString())
        fetches, plain_options = (
            (*template.fetch, *template.target),
            tf.RunOptions.FromString(template.run_options.SerializeToString()),
        )
        callables: Dict[bytes, Any] = {plain_options.SerializeToString(): original(session, callable_options)}

        def prepare(options: Any) -> Any:
            key = options.SerializeToString()
            if key not in callables:
                template.run_options.CopyFrom(options)
                callables[key] = original(session, template)
            return callables[key]

        def call(*feeds: Any, run_metadata: Any = None) -> Any:
            def execute(options: Any, metadata: Any) -> Any:
                return prepare(options)(*feeds, run_metadata=metadata)

            return self._call(session, fetches, execute, plain_options, run_metadata, prepare)

        return call

    def _close(self, original: Any, session: Any) -> None:
        watch = vars(session).get(_WATCH)
        try:
            if watch and watch.plain:
                watch.plain.finish("finished")
        finally:
            original(session)


def attach(
    output_dir: Optional[str] = None, steps: Optional[Steps] = None, hooks: Optional[Hooks] = None
) -> Attachment:
    """Traces every session from now on: Estimator, monitored sessions, plain loops and graph-mode Keras.

    Args:
        output_dir: the run folder of a `TraceHook`. None: use only `hooks`.
        steps: that hook's schedule. None: steps 1 and 99.
        hooks: steptrace hooks to attach. None: only that `TraceHook`.
    """
    if _active:
        raise InputError("steptrace is already attached. Detach that first.")
    chosen = checked_hooks(hooks or ())
    if output_dir is not None:
        chosen.append(TraceHook(output_dir) if steps is None else TraceHook(output_dir, steps))
    elif steps is not None or not chosen:
        raise InputError("attach needs an output_dir, or else hooks and no steps.")
    for hook in chosen:
        check_writable(hook._request.output_dir)
    return Attachment(chosen)
