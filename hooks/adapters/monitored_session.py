"""Joins a `MonitoredSession`, and so an `Estimator`, at the `tf.Session` inside it.

A hook is told neither of a run that raises nor of a session that closes after one. So steptrace stands in front of the
session's own `run` and `close`, and leaves `before_run` and `after_run` wholly to the hook's author.
"""

import logging
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, Iterator, List, Optional, Tuple

from steptrace.errors import FolderError
from steptrace.hooks.adapters.session import TracedSession
from steptrace.hooks.graph import destination
from steptrace.hooks.graph.run_roles import RunRoles
from steptrace.hooks.runtime.hook_state import state_of
from steptrace.record.layout import TRAIN
from steptrace.record.manifest import LoopState

if TYPE_CHECKING:
    from steptrace.hooks.base import StepHook

JOINED = "_steptrace_adapter"  # The attribute of a session that holds its adapter.
PLAIN_HOOKS = "_steptrace_plain_hooks"  # And the one that lists the hooks which a plain loop's adapter serves.


def join(session: Any, hook: "StepHook") -> None:
    """Does nothing for a hook that has joined already."""
    if hook in vars(session).get(PLAIN_HOOKS, ()):
        return
    adapter, state = vars(session).get(JOINED) or _MonitoredAdapter(session, hook), state_of(hook)
    try:
        adapter.traced.subscribe(hook)
    except FolderError as error:
        if not state.has_started:
            raise
        # A recovery, an evaluation or another `train` call: the job is under way, and must go on.
        logging.getLogger("steptrace").warning("steptrace: %s Training goes on untraced.", error)
    state.has_started = True
    adapter.traced.mark_start()


def finish(session: Any, hook: "StepHook") -> None:
    """The loop ended well."""
    if JOINED in vars(session) and hook not in vars(session).get(PLAIN_HOOKS, ()):
        vars(session)[JOINED].finish(LoopState.FINISHED)


class _MonitoredAdapter:
    def __init__(self, session: Any, first: "StepHook") -> None:
        where = destination.find(session.graph)
        roles = RunRoles(session.graph, where.stage == TRAIN, skip_housekeeping=False)
        self.traced = TracedSession(session, where, roles, [first], is_monitored=True, are_callers=_are_callers)
        self.traced.name_hooks(_all_hooks())
        self._patches = self.traced.tracer.probe.patches()
        self._patches.on(session, "run", self.traced.run)
        self._patches.on(session, "close", self._close)
        vars(session)[JOINED] = self

    def finish(self, state: LoopState) -> None:
        self.traced.finish(state)
        self._patches.undo()

    def _close(self, close: Any) -> None:
        try:
            self.finish(LoopState.RECOVERING if _is_recovering() else LoopState.STOPPED)
        finally:
            close()


def _callers() -> Iterator[FrameType]:
    frame: Optional[FrameType] = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _method_of(frame: FrameType) -> Tuple[str, str]:
    """The class and method, for a frame of TensorFlow's monitored_session.py."""
    if not frame.f_code.co_filename.endswith("monitored_session.py"):
        return "", ""
    return type(frame.f_locals.get("self")).__name__, frame.f_code.co_name


def _all_hooks() -> List[Any]:
    """Those of the session that is being made. TensorFlow tells no hook of the others."""
    creators = (frame for frame in _callers() if _method_of(frame) == ("_CoordinatedSessionCreator", "create_session"))
    return next((list(frame.f_locals["self"]._hooks) for frame in creators), [])


def _are_callers() -> Tuple[bool, bool]:
    """Whether the program itself passed the `RunOptions`, and the `RunMetadata`.

    Options that TensorFlow made for this run can be changed in place, and other hooks then see that it is traced.
    """
    for frame in _callers():
        if _method_of(frame) == ("_CoordinatedSession", "run"):
            passed = frame.f_locals["kwargs"]
            return passed.get("options", True) is not None, passed.get("run_metadata", True) is not None
    return True, True


def _is_recovering() -> bool:
    """Whether the session is being closed so that another can take its place."""
    recoveries = {("_RecoverableSession", method) for method in ("run", "run_step_fn", "_check_stop")}
    closers = (_method_of(frame) for frame in _callers())
    return next((each for each in closers if each[0].endswith("Session") and each[1] != "close"), None) in recoveries
