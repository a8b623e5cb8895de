"""Samples a child process of a job, and sends what it finds to the nearest ancestor that is being recorded.

A child that ends within a moment costs only the start of a thread. It writes no file, and keeps no socket open.
"""

from __future__ import annotations

import _socket
import atexit
import marshal
import os
import sys
from time import perf_counter

from steptrace.probe import peek, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

    Place = Tuple[str, str, int]  # A file, a function and a line.
    Row = Tuple[float, float, int, Tuple[Place, ...], str, bool]  # As a `Sample` is.

MOST_BYTES = 1 << 17  # Of a message.
_LEAST_SECS, _MOST_SECS, _LOOKS_IN_AN_AGE = 0.03, 0.5, 200
_SENDS_IN_AN_AGE, _MOST_UNSENT_SECS = 10, 2.0
_MOST_HISTORY, _MOST_ANCESTORS = 5000, 8
_UID = slice(4, 8)  # Of a peer's credentials, which begin with its process.


def address_of(pid: int) -> str:
    """In Linux's abstract namespace, which leaves no file."""
    return f"\0steptrace-{pid}"


def peer_of(connection: Any) -> Optional[int]:
    """The process at the other end, unless it is another user's."""
    known = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    is_ours = int.from_bytes(known[_UID], sys.byteorder) == os.geteuid()
    return int.from_bytes(known[: _UID.start], sys.byteorder) if is_ours else None


class Worker:
    """It starts at once.

    Args:
        inherited: how many of the main thread's outermost frames are those of the parent that forked it.
    """

    def __init__(self, inherited: int = 0) -> None:
        self.history: List[Row] = []  # The main thread's, in case this process turns out to train.
        self.main_thread, self._inherited, self._bell, self._is_over = (
            threads.get_ident(),
            inherited,
            threads.Bell(),
            False,
        )
        self._places: Dict[Tuple[Place, ...], Tuple[Place, ...]] = {}
        self._pid, self._ended = os.getpid(), threads.Bell()
        try:
            threads.start(self._work)
        except RuntimeError:  # It may have no more threads.
            return
        atexit.register(self.stop)

    def stop(self) -> None:
        """It waits for its thread, as Python may crash one that outlives it."""
        if self._pid == os.getpid() and not self._is_over:
            self._is_over = True
            self._bell.ring()
            self._ended.sleep(1)

    def _work(self) -> None:
        began = looked = sent = perf_counter()
        watch = peek.ThreadWatch()
        unsent: List[Row] = []
        ancestors: List[int] = []
        try:
            while True:
                self._bell.sleep(min(max((looked - began) / _LOOKS_IN_AN_AGE, _LEAST_SECS), _MOST_SECS))
                if self._is_over:
                    return
                since, looked = looked, perf_counter()
                unsent += [self._row(since, looked, thread, *seen) for thread, seen in watch.look().items()]
                if looked - sent > min(max((looked - began) / _SENDS_IN_AN_AGE, 2 * _LEAST_SECS), _MOST_UNSENT_SECS):
                    ancestors = ancestors or _ancestors()
                    _send([each for each in unsent if each[3]], ancestors)
                    sent, unsent = looked, []
        except Exception:  # The child's work matters more than any word of this.
            return
        finally:
            self._ended.ring()

    def _row(self, since: float, now: float, thread: int, stack: Any, kernel: str, has_run: bool) -> Row:
        """With no stack if the thread is idle."""
        own = stack[: len(stack) - self._inherited] if thread == self.main_thread else stack
        places = tuple((code.co_filename, code.co_name, line) for code, line in own)
        if thread == self.main_thread and len(self.history) < _MOST_HISTORY:
            places = self._places.setdefault(places, places)  # One copy, in the message too.
            self.history.append((since, now, thread, places, "", True))
        return since, now, thread, () if peek.is_idle(stack[0][0]) else places, kernel, has_run


def after_fork() -> Worker:
    """For a handler that `os.fork` calls directly. The frame that forked goes on in the child, so it is the child's."""
    frame, depth = sys._getframe(1).f_back, 0
    while frame:
        frame, depth = frame.f_back, depth + 1
    return Worker(max(depth - 1, 0))


def _ancestors() -> List[int]:
    found = [os.getppid()]
    while sys.platform == "linux" and found[-1] > 1 and len(found) < _MOST_ANCESTORS:
        found += map(int, peek.read(f"/proc/{found[-1]}/stat").rpartition(")")[2].split()[1:2] or "0")
    return found


def _send(rows: List[Row], ancestors: List[int]) -> None:
    message = marshal.dumps(rows, 4)
    while len(message) > MOST_BYTES:
        rows = rows[1::2]
        message = marshal.dumps(rows, 4)
    for pid in ancestors if rows and sys.platform == "linux" else ():
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        try:
            connection.setblocking(False)
            if not connection.connect_ex(address_of(pid)) and peer_of(connection) == pid:
                connection.send(message, _socket.MSG_NOSIGNAL)
                return
        except OSError:
            return
        finally:
            connection.close()
