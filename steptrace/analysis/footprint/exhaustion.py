"""After a step ran out of memory: what needed it, and which batch would fit?"""

import functools
import operator
import re
from dataclasses import dataclass
from typing import Optional

from steptrace.analysis.footprint import account as accounts
from steptrace.analysis.footprint import footprint as footprints
from steptrace.analysis.footprint.account import Capacity, MemoryAccount
from steptrace.analysis.footprint.footprint import Footprint
from steptrace.analysis.footprint.process import Resident
from steptrace.errors import InputError
from steptrace.model import names, protos
from steptrace.model.mishaps import Failure
from steptrace.model.recording import Recording

_SPARE = 0.1  # Of the limit, for the error in the prediction.
_TENSOR = re.compile(r"allocating tensor with shape ?\[(\d+(?:,\d+)*)\] and type (\w+)")
_BYTES = re.compile(r"trying to allocate (\d+) bytes")


@dataclass
class Exhaustion:
    account: Optional[MemoryAccount] = None  # Of the step that failed, had it run to its end.
    limit_bytes: Optional[int] = None
    largest_batch: Optional[int] = None  # With a tenth of the limit to spare.
    why_no_batch: str = ""
    asked_bytes: Optional[int] = None  # By the allocation that failed.


def explain(recording: Recording, failure: Failure) -> Exhaustion:
    result = Exhaustion(limit_bytes=failure.limit_bytes, asked_bytes=_asked_bytes(failure.message))
    try:
        footprint = _footprint(recording, failure)
        batch = failure.batch_size or (footprint.batch.size if footprint.batch else None)
        if footprint.is_batch_assumed or not (batch and footprint.batch):
            raise InputError("its batch size is not known.")
        if footprint.why_incomplete:  # Its sizes could be a small part of what the step needed.
            raise InputError(footprint.why_incomplete)
        result.account = accounts.account_of(footprint, recording, batch)
        if not failure.limit_bytes:
            raise InputError("the limit was not recorded. Give it to `steptrace memory --fit`.")
        measured = accounts.resident_of(recording, footprint) if footprint.step else None
        if measured is None and failure.resident_bytes:
            held = failure.resident_bytes
            measured = Resident(held, held, held, held, None, False, [])
        capacity = Capacity(footprint, measured, has_run=False)
        result.largest_batch = capacity.largest_batch((1 - _SPARE) * failure.limit_bytes)
        if result.largest_batch is None or result.largest_batch >= batch:
            result.largest_batch = None
            raise InputError("the batch does not explain it. Something else grew, or holds the memory.")
    except InputError as error:
        result.why_no_batch = str(error)
    return result


def _asked_bytes(message: str) -> Optional[int]:
    """An op's kernel gives the tensor, and XLA the bytes."""
    tensor, plain = _TENSOR.search(message), _BYTES.search(message)
    if tensor:
        width = protos.dtype_bytes(protos.DTYPES.get(f"DT_{tensor[2].upper()}", 0))
        return functools.reduce(operator.mul, map(int, tensor[1].split(",")), width) or None
    return int(plain[1]) if plain else None


def _footprint(recording: Recording, failure: Failure) -> Footprint:
    """Steps that an earlier job left are of another graph, perhaps with another batch size."""
    own = [step for step in recording.steps if step.info.task == failure.task]
    traced = accounts.latest_steps(
        recording, [step for step in own if failure.task or step.context is recording.context]
    )
    if traced:
        return accounts.fullest(traced, failure.batch_size)
    if recording.context.graph is None:
        raise InputError("no graph was stored.")
    device = names.short_device(failure.device) if failure.device else "CPU:0"
    return footprints.of_graph(recording.context.graph, failure.batch_size, device=device)
