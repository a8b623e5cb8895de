"""Looks at the other threads of this process: their frames, their CPU time, and what the kernel has them doing."""

from __future__ import annotations

import _functools
import _operator
import gc
import os
import sys
import time
from itertools import accumulate, chain, repeat, starmap, takewhile, tee

from steptrace.probe import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple, TypeVar

    from steptrace.probe.stacks import RawStack

    Result = TypeVar("Result")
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


def _frames_when_asked() -> Iterator[Dict[int, FrameType]]:
    """Once, each thread's innermost frame. They are to be used up within one call of C, in which no other thread runs.

    A frame that is held while its function returns keeps that function's variables. A file that it left to be closed
    would then still be unwritten, and an array that it viewed could not be resized.
    """
    return starmap(sys._current_frames, [()])


def other_threads() -> List[int]:
    every = without_collecting(_functools.partial(list, chain.from_iterable(_frames_when_asked())))
    return [thread for thread in every if thread != threads.get_ident()]


def stacks_of(chosen: List[int], depth: int = MOST_FRAMES) -> Dict[int, RawStack]:
    """Of those of the threads that still run, the innermost frame first."""
    tops: Any = chain.from_iterable(map(map, map(_operator.attrgetter("get"), _frames_when_asked()), [chosen]))
    ways_out: Any = map(chain, map(repeat, tops, repeat(1)), repeat(["f_back"] * (depth - 1)))
    frames: Any = map(takewhile, repeat(bool), map(accumulate, ways_out, repeat(getattr)))  # type: ignore[arg-type]
    facts: Any = map(map, repeat(_operator.attrgetter("f_code", "f_lineno", "f_globals")), frames)
    walks: Any = without_collecting(_functools.partial(list, map(tuple, facts)))
    return {
        thread: tuple(
            (code if code.co_filename != SENT else sent_code(code, names), line or 0) for code, line, names in walk
        )
        for thread, walk in zip(chosen, walks)
        if walk
    }


def frame_of(thread: int) -> Optional[FrameType]:
    """Only for a thread that stands still, as its variables last as long as the frame is held."""
    return without_collecting(_functools.partial(next, map(dict.get, _frames_when_asked(), [thread])))


def caller_in_another_thread(frame: FrameType) -> Optional[FrameType]:
    if sys.version_info[:2] == (3, 11):
        return without_collecting(_functools.partial(getattr, frame, "f_back"))
    return frame.f_back


def cpu_clocks() -> Dict[int, Tuple[int, float]]:
    """By thread, its kernel's number and its CPU seconds. Only Linux tells."""
    if sys.platform != "linux":
        return {}
    # To ask for the clock of a thread that has ended can crash. None can end here, as no bytecode runs.
    idents, again = tee(chain.from_iterable(_frames_when_asked()))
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
        tops = stacks_of([thread for thread in other_threads() if thread != but], depth=1)
        stacks = stacks_of(sorted(tops, key=lambda thread: is_idle(tops[thread][0][0]))[:_MOST_THREADS])
        before, self._clocks = self._clocks, cpu_clocks()
        self._busy = [thread for thread, stack in stacks.items() if thread in self._clocks and not is_idle(stack[0][0])]
        state = _read(handle).rpartition(")")[2][1:2]
        kernel = (state == "S" and read(f"{folder}/wchan").strip("0")) or state
        return {
            thread: (stack, kernel * (thread == asked), before.get(thread) != self._clocks.get(thread, 0))
            for thread, stack in stacks.items()
        }


def sent_code(code: Any, names: Dict[str, Any]) -> CodeType:
    """cloudpickle, which joblib uses, sends a function without its file's name. Its globals still have that."""
    if id(code) not in _sent and len(_sent) < _MOST_SENT and hasattr(code, "replace"):
        _sent[id(code)] = code, code.replace(co_filename=str(names.get("__file__", SENT)))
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
