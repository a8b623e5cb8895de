"""In a Horovod timeline, how long did each tensor spend in negotiation, and how long in its collective?"""

from dataclasses import dataclass
from typing import Dict, List, Optional

from steptrace.analysis.step.breakdown import covered
from steptrace.model import names
from steptrace.model.executions import Executions


@dataclass
class TensorExchange:
    tensor: str
    negotiation_us: float = 0
    collective_us: float = 0
    collective: Optional[str] = None  # Its type.


@dataclass
class Exchanges:
    """Tensors overlap, so the two totals are the times in which any of them was in that phase."""

    negotiation_us: float
    collective_us: float
    tensors: List[TensorExchange]  # Slowest first.


def exchanges(runs: Executions) -> Optional[Exchanges]:
    if runs.devices != [names.HOROVOD_ROW]:
        return None
    tensors: Dict[str, TensorExchange] = {}
    for op, micros in zip(map(runs.ops.__getitem__, runs.op), runs.host_us.tolist()):
        tensor = tensors.setdefault(op.name, TensorExchange(op.name))
        if op.type == names.NEGOTIATION:
            tensor.negotiation_us += micros
        else:
            tensor.collective_us, tensor.collective = tensor.collective_us + micros, op.type
    negotiates = runs.of_type(names.NEGOTIATION.__eq__)
    return Exchanges(
        covered((runs.start[negotiates], runs.end[negotiates])),
        covered((runs.start[~negotiates], runs.end[~negotiates])),
        sorted(tensors.values(), key=lambda tensor: -tensor.negotiation_us - tensor.collective_us),
    )
