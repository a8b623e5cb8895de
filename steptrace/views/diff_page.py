"""Builds the page that sets two runs side by side."""

from dataclasses import dataclass
from typing import List, Optional

from steptrace import units
from steptrace.analysis.diff import Change, Diff, Direction
from steptrace.analysis.side_by_side import LayerPair, SideBySide, TimePair
from steptrace.model.activity import Activity
from steptrace.views import diff_view, loop_view, web
from steptrace.views.page import warnings
from steptrace.views.web.content import Block, blocks


@dataclass
class PartPair:
    kind: Activity
    label: str
    name: str
    source: Optional[str]
    before_us: float
    after_us: float


@dataclass
class Judged:
    name: str
    direction: Direction
    text: str


@dataclass
class Comparison:
    title: str
    runs: str
    headline: str
    warnings: List[Block]
    job: List[Block]
    differences: List[Block]
    parts: List[PartPair]
    layers: Optional[LayerPair]
    judged_layers: List[Judged]
    op_types: List[TimePair]
    judged_types: List[Judged]
    ops: List[TimePair]


def render(diff: Diff) -> str:
    both, names = diff.side_by_side or SideBySide([], None, [], []), loop_view.KIND_NAMES
    before, after = map(web.title_of, (diff.before, diff.after))
    with units.for_a_page():
        data = Comparison(
            title=f"{before} \u2192 {after}",
            runs=f"Before is {before}, and after is {after}.",
            headline=diff_view.headline(diff),
            warnings=blocks(warnings(diff.warnings)),
            job=blocks((diff_view.jobs(diff.job) if diff.job else []) + diff_view.phases(diff)),
            differences=blocks(diff_view.differences(diff, None)),
            parts=[PartPair(p.kind, names[p.kind], p.name, p.source, p.before_us, p.after_us) for p in both.parts],
            layers=both.layers,
            judged_layers=_judged(diff.layers),
            op_types=both.op_types,
            judged_types=_judged(diff.op_types),
            ops=both.ops,
        )
    return "".join(web.page("diff", data))


def _judged(changes: List[Change]) -> List[Judged]:
    return [Judged(each.name, each.direction, diff_view.judgement(each)) for each in changes]
