"""Connects a `Tracer` to the session inside a `MonitoredSession`.

A hook is told neither of a run that raises nor of a session that closes after one, so the session's own `run` and
`close` are watched as well.
"""

import sys
import threading
import weakref
from time import perf_counter
from types import FrameType
from typing import Any, Dict, NamedTuple, Optional, Tuple

from steptrace.hooks.compat import tf
from steptrace.hooks.destination import Destination
from steptrace.hooks.tracer import Run, Tracer

LINK = "_steptrace_link"


class _Pending(NamedTuple):
    run: Optional[Run]  # None: not a step.
    callers_options: Any = None
    original_options: Any = None


class Link:
    def __init__(self, session: Any, destination: Destination, lead: Any) -> None:
        self.lead = lead  # The first hook acts for all.
        self.tracer = Tracer(session, destination)
        self.coasting = self.tracer.coasting
        self._session = weakref.ref(session)
        self._pending: Dict[int, _Pending] = {}
        self._replaced = {name: vars(session).get(name) for name in ("run", "close")}
        self._replaced_run = self._replaced["run"]
        vars(session).update({LINK: self, "run": self._run, "close": self._close})

    def before_run(self, fetches: Any) -> Any:
        if self._pending:
            self._abandon(None)  # Another hook raised between the last `before_run` and `after_run`.
        run = self.tracer.before(fetches)
        if run is None or run.options is None:
            self._pending[threading.get_ident()] = _Pending(run)
            return None
        options, run.metadata_is_callers = _callers_arguments()
        original = None if options is None else tf.RunOptions.FromString(options.SerializeToString())
        self._pending[threading.get_ident()] = _Pending(run, options, original)
        # Options merge by maximum, which would turn the caller's -1, "use my thread", into 0.
        run.options.inter_op_thread_pool = options.inter_op_thread_pool if options is not None else 0
        return tf.train.SessionRunArgs(None, options=run.options)

    def after_run(self, metadata: Any) -> None:
        run = self._take()
        if run is not None:
            self.tracer.after(run, metadata)

    def finish(self, state: str) -> None:
        self._abandon(None)
        self.tracer.finish(state)
        attributes = vars(self._session()) if self._session() is not None else {}
        if attributes.pop(LINK, None) and attributes.get("run") == self._run:
            for name, replaced in self._replaced.items():
                attributes.pop(name, None)
                attributes.update({name: replaced} if replaced else {})

    def _take(self) -> Optional[Run]:
        pending = self._pending.pop(threading.get_ident(), None)
        if pending is None:
            return None
        if pending.callers_options is not None:
            pending.callers_options.CopyFrom(pending.original_options)
        return pending.run

    def _abandon(self, error: Optional[BaseException]) -> None:
        run = self._take()
        if run is not None and run.ended:
            self.tracer.after(run, tf.RunMetadata())
        elif run is not None:
            self.tracer.failed(run, error)

    def _run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        if self._replaced_run is not None:
            execute = self._replaced_run
        else:
            session: Any = self._session()
            execute = type(session).run.__get__(session)
        if type(fetches) is not dict or "caller" not in fetches:  # Some hook's own run.
            return execute(fetches, feed_dict, options, run_metadata)
        started = perf_counter()
        try:
            results = execute(fetches, feed_dict, options, run_metadata)
        except BaseException as error:
            if threading.get_ident() not in self._pending:
                self.tracer.failed(None, error)
            self._abandon(error)
            raise
        pending = self._pending.get(threading.get_ident()) if self._pending else None
        if pending is None:
            self.coasting.times.append((started, perf_counter()))
        elif pending.run is not None:
            pending.run.started, pending.run.ended = started, perf_counter()
        return results

    def _close(self) -> None:
        session: Any = self._session()
        close = self._replaced["close"] or type(session).close.__get__(session)
        try:
            self.finish("stopped")
        finally:
            close()


def _callers_arguments() -> Tuple[Any, bool]:
    """The `RunOptions` that the program passed to `run`, and whether it passed a `RunMetadata`.

    TensorFlow merges hooks' options into that very object, and shows hooks neither.
    """
    frame: Optional[FrameType] = sys._getframe()
    while frame and frame.f_code.co_name != "_call_hook_before_run":
        frame = frame.f_back
    if frame is None:
        return None, True
    wrapper = frame.f_back and frame.f_back.f_back
    passed = wrapper.f_locals.get("kwargs", {}) if wrapper else {}
    return passed.get("options", frame.f_locals.get("options")), passed.get("run_metadata", True) is not None
