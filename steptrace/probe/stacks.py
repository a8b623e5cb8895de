"""Takes Python call stacks cheaply, and numbers them."""

from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Dict, Iterable, List, Optional, Tuple, Union, cast

from steptrace.formats.source_files import frame_at, locate, sent_from
from steptrace.model.frames import IMPORTER, Frame, Origin
from steptrace.probe import peek, threads

RawStack = Tuple[Tuple[CodeType, int], ...]  # Innermost first.
_MOST_STACKS = 40_000
_MOST_SAMPLED = 25_000  # So that samples always leave room for the stacks of runs and loops.


def stack_at(frame: Optional[FrameType]) -> RawStack:
    """Of this thread."""
    found: List[Tuple[CodeType, int]] = []
    while frame is not None and len(found) < peek.MOST_FRAMES:
        code = frame.f_code
        found.append((code if code.co_filename != peek.SENT else _sent_code(frame), frame.f_lineno or 0))
        frame = frame.f_back
    return tuple(found)


def _sent_code(frame: FrameType) -> CodeType:
    """The functions that came with it may have made ops, whose tracebacks have only names."""
    code, others = peek.sent_code(frame.f_code, frame.f_globals), list(frame.f_globals.values())
    for each in (frame.f_code, *(other.__code__ for other in others if type(other) is FunctionType)):
        if each.co_filename == peek.SENT:
            sent_from[peek.SENT, each.co_name] = code.co_filename
    return code


def sampled(stack: RawStack) -> RawStack:
    """An import of a library ends at that library's first frame, as thousands of files lie behind it."""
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
        self._stand_ins: Dict[Tuple[str, str], CodeType] = {}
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

    def number_of_places(self, places: Iterable[Tuple[str, str, int]]) -> int:
        """For a sample from a `Worker`, which has only names."""
        stack = tuple((self._stand_in(file, function), line) for file, function, line in places)
        return self.number(sampled(stack), is_sample=True)

    def _stand_in(self, file: str, function: str) -> CodeType:
        made = cast(CodeType, SimpleNamespace(co_filename=file, co_name=function))
        return self._stand_ins.setdefault((file, function), made)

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
