"""What does each layer cost, going forward, going backward and being updated?"""

import collections
import dataclasses
from dataclasses import dataclass, field
from typing import Dict, Iterator, List, Optional, Set

import numpy as np

from steptrace.analysis.roofline import lines
from steptrace.analysis.roofline.bounds import MOST_OPS, Bounded, Limit
from steptrace.analysis.step import op_totals
from steptrace.analysis.step import phases as op_phases
from steptrace.analysis.step.layer_names import LayerPath, layer_of
from steptrace.analysis.tfprof import op_costs
from steptrace.analysis.tfprof.op_costs import TRAINABLE, Costs
from steptrace.model import executions, names
from steptrace.model.executions import Executions
from steptrace.model.recording import Recording, Step

SMALLER_OPS = "(smaller ops)"
_TIMES = {op_phases.FORWARD: "forward_us", op_phases.BACKWARD: "backward_us", op_phases.UPDATE: "update_us"}


@dataclass
class Layer:
    """Figures include the children's. Waits for input and transfers are no layer's. None means not recorded."""

    name: str  # The whole path. "" for the root.
    micros: float = 0
    forward_us: float = 0
    backward_us: float = 0
    update_us: float = 0
    params: Optional[float] = None
    float_ops: Optional[float] = None
    bytes: Optional[float] = None  # That its ops allocated in the step.
    unknown_ops: Optional[float] = None  # Without a FLOP count. Above 0, `float_ops` is a lower bound.
    bound_us: Optional[float] = None
    limit: Optional[Limit] = None
    children: List["Layer"] = field(default_factory=list)  # Costliest first.

    def walk(self) -> Iterator["Layer"]:
        yield self
        for child in self.children:
            yield from child.walk()


def costs_of(recording: Recording, step: Step, runs: Executions) -> Optional[Costs]:
    if len(runs) > MOST_OPS:
        return None
    return op_costs.measure(recording, [dataclasses.replace(step, trace=lambda: runs.trace)])


class LayerTree:
    def __init__(self, runs: Executions, costs: Optional[Costs]) -> None:
        self._layers: Dict[LayerPath, Layer] = {(): Layer("")}
        self.layer_of_name: Dict[int, str] = {}  # By the number of an op's name.
        holders = np.flatnonzero(runs.ops.by_type(names.VARIABLE_TYPES.__contains__))[:MOST_OPS]
        self._variables: Set[str] = {runs.ops[op].name for op in holders.tolist()}
        if costs:
            self._variables.update(op.name for op in costs.ops.values() if op.type in names.VARIABLE_TYPES)
        self._add_times(runs)
        if costs:
            self._add_costs(costs)
        for layer in self._layers.values():
            layer.children.sort(key=lambda child: (-child.micros, -(child.params or 0), child.name))
        self.root = self._layers[()]

    def add_bounds(self, bounded: List[Bounded]) -> None:
        inside: Dict[str, List[Bounded]] = collections.defaultdict(list)
        for name, own in lines.grouped(bounded, lambda ran: ran.op.name).items():
            path = layer_of(name, self._variables)
            for depth in range(len(path) + 1):
                inside["/".join(path[:depth])] += own
        for layer in (layer for layer in self._layers.values() if layer.name in inside):
            total = lines.total(layer.name, inside[layer.name])
            layer.bound_us, layer.limit = total.bound_us, total.limit

    def _chain(self, path: LayerPath) -> List[Layer]:
        """From the root down to that layer."""
        for depth in range(1, len(path) + 1):
            if path[:depth] not in self._layers:
                self._layers[path[:depth]] = Layer("/".join(path[:depth]))
                self._layers[path[: depth - 1]].children.append(self._layers[path[:depth]])
        return [self._layers[path[:depth]] for depth in range(len(path) + 1)]

    def _add(self, path: LayerPath, figures: Dict[str, float]) -> None:
        for layer in self._chain(path):
            for figure, value in figures.items():
                setattr(layer, figure, (getattr(layer, figure) or 0) + value)

    def _add_times(self, runs: Executions) -> None:
        computes, texts = np.flatnonzero(runs.kind == executions.COMPUTE), runs.ops.names.values
        name_ids, phases = runs.ops.name_ids[runs.op[computes]], op_phases.phases(runs.ops)[runs.op[computes]]
        times = {
            figure: np.bincount(name_ids, runs.cost_us[computes] * (phases == phase), len(texts))
            for phase, figure in _TIMES.items()
        }
        times["micros"] = np.sum(list(times.values()), axis=0)
        ran = np.flatnonzero(np.bincount(name_ids, minlength=len(texts)))
        named = ran[op_totals.largest(times["micros"][ran], MOST_OPS if len(ran) <= MOST_OPS else MOST_OPS // 10)]
        by_path: Dict[LayerPath, List[int]] = {}
        for number in named.tolist():
            path = layer_of(texts[number], self._variables)
            by_path.setdefault(path, []).append(number)
            self.layer_of_name[number] = "/".join(path)
        for path, members in by_path.items():
            self._add(path, {figure: float(times_us[members].sum()) for figure, times_us in times.items()})
        if len(named) < len(ran):
            self._add(
                (SMALLER_OPS,),
                {figure: float(times_us.sum() - times_us[named].sum()) for figure, times_us in times.items()},
            )

    def _add_costs(self, costs: Costs) -> None:
        known = {"float_ops": "float_ops", "params": "params", "bytes": "requested_bytes", "unknown_ops": "unknown_ops"}
        known = {figure: key for figure, key in known.items() if any(op.measures[key] for op in costs.ops.values())}
        for op in costs.ops.values():
            figures = {figure: op.measures[key] for figure, key in known.items()}
            if TRAINABLE not in op.types:
                figures.pop("params", None)
            if any(figures.values()):
                self._add(layer_of(op.name, self._variables), figures)
        for layer in self._layers.values():
            vars(layer).update({figure: getattr(layer, figure) or 0 for figure in known})
