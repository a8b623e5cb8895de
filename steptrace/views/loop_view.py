"""Lays out the loop's account."""

from typing import Dict, List, Optional, Tuple

from steptrace.analysis.input.stages import AUTOTUNE
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.input_report import InputReport, StageTime
from steptrace.analysis.loop.parts import Part, totals_by_kind
from steptrace.model.activity import Activity
from steptrace.units import duration, plural, share, size
from steptrace.views.page import Line, Page, Style, table, warnings

KIND_NAMES = {
    Activity.COMPUTE: "ops",
    Activity.INPUT: "waiting for input",
    Activity.TRANSFER: "transfers",
    Activity.OVERHEAD: "overhead",
    Activity.FEED: "converting feeds",
    Activity.FETCH: "fetches",
    Activity.GRAPH_CHANGE: "graph changes",
    Activity.OTHER_RUN: "other runs",
    Activity.HOOK: "hooks",
    Activity.CHECKPOINT: "checkpoints",
    Activity.SUMMARY: "summaries",
    Activity.EVALUATION: "evaluation",
    Activity.PYTHON: "your Python",
    Activity.UNEXPLAINED: "unexplained",
}
_NAMED_SHARE = 0.05
LISTED_SHARE = 0.01


def split(totals: Dict[str, float]) -> str:
    """From the time under each name, largest first."""
    whole = sum(totals.values())
    named = {name: micros for name, micros in totals.items() if micros >= _NAMED_SHARE * whole}
    if len(named) < len(totals):
        named["the rest"] = whole - sum(named.values())
    return ", ".join(f"{name} {duration(micros)} ({share(micros, whole)})" for name, micros in named.items())


def title(loop: LoopAccount) -> str:
    return f"loop {loop.number} ({', '.join(filter(None, [loop.kind, loop.source]))})"


def unit(loop: LoopAccount) -> str:
    if loop.steps_per_execution > 1:
        return f"An execution of up to {loop.steps_per_execution} steps"
    return "A step" if loop.steps_per_iteration == 1 else f"An iteration of {loop.steps_per_iteration} steps"


def headline(loop: LoopAccount) -> str:
    parts = split({KIND_NAMES[kind]: micros for kind, micros in totals_by_kind(loop.parts).items()})
    return f"{unit(loop)} takes {duration(loop.step_us)}: {parts}."


def phase_lines(loop: LoopAccount) -> Page:
    phases = [
        f"{duration(each.step_us)} in steps {each.first_step:,} to {each.last_step:,} "
        f"(mostly {KIND_NAMES[each.verdict]})"
        for each in loop.phases
    ]
    return [Line(f"Its speed changed: {', '.join(phases)}.")] if len(phases) > 1 else []


def gpu_lines(loop: LoopAccount) -> Page:
    said = [
        f"GPU:{each.gpu} was busy {each.busy_share:.0%} of the time, with {size(each.most_bytes)} of its "
        f"{size(each.total_bytes)} reserved"
        for each in loop.gpus
    ]
    return [Line(f"By the driver's counters, {'; '.join(said)}.")] if said else []


def plan_lines(loop: LoopAccount) -> Page:
    plan = loop.placement
    if plan is None:
        return []
    basis = f"{plan.measured_share:.0%} measured costs" if plan.measured_share else "peak-rate estimates"
    return [
        Line(
            f"As placed, the train op's run takes {duration(plan.measured_us)}. "
            f"The plan predicted {duration(plan.predicted_us)} "
            f"({plan.predicted_us / plan.measured_us - 1:+.0%}), from {basis}."
        )
    ]


def how_often(part: Part) -> Optional[str]:
    rate = part.runs_per_step
    if part.in_a_row > 1:
        return f"{part.in_a_row:,} in a row"
    if not rate or 0.9 < rate < 1.1:
        return None
    return f"every {1 / rate:.3g} steps" if rate < 1 else f"{rate:.3g} a step"


def parts_table(loop: LoopAccount, most: Optional[int] = None) -> Page:
    listed = [part for part in loop.parts if part.us >= LISTED_SHARE * loop.step_us][:most]
    rows: List[Tuple[object, ...]] = [
        (KIND_NAMES[part.kind], part.name, part.us, part.us, how_often(part), part.source, part.basis)
        for part in listed
    ]
    if len(listed) < len(loop.parts):
        rest = loop.step_us - sum(part.us for part in listed)
        rows.append(("the rest", plural(len(loop.parts) - len(listed), "smaller part"), rest, rest, None, None, None))
    formats = (str, str, duration, lambda micros: share(micros, loop.step_us), str, str, str)
    return table(("Part", "What", ">A step", ">Share", "Runs", "Line", "Basis"), rows, formats)


def _stage_note(stage: StageTime) -> Optional[str]:
    python = stage.python and stage.python.function and f"{stage.python.function} ({stage.python.source})"
    notes = (stage.limits and "limits the pipeline", stage.is_inferred and "by elimination", python)
    return ", ".join(note for note in notes if note) or None


def input_table(report: Optional[InputReport]) -> Page:
    if report is None or report.limiting is None:
        return []
    rows = [
        (
            each.type,
            each.us,
            each.element_us,
            "auto" if each.parallelism == AUTOTUNE else each.parallelism,
            each.source,
            _stage_note(each),
        )
        for each in report.stages
    ]
    headings = ("Input stage", ">A step", ">An element", ">Parallelism", "Added at", "Note")
    return table(headings, rows, (str, duration, duration, str, str, str))


def notes(loop: LoopAccount, has_job: bool) -> Page:
    startup = ", ".join(f"{phase} {duration(micros)}" for phase, micros in loop.startup_us.items())
    basis = (
        f"This is the mean of {plural(loop.steps, 'step')} after the warm-up, "
        f"and the {loop.untraced_steps:,} that tracing did not disturb time the ops. "
        f"steptrace itself added {duration(loop.steptrace_us)} a step around the runs, which is left out."
    )
    before = [] if has_job else [Line(f"Start-up, apart from that: {startup}.")]
    return [*warnings(loop.warnings), *before, Line(basis, Style.NOTE)]
