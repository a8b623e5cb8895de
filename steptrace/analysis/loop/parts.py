"""The parts into which a step is divided."""

import collections
from dataclasses import dataclass, field
from typing import Dict, List, NamedTuple, Optional, Tuple

from steptrace.model.activity import Activity, Detail
from steptrace.model.redaction import PRIVATE
from steptrace.text_enum import TextEnum

_LISTED_LINES = 4


class Basis(TextEnum):
    """How a part's time is known."""

    MEASURED = "measured"  # By a clock around it, or in traces that took about as long as untraced steps.
    SAMPLED = "sampled"  # A measured whole was divided by samples of the stack.
    INFERRED = "inferred"  # It is the difference between two measurements, or a share of a trace of another length.


@dataclass
class Part:
    kind: Activity
    name: str
    us: float  # For each step. Work that happens every Nth step is spread over them.
    source: Optional[str]  # The costliest of the user's lines in it.
    runs_per_step: Optional[float] = None  # Where it is made of runs.
    basis: Basis = Basis.MEASURED  # Of most of it.
    detail: Detail = field(default=Detail.NONE, metadata={PRIVATE: True})
    subject: str = field(default="", metadata={PRIVATE: True})  # The feed, function, hook or line that it is about.
    other_sources: List[str] = field(default_factory=list, metadata={PRIVATE: True})  # Each a fair share of it.
    in_a_row: int = field(default=1, metadata={PRIVATE: True})  # Its runs come so many at once, between two steps.

    def label(self) -> "Label":
        """Without its line, as a `PartList` files it."""
        return Label(self.kind, self.name, None, self.detail, self.subject)


class Label(NamedTuple):
    kind: Activity
    name: str
    source: Optional[str] = None
    detail: Detail = Detail.NONE
    subject: str = ""


@dataclass
class _Entry:
    by_source: Dict[Optional[str], float] = field(default_factory=lambda: collections.defaultdict(float))
    by_basis: Dict[Basis, float] = field(default_factory=lambda: collections.defaultdict(float))
    costliest_runs: Tuple[float, float, int] = (0, 0, 1)  # A checkpoint takes several kinds, and these say how often.


class PartList:
    """Adds up time under each label, whatever its line."""

    def __init__(self) -> None:
        self._entries: Dict[Label, _Entry] = collections.defaultdict(_Entry)

    def add(
        self, label: Label, micros: float, runs_per_step: float = 0, basis: Basis = Basis.MEASURED, in_a_row: int = 1
    ) -> None:
        if micros > 0:
            entry = self._entries[label._replace(source=None)]
            entry.by_source[label.source] += micros
            entry.by_basis[basis] += micros
            if runs_per_step:
                entry.costliest_runs = max(entry.costliest_runs, (micros, runs_per_step, in_a_row))

    def shrink(self, part: Part, by_share: float) -> None:
        by_source = self._entries[part.label()].by_source
        by_source.update({source: micros * (1 - by_share) for source, micros in by_source.items()})

    def largest_first(self) -> List[Part]:
        parts = [
            Part(
                label.kind,
                label.name,
                sum(entry.by_source.values()),
                max(entry.by_source, key=entry.by_source.__getitem__),
                entry.costliest_runs[1] or None,
                max(entry.by_basis, key=entry.by_basis.__getitem__),
                label.detail,
                label.subject,
                costly_lines(entry.by_source)[1:],
                entry.costliest_runs[2],
            )
            for label, entry in self._entries.items()
            if any(entry.by_source.values())
        ]
        return sorted(parts, key=lambda part: -part.us)


def costly_lines(by_source: Dict[Optional[str], float]) -> List[str]:
    """The few that each have a tenth of the time or more, the costliest first."""
    least_us = sum(by_source.values()) / 10
    ranked = sorted(by_source, key=by_source.__getitem__, reverse=True)
    return [source for source in ranked if source and by_source[source] >= least_us][:_LISTED_LINES]


def totals_by_kind(parts: List[Part]) -> Dict[Activity, float]:
    """Largest first."""
    totals: Dict[Activity, float] = collections.defaultdict(float)
    for part in parts:
        totals[part.kind] += part.us
    return dict(sorted(totals.items(), key=lambda item: -item[1]))
