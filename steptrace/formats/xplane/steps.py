"""Splits a profile into steps: by the profiler's groups, the program's markers, or whatever it does once in each."""

import bisect
import collections
import functools
import math
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from steptrace.formats import clocks
from steptrace.formats.protobuf import messages
from steptrace.formats.xplane import buffers, gpu_steps
from steptrace.formats.xplane.activities import Activities, Landmark, ProfiledOp
from steptrace.formats.xplane.planes import Deferred
from steptrace.model.recording import Step
from steptrace.model.trace import StepInfo, Trace

COMPILED = (
    "XLA compiled part of this step. Its total time, and all the time around it, are measured as usual. "
    "But this TensorFlow does not say which ops its kernels came from, so it has no layers, lines or FLOPs. "
    "To see those, profile once with jit_compile=False."
)
_DROPPED = re.compile(r"drop|too many|limit", re.IGNORECASE)
_MOST_COMPLAINTS = 3


class _Period(NamedTuple):
    """On the host."""

    start_us: float
    end_us: float
    number: Optional[int] = None
    group: object = None
    marked: Optional[Tuple[float, float]] = None  # What the program or the profiler called the step, if that differs.


def whole(activities: Activities) -> Trace:
    """For a profile that steptrace took around one step. Its times are put on the clock of every other trace."""
    offset_us = activities.wall_clock_offset_us
    ran = sorted((*activities.ops, *activities.kernels, *activities.pipeline), key=lambda each: each[0])
    moved = [(each[0] + offset_us, each[1] + offset_us, *each[2:]) for each in ran]
    return _trace(_info(activities), complaints(activities), moved, activities.changes, offset_us)


def steps_of(activities: Activities) -> List[Step]:
    periods, how = _periods(activities)
    numbers = [period.number or 0 for period in periods]
    are_usable = numbers[0] > 0 and numbers == sorted(set(numbers))  # Keras counts from 0, afresh in each epoch.
    is_opaque = activities.has_compiled_calls and not activities.compiled.are_named
    warnings = [*complaints(activities), *filter(None, [how, COMPILED * is_opaque])]
    placed = (_by_period(activities, periods, each) for each in (activities.ops, activities.kernels))
    pipelines = _by_period(activities, [each._replace(group=None) for each in periods], activities.pipeline)
    times = [change[0] for change in activities.changes]
    steps, latest_us = [], None
    for period, ops, kernels, pipeline in zip(periods, *placed, pipelines):
        info, said, marked = _info(activities), list(warnings), period.marked or period[:2]
        info.step = period.number if are_usable else None
        if kernels:
            kernels = gpu_steps.side_by_side(kernels, said)
            info.window_us = gpu_steps.window(kernels, marked, latest_us)
            latest_us = info.window_us[1]
        elif info.lacks_kernels and math.isfinite(marked[1] - marked[0]):
            info.window_us = list(marked)
        changes = activities.changes[bisect.bisect_left(times, period[0]) : bisect.bisect_left(times, period[1])]
        if ops or kernels:
            steps.append(Step(info, functools.partial(_trace, info, said, [*ops, *kernels, *pipeline], changes)))
    return steps


def complaints(activities: Activities) -> List[str]:
    """The profiler's own. Without a GPU it complains of CUPTI too, which then does not matter."""
    said = dict.fromkeys(each.strip().rstrip(".") for each in (*activities.errors, *activities.warnings))
    return [
        f"The profiler reported: {each[:300]}." + " So times and counts are too low." * bool(_DROPPED.search(each))
        for each in said
        if activities.uses_gpu or "cupti" not in each.lower()
    ][:_MOST_COMPLAINTS]


def _info(activities: Activities) -> StepInfo:
    has_failed = bool(activities.errors or activities.launch_times or activities.changes)
    lacks_kernels = activities.uses_gpu and has_failed and not activities.kernels
    return StepInfo(gpu_rates=activities.gpu_rates, lacks_kernels=lacks_kernels)


def _trace(
    info: StepInfo, warnings: List[str], ran: List[ProfiledOp], changes: List[Deferred], offset_us: float = 0
) -> Trace:
    trace, by_row = Trace(info), collections.defaultdict(list)
    trace.warnings += warnings
    for each in ran:
        by_row[each[2]].append(each)
    for row, own in by_row.items():
        starts, ends, _, ops, threads, _, _ = zip(*own)
        trace.extend(row, ops, list(starts), [end - start for start, end in zip(starts, ends)], threads)
    trace.add_memory = functools.partial(_add_memory, changes, offset_us)
    return clocks.repair(trace)


def _add_memory(changes: List[Deferred], offset_us: float, trace: Trace) -> None:
    with messages.decoding(b"", "the TensorFlow 2 profiler's file"):
        buffers.add_to(trace, changes, offset_us)


def _by_period(activities: Activities, periods: List[_Period], ran: Iterable[ProfiledOp]) -> List[List[ProfiledOp]]:
    """A GPU lags behind its host, so a kernel belongs to the step that launched it."""
    found: List[List[ProfiledOp]] = [[] for _ in periods]
    by_group = {period.group: own for period, own in zip(periods, found) if period.group is not None}
    starts, launched = [period.start_us for period in periods], activities.launch_times.get
    for each in ran:
        if by_group:
            by_group.get(each[5], []).append(each)
            continue
        time = launched(each[6], each[0])
        index = bisect.bisect_right(starts, time) - 1
        if index >= 0 and (time < periods[index].end_us or (time == each[0] and "GPU" in each[2])):
            found[index].append(each)
    return found


def _periods(activities: Activities) -> Tuple[List[_Period], str]:
    """Also says how they were found, unless they were marked."""
    markers, calls, waits = map(_costliest_kind, (activities.markers, activities.calls, activities.waits))
    if activities.named_groups and (activities.kernels or not markers):
        return _groups(activities), ""
    if markers:
        return [_Period(*marker[1:]) for marker in markers], ""
    unmarked = "The profile has no step markers"
    if len(waits) > 1 and not len(calls) <= len(waits) <= 2 * len(calls):
        ends = [wait.start_us for wait in waits[1:]] + [math.inf]
        periods = [_Period(wait.start_us, end) for wait, end in zip(waits, ends)]
        return periods, f"{unmarked}, so a step starts each time that the program asks for a batch."
    if calls:
        # What came before the first batch was asked for is set-up.
        first = max((wait.start_us for wait in waits if wait.start_us < calls[0].start_us), default=calls[0].start_us)
        starts = [first] + [call.end_us for call in calls[:-1]]
        periods = [_Period(start, call.end_us) for start, call in zip(starts, calls)]
        return periods, f"{unmarked}, so a step ends with each call of {calls[0].name}."
    return [_Period(-math.inf, math.inf)], f"{unmarked} and nothing that repeats, so all of it is shown as one step."


def _groups(activities: Activities) -> List[_Period]:
    named, unknown = activities.named_groups, (-math.inf, math.inf)
    training = set(_costliest_kind(list(filter(None, named.values()))))
    periods = [
        _Period(
            *activities.group_times.get(group, unknown), each and each.number, group, each[1:3] if each else unknown
        )
        for group, each in named.items()
        if each is None or each in training
    ]
    return sorted(periods, key=lambda period: period.start_us)


def _costliest_kind(landmarks: List[Landmark]) -> List[Landmark]:
    """Training, that is, and not validation. A trace.json adds each step's number to its name."""
    by_name: Dict[str, List[Landmark]] = collections.defaultdict(list)
    for each in landmarks:
        by_name[each.name.rstrip("0123456789 ")].append(each)
    costliest = max(by_name.values(), key=lambda own: sum(each.end_us - each.start_us for each in own), default=[])
    return sorted(costliest, key=lambda each: each.start_us)
