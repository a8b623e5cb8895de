"""Looks at the other threads of this process: their frames, their CPU time, and what the kernel has them doing."""

from __future__ import annotations

import _functools
import _operator
import gc
import itertools
import os
import sys
import time

from steptrace.probe import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Callable, Dict, List, Optional, Tuple, TypeVar

    Result = TypeVar("Result")
    RawStack = Tuple[Tuple[CodeType, int], ...]
    Seen = Tuple[RawStack, str, bool]  # The last two are a `Sample`'s `kernel` and `has_run`.

MOST_FRAMES = 600
SENT = "<dynamic-code>"
_MOST_THREADS, _MOST_SENT = 32, 20_000
_sent: Dict[int, Tuple[CodeType, CodeType]] = {}  # Each is kept, so that its id stays its own.
_HANDING_OVER = ("threading.py", "queue.py", "selectors.py", "connection.py", "synchronize.py", "thread.py", "pool.py")
_posix: Any = __import__(os.name)  # Its functions are as Python made them, whatever gevent has done to `os`.
_LIBRARY = os.path.dirname(os.__file__)


def without_collecting(work: Callable[[], Result]) -> Result:
    """Python 3.11 may collect garbage while it makes an object for another thread's frame.

    It then deadlocks on its list of threads (CPython gh-106883), or lets that thread leave the frame, and crashes.
    """
    if sys.version_info[:2] == (3, 11):
        if gc.isenabled():
            # No bytecode runs between the three calls, so no other thread finds the collector off.
            _, result, _ = map(_operator.call, (gc.disable, work, gc.enable))
            return result
    return work()


def current_frames() -> Dict[int, FrameType]:
    """By thread, of the others. This one's would make a cycle, and keep all their variables until a collection."""
    frames = without_collecting(sys._current_frames)
    del frames[threads.get_ident()]
    return frames


def caller_in_another_thread(frame: FrameType) -> Optional[FrameType]:
    if sys.version_info[:2] == (3, 11):
        return without_collecting(_functools.partial(getattr, frame, "f_back"))
    return frame.f_back


def cpu_clocks() -> Dict[int, Tuple[int, float]]:
    """By thread, its kernel's number and its CPU seconds. Only Linux tells."""
    if sys.platform != "linux":
        return {}
    # To ask for the clock of a thread that has ended can crash. None can end here, as no bytecode runs.
    idents, again = itertools.tee(itertools.chain.from_iterable(itertools.starmap(sys._current_frames, [()])))
    clocks: Dict[int, int] = {}
    try:
        without_collecting(_functools.partial(clocks.update, zip(idents, map(time.pthread_getcpuclockid, again))))
        return {thread: (~(clock >> 3), time.clock_gettime(clock)) for thread, clock in clocks.items()}
    except OSError:  # One has ended since.
        return {}


def is_idle(code: CodeType) -> bool:
    """Whether a thread that is there waits for another to hand it something."""
    return code.co_filename.startswith(_LIBRARY) and code.co_filename.endswith(_HANDING_OVER)


class ThreadWatch:
    """Each look asks the kernel about one thread, in turn.

    The read gives up the interpreter. So a thread that was running Python is running again by then, and one that is
    still in a futex is queueing behind another.
    """

    def __init__(self) -> None:
        self._clocks: Dict[int, Tuple[int, float]] = {}
        self._busy: List[int] = []  # At the last look.
        self._looks = 0

    def look(self, but: int = 0) -> Dict[int, Seen]:
        self._looks += 1
        asked = self._busy[self._looks % len(self._busy)] if self._busy else 0
        folder = f"/proc/self/task/{self._clocks[asked][0]}" if asked else ""
        handle = _open(f"{folder}/stat") if asked else None  # First, as it gives up the interpreter too.
        frames, before, self._clocks = current_frames(), self._clocks, cpu_clocks()
        chosen = [thread for thread in frames if thread != but]
        chosen = sorted(chosen, key=lambda thread: is_idle(frames[thread].f_code))[:_MOST_THREADS]
        self._busy = [thread for thread in chosen if thread in self._clocks and not is_idle(frames[thread].f_code)]
        stacks = {thread: frames_from(frames[thread]) for thread in chosen}
        state = _read(handle).rpartition(")")[2][1:2]
        kernel = (state == "S" and read(f"{folder}/wchan").strip("0")) or state
        return {
            thread: (stack, kernel * (thread == asked), before.get(thread) != self._clocks.get(thread, 0))
            for thread, stack in stacks.items()
        }


def frames_from(frame: Optional[FrameType]) -> RawStack:
    """Of any thread, the innermost first."""
    found: List[Tuple[CodeType, int]] = []
    while frame is not None and len(found) < MOST_FRAMES:
        found.append((frame.f_code if frame.f_code.co_filename != SENT else sent_code(frame), frame.f_lineno or 0))
        frame = caller_in_another_thread(frame)
    return tuple(found)


def sent_code(frame: FrameType) -> CodeType:
    """cloudpickle, which joblib uses, sends a function without its file's name. Its globals still have that."""
    code: Any = frame.f_code
    if id(code) not in _sent and len(_sent) < _MOST_SENT and hasattr(code, "replace"):
        _sent[id(code)] = code, code.replace(co_filename=str(frame.f_globals.get("__file__", SENT)))
    return _sent.get(id(code), (code, code))[1]


def read(path: str) -> str:
    return _read(_open(path))


def _open(path: str) -> Optional[int]:
    try:
        return _posix.open(path, os.O_RDONLY)
    except OSError:
        return None


def _read(handle: Optional[int]) -> str:
    if handle is None:
        return ""
    try:
        return os.pread(handle, 200, 0).decode("latin-1")
    except OSError:
        return ""
    finally:
        _posix.close(handle)
