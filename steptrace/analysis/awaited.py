"""Follows a wait to the work: the user's line in the thread or process that is waited for, and what it does there."""

import collections
import dataclasses
from dataclasses import dataclass
from typing import Counter, List, Optional, Sequence, Tuple

from steptrace.analysis.coverage import Coverage
from steptrace.model import stacks, waits
from steptrace.model.frames import Stack, users_frames
from steptrace.model.job import Job, Sample
from steptrace.text_enum import TextEnum

_ASLEEP = 0.1  # The weight of a thread that has not run since the look before. It can have handed nothing over.
_QUEUEING = 1 / 3  # Of two threads that compute, each queues for half of the time.
_ON_A_SOCKET = ("sk_wait", "tcp_", "inet_", "wait_woken")  # Linux's functions.


class Doing(TextEnum):
    COMPUTING = "computing"
    INTERPRETER = "interpreter"  # It waits for that lock, or for another that is taken in C.
    DISK = "disk"
    NETWORK = "network"
    WAITING = "waiting"  # For anything else, as in a sleep.


@dataclass
class AwaitedWork:
    function: Optional[str]
    source: str
    doing: Optional[Doing]  # None where the system does not say.
    in_a_process: bool
    share: float  # Of the samples of all such work.
    is_elsewhere: bool = True  # False: it is the line of the thread that was asked about.

    @property
    def name(self) -> str:
        return self.function or self.source


def behind(job: Job, wait: Stack, during: Sequence[Tuple[float, float]]) -> Optional[AwaitedWork]:
    """None unless that stack is a wait, and other threads or processes were at the user's lines meanwhile."""
    is_for_ops = waits.is_for_tensorflow(wait)
    if not (is_for_ops or waits.is_for_others(wait)):
        return None
    seen = [
        (sample, micros) for sample, micros in _others(job, during) if _is_work(job.stacks[sample.stack], is_for_ops)
    ]
    if waits.uses_a_pool(wait):
        seen = [row for row in seen if row[0].thread < 0 or waits.uses_a_pool(job.stacks[row[0].stack])] or seen
    # A run may be long for its own ops' sake, with a generator only keeping its buffer full.
    is_enough = sum(micros for _, micros in seen) >= is_for_ops * sum(end - start for start, end in during) / 2
    return _costliest(job, seen) if seen and is_enough else None


def at(job: Job, source: str, during: Sequence[Tuple[float, float]]) -> Optional[AwaitedWork]:
    """For a line that is known already."""
    seen = [
        (sample, micros)
        for sample, micros in _others(job, during)
        if stacks.place_of(job.stacks[sample.stack]) == source
    ]
    return dataclasses.replace(_costliest(job, seen), is_elsewhere=False) if seen else None


def _others(job: Job, during: Sequence[Tuple[float, float]]) -> List[Tuple[Sample, float]]:
    samples = [sample for sample in job.samples if sample.thread]
    inside = Coverage((start, end, end - start) for start, end in during)
    times_us = inside.us([sample.start_us for sample in samples], [sample.end_us for sample in samples]).tolist()
    return [(sample, micros) for sample, micros in zip(samples, times_us) if micros > 0]


def _is_work(stack: Stack, is_for_ops: bool) -> bool:
    is_idle = waits.is_for_others(stack) or not users_frames(stack)
    return not is_idle and (not is_for_ops or waits.is_called_by_tensorflow(stack))


def _costliest(job: Job, seen: List[Tuple[Sample, float]]) -> AwaitedWork:
    weights: Counter[str] = collections.Counter()
    places = {number: stacks.place_of(job.stacks[number]) or "" for number in {sample.stack for sample, _ in seen}}
    for sample, micros in seen:
        weights[places[sample.stack]] += round(micros * (1 if sample.has_run else _ASLEEP))
    ((source, weight),) = weights.most_common(1)
    own = [sample for sample, _ in seen if places[sample.stack] == source]
    doings = collections.Counter(_doing(sample.kernel, job.stacks[sample.stack]) for sample in own if sample.kernel)
    doing = next((usual for usual, _ in doings.most_common(1)), None)
    if doing == Doing.COMPUTING and doings[Doing.INTERPRETER] >= _QUEUEING * sum(doings.values()):
        doing = Doing.INTERPRETER
    function, in_a_process = stacks.function_of(job.stacks[own[0].stack]), 2 * sum(e.thread < 0 for e in own) > len(own)
    return AwaitedWork(function, source, doing, in_a_process, weight / (sum(weights.values()) or 1))


def _doing(kernel: str, stack: Stack) -> Doing:
    if kernel in ("R", "D"):
        return Doing.COMPUTING if kernel == "R" else Doing.DISK
    if kernel.startswith(_ON_A_SOCKET) or waits.is_for_the_network(stack):
        return Doing.NETWORK
    return Doing.INTERPRETER if "futex" in kernel and not waits.is_for_tensorflow(stack) else Doing.WAITING
