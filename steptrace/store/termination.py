"""Holds SIGTERM back while traces are being written, then lets it through.

A Python handler would not do: it waits for the main thread, which may sit in `Session.run` for ever, and the program
would see it. faulthandler's C handler writes to a pipe at once, can be set from any thread, and is invisible to
`signal.getsignal`.
"""

import faulthandler
import os
import signal
import threading
from typing import Callable, Optional, Set, Tuple


class TerminationGuard:
    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._pipe: Optional[Tuple[int, int]] = None
        self._holders: Set[int] = set()
        self._holding = self._terminating = False
        self._lock = threading.RLock()
        self._masks = threading.local()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._block, after_in_parent=self._unblock, after_in_child=self._reset_in_child)

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(id(holder))
            if (
                self._holding
                or self._terminating
                or not hasattr(faulthandler, "register")
                or not _has_default_handler()
            ):
                return
            if self._pipe is None:
                pipe = os.pipe()
                os.set_blocking(pipe[1], False)
                threading.Thread(target=self._watch, args=pipe[:1], name="steptrace-sigterm", daemon=True).start()
                self._pipe = pipe
            faulthandler.register(signal.SIGTERM, file=self._pipe[1], all_threads=True)
            self._holding = True

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(id(holder))
            if not self._holders:
                self._let_through()

    def _let_through(self) -> None:
        # If the program has set a handler meanwhile, unregistering would remove it.
        if self._holding and _has_default_handler():
            self._holding = False
            faulthandler.unregister(signal.SIGTERM)

    def _watch(self, pipe: int) -> None:
        os.read(pipe, 1)
        try:
            self._flush()
        finally:
            with self._lock:
                self._terminating = True
                self._let_through()
            os.kill(os.getpid(), signal.SIGTERM)

    # A child shares the pipe, so a signal that reached it before the reset would end its parent.
    def _block(self) -> None:
        self._masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _unblock(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._masks.before)

    def _reset_in_child(self) -> None:
        self._holding = self._pipe is not None
        self._let_through()
        self._holding, self._pipe, self._holders, self._lock = False, None, set(), threading.RLock()
        self._unblock()


def _has_default_handler() -> bool:
    return signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
