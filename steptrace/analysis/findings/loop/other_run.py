"""A run or a call that could have been part of the train op's."""

from typing import Iterator

from steptrace.analysis.findings.evidence import Evidence, Finding, how_often
from steptrace.analysis.loop.parts import PartKind
from steptrace.model.loop import LoopStyle, Purpose, RunKind


def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.parts(PartKind.OTHER_RUN):
        title = f"{part.name} is a separate call"
        fix = "Compute it in the train function, which then shares its ops, or call it less often."
        if evidence.style == LoopStyle.SESSION:
            title = f"A separate run fetches {part.name}"
            fix = "Fetch it in the train op's own run, which computes shared ops only once, or run it less often."
        if evidence.loop and any(kind.name == part.name and _evaluates(kind) for kind in evidence.loop.kinds):
            title = "The model is also run on other data in every step"
            yield evidence.less_often(part, "other_run", title, "If it only reports progress, run it", "")
            continue
        yield evidence.about(part, "other_run", title, how_often(part), fix)


def _evaluates(kind: RunKind) -> bool:
    """The train op's run could not give the same results."""
    return kind.runs_model and (kind.shares_batch is False or kind.purpose == Purpose.OTHER_LOOP)
