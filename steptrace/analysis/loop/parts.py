"""The parts into which a step is divided."""

import collections
from dataclasses import dataclass
from typing import Dict, List, NamedTuple, Optional, Tuple

from steptrace.text_enum import TextEnum


class PartKind(TextEnum):
    COMPUTE = "compute"
    INPUT = "input"
    TRANSFER = "transfer"
    OVERHEAD = "overhead"
    FEED = "feed"
    FETCH = "fetch"
    GRAPH_CHANGE = "graph_change"
    OTHER_RUN = "other_run"
    HOOK = "hook"
    CHECKPOINT = "checkpoint"
    SUMMARY = "summary"
    EVALUATION = "evaluation"
    PYTHON = "python"
    UNEXPLAINED = "unexplained"


@dataclass
class Part:
    kind: PartKind
    name: str
    us: float  # For each step. Work that happens every Nth step is spread over them.
    source: Optional[str]  # The costliest of the user's lines in it.
    runs_per_step: Optional[float] = None  # Where it is made of runs.


class Label(NamedTuple):
    kind: PartKind
    name: str
    source: Optional[str] = None


class PartList:
    """Adds up time under each kind and name."""

    def __init__(self) -> None:
        self._us: Dict[Tuple[PartKind, str], Dict[Optional[str], float]] = collections.defaultdict(dict)
        self._runs: Dict[Tuple[PartKind, str], Tuple[float, float]] = {}

    def add(self, label: Label, micros: float, runs_per_step: Optional[float] = None) -> None:
        if micros > 0:
            by_source = self._us[label[:2]]
            by_source[label.source] = by_source.get(label.source, 0) + micros
            if runs_per_step:  # A checkpoint takes several runs, so the costliest says how often it happens.
                self._runs[label[:2]] = max(self._runs.get(label[:2], (0.0, 0.0)), (micros, runs_per_step))

    def shrink(self, part: Part, by_share: float) -> None:
        by_source = self._us[part.kind, part.name]
        by_source.update({source: micros * (1 - by_share) for source, micros in by_source.items()})

    def largest_first(self) -> List[Part]:
        parts = [
            Part(
                *key,
                sum(sources.values()),
                max(sources, key=sources.__getitem__),
                self._runs[key][1] if key in self._runs else None,
            )
            for key, sources in self._us.items()
        ]
        return sorted(parts, key=lambda part: -part.us)


def totals_by_kind(parts: List[Part]) -> Dict[PartKind, float]:
    """Largest first."""
    totals: Dict[PartKind, float] = collections.defaultdict(float)
    for part in parts:
        totals[part.kind] += part.us
    return dict(sorted(totals.items(), key=lambda item: -item[1]))
