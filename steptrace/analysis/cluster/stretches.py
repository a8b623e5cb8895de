"""Divides a cluster's time wherever a worker's pace changed, and says who held the others up in each stretch."""

from dataclasses import dataclass
from typing import Dict, List, NamedTuple, Optional, Tuple

from steptrace.analysis import contention
from steptrace.analysis.cluster import workers as all_workers
from steptrace.analysis.cluster.workers import STRAGGLER_FACTOR, Track, Worker, median
from steptrace.analysis.contention import Contention
from steptrace.analysis.job.account import Accountant
from steptrace.analysis.loop.parts import Part
from steptrace.model.activity import Activity, Detail
from steptrace.text_enum import TextEnum

_SAME_CHANGE_US = 2e6  # Workers in lock step each see one change, at about the same time.
_HELD = 0.4  # Of a step.
_BUSY_CORES = 0.5


class Slowness(TextEnum):
    PROGRAM = "program"  # A part of its step is longer than on the others.
    CROWDED = "crowded"
    THROTTLED = "throttled"
    BUSY = "busy"  # This and the next are all that is known of a task that takes no traces.
    IDLE = "idle"
    UNKNOWN = "unknown"


@dataclass
class HoldUp:
    task: str
    lost_us: float  # Of the cluster's time.
    why: Slowness
    waiting: List[str]  # The workers that waited for it. None do where they train asynchronously.
    length_us: float  # From the stretch's start. A worker may finish before the stretch does.
    part: Optional[Part] = None  # This and the next are for `Slowness.PROGRAM`.
    part_elsewhere_us: float = 0


@dataclass
class Stretch:
    start_us: float  # From the start of the cluster's first job.
    end_us: float
    workers: List[Worker]
    hold_ups: List[HoldUp]

    def during_us(self, hold_up: HoldUp) -> Tuple[float, float]:
        return self.start_us, self.start_us + hold_up.length_us


class _Span(NamedTuple):
    """On the cluster's clock."""

    start_us: float
    end_us: float


class StretchFinder:
    def __init__(self, tracks: List[Track], accountants: Dict[str, Accountant], offsets: Dict[str, float]) -> None:
        self._tracks = [track for track in tracks if any(loop.groups for loop in track.loops)]
        self._accountants, self._offsets = accountants, offsets

    def find(self, origin_us: float) -> List[Stretch]:
        found = []
        for span in self._spans():
            present = [track for track in self._tracks if track.steps(*span)]
            workers = all_workers.compare(present, *span)
            hold_ups = [self._straggler(worker, present, workers, span) for worker in workers if worker.straggler]
            # Workers that wait for a slow server need not all wait alike, but only traces can show that they do wait.
            only_wait = all(held.why in (Slowness.IDLE, Slowness.UNKNOWN) and not held.waiting for held in hold_ups)
            if not hold_ups or (only_wait and any(track.traces(*span) for track in present)):
                hold_ups = self._slow_servers(present, span) or hold_ups
            found.append(Stretch(span.start_us - origin_us, span.end_us - origin_us, workers, hold_ups))
        return found

    def _spans(self) -> List[_Span]:
        loops = [(track, loop) for track in self._tracks for loop in track.loops if loop.groups]
        if not loops:
            return []
        edges = [min(track.origin_us + loop.groups[0].end_us for track, loop in loops)]
        last = max(track.origin_us + loop.end_us for track, loop in loops)
        changes = [
            track.origin_us + max(group.end_us for group in loop.groups if group.last_step <= phase.last_step)
            for track, loop in loops
            for phase in self._accountant(track).loop(loop).phases[:-1]
        ]
        for time in sorted(change for change in changes if edges[0] < change < last):
            edges += [time] if len(edges) == 1 or time - edges[-1] >= _SAME_CHANGE_US else []
        return list(map(_Span, edges, [*edges[1:], last]))

    def _accountant(self, track: Track) -> Accountant:
        return next(accountant for accountant in self._accountants.values() if accountant.job is track.job)

    def _straggler(self, slow: Worker, tracks: List[Track], workers: List[Worker], span: _Span) -> HoldUp:
        others = [worker for worker in workers if not worker.straggler] or [
            worker for worker in workers if worker is not slow
        ]
        step_us, period_us = slow.step_us or 1, median([other.step_us for other in others]) or 1
        own, peer = (next(track for track in tracks if track.task == worker.task) for worker in (slow, others[0]))
        ended_us = own.origin_us + max(loop.end_us for loop in own.loops)  # It may have finished before the others.
        in_step, length_us = step_us <= STRAGGLER_FACTOR * period_us, min(span.end_us, ended_us) - span.start_us
        if in_step:
            excess_us = (slow.own_us or 0) - max(other.own_us or 0 for other in others)
            lost_us = length_us * min(max(excess_us, 0) / step_us, 1)
        else:  # The steps that it failed to take, as a share of all.
            excess_us = step_us - period_us
            lost_us = length_us * excess_us / step_us / len(workers)
        found = HoldUp(
            slow.task, lost_us, Slowness.UNKNOWN, [other.task for other in others] if in_step else [], length_us
        )
        load, peers_load = self._load(slow.task, span), self._load(peer.task, span)
        machine, part = (
            _by_machine(load, peers_load, max(excess_us / step_us / 2, 0.01)),
            self._longer_part(own, peer, span),
        )
        explained = (part[0].us - part[1]) / max(excess_us, 1) if part else 0
        if machine and not (part and part[0].kind != Activity.COMPUTE and explained >= 1 / 2):
            found.why = machine
        elif part and explained >= 1 / 3:
            found.why, found.part, found.part_elsewhere_us = Slowness.PROGRAM, *part
        elif load:
            found.why = Slowness.BUSY if load.own_cores >= _BUSY_CORES else Slowness.IDLE
        return found

    def _longer_part(self, own: Track, peer: Track, span: _Span) -> Optional[Tuple[Part, float]]:
        """With what it takes on the peer."""
        mine, theirs = self._parts(own, span), {part.label(): part.us for part in self._parts(peer, span)}
        pairs = [(part, theirs.get(part.label(), 0)) for part in mine if _is_its_own(part)]
        return max(pairs, key=lambda pair: pair[0].us - pair[1]) if pairs else None

    def _parts(self, track: Track, span: _Span) -> List[Part]:
        start_us, end_us = (time - track.origin_us for time in span)
        loop = max(track.loops, key=lambda loop: min(loop.end_us, end_us) - max(loop.start_us, start_us))
        account = self._accountant(track).between(loop, start_us, end_us)
        return account.parts if account else []

    def _load(self, task: str, span: _Span) -> Optional[Contention]:
        if task not in self._accountants:
            return None
        job = self._accountants[task].job
        origin_us = job.started * 1e6 - self._offsets.get(task, 0)
        return contention.between(job, span.start_us - origin_us, span.end_us - origin_us)

    def _slow_servers(self, tracks: List[Track], span: _Span) -> List[HoldUp]:
        """By the traces; or where there are none, by what its own machine did to it."""
        traces = [trace for track in tracks for trace in track.traces(*span)]
        servers = {name for trace in traces for name in trace.held_us}
        servers |= {task for task in self._accountants if task.startswith("ps-")}
        loads = {name: self._load(name, span) for name in servers}
        shares = {name: median([trace.held_us.get(name, 0) / trace.wall_us for trace in traces]) for name in servers}
        found = []
        for name in sorted(servers):
            load, others = loads[name], max([shares[server] or 0 for server in servers - {name}], default=0)
            why = _by_machine(load, next((loads[server] for server in sorted(servers - {name})), None), _HELD)
            lost = load.lost_share if load and why else 0
            share = (shares[name] or 0) - others if traces else lost
            if share >= _HELD:
                busy = load and (Slowness.BUSY if load.own_cores >= _BUSY_CORES else Slowness.IDLE)
                waiting, length_us = [track.task for track in tracks], span.end_us - span.start_us
                lost_us = share * _in_runs(tracks, span) * length_us
                found.append(HoldUp(name, lost_us, why or busy or Slowness.UNKNOWN, waiting, length_us))
        return found


def _is_its_own(part: Part) -> bool:
    """A trace also has gaps between its ops while another task has yet to begin or answer."""
    return part.kind not in (Activity.TRANSFER, Activity.UNEXPLAINED) and part.detail != Detail.DISPATCH


def _in_runs(tracks: List[Track], span: _Span) -> float:
    """The share of their steps that is not their own work."""
    workers = [
        worker for worker in all_workers.compare(tracks, *span) if worker.step_us and worker.waiting_us is not None
    ]
    return median([(worker.waiting_us or 0) / (worker.step_us or 1) for worker in workers]) or float(not workers)


def _by_machine(load: Optional[Contention], peers: Optional[Contention], least_share: float) -> Optional[Slowness]:
    """Only what it loses beyond its peer tells them apart."""
    for why, name in ((Slowness.THROTTLED, "throttled_share"), (Slowness.CROWDED, "crowded_share")):
        if (getattr(load, name, None) or 0) - (getattr(peers, name, None) or 0) >= least_share:
            return why
    return None
