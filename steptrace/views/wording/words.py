"""What the words for every kind of finding share."""

import functools
from typing import NamedTuple, Optional

from steptrace.analysis.findings.finding import Finding
from steptrace.text_enum import TextEnum
from steptrace.units import duration, share


class Topic(TextEnum):
    """Which figures of the report are a finding's evidence."""

    JOB = "job"
    LOOP = "loop"
    INPUT = "input"
    STEP_TIMES = "step times"
    LOAD = "load"
    RESIDENT = "resident"
    CLUSTER = "cluster"
    LINES = "lines"
    OPS = "ops"
    KERNELS = "kernels"
    TRANSFERS = "transfers"
    DEVICES = "devices"
    MEMORY = "memory"


class Words(NamedTuple):
    topic: Topic
    title: str
    evidence: str


@functools.singledispatch
def of_facts(facts: object, finding: Finding) -> Words:
    """Each kind of facts registers its own."""
    raise TypeError(f"no words for {type(facts).__name__}")


def cost(finding: Finding) -> str:
    """The one figure that a finding has for its time."""
    evidence = finding.evidence
    if not finding.step_us:
        return duration(finding.job_us) + (
            f", {share(finding.job_us, evidence.job.wall_us)} of the job" if evidence.job and finding.loops == 1 else ""
        )
    if evidence.loop:
        return f"{duration(finding.step_us)} a step, {share(finding.step_us, evidence.loop.step_us)} of the loop"
    return duration(finding.step_us) + (
        f", {share(finding.step_us, evidence.trace.wall_us)} of the step" if evidence.trace else ""
    )


def made_at(op: Optional[str], finding: Finding) -> str:
    """Its name, with its line where that is known."""
    place = op and finding.evidence.trace and finding.evidence.trace.place(op)
    return f"{op} ({place})" if place else op or ""


def sentences(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)
