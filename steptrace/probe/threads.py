"""Threads that the program cannot tell are there: `threading` does not list them, and no signal lands on them.

Like `peek` and `worker`, it is loaded by every child of a job, so it imports only what is built into Python.
"""

from __future__ import annotations

import _signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def _as_python_made_it(name: str) -> Any:
    """gevent and eventlet change the copy that is loaded, and their threads would never run beside a step."""
    loaded = __import__(name)
    if isinstance(loaded.start_new_thread, type(len)):
        return loaded
    del sys.modules[name]
    try:
        return __import__(name)
    finally:
        sys.modules[name] = loaded


_thread = _as_python_made_it("_thread")
get_ident: Callable[[], int] = _thread.get_ident
Lock, RLock, _start = _thread.allocate_lock, _thread.RLock, _thread.start_new_thread


def without_signals(work: Callable[[], object]) -> None:
    """A thread that it starts has them blocked for good."""
    mask = getattr(_signal, "pthread_sigmask", None)
    numbers = {*range(1, 32), *range(getattr(_signal, "SIGRTMIN", 32), _signal.NSIG)}
    before = mask and mask(_signal.SIG_BLOCK, numbers)
    try:
        work()
    finally:
        if mask:
            mask(_signal.SIG_SETMASK, before)


def start(work: Callable[[], object]) -> None:
    """`work` must not log, as that would enter its thread in `threading`'s list."""
    without_signals(lambda: _start(work, ()))


class Bell:
    """One thread sleeps on it, and any may wake that one."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._lock.acquire()

    def sleep(self, seconds: float) -> None:
        self._lock.acquire(timeout=max(seconds, 0))

    def ring(self) -> None:
        try:
            self._lock.release()
        except RuntimeError:  # It has been rung already.
            return
