"""Lays out memory's account."""

import bisect
from typing import List, Optional

from steptrace.analysis.footprint.account import DeviceMemory, MemoryAccount, MemoryOwner, Peak
from steptrace.analysis.footprint.block import MemoryKind
from steptrace.analysis.footprint.exhaustion import Exhaustion
from steptrace.analysis.footprint.footprint import ANY_DEVICE
from steptrace.analysis.footprint.process import Resident
from steptrace.units import duration, share, size
from steptrace.views.page import Line, Page, Ref, Style, table, warnings

_KINDS = [kind.value for kind in MemoryKind]
_KIND_HEADINGS = [f">{kind.capitalize()}" for kind in _KINDS]
_MOMENTS = 5


def _parts(device: DeviceMemory) -> str:
    shown = [part for part in device.parts if part.bytes >= device.peak_bytes / 200]
    return ", ".join(f"{part.kind} {size(part.bytes)} ({share(part.bytes, device.peak_bytes)})" for part in shown)


def headline(account: MemoryAccount) -> str:
    device, is_traced = account.devices[0], account.step is not None and account.batch == account.traced_batch
    subject = f"Step {account.step} holds" if is_traced else "A step would hold"
    where = "" if device.name == ANY_DEVICE else f" on {device.name}"
    batch = f" at a batch of {account.batch:,}" if account.batch else ""
    return f"{subject} {size(device.peak_bytes)}{where}{batch}: {_parts(device)}."


def _fit(account: MemoryAccount) -> Page:
    if account.largest_batch is None:
        return []
    limit, on_gpu = size(account.limit_bytes), "GPU" in account.devices[0].name
    answer = f"The largest batch that fits in {limit} is about {account.largest_batch:,}."
    if account.limit_is_on == "the process":
        basis = "The limit is on the process's resident size, which is more than its tensors. Leave a tenth to spare."
    elif on_gpu:
        basis = "The limit is on each GPU's tensors. CUDA and cuDNN need room too, so leave a tenth to spare."
    else:
        basis = (
            "The limit is on the tensors alone, as on a GPU. On a CPU the process needs much more: "
            "trace it with `steptrace run`, which measures that."
        )
    return [
        Line(answer if account.largest_batch else f"Not even one example fits in {limit}.", Style.HEADLINE),
        Line(basis),
    ]


def resident_lines(resident: Optional[Resident], predicted_bytes: Optional[int] = None) -> Page:
    if resident is None:
        return []
    text = (
        f"The process's resident size was {size(resident.before_bytes)} before the first step, "
        f"{size(resident.peak_bytes)} at its highest, "
        f"and {size(resident.last_bytes)} after {resident.samples[-1][0]:,} steps."
    )
    page: Page = [
        Line(f"{text} At this batch it would reach about {size(predicted_bytes)}." if predicted_bytes else text)
    ]
    growth = resident.growth_bytes_per_step
    if resident.is_leaking:
        leak = (
            f"It grows steadily, by {size(growth)} a step, which looks like a leak. "
            "Look for results that the loop keeps, ops that it adds, or a cache that is still filling."
        )
        return page + warnings([leak])
    trend = "Too few steps ran to tell a leak." if growth is None else "It shows no steady growth."
    return [*page, Line(trend, Style.NOTE)]


def _owner_table(heading: str, owners: List[MemoryOwner], top: Optional[int]) -> Page:
    rows = [(each.name, each.bytes, *map(each.by_kind.get, _KINDS)) for each in owners[:top]]
    return table((heading, ">At the peak", *_KIND_HEADINGS), rows, (str, *[size] * (1 + len(_KINDS))))


def tensor_table(device: Peak, top: Optional[int], with_shapes: bool) -> Page:
    rows = [
        (
            Ref(each.op),
            each.kind,
            each.role or ("x".join(map(str, each.shape or ())) if with_shapes else ""),
            each.bytes,
            each.source,
        )
        for each in device.tensors[:top]
    ]
    return table(("Largest at the peak", "Kind", "What", ">Size", "Made at"), rows, (str, str, str, size, str))


def _over_time(device: DeviceMemory) -> Page:
    curve = device.curve
    if not curve:
        return []
    totals = [sum(each) for each in zip(*(curve[kind] for kind in _KINDS))]
    peak, moments = totals.index(max(totals)), [curve["us"][-1] * part / _MOMENTS for part in range(_MOMENTS + 1)]
    points = {max(bisect.bisect_right(curve["us"], moment) - 1, 0): duration(moment) for moment in moments}
    points[peak] = f"{duration(device.at_us)} (the peak)"
    rows = [(label, totals[at], *(curve[kind][at] or None for kind in _KINDS)) for at, label in sorted(points.items())]
    return table(("Into the step", ">Held", *_KIND_HEADINGS), rows, (str, *[size] * (1 + len(_KINDS))))


def owner_tables(account: MemoryAccount, device: DeviceMemory, top: Optional[int]) -> Page:
    tensors = tensor_table(device, top, with_shapes=account.batch == account.traced_batch)
    return _owner_table("Layer", device.layers, top) + _owner_table("Line", device.lines, top) + tensors


def device_line(device: DeviceMemory) -> Line:
    return Line(f"{device.name} peaks at {size(device.peak_bytes)}: {_parts(device)}.")


def page(account: MemoryAccount, top: int) -> Page:
    blocks = _fit(account) + [Line(headline(account), Style.HEADLINE), *map(device_line, account.devices[1:])]
    blocks += resident_lines(account.resident, account.predicted_resident_bytes) + warnings(account.warnings)
    if account.traced_batch:
        origin = f"The {'graph' if account.step is None else 'run'}'s batch is taken to be {account.traced_batch:,}"
        blocks.append(Line(f"{origin}, {account.batch_origin}.", Style.NOTE))
    return blocks + owner_tables(account, account.devices[0], top) + _over_time(account.devices[0])


def exhaustion(failure: Exhaustion) -> Page:
    blocks: Page = []
    if failure.asked_bytes:
        blocks.append(Line(f"The allocation that failed was of {size(failure.asked_bytes)}.", Style.HEADLINE))
    account, room = failure.account, f" There was room for {size(failure.limit_bytes)}." if failure.limit_bytes else ""
    if account:
        blocks.append(Line(headline(account) + room, Style.HEADLINE))
    if failure.largest_batch:
        blocks.append(Line(f"A batch of {failure.largest_batch:,} should fit, with a tenth to spare.", Style.HEADLINE))
    elif failure.largest_batch == 0:
        blocks.append(Line("Not even one example would fit, so the model itself must shrink.", Style.HEADLINE))
    else:
        blocks.append(Line(f"No batch size is advised: {failure.why_no_batch}", Style.NOTE))
    return blocks + (tensor_table(account.devices[0], 3, account.batch == account.traced_batch) if account else [])
