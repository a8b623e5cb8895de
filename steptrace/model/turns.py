"""Whose is each moment, where loops nest, take turns or run on several threads?

A loop owns its runs. A gap between runs goes to the loop with the shortest step around it, so one that runs now and
then gets only what the others leave. Threads that work at once share the moment.
"""

import collections
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

import numpy as np

from steptrace.model.executions import Column
from steptrace.model.loop import Loop, Purpose, StepGroup


class Turns:
    def __init__(self, loops: Sequence[Loop]) -> None:
        self._claims: Dict[int, "_Claim"] = {}  # By number, of the loops that overlap another.
        for together in _overlapping(loops):
            self._claims.update((claim.loop.number, claim) for claim in _settled(together))

    def us(self, loop: Loop) -> float:
        claim = self._claims.get(loop.number)
        return float(claim.of_job.sum()) if claim else loop.us

    def between(self, loop: Loop, edges_us: Column) -> Optional[Column]:
        """What it owns between every two neighbouring edges. None if it has all of its time to itself."""
        claim = self._claims.get(loop.number)
        return claim and np.diff(claim.so_far(claim.of_job, edges_us))

    def inside_steps(self, loop: Loop) -> Iterator[Tuple[Loop, Column]]:
        """The other loops that its thread ran meanwhile, each with its time in each group of steps."""
        starts, ends = (np.array([getattr(each, edge) for each in loop.groups]) for edge in ("start_us", "end_us"))
        for other in self._claims.values() if loop.number in self._claims else ():
            is_meanwhile = other.loop.start_us < loop.end_us and loop.start_us < other.loop.end_us
            if is_meanwhile and other.loop is not loop and other.loop.thread == loop.thread:
                owned = other.runs + other.gaps
                yield other.loop, other.so_far(owned, ends) - other.so_far(owned, starts)


class _Claim:
    """One loop's part of each moment from its start to its end."""

    def __init__(self, loop: Loop, all_edges: Column) -> None:
        first, last = all_edges.searchsorted([loop.start_us, loop.end_us])
        self.loop, self.moments, self.edges = loop, slice(first, last), all_edges[first : last + 1]
        self.runs, self.gaps, self.of_job = np.zeros((3, last - first))

    def so_far(self, amounts: Column, times_us: Column) -> Column:
        return np.interp(times_us, self.edges, np.concatenate([[0], np.cumsum(amounts)]))

    def take(self, free: Column, pieces: List[Tuple[float, float, float]]) -> None:
        """Each piece is a start, an end, and how much it wants of what is left between them."""
        starts, ends, wanted = np.array(pieces, dtype=float).reshape(-1, 3).T
        left = free[self.moments]
        shares = np.minimum(wanted / np.maximum(self.so_far(left, ends) - self.so_far(left, starts), 1e-9), 1)
        changes = np.zeros(len(self.edges) + 1)
        np.add.at(changes, self.edges.searchsorted(starts), shares)
        np.add.at(changes, self.edges.searchsorted(ends), -shares)
        taken = left * np.cumsum(changes)[: len(left)].clip(0, 1)
        left -= taken
        self.runs += taken

    def step_lengths(self) -> Column:
        """Of the step around each moment. Before the first and after the last, it is the whole loop's."""
        lengths = np.full(len(self.runs), self.loop.us)
        for group in sorted(self.loop.groups, key=lambda each: each.start_us - each.end_us):
            first, last = self.edges.searchsorted([group.start_us, group.end_us])
            lengths[first:last] = (group.end_us - group.start_us) / group.steps
        return lengths


def _overlapping(loops: Sequence[Loop]) -> List[List[Loop]]:
    found: List[List[Loop]] = []
    end_us = 0.0
    for loop in sorted(loops, key=lambda each: each.start_us):
        found += [[]] if loop.start_us >= end_us else []
        found[-1].append(loop)
        end_us = max(end_us, loop.end_us)
    return [each for each in found if len(each) > 1]


def _settled(loops: List[Loop]) -> List[_Claim]:
    timed = {loop: [_last_run(loop, each) for each in loop.groups] for loop in loops}
    times = [time for loop in loops for time in (loop.start_us, loop.end_us)]
    times += [time for loop in loops for each in loop.groups for time in (each.start_us, each.end_us)]
    edges = np.unique([*times, *(start for each in timed.values() for start, _, _ in each)])
    claims, widths = [_Claim(loop, edges) for loop in loops], np.diff(edges)
    by_thread: Dict[int, List[_Claim]] = collections.defaultdict(list)
    for claim in sorted(claims, key=lambda each: each.loop.us / max(len(each.loop.groups), 1)):
        by_thread[claim.loop.thread].append(claim)
    for own in by_thread.values():
        free = widths.copy()
        for claim in own:
            claim.take(free, timed[claim.loop])
        for claim in own:
            loop = claim.loop
            rest = [_own_runs_us(loop, each) - placed[2] for each, placed in zip(loop.groups, timed[loop])]
            claim.take(free, [(each.start_us, each.end_us, micros) for each, micros in zip(loop.groups, rest)])
        _give_gaps(own, free)
    left = widths
    for amounts in ([each.runs for each in claims], [each.gaps for each in claims]):
        wanted = np.zeros(len(widths))
        for claim, own_us in zip(claims, amounts):
            wanted[claim.moments] += own_us
        shares = np.minimum(left / np.maximum(wanted, 1e-9), 1)
        for claim, own_us in zip(claims, amounts):
            claim.of_job += own_us * shares[claim.moments]
        left = np.maximum(left - wanted, 0)
    return claims


def _give_gaps(claims: List[_Claim], free: Column) -> None:
    shortest, owners = np.full(len(free), np.inf), np.full(len(free), -1)
    for place, claim in enumerate(claims):
        lengths = claim.step_lengths()
        is_shorter = lengths < shortest[claim.moments]
        shortest[claim.moments][is_shorter], owners[claim.moments][is_shorter] = lengths[is_shorter], place
    for place, claim in enumerate(claims):
        claim.gaps = free[claim.moments] * (owners[claim.moments] == place)


def _last_run(loop: Loop, group: StepGroup) -> Tuple[float, float, float]:
    """A step ends with its own run, so for a group of one step it is known just when that was."""
    micros = sum(each.us for key, each in group.runs.items() if loop.kinds[key].is_step) if group.steps == 1 else 0
    return max(group.end_us - micros, group.start_us), group.end_us, micros


def _own_runs_us(loop: Loop, group: StepGroup) -> float:
    own = (each.us for key, each in group.runs.items() if loop.kinds[key].purpose != Purpose.OTHER_LOOP)
    return sum(own) + group.steptrace_us
