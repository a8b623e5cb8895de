"""Each worker's steps on the cluster's clock, and which worker is slower than the rest."""

import collections
import math
import statistics
from dataclasses import dataclass, field
from typing import Dict, List, NamedTuple, Optional

from steptrace.analysis import warm_up
from steptrace.analysis.loop import step_times
from steptrace.model.job import Job
from steptrace.model.loop import Loop
from steptrace.model.recording import Recording
from steptrace.model.trace import StepInfo

STRAGGLER_FACTOR = 1.5


@dataclass
class Worker:
    task: str
    step_us: Optional[float]  # From the start of one step to the start of the next.
    waiting_us: Optional[float]  # For other tasks.
    own_us: Optional[float]  # The rest. In synchronous training only this tells workers apart.
    straggler: bool = False


class TracedTimes(NamedTuple):
    info: StepInfo
    start_us: float  # On its own task's clock.
    own_us: float
    wall_us: float
    held_us: Dict[str, float]  # By each parameter server.


@dataclass
class Track:
    """One worker. Under a coordinator, its loops are in the coordinator's record."""

    task: str
    job: Optional[Job] = None
    loops: List[Loop] = field(default_factory=list)
    traced: List[TracedTimes] = field(default_factory=list)
    offset_us: float = 0  # How far its clock is ahead of the cluster's.

    @property
    def origin_us(self) -> float:
        """When its job began, on the cluster's clock."""
        return (self.job.started * 1e6 if self.job else 0) - self.offset_us

    def traces(self, start_us: float, end_us: float) -> List[TracedTimes]:
        """Those of a stretch, or else any."""
        steady = warm_up.steady(self.traced, lambda time: time.info)
        return [group for group in steady if start_us <= group.start_us - self.offset_us < end_us] or steady

    def steps(self, start_us: float, end_us: float) -> int:
        groups = (group for loop in self.loops for group in loop.groups)
        return sum(group.steps for group in groups if start_us < self.origin_us + group.end_us <= end_us)


def tracks_of(recording: Recording, traced: Dict[str, List[TracedTimes]], offsets: Dict[str, float]) -> List[Track]:
    tracks = []
    for task in recording.tasks:
        job, main, by_worker = recording.jobs.get(task), recording.loops.get(task), collections.defaultdict(list)
        for loop in (loop for loop in (job.loops if job else ()) if loop.worker):
            by_worker[loop.worker].append(loop)
        tracks += [Track(name, job, own, [], offsets.get(task, 0)) for name, own in by_worker.items()]
        if task and not by_worker:
            loops = step_times.loops_with(job, main)
            tracks.append(Track(task, job, loops, traced.get(task, []), offsets.get(task, 0)))
    return sorted(tracks, key=lambda track: track.task)


def compare(tracks: List[Track], start_us: float = -math.inf, end_us: float = math.inf) -> List[Worker]:
    workers = [_worker(track, start_us, end_us) for track in tracks]
    for worker in workers:
        others = [other for other in workers if other is not worker]
        period, own_time = median([other.step_us for other in others]), median([other.own_us for other in others])
        slower = period and (worker.step_us or 0) > STRAGGLER_FACTOR * period
        # Workers in lock step share one period, and the straggler is the one that the others wait for.
        in_step = not period or not worker.step_us or worker.step_us > period / STRAGGLER_FACTOR
        holds_up = own_time and (worker.own_us or 0) > max(2 * own_time, own_time + (period or 0) / 3)
        worker.straggler = bool(slower or (in_step and holds_up))
    return workers


def _worker(track: Track, start_us: float, end_us: float) -> Worker:
    times = [time for time in step_times.of_loops(track.loops) if start_us < track.origin_us + time.end_us <= end_us]
    usual, traced = step_times.usual(times), track.traces(start_us, end_us)
    # A slow worker can meet a target on every step, and so have no untraced times.
    between = usual.between_runs_us if usual else median([time.info.between_runs_us for time in traced]) or 0
    run = usual.run_us if usual else median([time.wall_us for time in traced if not time.info.first_run])
    own = median([time.own_us for time in traced])
    own = own and run and min(own, run)
    return Worker(track.task, run and run + between, own and run and run - own, own and own + between)


def median(values: List[Optional[float]]) -> Optional[float]:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
