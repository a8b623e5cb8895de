"""The background thread that converts and writes, behind a queue bounded in bytes."""

import atexit
import collections
import contextlib
import logging
import os
import threading
import time
from typing import Callable, Deque, NamedTuple, Optional

from steptrace.hooks.termination import TerminationGuard

MAX_QUEUED_BYTES = 256 << 20
PATIENCE_SECS = 60.0  # How long a flush waits for one job before it gives the disk up.
SIGTERM_SECS = 20.0
_HEAD_START_SECS = 0.01  # For the training thread to enter its next run, where it needs no interpreter lock.
_SMALLEST_JOB_BYTES = 16 << 10
_log = logging.getLogger("steptrace")


class _Job(NamedTuple):
    work: Callable[[], None]
    failed: Callable[[BaseException], None]
    bytes: int


class Writer:
    """The thread lives only while there is work, so one that dies is replaced by the next job or flush."""

    def __init__(self) -> None:
        self._guard = TerminationGuard(lambda: self.flush(limit_secs=SIGTERM_SECS))
        self._reset()
        atexit.register(self.flush)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition(threading.RLock())
        self._jobs: Deque[_Job] = collections.deque()
        self._thread: Optional[threading.Thread] = None
        self._bytes = 0
        self._added = self._done = 0

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def has_room(self, size: int) -> bool:
        return not self._jobs or self._bytes + size <= MAX_QUEUED_BYTES

    def submit(self, work: Callable[[], None], failed: Callable[[BaseException], None], size: int = 0) -> None:
        """Never waits. Callers with a large job ask `has_room` first."""
        with self._changed:
            self._jobs.append(_Job(work, failed, max(size, _SMALLEST_JOB_BYTES)))
            self._bytes += self._jobs[-1].bytes
            self._added += 1
            self._start()

    def flush(self, limit_secs: float = float("inf")) -> None:
        """Waits for the jobs submitted so far, and for those that they submit."""
        if threading.current_thread() is self._thread:
            return
        started = progressed = time.monotonic()
        with self._changed:
            self._changed.notify_all()
            for _ in range(2):
                wanted, done = self._added, self._done
                while self._done < wanted and self._jobs:
                    if not self._start():
                        self._work()  # Python 3.12 starts no thread during exit.
                    self._changed.wait(0.1)
                    now = time.monotonic()
                    if self._done != done:
                        done, progressed = self._done, now
                    if now - progressed > PATIENCE_SECS or now - started > limit_secs:
                        _log.warning("steptrace: the disk is too slow; gave up on %d writes.", wanted - self._done)
                        return

    def _start(self) -> bool:
        if self._thread is None or not self._thread.is_alive():
            try:
                self._guard.hold()
                self._thread = threading.Thread(target=self._work, name="steptrace-writer", daemon=True)
                self._thread.start()
            except (RuntimeError, OSError):
                self._thread = None
                self._guard.release()
        return self._thread is not None

    def _work(self) -> None:
        with self._changed:
            self._changed.wait(_HEAD_START_SECS)
        while True:
            with self._changed:
                if not self._jobs:
                    self._thread = None
                    self._guard.release()
                    return
                job = self._jobs[0]
            try:
                job.work()
            except BaseException as error:
                with contextlib.suppress(Exception):
                    job.failed(error)
            with self._changed:
                self._bytes -= self._jobs.popleft().bytes
                self._done += 1
                self._changed.notify_all()


writer = Writer()
