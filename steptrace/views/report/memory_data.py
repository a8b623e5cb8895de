"""Who holds each device's memory over a step."""

import collections
from typing import Callable, Counter

import numpy as np

from steptrace.analysis.footprint import footprint
from steptrace.analysis.footprint.account import account_of, curve_by, layer_name, resident_of
from steptrace.analysis.footprint.block import Block
from steptrace.analysis.footprint.footprint import Levels
from steptrace.analysis.layers import MOST_OPS
from steptrace.errors import InputError
from steptrace.formats.json_text import JsonObject
from steptrace.model.executions import Executions
from steptrace.model.recording import Recording, Step
from steptrace.views import memory_view
from steptrace.views.page import Line, Style, warnings
from steptrace.views.report.op_index import OpIndex
from steptrace.views.web import blocks

_OWNERS = 9
_REST = ""


def memory_data(recording: Recording, step: Step, runs: Executions, index: OpIndex) -> JsonObject:
    try:
        if not len(runs.trace.allocations) or len(runs) > 4 * MOST_OPS:
            too_large = "This trace is too large to draw here. `steptrace memory` gives its account."
            raise InputError(too_large if len(runs.trace.allocations) else "This trace has no allocation records.")
        held = footprint.of_step(step, runs)
    except InputError as error:
        return {"notes": blocks([Line(str(error), Style.NOTE)]), "devices": []}
    account, resident = account_of(held, recording), resident_of(recording, held)
    notes = [Line(memory_view.headline(account)), *memory_view.resident_lines(resident), *warnings(account.warnings)]
    devices = []
    for device in account.devices:
        levels = held.devices[device.name]
        stacks = {
            "layer": _stack(levels, lambda block: layer_name(block.layer_op or block.op)),
            "op": _stack(levels, lambda block: block.op),
            "kind": _stack(levels, lambda block: block.kind.value),
        }
        index.numbers([*(tensor.op for tensor in device.tensors), *(owner[0] for owner in stacks["op"]["owners"])])
        tensors = blocks(memory_view.tensor_table(device, None, with_shapes=True))
        devices.append({"name": device.name, "peak": device.peak_bytes, "stacks": stacks, "tensors": tensors})
    return {"notes": blocks(notes), "devices": devices, "resident": resident.samples if resident else []}


def _stack(levels: Levels, owner_of: Callable[[Block], str]) -> JsonObject:
    """The owners that hold most at the peak or over the step, and then all the others as one."""
    sizes, owners = levels.sizes(1), list(map(owner_of, levels.blocks))
    peak_us = levels.times[levels.after_each_change(sizes).argmax()]
    end_us = max(levels.times.max(), 1)
    lifetimes = (np.clip(levels.ends, 0, end_us) - np.clip(levels.starts, 0, end_us)) / end_us
    weights: Counter[str] = collections.Counter()
    for owner, weight in zip(owners, sizes * (((levels.starts <= peak_us) & (levels.ends > peak_us)) + lifetimes)):
        weights[owner] += weight
    shown = [owner for owner, _ in weights.most_common(_OWNERS) if owner]
    keys = {owner: str(number) for number, owner in enumerate(shown)}  # An op may be called "us".
    curve = curve_by(levels, sizes, [keys.get(owner, _REST) for owner in owners], [*keys.values(), _REST])
    series = [[owner, curve[keys.get(owner, _REST)]] for owner in (*shown, _REST)]
    return {"us": curve["us"], "owners": [each for each in series if any(each[1])]}
