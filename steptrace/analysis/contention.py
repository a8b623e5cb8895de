"""What did the job lose to its machine, and to its own other threads, over some stretch?"""

import collections
from dataclasses import dataclass
from typing import Callable, Counter, Optional

from steptrace.model import stacks
from steptrace.model.job import MAIN_THREAD, Job, Load

_LEAST_US = 500_000  # The kernel counts in hundredths of a second.
_PAGE_BYTES = 4096
_SLOWEST_FAULT = 2  # Times the measured one. A page must also be given back, and threads share one lock for both.


@dataclass
class BusyThread:
    """The program's busiest Python thread beside the loop's."""

    cores: float
    function: Optional[str]
    source: Optional[str]


@dataclass
class Contention:
    """Means over the stretch. A share is of its length, and None stands for a counter that the system lacks."""

    own_cores: float
    others_cores: Optional[float]
    crowded_share: Optional[float]  # That it would not have needed, with the cores to itself.
    throttled_share: Optional[float]
    disk_share: Optional[float]
    read_bytes_per_sec: Optional[float]
    swapped_in_per_sec: Optional[float]
    locked_share: float
    thread: Optional[BusyThread]
    page_faults_per_sec: float = 0
    faulting_share: float = 0  # Of its CPU time: the kernel's, as far as those faults explain it.

    @property
    def lost_share(self) -> float:
        """To other processes or to a quota."""
        return max(self.crowded_share or 0, self.throttled_share or 0)


def between(job: Job, start_us: float, end_us: float) -> Optional[Contention]:
    """From the readings that lie mostly inside it. None if it was too short to have any."""
    loads = [load for load in job.loads if start_us <= (load.start_us + load.end_us) / 2 <= end_us]
    wall_us = sum(load.end_us - load.start_us for load in loads)
    if wall_us < _LEAST_US:
        return None

    def mean(of: Callable[[Load], Optional[float]], unit_us: float = 1) -> Optional[float]:
        values = list(map(of, loads))
        return None if None in values else sum(filter(None, values)) / wall_us * unit_us

    by_thread: Counter[int] = collections.Counter()
    for busy in (load for load in loads if load.thread != MAIN_THREAD):
        by_thread[busy.thread] += round(busy.thread_us)
    busiest = [_thread(job, number, us / wall_us, start_us, end_us) for number, us in by_thread.most_common(1)]
    own_cores, faults = mean(lambda load: load.cpu_us) or 0, mean(lambda load: load.page_faults) or 0
    faulting = min(
        mean(lambda load: load.kernel_us) or 0, faults * _PAGE_BYTES / job.machine.copy_bytes_per_us * _SLOWEST_FAULT
    )
    return Contention(
        own_cores,
        mean(lambda load: load.others_us),
        mean(lambda load: lost_to_others(load, job.machine.cores)),
        mean(lambda load: load.throttled_us and min(load.throttled_us, load.end_us - load.start_us)),
        mean(lambda load: load.disk_wait_us and min(load.disk_wait_us, load.end_us - load.start_us)),
        mean(lambda load: load.read_bytes, 1e6),
        mean(lambda load: load.swapped_in, 1e6),
        min(mean(lambda load: load.locked_us) or 0, 1),
        next(iter(busiest), None),
        faults * 1e6,
        faulting / (own_cores or 1),
    )


def lost_to_others(load: Load, cores: int) -> Optional[float]:
    """Alone, its threads would have run while they queued, as far as the others had taken the cores."""
    if load.others_us is None or load.queued_us is None:
        return None
    wall_us = load.end_us - load.start_us
    wanted_us = min(load.cpu_us + min(load.queued_us, load.others_us), max(cores * wall_us, load.cpu_us))
    return min(load.queued_us, wall_us * (1 - load.cpu_us / wanted_us)) if wanted_us else 0


def _thread(job: Job, number: int, cores: float, start_us: float, end_us: float) -> BusyThread:
    seen: Counter[int] = collections.Counter()
    for sample in (sample for sample in job.samples if sample.thread == number):
        seen[sample.stack] += round(max(min(sample.end_us, end_us) - max(sample.start_us, start_us), 0))
    stack = job.stacks[seen.most_common(1)[0][0] if seen else 0]
    return BusyThread(cores, stacks.function_of(stack), stacks.place_of(stack))
