"""Does the process keep growing, where, and when will memory run out?"""

import collections
from dataclasses import dataclass
from typing import Counter, Dict, List, Optional

from steptrace.analysis.footprint.process import resident
from steptrace.capture import changes
from steptrace.model import stacks
from steptrace.model.job import Job
from steptrace.model.loop import Loop

_LEAST_STEPS = 100  # In fewer, steptrace's own traces can be most of the growth.
_LEAST_BYTES_PER_LOOP, _LEAST_BYTES_OVER_LOOPS = 1 << 20, 128 << 20  # More than steptrace keeps of a loop, and of all.


@dataclass
class Leak:
    bytes_per_step: float
    resident_bytes: int
    limit_bytes: Optional[int]
    full_at_step: Optional[int]
    source: Optional[str]  # Where it grows, if most of the growth is at one line.
    is_in_runs: bool  # That line runs the step, so what is kept is a result or TensorFlow's own.


def find(job: Job, loop: Loop) -> Optional[Leak]:
    size = resident(job, loop, 0) if loop.steps >= _LEAST_STEPS else None
    if not (size and size.is_leaking and size.growth_bytes_per_step):
        return None
    in_runs = {kind.stack for kind in loop.kinds.values() if kind.trains}
    runs = {stacks.place_of(loop.stacks[number]) for number in in_runs}
    grown: Counter[Optional[str]] = collections.Counter()
    for number, count in loop.grown_bytes.items():
        stack = loop.stacks[int(number)]
        place = stacks.place_of(stack)
        # A sample on the way into a run shows only that the growth came before it.
        is_on_the_way = place in runs and int(number) not in in_runs and stack and stack[-1].is_framework
        grown[None if is_on_the_way else place] += count
    half = max(sum(grown.values()) / 2, 0)  # With what no sample saw.
    unsampled = grown.pop(None, 0)
    between = collections.Counter({place: count for place, count in grown.items() if place not in runs and count > 0})
    for place, _ in between.most_common(1):  # Growth that no sample saw came between the runs too.
        grown[place] += unsampled
    source = next((place for place, count in grown.most_common(1) if count > half), None)
    rate, limit = size.growth_bytes_per_step, job.machine.limit_bytes
    steps_left = limit and max(limit - size.last_bytes, 0) / rate * loop.steps_per_execution
    full_at = None if steps_left is None else loop.last_step + round(steps_left)
    return Leak(rate, size.last_bytes, limit, full_at, source, source is not None and source in runs)


@dataclass
class LeakAcrossLoops:
    loops: List[Loop]
    bytes_per_loop: float
    resident_bytes: int
    full_at_loop: Optional[int]  # Counted among these.


def across_loops(job: Job) -> Optional[LeakAcrossLoops]:
    """From one to the next of the loops that one line runs, such as the trials of a search."""
    first_sizes = {
        gauge.loop: gauge.resident_bytes for gauge in reversed(job.gauges) if gauge.steps and gauge.resident_bytes
    }
    by_line: Dict[object, List[Loop]] = collections.defaultdict(list)
    for loop in (loop for loop in job.loops if loop.number in first_sizes):
        by_line[loop.activity, stacks.place_of(stacks.of_steps(loop))].append(loop)
    loops = max(by_line.values(), key=len, default=[])
    sizes = [first_sizes[loop.number] for loop in loops[len(loops) // 4 :]]  # Heaps settle in the first few.
    (rate, is_leaking), limit = changes.growth(list(enumerate(sizes)), _LEAST_BYTES_OVER_LOOPS), job.machine.limit_bytes
    if not (rate and is_leaking and rate >= _LEAST_BYTES_PER_LOOP):
        return None
    return LeakAcrossLoops(loops, rate, sizes[-1], limit and len(loops) + round(max(limit - sizes[-1], 0) / rate))
