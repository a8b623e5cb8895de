"""The thread on which one hook's `on_trace` and `on_end` are called. It lives only while there is a call to make."""

import collections
import logging
import threading
from time import perf_counter
from typing import Callable, Deque, Optional, Tuple

from steptrace.probe import threads

MOST_WAITING_BYTES = 64 << 20


class HookThread:
    """It is an ordinary thread, since the user's code may expect one. The calls must not raise."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._calls: Deque[Tuple[Callable[[], object], int]] = collections.deque()
        self._lock, self._done = threads.RLock(), 0
        self._thread: Optional[threading.Thread] = None
        self._given_up_at = -1  # A call that is stuck is waited for only once.

    @property
    def is_idle(self) -> bool:
        return self._thread is None

    def has_room(self, size: int) -> bool:
        waiting = list(self._calls)
        return not waiting or size + sum(each for _, each in waiting) <= MOST_WAITING_BYTES

    def submit(self, call: Callable[[], object], size: int = 0) -> None:
        with self._lock:
            self._calls.append((call, size))
            if self._thread:
                return
            self._thread = thread = threading.Thread(target=self._work, name=f"steptrace-{self.name}", daemon=True)
        try:
            threads.without_signals(thread.start)
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            self._work()

    def wait(self, patience_secs: float) -> None:
        done, deadline = -1, 0.0
        while self._thread and self._thread is not threading.current_thread() and self._given_up_at != self._done:
            if done != self._done:
                done, deadline = self._done, perf_counter() + patience_secs
            elif perf_counter() > deadline:
                self._given_up_at = done
                text = "steptrace: %s is too slow; gave up on %d calls."
                logging.getLogger("steptrace").warning(text, self.name, len(self._calls))
            threading.Event().wait(0.005)

    def _work(self) -> None:
        while True:
            self._calls[0][0]()
            with self._lock:
                self._calls.popleft()
                self._done += 1
                if not self._calls:
                    self._thread = None
                    return
