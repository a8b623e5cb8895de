"""Memory's account: what each device holds at its peak and over time, and the largest batch within a limit."""

import collections
import math
from dataclasses import dataclass, field
from typing import Callable, Dict, Iterable, List, Optional, Tuple

import numpy as np

from steptrace.analysis import warm_up
from steptrace.analysis.footprint import footprint as footprints
from steptrace.analysis.footprint import process
from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.footprint import Footprint, Levels
from steptrace.analysis.footprint.process import ProcessModel, Resident
from steptrace.analysis.step import op_totals
from steptrace.errors import InputError
from steptrace.model.executions import Column, Executions
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Shape
from steptrace.model.tracebacks import Tracebacks

_STEPS_COMPARED = 10
_MUCH_LARGER, _AS_FULL = 2, 0.99
_ROWS = 50
_CURVE_POINTS = 200
_KINDS = [kind.value for kind in MemoryKind]
_MOST_BATCH = 1 << 40


@dataclass
class MemoryPart:
    kind: MemoryKind
    bytes: int


@dataclass
class MemoryOwner:
    """A layer or a source line."""

    name: str
    bytes: int
    by_kind: Dict[str, int]


@dataclass
class HeldTensor:
    op: str
    kind: MemoryKind
    bytes: int
    shape: Shape  # As traced.
    role: str
    source: Optional[str]


@dataclass
class Peak:
    """Of one device."""

    name: str
    peak_bytes: int
    at_us: Optional[float]  # From the step's start. None for a graph.
    parts: List[MemoryPart]  # Largest first, like all that follows.
    tensors: List[HeldTensor]


@dataclass
class DeviceMemory(Peak):
    layers: List[MemoryOwner]
    lines: List[MemoryOwner]
    curve: Optional[Dict[str, List[float]]]  # "us", and each kind's bytes from then on.


@dataclass
class MemoryAccount:
    peak_bytes: int  # Of the first device.
    parts: List[MemoryPart]
    devices: List[DeviceMemory]  # The fullest first, and GPUs before CPUs.
    step: Optional[int]
    batch: Optional[int]  # That these figures are for.
    traced_batch: Optional[int]
    batch_origin: Optional[str]
    resident: Optional[Resident]  # As measured.
    predicted_resident_bytes: Optional[int] = None  # At `batch`, if that is not the traced one.
    limit_bytes: Optional[int] = None
    limit_is_on: Optional[str] = None  # "the process" or "tensors".
    largest_batch: Optional[int] = None  # 0: not even one example fits.
    warnings: List[str] = field(default_factory=list)


def measure(
    recording: Recording,
    steps: List[Step],
    batch_size: Optional[int] = None,
    limit_bytes: Optional[int] = None,
    traced_batch: Optional[int] = None,
) -> MemoryAccount:
    candidates = latest_steps(recording, steps, traced_batch)
    if not candidates:
        if recording.context.graph is None:
            raise InputError(
                f"{recording.path}: has no allocation records and no graph. A step_stats or run_metadata file has them."
            )
        failed_at = recording.latest_failure.batch_size if recording.latest_failure else None
        candidates = [footprints.of_graph(recording.context.graph, batch_size or failed_at, traced_batch)]
    footprint = fullest(candidates, batch_size)
    if footprint.is_batch_assumed and not limit_bytes:
        raise InputError(f"{recording.path}: the graph leaves its batch size open. Give --batch_size or --fit.")
    measured = resident_of(recording, footprint)
    capacity = Capacity(footprint, measured)
    largest = capacity.largest_batch(limit_bytes) if limit_bytes else None
    if limit_bytes and largest:  # Another step may be the one to go by at that size.
        largest = Capacity(fullest(candidates, largest), measured).largest_batch(limit_bytes)
    if batch_size and footprint.step and footprint.why_incomplete:
        raise InputError(f"cannot predict another batch size: {footprint.why_incomplete}")
    account = account_of(footprint, recording, max(largest or 0, 1) if footprint.is_batch_assumed else batch_size)
    account.resident, account.limit_bytes, account.largest_batch = measured, limit_bytes, largest
    account.limit_is_on = ("the process" if capacity.process else "tensors") if limit_bytes else None
    if capacity.process and account.batch != account.traced_batch:
        account.predicted_resident_bytes = round(capacity.process.bytes(footprint.factor(account.batch)))
    if limit_bytes and largest is None:
        account.warnings.append("No tensor here grows with the batch, so no batch size would exceed the limit.")
    account.warnings += recording.warnings
    return account


def latest_steps(recording: Recording, steps: List[Step], batch: Optional[int] = None) -> List[Footprint]:
    """Ops that run side by side make the peak differ from one step to the next, so several are compared."""
    latest = warm_up.steady(steps, lambda step: step.info)[-_STEPS_COMPARED:]
    read = recording.read(latest) if latest else ()
    return [footprints.of_step(step, Executions(trace), batch) for step, trace in read if len(trace.allocations)]


def fullest(candidates: List[Footprint], batch_size: Optional[int]) -> Footprint:
    """At a larger batch the ops that grow take longer, so a buffer that met theirs in only some steps stops."""

    def peak(footprint: Footprint, only_growing: bool = False) -> float:
        factor = footprint.factor(batch_size)
        return max(own.peak(own.sizes(factor) * (own.grows | (not only_growing))) for own in footprint.devices.values())

    if candidates[0].factor(batch_size) < _MUCH_LARGER:
        return max(candidates, key=peak)
    most = max(peak(candidate, only_growing=True) for candidate in candidates)
    return min(
        (candidate for candidate in candidates if peak(candidate, only_growing=True) >= _AS_FULL * most), key=peak
    )


def resident_of(recording: Recording, footprint: Footprint) -> Optional[Resident]:
    task = footprint.step.info.task if footprint.step else ""
    loop = (footprint.step and recording.loop_of(footprint.step.info)) or recording.loops.get(task)
    in_a_step = max(own.peak(own.sizes(1) * (own.starts > -math.inf)) for own in footprint.devices.values())
    return process.resident(recording.jobs[task], loop, in_a_step) if loop else None


class Capacity:
    """A limit is on each GPU. Without one it is on the process, if that was measured, and else on the tensors."""

    def __init__(self, footprint: Footprint, measured: Optional[Resident], has_run: bool = True) -> None:
        self._footprint, devices = footprint, footprint.devices
        gpus = [levels for name, levels in devices.items() if "GPU" in name]
        self._limited = gpus or list(devices.values())
        task = footprint.step.info.task if footprint.step else ""
        host = devices.get(f"{task} CPU:0".strip()) or devices.get("CPU:0") or devices.get(footprints.ANY_DEVICE)
        self.process = ProcessModel(host, measured, has_run) if host and measured and not gpus else None

    def needed_bytes(self, batch: int) -> float:
        factor = self._footprint.factor(batch)
        tensors = max(levels.peak(levels.sizes(factor)) for levels in self._limited)
        return max(tensors, self.process.bytes(factor) if self.process else 0)

    def largest_batch(self, limit_bytes: float) -> Optional[int]:
        """None if every batch fits."""
        if self._footprint.why_incomplete:
            raise InputError(f"cannot tell which batch fits: {self._footprint.why_incomplete}")
        fits, too_large = 0, 1
        while self.needed_bytes(too_large) <= limit_bytes:
            if too_large > _MOST_BATCH:
                return None
            fits, too_large = too_large, 2 * too_large
        while too_large - fits > 1:
            middle = (fits + too_large) // 2
            fits, too_large = (middle, too_large) if self.needed_bytes(middle) <= limit_bytes else (fits, middle)
        return fits


def account_of(footprint: Footprint, recording: Recording, batch_size: Optional[int] = None) -> MemoryAccount:
    step, batch, factor = footprint.step, footprint.batch, footprint.factor(batch_size)
    tracebacks = (step.context if step else recording.context).tracebacks
    devices = [
        _device(peak, footprint.devices[peak.name], factor, tracebacks, bool(step))
        for peak in peaks(footprint, tracebacks, factor, _ROWS)
    ]
    known = None if footprint.is_batch_assumed else batch
    incomplete = [f"Much may be missing: {footprint.why_incomplete}"] if footprint.why_incomplete else []
    return MemoryAccount(
        devices[0].peak_bytes,
        devices[0].parts,
        devices,
        step.info.step if step else None,
        batch_size or (batch.size if batch else None),
        known.size if known else None,
        known.origin if known else None,
        None,
        warnings=footprint.warnings + incomplete,
    )


def peaks(footprint: Footprint, tracebacks: Tracebacks, factor: float = 1, tensors: int = 10) -> List[Peak]:
    """The fullest first, and GPUs before CPUs."""
    found = []
    for name, levels in footprint.devices.items():
        time, held = _at_the_peak(levels, factor)
        parts = [MemoryPart(kind, sum(size for block, size in held if block.kind == kind)) for kind in MemoryKind]
        largest = [
            HeldTensor(
                block.op, block.kind, size, block.shape, block.role, tracebacks.place(block.layer_op or block.op)
            )
            for block, size in held[:tensors]
        ]
        parts.sort(key=lambda part: -part.bytes)
        found.append(
            Peak(name, sum(part.bytes for part in parts), max(time, 0) if footprint.step else None, parts, largest)
        )
    return sorted(found, key=lambda peak: ("GPU" not in peak.name, -peak.peak_bytes))


def _at_the_peak(levels: Levels, factor: float) -> Tuple[float, List[Tuple[Block, int]]]:
    sizes = levels.sizes(factor)
    time = float(levels.times[levels.after_each_change(sizes).argmax()])
    alive = np.flatnonzero((levels.starts <= time) & (levels.ends > time)).tolist()
    return time, sorted(((levels.blocks[index], int(sizes[index])) for index in alive), key=lambda pair: -pair[1])


def _device(peak: Peak, levels: Levels, factor: float, tracebacks: Tracebacks, is_timed: bool) -> DeviceMemory:
    held, kinds = _at_the_peak(levels, factor)[1], [block.kind.value for block in levels.blocks]
    return DeviceMemory(
        **vars(peak),
        layers=_owners(held, lambda op: op_totals.scope_of(op) if "/" in op else op or "(no op)"),
        lines=_owners(held, lambda op: tracebacks.place(op) or "(no line)") if tracebacks else [],
        curve=curve_by(levels, levels.sizes(factor), kinds, _KINDS) if is_timed else None,
    )


def _owners(held: List[Tuple[Block, int]], name_of: Callable[[str], str]) -> List[MemoryOwner]:
    found: Dict[str, Dict[str, int]] = collections.defaultdict(dict)
    for block, size in held:
        by_kind = found[name_of(block.layer_op or block.op)]
        by_kind[block.kind.value] = by_kind.get(block.kind.value, 0) + size
    owners = [MemoryOwner(name, sum(by_kind.values()), by_kind) for name, by_kind in found.items()]
    return sorted(owners, key=lambda owner: -owner.bytes)


def curve_by(levels: Levels, sizes: Column, owners: List[str], shown: Iterable[str]) -> Dict[str, List[float]]:
    """The times, as "us", and each shown owner's bytes from then on. `owners` has one for each block.

    Thinning keeps each stretch's highest and last points, so the peak survives.
    """
    totals = levels.after_each_change(sizes)
    first = max(int(np.searchsorted(levels.times, 0, "right")) - 1, 0)
    changes = np.arange(min(first, int(totals.argmax())), len(totals))
    stretches = np.array_split(changes, min(len(changes), _CURVE_POINTS))
    kept = sorted({int(index) for part in stretches for index in (part[totals[part].argmax()], part[-1])})
    curve = {"us": np.maximum(levels.times[kept], 0).tolist()}
    for name in shown:
        curve[name] = levels.after_each_change(sizes * [owner == name for owner in owners])[kept].tolist()
    return curve
