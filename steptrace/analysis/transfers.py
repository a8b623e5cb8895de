"""Which tensors moved between devices?"""

from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple

from steptrace.model import names
from steptrace.model.executions import Executions, Transfer


@dataclass
class Traffic:
    tensor: str
    source: str
    destination: str
    count: int
    bytes: Optional[int]
    total_us: float  # Between tasks, this includes waiting for the sender.


def sized(runs: Executions) -> List[Transfer]:
    """The transfers, with the producer's exact output size where a label gives a rounded one or none."""
    wanted = {names.before_partitioning(transfer.tensor) for transfer in runs.transfers}
    sizes: Dict[str, int] = {}
    for index, op in enumerate(runs.op.tolist() if wanted else ()):
        if runs.ops[op].name in wanted and len(runs.usage(index).outputs) == 1:
            sizes[runs.ops[op].name] = runs.usage(index).outputs[0].bytes
    found = []
    for transfer in runs.transfers:
        tensor = names.before_partitioning(transfer.tensor)
        exact = sizes.get(tensor)
        rounded = transfer.bytes is None or (
            exact and transfer.bytes > 100_000 and abs(exact - transfer.bytes) < 60_000
        )
        found.append(transfer._replace(tensor=tensor, bytes=exact if exact and rounded else transfer.bytes))
    return found


def by_tensor(runs: Executions) -> List[Traffic]:
    """Slowest first."""
    found: Dict[Tuple[str, str, str], Traffic] = {}
    for transfer in sized(runs):
        key = (transfer.tensor, transfer.source, transfer.destination)
        traffic = found.setdefault(key, Traffic(*key, 0, 0, 0))
        traffic.count += 1
        traffic.total_us += transfer.duration_us
        traffic.bytes = None if transfer.bytes is None or traffic.bytes is None else traffic.bytes + transfer.bytes
    return sorted(found.values(), key=lambda traffic: -traffic.total_us)
