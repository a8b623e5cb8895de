"""Do steptrace and xprof read GPU profiles alike?

    pip install xprof . && python -m benchmarks.against_xprof FOLDER...

Each folder holds `.xplane.pb` files.
xprof no longer knows the stat `level 0`, which names a kernel's op in old files, so it gets them with that renamed.
"""

import argparse
import collections
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any, Counter, Dict, List, Optional

from xprof.convert.raw_to_tool_data import xspace_to_tool_data

import steptrace
from benchmarks import measure
from steptrace.formats.protobuf.declared_messages import declare
from steptrace.formats.xplane import schema
from steptrace.model.executions import Executions
from steptrace.record.reader import open_path

_AGREEMENT = 0.02
_MOST_KERNELS = 1000  # xprof's table stops there.
_LARGE_BYTES = 200_000_000
AFRESH = {"use_saved_result": False}
_SPACE = declare(
    "whole_xplane",
    {
        **schema.MESSAGES,
        "Plane": {**schema.MESSAGES["Plane"], 3: ("lines", ["Line"])},
        "Line": {**schema.MESSAGES["Line"], 4: ("events", ["Event"])},
        "Event": {**schema.MESSAGES["Event"], 4: ("stats", ["Stat"])},
    },
)["Space"]


def _for_xprof(path: Path) -> Any:
    space = _SPACE.FromString(path.read_bytes())
    for plane in (plane for plane in space.planes if "GPU" in plane.name):
        keys = {entry.value.name: entry.value for entry in plane.keys}
        if b"level 0" in keys and b"tf_op" not in keys:
            keys[b"level 0"].name = b"tf_op"
    return space


def _tool(path: Path, name: str) -> Any:
    return json.loads(xspace_to_tool_data([str(path)], name, AFRESH)[0])


def _rows(table: Any) -> List[Dict[str, Any]]:
    columns = [each["id"] for each in table.get("cols", ())]
    return [dict(zip(columns, (cell["v"] for cell in row["c"]))) for row in table.get("rows", ())]


def _judge(name: str, ours: Optional[float], theirs: Optional[float]) -> None:
    if not theirs:
        print(f"       {name}: {ours or 0:,.0f}, and xprof gives no whole figure")
    else:
        error = (ours or 0) / theirs - 1
        measure.judge(name, f"{ours or 0:,.0f} against {theirs:,.0f} ({error:+.1%})", abs(error) <= _AGREEMENT)


def _device_ops(path: Path) -> Counter[str]:
    """Kernel time by op. xprof goes by an XLA instruction's scope alone."""
    found: Counter[str] = collections.Counter()
    for step in open_path(path).steps:
        runs = Executions(step.trace())
        for op, micros in zip(runs.op.tolist(), runs.kernel_us.tolist()):
            found[runs.ops[op].name] += micros
    return found


def _compare(path: Path, copy: Path) -> None:
    copy.write_bytes(_for_xprof(path).SerializeToString())
    steps, name = steptrace.load(path).summary().steps, path.name.partition(".")[0]
    their_steps = [row["stepTimeMs"] * 1e3 for row in _rows(_tool(copy, "overview_page")[1])]
    _judge(
        f"{name}, step", sum(step.wall_us for step in steps) / len(steps), sum(their_steps) / (len(their_steps) or 1)
    )
    kernels = [row["total_duration_us"] for row in _rows(_tool(copy, "kernel_stats"))]
    busy_us = sum(use.busy_us for step in steps for use in step.devices if use.has_kernels)
    _judge(f"{name}, busy", busy_us, sum(kernels) if len(kernels) < _MOST_KERNELS else None)
    ours, errors = _device_ops(path), []
    theirs = [row for row in _rows(_tool(copy, "framework_op_stats")[1]) if row["host_or_device"] == "Device"]
    # Of type Unknown are copies outside any step, and instructions of that name from several programs together.
    for row in [row for row in theirs if not re.match("Memcpy|Unknown|_", row["type"])][:10]:
        own = [us for op, us in ours.items() if row["operation"] in (op, op.rpartition("/")[0])]
        errors.append((abs(sum(own) / row["total_self_time"] - 1), row["operation"]))
    worst, op = max(errors, default=(0, ""))
    measure.judge(f"{name}, top {len(errors)} ops", f"within {worst:.1%} ({op[-60:]})", bool(errors) and worst <= 0.02)
    pools = _tool(copy, "memory_profile").get("memoryProfilePerAllocator", {})
    peaks = [int(each["profileSummary"]["peakStats"]["peakBytesInUse"]) for key, each in pools.items() if "GPU_" in key]
    _judge(f"{name}, peak", max(step.peak_bytes or 0 for step in steps), max(peaks, default=None))


def repeated(path: Path) -> bytes:
    """Each copy of the step is later, and has its own group and its own numbers for launches."""
    space = _for_xprof(path)
    lines = [(line, list(line.events), plane) for plane in space.planes for line in plane.lines]
    length_ps = max(event.offset_ps + event.duration_ps for _, events, _ in lines for event in events)
    copies = _LARGE_BYTES // space.ByteSize()
    while space.ByteSize() < _LARGE_BYTES:
        first = len(lines[0][0].events) // len(lines[0][1])
        for line, events, plane in lines:
            numbered = {entry.id for entry in plane.keys if entry.value.name in (b"group_id", b"correlation_id")}
            for count in range(first, first + copies):
                for event in events:
                    copy = line.events.add()
                    copy.CopyFrom(event)
                    copy.offset_ps += count * length_ps
                    for stat in (stat for stat in copy.stats if stat.key in numbered):
                        setattr(stat, "count" if stat.count else "number", stat.count + stat.number + count * 10**6)
        copies = copies // 20 + 1
    return bytes(space.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    flags = parser.parse_args()
    for path in (path for folder in flags.folders for path in sorted(folder.glob("*.xplane.pb"))):
        with tempfile.TemporaryDirectory() as scratch:
            _compare(path, Path(scratch, "host.xplane.pb"))
    sys.exit(bool(measure.missed))


if __name__ == "__main__":
    main()
