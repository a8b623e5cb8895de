"""A diagnosis in words, with the remedy for each finding. It is what `advise` gives."""

from dataclasses import dataclass, field
from typing import List, Optional

from steptrace.analysis.advice import Diagnosis
from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.job.parts import JobPart
from steptrace.analysis.limits import Cost, Unchecked
from steptrace.analysis.roofline.lines import Line
from steptrace.analysis.summary import Summary
from steptrace.model.activity import Activity, Detail
from steptrace.model.redaction import PRIVATE
from steptrace.remedies import replacements
from steptrace.remedies.catalogue import remedy_for
from steptrace.remedies.remedy import Change
from steptrace.views.wording import job, loop, machine, ops
from steptrace.views.wording.words import Topic, of_facts, sentences

_REGISTERED = (job, loop, machine, ops)
_NO_FIX = "None is known. Look for another way to do it, or do it on less."
_CHANGES = {
    Change.NOTHING: "The job learns the same.",
    Change.OUTPUTS: "The job learns the same, but reports or saves other things.",
    Change.ORDER: "That changes the order of the examples.",
    Change.NUMBERS: "That can change what is learnt.",
}
_COUNTERS = {"crowded_share": "other processes", "throttled_share": "a CPU quota", "disk_share": "the disk"}
_MOST_LINES = 3


@dataclass
class WordedFinding:
    checker: str
    title: str
    evidence: str
    fix: str
    changes: Optional[Change]  # None: no fix is known.
    op: Optional[str]
    source: Optional[str]
    saves_us: Optional[float]  # The most that the fix could save in a step.
    saves_bytes: Optional[int]
    saving_us: float  # The same, until the replacement is timed. 0 for a cost that is paid once.
    kind: Optional[Activity]
    job_saving_us: float
    loop: Optional[int]
    is_measured: bool
    tunable: bool  # `tune` can try the fix.
    topic: Topic = field(metadata={PRIVATE: True}, repr=False)
    finding: Finding = field(metadata={PRIVATE: True}, repr=False)


@dataclass
class NamedCost:
    name: str
    us: float
    share: float
    source: Optional[str]
    over_bound: Optional[float]  # For a line's ops.


@dataclass
class Advice:
    step: Optional[int]
    wall_us: Optional[float]
    findings: List[WordedFinding]  # The largest saving first.
    warnings: List[str]
    step_us: Optional[float]  # Of the whole loop, where that was measured.
    job_us: Optional[float]
    largest_in_job: Optional[NamedCost]
    largest_in_step: Optional[NamedCost]
    unchecked: List[str]  # Each completes "It could not check".
    is_judged: bool

    def __repr__(self) -> str:
        from steptrace.views import advice_view, terminal  # rich is slow to load.

        return terminal.text_of(advice_view.page(self))


def of(diagnosis: Diagnosis, measure: bool = False) -> Advice:
    """With `measure`, known replacements are timed on this machine, which needs TensorFlow."""
    summary, trace = diagnosis.summary, diagnosis.trace
    findings = [worded(finding, measure) for finding in diagnosis.findings]
    findings.sort(key=lambda finding: (-finding.job_saving_us, -finding.saving_us))
    loops = [warning for evidence in diagnosis.evidence if evidence.loop for warning in evidence.loop.warnings]
    return Advice(
        trace.step.step if trace else None,
        trace.wall_us if trace else None,
        findings,
        list(dict.fromkeys([*summary.warnings, *_of_the_trace(summary), *loops])),
        summary.loop.step_us if summary.loop else None,
        summary.job.wall_us if summary.job else None,
        _named(diagnosis.largest_in_job),
        _named(diagnosis.largest_in_step),
        _unchecked(diagnosis.unchecked),
        diagnosis.unchecked.is_judged,
    )


def worded(finding: Finding, measure: bool = False) -> WordedFinding:
    words, remedy, loop = of_facts(finding.facts, finding), remedy_for(finding), finding.evidence.loop
    saved = replacements.share_saved(remedy.replacement) if measure and remedy and remedy.replacement else None
    source = (remedy and remedy.source) or finding.source
    others = [line for line in finding.also_at if line != source][:_MOST_LINES]
    return WordedFinding(
        (remedy and remedy.checker) or finding.checker,
        words.title,
        sentences(
            words.evidence,
            others and f"{'Part' if source else 'Most'} of it is at {', '.join(others)}.",
            finding.loops > 1
            and f"It is added up over {finding.loops:,} loops, and a step's figures are those of the costliest.",
        ),
        sentences(remedy.text, bool(finding.us) and _CHANGES[remedy.changes]) if remedy else _NO_FIX,
        remedy and remedy.changes,
        finding.op,
        source,
        finding.step_us or None,
        finding.bytes,
        finding.step_us * (1 if saved is None else saved),
        finding.kind,
        finding.job_us * (1 if saved is None else saved),
        loop.number if loop and finding.step_us else None,
        saved is not None,
        bool(remedy and remedy.is_tunable),
        words.topic,
        finding,
    )


def _of_the_trace(summary: Summary) -> List[str]:
    focus = summary.focus
    if focus and focus.breakdown:
        return (
            focus.warnings
            + ["The only traced step is a warm-up, so these findings may not hold later."] * focus.warm_up
        )
    if summary.loop and any(part.detail == Detail.UNTRACED for part in summary.loop.parts):
        return [
            "No step was traced, so the ops and the input were not checked. "
            "Run it with --steps=10 to have one traced whatever it costs."
        ]
    if focus and focus.horovod:
        return ["A Horovod timeline has no ops, so no checker could run. `summary` shows its tensors."]
    return [
        "There is no timed step here, so "
        f"{'the ops were not checked' if summary.loop or summary.shown_job else 'no checker could run'}."
    ]


def _named(cost: Optional[Cost]) -> Optional[NamedCost]:
    if cost is None:
        return None
    if isinstance(cost.of, Line):
        over = cost.of.us / cost.of.bound_us if cost.of.bound_us else None
        return NamedCost(f"one line's ops, led by {cost.of.op_type}", cost.us, cost.share, cost.source, over)
    if isinstance(cost.of, JobPart) and cost.of.detail == Detail.IN_CHILDREN:
        return NamedCost(f"{cost.of.kind.replace('_', ' ')} {cost.of.name}", cost.us, cost.share, cost.source, None)
    is_a_package = isinstance(cost.of, JobPart) and cost.of.kind == Activity.IMPORTS and " " not in cost.of.name
    return NamedCost(f"{'importing ' * is_a_package}{cost.of.name}", cost.us, cost.share, cost.source, None)


def _unchecked(found: Unchecked) -> List[str]:
    counters = " or ".join(map(_COUNTERS.__getitem__, found.lacking_counters))
    said = [
        "how far the ops are from their bounds"
        if found.lacks_bounds
        else "whether a cheaper model would learn as much",
        found.lacks_loop and f"{'the job and ' * found.lacks_job}the loop around the step",
        found.unexplained_in_step and f"the {found.unexplained_in_step:.0%} of the step that is unexplained",
        found.unexplained_in_job and f"the {found.unexplained_in_job:.0%} of the job that is unexplained",
        found.lacks_batches and "the batches for padding, as the graph takes them itself",
        found.lacks_load and "the machine's load, which is read only once a second",
        counters and f"{counters}, for want of the system's counters",
    ]
    return [text for text in said if isinstance(text, str) and text]
