"""Cuts a profile that steptrace kept on for several steps into one for each."""

import bisect
import itertools
from typing import Dict, List

from steptrace.formats.xplane import planes, schema
from steptrace.formats.xplane.activities import HOST_ROW, MARKER, WALL_CLOCK


def by_marker(data: bytes) -> Dict[object, bytes]:
    """By each marker's `WALL_CLOCK`. The devices were waited for at both its ends, so it holds all its kernels."""
    space = schema.classes()["Space"].FromString(data)
    markers = sorted(
        (start_us, end_us, stats[WALL_CLOCK])
        for plane in space.planes
        for line in planes.Plane(plane).lines(lambda plane, _: HOST_ROW in plane, MARKER.__eq__)
        for start_us, end_us, _, stats in line.events
        if WALL_CLOCK in stats
    )
    starts, ends = [marker[0] for marker in markers], [marker[1] for marker in markers]
    lines = [[_cut(line, starts, ends) for line in plane.lines] for plane in space.planes]
    pieces: Dict[object, bytes] = {}
    for place, (*_, clock) in enumerate(markers):
        for plane, own in zip(space.planes, lines):
            plane.lines[:] = [line[place] for line in own]
        pieces[clock] = space.SerializeToString()
    return pieces


def _cut(data: bytes, starts_us: List[float], ends_us: List[float]) -> List[bytes]:
    line = schema.classes()["Line"].FromString(data)
    inside: List[List[bytes]] = [[] for _ in starts_us]
    for time_us, _, _, event in itertools.chain.from_iterable(planes.batches_of(line)):
        place = bisect.bisect_right(starts_us, time_us) - 1
        if place >= 0 and time_us <= ends_us[place]:
            inside[place].append(event)
    line.ClearField("events")
    return [line.SerializeToString() + type(line)(events=events).SerializeToString() for events in inside]
