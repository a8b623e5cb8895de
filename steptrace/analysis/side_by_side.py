"""Two runs' figures in pairs. Nothing here is judged against noise; `diff` does that."""

import dataclasses
import statistics
from dataclasses import dataclass
from typing import Dict, List, Optional

from steptrace.analysis.digest.layers import Layer
from steptrace.model.activity import Activity

MOST_PAIRS = 2000
_TIMES = ("micros", "forward_us", "backward_us", "update_us")


@dataclass
class PartChange:
    kind: Activity
    name: str
    source: Optional[str]
    before_us: float
    after_us: float


@dataclass
class TimePair:
    """Medians over each run's steps. None: it never ran there."""

    name: str
    before_us: Optional[float]
    after_us: Optional[float]


@dataclass
class LayerPair:
    name: str
    before: Optional[Layer]  # Without its children, which are paired below.
    after: Optional[Layer]
    children: List["LayerPair"]

    def change_us(self) -> float:
        return (self.after.micros if self.after else 0) - (self.before.micros if self.before else 0)


@dataclass
class SideBySide:
    parts: List[PartChange]
    layers: Optional[LayerPair]
    op_types: List[TimePair]  # The largest differences first, and at most MOST_PAIRS, like `ops`.
    ops: List[TimePair]


def typical_tree(sizes: Layer, steps: List[Layer], steps_per_execution: int) -> Layer:
    """Gives one step's tree each layer's median times over all the steps."""
    by_name = [{layer.name: layer for layer in step.walk()} for step in steps]
    for layer in sizes.walk():
        for figure in _TIMES:
            times = [getattr(step.get(layer.name), figure, 0) for step in by_name]
            setattr(layer, figure, statistics.median(times) / steps_per_execution)
    return sizes


def paired_trees(before: Optional[Layer], after: Optional[Layer]) -> Optional[LayerPair]:
    return _pair("", before, after) if before and after else None


def _pair(name: str, before: Optional[Layer], after: Optional[Layer]) -> LayerPair:
    old, new = ({child.name: child for child in side.children} if side else {} for side in (before, after))
    children = [_pair(name, old.get(name), new.get(name)) for name in {**old, **new}]
    before, after = (side and dataclasses.replace(side, children=[]) for side in (before, after))
    return LayerPair(name, before, after, sorted(children, key=lambda child: -abs(child.change_us())))


def paired(before: List[Dict[str, float]], after: List[Dict[str, float]]) -> List[TimePair]:
    old, new = (
        {name: statistics.median(step.get(name, 0) for step in side) for name in set().union(*side)}
        for side in (before, after)
    )
    pairs = [TimePair(name, old.get(name), new.get(name)) for name in sorted({*old, *new})] if old and new else []
    return sorted(pairs, key=lambda pair: -abs((pair.after_us or 0) - (pair.before_us or 0)))[:MOST_PAIRS]
