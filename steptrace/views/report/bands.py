"""One task's job from start to exit: what each slice of it went on, and the stretches that have a name."""

import collections
import functools
from typing import Dict, Iterator, List, Tuple

import numpy as np

from steptrace.analysis.job.account import Accountant
from steptrace.analysis.job.loose_runs import spans_of
from steptrace.analysis.job.parts import JobPart
from steptrace.analysis.loop.account import LoopAccount
from steptrace.model.activity import Activity
from steptrace.model.executions import Column
from steptrace.model.job import Job
from steptrace.views import job_view, loop_view
from steptrace.views.report.loop_data import loop_data
from steptrace.views.report.payload import Band, PartOverTime, Segment
from steptrace.views.report.sources import Sources
from steptrace.views.web.content import Float64

_SLICES, _PIECES, _LOOPS = 400, 64, 200  # For each of up to eight tasks. More share as many among them.
_FULL_TASKS, _LEAST_SHARE = 8, 1 / 8
_MOST_PARTS, _MOST_SEGMENTS = 40, 60
_NOTICED_GAP = 0.02  # Of the job.


def band_of(accountant: Accountant, origin_us: float, cuts_us: List[float], tasks: int, sources: Sources) -> Band:
    """A slice ends at each of `cuts_us`, which are on the page's clock."""
    job, scale = accountant.job, min(max(_FULL_TASKS / tasks, _LEAST_SHARE), 1)
    longest = sorted(job.loops, key=lambda loop: -loop.us)[: round(_LOOPS * scale)]
    accounts = [(loop, accountant.loop(loop)) for loop in longest]
    segments = _segments(job, [account for _, account in accounts])
    named = [time for each in segments for time in (each.start_us, each.end_us)]
    named += [time for _, account in accounts for phase in account.phases for time in phase.during_us]
    named += [time - origin_us for time in cuts_us]
    edges = np.unique(np.clip([*np.linspace(0, job.wall_us, round(_SLICES * scale) + 1), *named], 0, job.wall_us))
    for each in segments:
        each.start_us, each.end_us = origin_us + each.start_us, origin_us + each.end_us
    piece_us = sum(loop.us for loop in job.loops) / (_PIECES * scale)
    loops = [
        loop_data(account, origin_us, sources, functools.partial(accountant.pieces, loop, piece_us))
        for loop, account in accounts
        if account.steps
    ]
    parts = list(_parts(accountant.parts_over_time(edges), sources))
    return Band(accountant.task, Float64(origin_us + edges), parts, segments, loops)


def _parts(found: List[Tuple[JobPart, Column]], sources: Sources) -> Iterator[PartOverTime]:
    for part, micros in found[:_MOST_PARTS]:
        sources.leading_to(part.source)
        label = job_view.kind_name(part.kind)
        yield PartOverTime(part.kind, label, part.name, part.source, part.basis, part.count, *_trimmed(micros))
    rest: Dict[Activity, List[Column]] = collections.defaultdict(list)
    for part, micros in found[_MOST_PARTS:]:
        rest[part.kind].append(micros)
    for kind, own in rest.items():
        yield PartOverTime(kind, job_view.kind_name(kind), "smaller parts", None, None, None, *_trimmed(np.sum(own, 0)))


def _trimmed(micros: Column) -> Tuple[int, Float64]:
    taken = np.flatnonzero(micros)
    return int(taken[0]), Float64(micros[taken[0] : taken[-1] + 1])


def _segments(job: Job, loops: List[LoopAccount]) -> List[Segment]:
    found = list(_outside_loops(job))
    for loop in loops:
        during = loop.phases[0].during_us[0], loop.phases[-1].during_us[1]
        found.append(Segment(loop_view.title(loop), loop.kind, *during))
        phases = loop.phases if len(loop.phases) > 1 else []
        found += [Segment(f"steps {p.first_step:,} to {p.last_step:,}", loop.kind, *p.during_us) for p in phases]
    saves = [span for span in spans_of(job) if span.activity == Activity.CHECKPOINT and span.times == 1]
    found += [Segment("checkpoint", Activity.CHECKPOINT, span.start_us, span.end_us) for span in saves]
    found += [Segment("hang", Activity.STUCK, hang.start_us, hang.end_us) for hang in job.hangs]
    found = [each for each in found if each.end_us > each.start_us]
    kept = sorted(found, key=lambda each: (each.kind != Activity.STUCK, each.start_us - each.end_us))[:_MOST_SEGMENTS]
    kept.sort(key=lambda each: (each.start_us, -each.end_us))
    ends: List[float] = []
    for each in kept:
        each.lane = next((lane for lane, end_us in enumerate(ends) if end_us <= each.start_us + 1), len(ends))
        ends[each.lane : each.lane + 1] = [each.end_us]
    return kept


def _outside_loops(job: Job) -> Iterator[Segment]:
    reached_us = 0.0
    for loop in sorted(job.loops, key=lambda each: each.start_us):
        if not reached_us or loop.start_us - reached_us >= _NOTICED_GAP * job.wall_us:
            yield Segment("between loops" if reached_us else "start-up", Activity.PYTHON, reached_us, loop.start_us)
        reached_us = max(reached_us, loop.end_us)
    if job.loops:
        yield Segment("after the last loop", Activity.PYTHON, reached_us, job.wall_us)
