"""Gives hooks to every session that a program has, monitored or plain, and so to graph-mode Keras."""

import logging
import os
import sys
import threading
import weakref
from typing import Any, Callable, Dict, List, Optional

from steptrace import internals
from steptrace.errors import SteptraceError, describe_exception
from steptrace.hooks.adapters.loose_runs import LooseRuns
from steptrace.hooks.adapters.monitored_session import JOINED
from steptrace.hooks.adapters.session import MADE_AT, is_own_read
from steptrace.hooks.attaching.plain_session import PlainAdapter, roles_in
from steptrace.hooks.base import StepHook
from steptrace.hooks.graph import destination, waits
from steptrace.hooks.runtime.compat import tf
from steptrace.hooks.runtime.hook_state import probe_for, state_of
from steptrace.internals import Feature
from steptrace.probe.stacks import stack_at
from steptrace.record.layout import PREDICT, TRAIN
from steptrace.record.manifest import LoopState

_log = logging.getLogger("steptrace")
_CANDIDATE = "_steptrace_candidate"


class _Candidate:
    """One plain session. It is joined at its first step, so that sessions which only save or load leave nothing."""

    def __init__(self, owner: "SessionWatcher", session: Any, ignored: bool) -> None:
        self.owner, self.where, self.ignored = owner, destination.find(session.graph), ignored
        self.roles = roles_in(session.graph, self.where)
        self.loose = None if ignored else LooseRuns(owner.probe, session, self.roles)
        self.adapter: Optional[PlainAdapter] = None
        self.training = False

    def finish_loose_runs(self) -> None:
        if self.loose:
            self.loose.finish()
            self.loose = None


class _CreatingSession(threading.local):
    now = False


class SessionWatcher:
    def __init__(self, hooks: List[StepHook]) -> None:
        self._hooks, self._states = hooks, [state_of(hook) for hook in hooks]
        self._adapters: List[PlainAdapter] = []
        self._candidates: "weakref.WeakSet[_Candidate]" = weakref.WeakSet()
        self._creating = _CreatingSession()
        self._lock = threading.RLock()
        self.saw_session = self._saw_training = False
        self.probe = probe_for(hooks)[0]
        self.probe.hold(self, lambda: self.finish(LoopState.FINISHED))
        self.probe.shared(self.probe.keras_lines.watch)
        self.probe.explain_run, self._patches = waits.open_run, self.probe.patches()
        if internals.has(Feature.SESSIONS):
            self._patches.at("MonitoredSession.__init__", self._monitored_init)
            self._patches.at("MonitoredSession.create", self._create_session)
            self._patches.at("Session.__init__", self._session_init)
            self._patches.at("Session.run", self._run)
            self._patches.at("Session.make_callable", self._make_callable)
            self._patches.at("Session.callable_from_options", self._make_callable_from_options)
            self._patches.at("Session.close", self._close)

    def finish(self, state: LoopState) -> None:
        """A `MonitoredSession` that is still open keeps its hooks until it closes."""
        self._patches.undo()
        try:
            for candidate in list(self._candidates):
                candidate.finish_loose_runs()
            for adapter in self._adapters:
                adapter.finish(state)
        finally:
            self.probe.release(self)

    def _monitored_init(
        self, init: Any, session: Any, session_creator: Any, hooks: Any, *args: Any, **kwargs: Any
    ) -> None:
        self.saw_session = True
        theirs = list(hooks or ())
        init(session, session_creator, theirs + [hook for hook in self._hooks if hook not in theirs], *args, **kwargs)

    def _session_init(self, init: Any, session: Any, *args: Any, **kwargs: Any) -> None:
        init(session, *args, **kwargs)
        vars(session)[MADE_AT] = stack_at(sys._getframe())

    def _create_session(self, create: Any, creator: Any) -> Any:
        """The runs that set a monitored session up are not a plain loop's."""
        self._creating.now = True
        try:
            return create(creator)
        finally:
            self._creating.now = False

    def _adapter(self, session: Any, fetches: Any) -> Optional[PlainAdapter]:
        if JOINED in vars(session) or is_own_read(fetches) or self._patches.is_undone or os.getpid() != self.probe.pid:
            return None
        candidate = vars(session).get(_CANDIDATE)
        if candidate is None or candidate.owner is not self:
            candidate = vars(session)[_CANDIDATE] = _Candidate(self, session, ignored=self._creating.now)
            self._candidates.add(candidate)
            self.saw_session = True
        if not (candidate.ignored or candidate.training):
            try:
                with self._lock:
                    self._join_at_a_step(session, candidate, fetches)
            except Exception as error:
                candidate.ignored, candidate.adapter = True, None
                cause = str(error) if isinstance(error, SteptraceError) else describe_exception(error)
                _log.warning("steptrace: cannot trace this session (%s). Training goes on.", cause)
        return candidate.adapter

    def _join_at_a_step(self, session: Any, candidate: _Candidate, fetches: Any) -> None:
        roles, earlier = candidate.roles, candidate.adapter
        if not roles.of(fetches).is_step or (earlier and not roles.has_train_op):
            return
        candidate.training = roles.has_train_op
        candidate.finish_loose_runs()
        if earlier:  # Its runs so far were preparation: the graph has only now got a train op.
            earlier.finish(LoopState.FINISHED)
        self._saw_training |= candidate.training
        after_training = not candidate.training and candidate.where.stage == TRAIN and self._has_trained()
        where = candidate.where._replace(stage=PREDICT) if after_training else candidate.where
        candidate.adapter = adapter = PlainAdapter(session, self._hooks, where, roles)
        self._adapters = [each for each in self._adapters if not each.traced.tracer.finished] + [adapter]
        adapter.start()

    def _has_trained(self) -> bool:
        return self._saw_training or (not self._adapters and any(state.steps_run for state in self._states))

    def _run(self, run: Any, session: Any, fetches: Any, *args: Any, **kwargs: Any) -> Any:
        adapter = self._adapter(session, fetches)
        candidate = None if adapter else vars(session).get(_CANDIDATE)
        timed = adapter or (candidate and candidate.loose)
        if timed is None:
            return run(session, fetches, *args, **kwargs)
        return timed.run(run.__get__(session), fetches, *args, **kwargs)

    def _make_callable(
        self, make: Any, session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Any:
        fast = make(session, fetches, feed_list, accept_options)
        if feed_list is not None:  # That kind goes through `run`.
            return fast
        with_options = fast if accept_options else make(session, fetches, None, True)

        def execute(_: Any, __: Any, options: Any, metadata: Any) -> Any:
            return (
                fast() if options is None and metadata is None else with_options(options=options, run_metadata=metadata)
            )

        def call(options: Any = None, run_metadata: Any = None) -> Any:
            adapter = self._adapter(session, fetches)
            if (
                adapter and adapter.run_hooks and adapter.traced.role_of(fetches).is_step
            ):  # Only `run` takes more fetches.
                return session.run(fetches, None, options, run_metadata)
            return (
                adapter.traced.run(execute, fetches, None, options, run_metadata)
                if adapter
                else execute(fetches, None, options, run_metadata)
            )

        return call

    def _make_callable_from_options(self, make: Any, session: Any, callable_options: Any) -> Any:
        """Graph-mode Keras. Options are fixed when such a callable is made, so tracing takes a second one."""
        template = type(callable_options).FromString(callable_options.SerializeToString())
        fetches = (*template.fetch, *template.target)
        plain_options = tf.RunOptions.FromString(template.run_options.SerializeToString())
        callables: Dict[bytes, Any] = {plain_options.SerializeToString(): make(session, callable_options)}

        def prepare(options: Any) -> Callable[..., Any]:
            key = options.SerializeToString()
            if key not in callables:
                template.run_options.CopyFrom(options)
                callables[key] = make(session, template)
            return callables[key]

        def call(*feeds: Any, run_metadata: Any = None) -> Any:
            def execute(_: Any, __: Any, options: Any, metadata: Any) -> Any:
                return prepare(options or plain_options)(*feeds, run_metadata=metadata)

            adapter = self._adapter(session, fetches)
            if adapter is None:
                return execute(fetches, None, plain_options, run_metadata)
            if adapter.run_hooks and not template.tensor_connection:  # Only `run` takes more fetches.
                results = session.run(list(fetches), dict(zip(template.feed, feeds)), plain_options, run_metadata)
                return results[: len(template.fetch)]
            return adapter.traced.run(execute, fetches, None, plain_options, run_metadata, prepare=prepare)

        return call

    def _close(self, close: Any, session: Any) -> None:
        candidate = vars(session).get(_CANDIDATE)
        try:
            if candidate:
                candidate.finish_loose_runs()
            if candidate and candidate.adapter:
                candidate.adapter.finish(LoopState.FINISHED)
        finally:
            close(session)
