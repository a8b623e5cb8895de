"""The scribe's thread that does all that touches a folder, in order, so that no disk holds up its watch."""

import collections
import threading
from time import perf_counter
from typing import Callable, Deque, NamedTuple, Tuple


class _Task(NamedTuple):
    work: Callable[[], object]
    is_heavy: bool  # It takes a core that the trainer may want.
    may_wait: bool


class Writer:
    """It runs tasks one after another.

    Args:
        write_all: brings the records and manifests up to date. It goes before any task when asked for.
        failed: is given what a task raised.
    """

    def __init__(self, write_all: Callable[[], None], failed: Callable[[Exception], None]) -> None:
        self._write_all, self._failed = write_all, failed
        self._tasks: Deque[_Task] = collections.deque()
        self._changed, self._held_until, self._is_due = threading.Condition(), 0.0, False
        self.spans: Deque[Tuple[float, float]] = collections.deque()  # Of its heavy tasks, by `perf_counter`.
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def submit(self, work: Callable[[], object], is_heavy: bool = False, may_wait: bool = True) -> None:
        with self._changed:
            self._tasks.append(_Task(work, is_heavy, is_heavy and may_wait))
            self._changed.notify_all()

    def write_soon(self) -> None:
        with self._changed:
            self._is_due = True
            self._changed.notify_all()

    def hold(self, seconds: float) -> None:
        """Puts off the heavy tasks that may wait. 0 lets them go."""
        with self._changed:
            self._held_until = perf_counter() + seconds
            self._changed.notify_all()

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._tasks)

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._is_due and not (self._tasks and self._held_secs() <= 0):
                    self._changed.wait(self._held_secs() if self._tasks else None)
                is_due, self._is_due = self._is_due, False
                task = _Task(self._write_all, False, False) if is_due else self._tasks[0]
            started = perf_counter()
            try:
                task.work()
            except Exception as error:
                self._failed(error)
            if task.is_heavy:
                self.spans.append((started, perf_counter()))
            with self._changed:
                if not is_due:
                    self._tasks.popleft()
                    self._is_due |= task.is_heavy and not self._tasks
                self._changed.notify_all()

    def _held_secs(self) -> float:
        return self._held_until - perf_counter() if self._tasks[0].may_wait else 0
