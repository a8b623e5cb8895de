"""Reads the kernel's counters of what else wants the job's cores and its disk."""

import contextlib
import os
import re
import time
from typing import Callable, Dict, List, NamedTuple, Optional

from steptrace import system
from steptrace.model.job import Load

_CROWDED_CORES = 0.2  # While others use less, the job's threads queue behind each other.
_IDLE, _DISK_WAIT, _STOLEN = 3, 4, 7  # Columns of /proc/stat. A guest's time, after those, is in the first.
_MINOR_FAULTS, _MAJOR_FAULTS, _KERNEL_TICKS = 7, 9, 12  # Among `system.stat`'s fields.


class _Counters(NamedTuple):
    """Totals so far."""

    cpu_us: float
    family_us: float  # The job's other processes'.
    scribe_us: float
    busy_us: Optional[float] = None
    disk_wait_us: Optional[float] = None
    stolen_us: Optional[float] = None
    throttled_us: Optional[float] = None
    read_bytes: Optional[float] = None
    major_faults: Optional[float] = None
    kernel_us: float = 0
    minor_faults: float = 0


class LoadMeter:
    def __init__(self, pid: int, now_us: float, cpu_secs: float, familys_cpu_secs: Callable[[], float]) -> None:
        self._familys_cpu_secs = familys_cpu_secs
        self._pid, self._quota, self._since_us = pid, system.quota(), now_us
        self._counters = self._read_counters(cpu_secs)
        self._queued_us = self._read_queues()
        self.own_thread = ""  # The sampler's. It wakes so often that it may queue all the time, while the job sleeps.

    def read(self, now_us: float, cpu_secs: float) -> Load:
        """Since the last reading."""
        counters, wall_us = self._read_counters(cpu_secs), now_us - self._since_us
        cpu, family, scribe, busy, disk_wait, stolen, throttled, read, faults, kernel, touched = (
            None if new is None or old is None else max(new - old, 0) for new, old in zip(counters, self._counters)
        )
        others = None if busy is None else max(busy - (cpu or 0) - (family or 0) - (scribe or 0), 0)
        waited = self._queued(wall_us)
        queued = others and (stolen or 0) + (waited if others > _CROWDED_CORES * wall_us else 0)
        swapped_in = faults and faults * bool(system.sizes(f"/proc/{self._pid}/status").get("VmSwap"))
        load = Load(self._since_us, now_us, cpu or 0, others, queued, throttled, disk_wait, read, swapped_in)
        load = load._replace(kernel_us=kernel or 0, page_faults=touched or 0)
        self._since_us, self._counters = now_us, counters
        return load

    def others_secs(self, cpu_secs: float) -> float:
        """The CPU time of other jobs, from some fixed start."""
        now = self._read_counters(cpu_secs)
        return 0 if now.busy_us is None else (now.busy_us - now.cpu_us - now.family_us - now.scribe_us) / 1e6

    def _queued(self, wall_us: float) -> float:
        """No thread can have waited for longer than the stretch lasted."""
        before, self._queued_us = self._queued_us, self._read_queues()
        waits = (us - before.get(thread, 0) for thread, us in self._queued_us.items() if thread != self.own_thread)
        return sum(min(max(us, 0), wall_us) for us in waits)

    def _read_queues(self) -> Dict[str, float]:
        """How long each thread has waited for a core in all its life, by the kernel's number for it."""
        with contextlib.suppress(OSError):
            threads = os.listdir(f"/proc/{self._pid}/task")
            return {thread: 1e6 * system.queued_secs(self._pid, thread) for thread in threads}
        return {}

    def _read_counters(self, cpu_secs: float) -> _Counters:
        fields, quota, usable = system.stat(self._pid), self._quota, system.usable_cores(self._pid)
        if not fields:
            return _Counters(cpu_secs * 1e6, 0, 0)
        rows = re.findall(rb"^cpu(\d+) (.*)", system.read("/proc/stat"), re.MULTILINE)
        ticks = [list(map(int, row.split()[: _STOLEN + 1])) for core, row in rows if int(core) in usable]
        times: List[float] = [sum(column) * 1e6 / os.sysconf("SC_CLK_TCK") for column in zip(*ticks)]
        busy = disk_wait = stolen = None
        if len(times) > _STOLEN and any(times):  # A sandbox may show only zeros.
            disk_wait, stolen = times[_DISK_WAIT], times[_STOLEN]
            busy = sum(times) - times[_IDLE] - disk_wait
        periods = quota and re.search(rb"^nr_throttled (\d+)", system.read(quota.counters), re.MULTILINE)
        throttled = int(periods[1]) * quota.period_us if quota and periods else None if quota else 0
        read = re.search(rb"^read_bytes: (\d+)", system.read(f"/proc/{self._pid}/io"), re.MULTILINE)
        own_us, read_bytes, faults = time.process_time() * 1e6, int(read[1]) if read else None, fields[_MAJOR_FAULTS]
        used_us = cpu_secs * 1e6, self._familys_cpu_secs() * 1e6, own_us
        in_kernel = int(fields[_KERNEL_TICKS]) * 1e6 / os.sysconf("SC_CLK_TCK"), int(fields[_MINOR_FAULTS])
        return _Counters(*used_us, busy, disk_wait, stolen, throttled, read_bytes, int(faults), *in_kernel)
