"""What passes between a trainer and its scribe, over a socket that only those two have.

Each message is a list of calls, and each call is a name and its arguments. The names are methods of the scribe's
`Service` in one direction, and of the `Probe` in the other.
"""

import enum
import os
import pickle
import struct
import sys
from typing import Any, Callable, Iterator, List, NamedTuple, Optional, Tuple

Call = Tuple[str, Tuple[Any, ...]]
_LENGTH = struct.Struct("<Q")
# One thread is all that a scribe needs, and the machine's rates are measured for one.
SCRIBE_VARIABLES = {
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    "PYTHONPATH": "",
}
# A process that is being recorded leaves a way here to bring its folders up to date, for when it reads them itself.
catching_up: List[Callable[[], None]] = []


class JobStart(NamedTuple):
    name: str
    pid: int
    main_thread: int
    started: float  # In seconds since 1970.
    origin: float  # The same moment by the trainer's `perf_counter`, from which all its other times are.
    launcher: int = 0  # The process of `steptrace run`.


class Launch(NamedTuple):
    """What `steptrace run` tells its scribe, which keeps the job's record even if the command is no Python."""

    job: str
    started: float
    folders: List[str]  # For the record, by output.
    is_python: bool  # It will speak for itself, or say why not.


class JobInfo(NamedTuple):
    """What a manifest says of the job that last wrote to its folder."""

    tensorflow: str
    task: str
    stage: str
    data: Optional[Tuple[str, bool]] = None  # Where a reference trainer's examples came from, and if they are made up.


class Density(enum.Enum):
    """Of the samples that one is among."""

    SPARSE = enum.auto()
    DENSE = enum.auto()
    AIMED = enum.auto()  # It alone stands for the gap between two runs.


def pack(calls: List[Call]) -> bytes:
    data = pickle.dumps(calls, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


def unpack(received: bytearray) -> Iterator[Call]:
    """Takes the whole messages out of it."""
    while len(received) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
        if len(received) < end:
            return
        calls = pickle.loads(received[_LENGTH.size : end])
        del received[:end]
        yield from calls


def scribe_command() -> List[str]:
    """It lacks only the socket's number. The scribe looks on this process's path for whatever its own lacks."""
    entry = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "scribe", "entry.py")
    return [sys.executable, entry, os.pathsep.join(os.path.abspath(each) for each in sys.path if isinstance(each, str))]
