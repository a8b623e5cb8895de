"""Threads that the program cannot tell are there: `threading` does not list them, and no signal lands on them."""

import contextlib
import importlib
import signal
import sys
from typing import Any, Callable, Iterator


def _as_python_made_it(name: str) -> Any:
    """gevent and eventlet change the copy that is loaded, and their threads would never run beside a step."""
    loaded = importlib.import_module(name)
    if isinstance(loaded.start_new_thread, type(len)):
        return loaded
    del sys.modules[name]
    try:
        return importlib.import_module(name)
    finally:
        sys.modules[name] = loaded


_thread = _as_python_made_it("_thread")
get_ident: Callable[[], int] = _thread.get_ident
Lock, RLock, _start = _thread.allocate_lock, _thread.RLock, _thread.start_new_thread


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """A thread that starts in the block has them blocked for good."""
    mask = getattr(signal, "pthread_sigmask", None)
    before = mask and mask(
        signal.SIG_BLOCK, set(range(1, 32)) | set(range(getattr(signal, "SIGRTMIN", 32), signal.NSIG))
    )
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


def start(work: Callable[[], object]) -> None:
    """`work` must not log, as that would enter its thread in `threading`'s list."""
    with signals_blocked():
        _start(work, ())


class Bell:
    """One thread sleeps on it, and any may wake that one."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._lock.acquire()

    def sleep(self, seconds: float) -> None:
        self._lock.acquire(timeout=max(seconds, 0))

    def ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has been rung already.
            self._lock.release()
