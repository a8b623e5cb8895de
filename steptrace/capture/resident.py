"""The process's own memory, as Linux counts it. Elsewhere nothing is measured."""

import functools
import os
import re
import sys
from typing import Dict, List, Optional

from steptrace.model.loop_times import ResidentSize

_SPACING = 8  # The next sample comes after an eighth as many steps again.
_MOST_SAMPLES = 256
_STATUS_BYTES = 1 << 14
_ENTRY = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _sizes(text: bytes) -> Dict[str, int]:
    return {name.decode(): int(size) << 10 for name, size in _ENTRY.findall(text)}


@functools.lru_cache(1)
def _status_file(pid: int) -> int:
    return os.open("/proc/self/status", os.O_RDONLY)


def _status() -> Dict[str, int]:
    """psutil lacks the peak, and `getrusage` gives that of the process which started this one.

    The file stays open, as each system call can cost the loop 5 ms of waiting for a thread that is busy in Python.
    """
    try:
        return _sizes(os.pread(_status_file(os.getpid()), _STATUS_BYTES, 0)) if sys.platform == "linux" else {}
    except OSError:
        return {}


class ResidentSizes:
    """Samples between steps, ever more thinly."""

    def __init__(self, samples: List[ResidentSize]) -> None:
        self._samples, self._due = samples, 0

    def steps_to_next(self, steps: int) -> int:
        return self._due - steps

    def note(self, steps: int, regardless: bool = False) -> None:
        samples = self._samples
        if steps >= self._due or (regardless and samples and steps > samples[-1].steps):
            self._due, status = steps + 1 + steps // _SPACING, _status()
            if "VmRSS" in status:
                samples.append(ResidentSize(steps, status["VmRSS"], status.get("VmHWM", status["VmRSS"])))
            if len(samples) > _MOST_SAMPLES:
                del samples[1::2]


def resident_bytes() -> Optional[int]:
    return _status().get("VmRSS")


def resident_limit() -> Optional[int]:
    """The size to which the process could grow, under its own limits, its container's and the machine's."""
    status, machine = _status(), _sizes(_read("/proc/meminfo"))
    if not ("VmRSS" in status and "MemAvailable" in machine):
        return None
    import resource  # Windows has none.

    room = [machine["MemAvailable"]]
    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        limit = resource.getrlimit(kind)[0]
        room += [] if limit == resource.RLIM_INFINITY else [limit - status.get(used, 0)]
    container = [int(text) for text in map(_read, _CGROUP_LIMITS) if text.strip().isdigit()]
    return min([status["VmRSS"] + max(min(room), 0), *container])
