"""The process's own memory, as Linux counts it. Elsewhere nothing is measured."""

import re
from typing import Dict, List, Optional

from steptrace.model.loop_times import ResidentSize

_SPACING = 8  # The next sample comes after an eighth as many steps again.
_MOST_SAMPLES = 256
_ENTRY = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _sizes(path: str) -> Dict[str, int]:
    """psutil lacks the peak, and `getrusage` gives that of the process which started this one."""
    return {name.decode(): int(size) << 10 for name, size in _ENTRY.findall(_read(path))}


class ResidentSizes:
    """Samples between steps, ever more thinly."""

    def __init__(self, samples: List[ResidentSize]) -> None:
        self._samples, self._due = samples, 0

    def steps_to_next(self, steps: int) -> int:
        return self._due - steps

    def note(self, steps: int, regardless: bool = False) -> None:
        samples = self._samples
        if steps >= self._due or (regardless and samples and steps > samples[-1].steps):
            self._due, status = steps + 1 + steps // _SPACING, _sizes("/proc/self/status")
            if "VmRSS" in status:
                samples.append(ResidentSize(steps, status["VmRSS"], status.get("VmHWM", status["VmRSS"])))
            if len(samples) > _MOST_SAMPLES:
                del samples[1::2]


def resident_bytes() -> Optional[int]:
    return _sizes("/proc/self/status").get("VmRSS")


def resident_limit() -> Optional[int]:
    """The size to which the process could grow, under its own limits, its container's and the machine's."""
    status, machine = _sizes("/proc/self/status"), _sizes("/proc/meminfo")
    if not ("VmRSS" in status and "MemAvailable" in machine):
        return None
    import resource  # Windows has none.

    room = [machine["MemAvailable"]]
    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        limit = resource.getrlimit(kind)[0]
        room += [] if limit == resource.RLIM_INFINITY else [limit - status.get(used, 0)]
    container = [int(text) for text in map(_read, _CGROUP_LIMITS) if text.strip().isdigit()]
    return min([status["VmRSS"] + max(min(room), 0), *container])
