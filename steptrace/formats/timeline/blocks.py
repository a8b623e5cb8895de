"""Hands a huge timeline's events to the collector a block at a time.

Where a block has only ops, their arguments are left undecoded, as a loop's have been seen before. Whatever follows the
last whole block is handed back as text.
"""

import contextlib
import json
import re
from typing import BinaryIO, Dict, List

import msgspec

from steptrace.formats.op_numbers import OpNumbers
from steptrace.formats.timeline.reader import UNGROUPED, TimelineCollector, op_of

BLOCK_BYTES = 1 << 17  # Small enough for a block's objects to stay in the processor's cache.
_OPENING = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(rb"\}\s*(,)\s*\{")
_HEEDED_PHASES = frozenset("MCBE")  # Beside ops. Arrows and snapshots of tensors say nothing more.


class _Event(msgspec.Struct, gc=False):  # type: ignore[call-arg]
    ph: str
    ts: float
    pid: int
    tid: int = 0
    dur: float = 0
    trace: int = UNGROUPED
    args: msgspec.Raw = msgspec.Raw(b"{}")


_decode, _decode_arguments = msgspec.json.Decoder(List[_Event]).decode, msgspec.json.Decoder(Dict[str, str]).decode


def take_leading_events(stream: BinaryIO, collector: TimelineCollector) -> bytes:
    """Returns the file without the events that were taken."""
    pending = stream.read(BLOCK_BYTES)
    opening = _OPENING.search(pending)
    if not opening:
        return pending + stream.read()
    ops: OpNumbers[bytes] = OpNumbers(collector.trace, lambda new: list(map(op_of, map(_decode_arguments, new))))
    head, pending = pending[: opening.end()], pending[opening.end() :]
    for more in iter(lambda: stream.read(BLOCK_BYTES), b""):
        cut = _BETWEEN_EVENTS.search(more)
        if not (cut and _take(b"".join((b"[", pending, more[: cut.start(1)], b"]")), collector, ops)):
            return b"".join((head, pending, more, stream.read()))
        pending = more[cut.end(1) :]
    return head + pending


def _take(block: bytes, collector: TimelineCollector, ops: OpNumbers[bytes]) -> bool:
    """False if the block is not whole events, as when the list ends in it."""
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError):
        events = _decode(block)
        slices = [event for event in events if event.ph == "X"]
        if len(slices) == len(events) or _HEEDED_PHASES.isdisjoint(event.ph for event in events):
            collector.add_ops(
                ops.of(b"\0".join([event.args for event in slices]).split(b"\0") if slices else []),  # No JSON has one.
                [event.ts for event in slices],
                [event.dur for event in slices],
                [(event.pid, event.tid) for event in slices],
                [event.trace for event in slices],
            )
            collector.events_seen += len(events)
            return True
    try:
        parsed = json.loads(block)
    except (ValueError, RecursionError):
        return False
    for fields in parsed:
        if isinstance(fields, dict):
            collector(fields)
    return True
