"""What the system knows of a process. Outside Linux, memory is not measured."""

import contextlib
import os
import re
import sys
import time
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple, Union

CGROUPS = "/sys/fs/cgroup"
_CLOCK_BOOTTIME = 7  # Linux's own number. A Python built against old headers, as conda-forge's 3.7 is, lacks the name.
_ENTRY = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
Pid = Union[int, str]  # Or "self".


class Quota(NamedTuple):
    cores: float
    period_us: int
    counters: str  # The file.


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def sizes(path: str) -> Dict[str, int]:
    return {name.decode(): int(size) << 10 for name, size in _ENTRY.findall(read(path))}


def stat(pid: Pid) -> List[bytes]:
    """The fields of Linux's /proc/PID/stat from the third on, which is the state. Empty if there is none."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def resident_and_peak(pid: Pid = "self") -> Tuple[int, int]:
    """psutil lacks the peak, and `getrusage` gives that of the process which started this one."""
    status = sizes(f"/proc/{pid}/status")
    return status.get("VmRSS", 0), status.get("VmHWM", status.get("VmRSS", 0))


def queued_secs(pid: Pid, thread: Optional[Pid] = None) -> float:
    """How long a thread, by default the main one, has so far waited for a core. 0 where the system does not say."""
    return sum(int(word) / 1e9 for word in read(f"/proc/{pid}/task/{thread or pid}/schedstat").split()[1:2])


def age_secs() -> float:
    """psutil's goes by the time of boot, which Linux gives only to the second."""
    fields = stat("self")
    if fields:
        return max(time.clock_gettime(_CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK"), 0)
    import psutil

    return max(time.time() - float(psutil.Process().create_time()), 0)


def identity(pid: int) -> str:
    """It differs for every process of every Linux machine, and is "" for one that has ended or cannot be seen."""
    fields = stat(pid)
    return f"{pid} {int(fields[19])}" if fields and fields[0] != b"Z" else ""


def is_alive(known_as: str) -> bool:
    pid = known_as.partition(" ")[0]
    return pid.isdecimal() and identity(int(pid)) == known_as


def neighbourhood() -> str:
    """The same for two processes only if they can see each other."""
    with contextlib.suppress(OSError):
        return f"{read('/proc/sys/kernel/random/boot_id')[:8].decode()} {os.stat('/proc/self/ns/pid').st_ino}"
    return ""


def usable_cores(pid: int = 0) -> Set[int]:
    with contextlib.suppress(AttributeError, OSError):
        return os.sched_getaffinity(pid)
    return set(range(os.cpu_count() or 1))


def _control_groups(controller: str) -> Iterator[str]:
    """The folders of this process's own group and of those above it, in either version of Linux's interface."""
    for _, controllers, path in (line.split(":", 2) for line in os.fsdecode(read("/proc/self/cgroup")).splitlines()):
        if not controllers or controller in controllers.split(","):
            parts = [f"{CGROUPS}/{controller}" if controllers else CGROUPS, *filter(None, path.split("/"))]
            yield from ("/".join(parts[: depth + 1]) for depth in range(len(parts)))


def _words(folder: str, *names: str) -> List[bytes]:
    return [word for name in names for word in read(f"{folder}/{name}").split()]


def quota() -> Optional[Quota]:
    """The tightest that applies."""
    found = [
        Quota(int(words[0]) / int(words[1]), int(words[1]), f"{folder}/cpu.stat")
        for folder in _control_groups("cpu")
        for words in [_words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
        if len(words) == 2 and words[0].isdigit()
    ]
    return min(found, default=None)


def resident_limit(pid: int = 0) -> Optional[int]:
    """The size to which a process could grow, under its own limits, its control group's and the machine's."""
    status, machine = sizes(f"/proc/{pid or 'self'}/status"), sizes("/proc/meminfo")
    if sys.platform != "linux" or not ("VmRSS" in status and "MemAvailable" in machine):
        return None
    import resource  # Windows has none.

    room = [machine["MemAvailable"]]
    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        limit = resource.getrlimit(kind)[0]
        room += [] if limit == resource.RLIM_INFINITY else [limit - status.get(used, 0)]
    limits = (
        word for each in _control_groups("memory") for word in _words(each, "memory.max", "memory.limit_in_bytes")
    )
    return min([status["VmRSS"] + max(min(room), 0), *(int(word) for word in limits if word.isdigit())])
