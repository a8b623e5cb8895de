"""What the system knows of this process and its machine. Outside Linux, memory is not measured."""

import contextlib
import functools
import glob
import mmap
import os
import platform
import re
import sys
import time
from typing import Callable, Dict, NamedTuple, Optional, Set, Tuple

from steptrace.model.job import Machine
from steptrace.record.live import rates

_CALLS, _COPIED_BYTES = 1000, 2 << 20
_STATUS_BYTES = 1 << 14
_CLOCK_BOOTTIME = 7  # Linux's own number. A Python built against old headers, as conda-forge's 3.7 is, has no name for it.
_ENTRY = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
CGROUPS = "/sys/fs/cgroup"
_CGROUP_LIMITS = (f"{CGROUPS}/memory.max", f"{CGROUPS}/memory/memory.limit_in_bytes")


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


class Quota(NamedTuple):
    cores: float
    period_us: int
    counters: str  # The file.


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


def resident_and_peak() -> Tuple[int, int]:
    status = _status()
    return status.get("VmRSS", 0), status.get("VmHWM", status.get("VmRSS", 0))


def is_partly_in_swap() -> bool:
    return bool(_status().get("VmSwap"))


def age_secs() -> float:
    """psutil's goes by the time of boot, which Linux gives only to the second."""
    if sys.platform == "linux":
        with contextlib.suppress(IndexError):
            ticks = int(read("/proc/self/stat").rpartition(b")")[2].split()[19])
            return max(time.clock_gettime(_CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"), 0)
    import psutil

    return max(time.time() - float(psutil.Process().create_time()), 0)


def childrens_cpu_secs() -> float:
    """Of all its descendants, those that have ended included."""
    import psutil

    total = sum(os.times()[2:4])
    with contextlib.suppress(psutil.Error, OSError):
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += sum(child.cpu_times()[:4])
    return total


def identity(pid: int) -> str:
    """It differs for every process of every Linux machine, and is "" for one that has ended or cannot be seen."""
    fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return f"{pid} {int(fields[19])}" if fields and fields[0] != b"Z" else ""


def neighbourhood() -> str:
    """The same for two processes only if they can see each other."""
    with contextlib.suppress(OSError):
        return f"{read('/proc/sys/kernel/random/boot_id')[:8].decode()} {os.stat('/proc/self/ns/pid').st_ino}"
    return ""


def usable_cores() -> Set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def cores() -> int:
    return len(usable_cores())


@functools.lru_cache(1)
def quota() -> Optional[Quota]:
    """The tightest of this process's control group and those above it, in either version of Linux's interface."""
    found = []
    for _, controllers, path in (line.split(":", 2) for line in os.fsdecode(read("/proc/self/cgroup")).splitlines()):
        root = f"{CGROUPS}/cpu" if "cpu" in controllers.split(",") else None if controllers else CGROUPS
        parts = list(filter(None, path.split("/")))
        for folder in ("/".join([root, *parts[:depth]]) for depth in range(len(parts) + 1)) if root else ():
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            words = [word for name in files for word in read(f"{folder}/{name}").split()]
            if len(words) == 2 and words[0].isdigit():
                found.append(Quota(int(words[0]) / int(words[1]), int(words[1]), f"{folder}/cpu.stat"))
    return min(found, default=None)


@functools.lru_cache(1)
def machine() -> Machine:
    """It takes a few milliseconds, or a second on a new machine. Each rate is the best of several tries."""
    found, source = Machine(cores()), bytes(_COPIED_BYTES)

    def copy() -> None:
        with mmap.mmap(-1, _COPIED_BYTES, access=mmap.ACCESS_COPY) as fresh:
            fresh.write(source)

    def call(nothing: Callable[[], None] = lambda: None) -> None:
        for _ in range(_CALLS):
            nothing()

    found.call_us = min(map(_secs, [call] * 7)) * 1e6 / _CALLS
    found.copy_bytes_per_us = _COPIED_BYTES / 1e6 / min(map(_secs, [copy] * 3))
    caches = [read(path).strip()[:-1] for path in glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size")]
    found.cache_bytes = max((int(size) << 10 for size in caches if size.isdigit()), default=found.cache_bytes)
    container = quota()
    found.quota_cores, found.limit_bytes = container.cores if container else None, resident_limit()
    model = re.search(rb"^(model name|CPU part).*", read("/proc/cpuinfo"), re.MULTILINE)
    found.rates = rates.of(model[0] if model else platform.processor().encode(), _physical_cores(), found.limit_bytes)
    return found


def _physical_cores() -> int:
    """Two hardware threads of one core share its arithmetic."""
    folder = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({read(folder.format(core)) or core for core in usable_cores()})


def _secs(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def resident_limit() -> Optional[int]:
    """The size to which the process could grow, under its own limits, its container's and the machine's."""
    status, machine = _status(), _sizes(read("/proc/meminfo"))
    if not ("VmRSS" in status and "MemAvailable" in machine):
        return None
    import resource  # Windows has none.

    room = [machine["MemAvailable"]]
    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        limit = resource.getrlimit(kind)[0]
        room += [] if limit == resource.RLIM_INFINITY else [limit - status.get(used, 0)]
    container = [int(text) for text in map(read, _CGROUP_LIMITS) if text.strip().isdigit()]
    return min([status["VmRSS"] + max(min(room), 0), *container])
