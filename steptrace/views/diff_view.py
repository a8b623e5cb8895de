"""Lays out a comparison of two runs."""

from typing import List

from steptrace.analysis.diff import Change, Diff, Direction
from steptrace.analysis.loop.parts import PartKind
from steptrace.analysis.spread import MIN_SAMPLES, Spread
from steptrace.units import duration, plural
from steptrace.views.loop_view import KIND_NAMES
from steptrace.views.page import Line, Page, Style, table, warnings


def _with_spread(spread: Spread) -> str:
    return duration(spread.median) + (
        f" ({duration(spread.low)} to {duration(spread.high)})" if spread.count > 1 else ""
    )


def _headline(diff: Diff) -> str:
    time = diff.step_time
    too_few = f"Too few steps to tell a change from noise: each run needs ten untraced ones, or {MIN_SAMPLES} traced."
    if time is None:
        return too_few
    before, after = _with_spread(time.before_us), _with_spread(time.after_us)
    if diff.before_step_us is not None:
        before, after = f"a mean of {duration(diff.before_step_us)}", duration(diff.after_step_us)
    counts = f"{time.before_us.count} and {plural(time.after_us.count, diff.basis + ' step')}"
    figures = f"{before} before, {after} after, over {counts}"
    if not diff.conclusive and diff.before_step_us is not None:
        return f"Cannot tell: a few slow steps, which may be the machine's doing, give {figures}. Run for longer."
    if not diff.conclusive:
        return f"{too_few} The step took {figures}."
    if time.direction == Direction.SAME:
        return f"No change in step time beyond noise and the {diff.threshold * 100:g}% threshold: {figures}."
    causes = [change.name for change in diff.op_types if change.direction == time.direction]
    cause = f" The largest change is in {causes[0]}." if causes else ""
    moved = [part for part in diff.parts if (part.after_us > part.before_us) == (time.direction == Direction.SLOWER)]
    if moved and not (causes and moved[0].kind == PartKind.COMPUTE):
        part = moved[0]
        where = f" ({part.source})" if part.source else ""
        cause = f" The largest change is in {KIND_NAMES[part.kind]}: {part.name}{where}."
    return f"The step is {abs(time.change or 0):.0%} {time.direction}: {figures}.{cause}"


def _changes(heading: str, changes: List[Change], top: int) -> Page:
    rows = [
        (
            change.name, change.before_us, change.after_us, "new" if change.change is None else f"{change.change:+.0%}",
            "may be noise" if change.direction == Direction.SAME else change.direction,
        )
        for change in changes[:top]
    ]  # fmt: skip
    return table((heading, ">Before", ">After", ">Change", "Judged"), rows, (str, _with_spread, _with_spread, str, str))


def page(diff: Diff, top: int = 10) -> Page:
    blocks: Page = [Line(_headline(diff), Style.HEADLINE), *warnings(diff.warnings)]
    parts = [
        (KIND_NAMES[part.kind], part.name, part.before_us, part.after_us, part.source) for part in diff.parts[:top]
    ]
    blocks += table(
        ("Part of the loop", "What", ">Before", ">After", "Line"), parts, (str, str, duration, duration, str)
    )
    blocks += _changes("Op type", diff.op_types, top) + _changes("Scope", diff.scopes, top)
    for verb, ops in (("came", diff.added), ("went", diff.removed)):
        rows = [(op.name, op.type, op.total_us) for op in ops[:top]]
        blocks += table((f"{plural(len(ops), 'op')} {verb}", "Type", ">Time"), rows, (str, str, duration))
    return blocks
