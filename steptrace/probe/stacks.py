"""Takes Python call stacks cheaply, and numbers them."""

import functools
import gc
import operator
import sys
from types import CodeType, FrameType
from typing import Callable, Dict, List, Optional, Tuple, TypeVar, Union

from steptrace.formats.source_files import frame_at, locate
from steptrace.model.frames import IMPORTER, Frame, Origin
from steptrace.probe import threads

RawStack = Tuple[Tuple[CodeType, int], ...]  # Innermost first.
_MOST_STACKS = 40_000
_MOST_SAMPLED = 25_000  # So that samples always leave room for the stacks of runs and loops.
_MOST_FRAMES = 600
_CALLER: Callable[[FrameType], Optional[FrameType]] = operator.attrgetter("f_back")
Frames = Dict[int, FrameType]  # By thread.
Result = TypeVar("Result")


def stack_at(frame: Optional[FrameType], caller_of: Callable[[FrameType], Optional[FrameType]] = _CALLER) -> RawStack:
    found: List[Tuple[CodeType, int]] = []
    while frame is not None and len(found) < _MOST_FRAMES:
        found.append((frame.f_code, frame.f_lineno or 0))
        frame = caller_of(frame)
    return tuple(found)


def without_collecting(work: Callable[[], Result]) -> Result:
    """Python 3.11 may collect garbage while it makes an object for another thread's frame.

    It then deadlocks on its list of threads (CPython gh-106883), or lets that thread leave the frame, and crashes.
    """
    if sys.version_info[:2] == (3, 11):
        if gc.isenabled():
            # No bytecode runs between the three calls, so no other thread finds the collector off.
            _, result, _ = map(operator.call, (gc.disable, work, gc.enable))
            return result
    return work()


def current_frames() -> Frames:
    """Of the other threads. This one's would make a cycle, and keep all their variables until a collection."""
    frames = without_collecting(sys._current_frames)
    del frames[threads.get_ident()]
    return frames


def caller_in_another_thread(frame: FrameType) -> Optional[FrameType]:
    return without_collecting(functools.partial(getattr, frame, "f_back"))


def stack_of(frame: Optional[FrameType]) -> RawStack:
    """Of any thread. An import of a library ends at that library's first frame, as thousands of files lie behind it."""
    stack = stack_at(frame, caller_in_another_thread if sys.version_info[:2] == (3, 11) else _CALLER)
    for depth in range(len(stack) - 2, -1, -1):
        code, caller = stack[depth][0], stack[depth + 1][0]
        is_imported = code.co_name == "<module>" and caller.co_filename.startswith(IMPORTER)
        if is_imported and locate(code.co_filename)[1] != Origin.USER:
            return stack[depth:]
    return stack


class StackTable:
    """Numbers stacks as `Stacks` does. It goes by the identity of code objects, as hashing one hashes all inside it."""

    def __init__(self) -> None:
        self._numbers: Dict[Tuple[int, int, int], int] = {}
        self._links: List[Tuple[int, Union[CodeType, str], int]] = []  # The caller's number, a code or file, a line.
        self._files: Dict[str, str] = {}
        self._names: Dict[int, Tuple[CodeType, str]] = {}
        self._lock = threads.RLock()

    def number(self, stack: RawStack, is_sample: bool = False) -> int:
        """Once the table is full, a new stack is cut back to the callers that it already knows."""
        number, known, most = 0, self._numbers.get, _MOST_SAMPLED if is_sample else _MOST_STACKS
        for code, line in reversed(stack):
            following = known((number, id(code), line))
            if following is None and len(self._links) >= most:
                break
            number = following or self._add(number, code, line)
        return number

    def number_of_line(self, file: str, line: int) -> int:
        file = self._files.setdefault(file, file)
        return self._numbers.get((0, id(file), line)) or self._add(0, file, line)

    def name(self, code: CodeType, name: str) -> None:
        """Where a function's own name says too little."""
        self._names[id(code)] = code, name

    def link(self, number: int) -> Tuple[int, Frame]:
        """It may read a source file."""
        caller, code, line = self._links[number - 1]
        if isinstance(code, str):
            return caller, frame_at(code, line, "")
        return caller, frame_at(code.co_filename, line, self._names.get(id(code), (code, code.co_name))[1])

    def __len__(self) -> int:
        return len(self._links) + 1

    def _add(self, caller: int, code: Union[CodeType, str], line: int) -> int:
        with self._lock:
            self._links.append((caller, code, line))
            number = self._numbers[caller, id(code), line] = len(self._links)
            return number
