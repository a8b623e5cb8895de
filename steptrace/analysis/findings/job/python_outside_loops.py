"""The program's own Python, before, between and after its loops."""

from typing import Iterator

from steptrace.analysis.findings.evidence import Evidence, Finding, the_largest
from steptrace.analysis.findings.loop.awaited_work import described, fix_for
from steptrace.model.job import Cause
from steptrace.model.loop import Activity
from steptrace.model.stacks import place_of

_WAITING = "Keep a local copy of what it waits for, or ask for many things at once."


def find(evidence: Evidence) -> Iterator[Finding]:
    job = evidence.job
    if job is None:
        return
    # Unless steptrace started the script, a pause may be the user's own, between two cells or commands.
    is_script = any(span.cause == Cause.LAUNCH for span in job.record.spans)
    parts = [part for part in job.parts if part.kind == Activity.PYTHON and part.source]
    parts = [part for part in parts if is_script or part.awaited or part.idle_us < part.us / 2]
    hangs = {place_of(job.record.stacks[hang.stack]) for hang in job.record.hangs}
    parts = [part for part in parts if part.source not in hangs]
    fix = "Use whole-array operations, or do it once and load the saved result from then on."
    for part in (part for part in parts if evidence.is_noticeable(part.us)):
        often = f", over {part.count:,} times" if part.count > 1 else ""
        inside = f" Most of it is inside {part.callee}." if part.callee else ""
        said, own_fix = (f"{inside} It mostly waits.", _WAITING) if part.idle_us >= part.us / 2 else (inside, fix)
        said, own_fix = (f" {described(part.awaited)}", fix_for(part.awaited)) if part.awaited else (said, own_fix)
        yield Finding(
            "job_python",
            f"The job waits for Python outside its loops: {part.name}",
            f"It takes {evidence.of_the_job(part.us)}{often}.{said}",
            own_fix,
            source=part.source,
            job_saving_us=part.us,
            is_minor=not evidence.matters_to_the_job(part.us),
        )
    small = [part for part in parts if not evidence.is_noticeable(part.us)]
    total_us = sum(part.us for part in small)
    if evidence.matters_to_the_job(total_us / 2):
        said = f"Together they take {evidence.of_the_job(total_us)}. {the_largest(small)}"
        title = "Small pieces of Python outside the loops add up"
        yield Finding("job_python", title, said, fix, source=small[0].source, job_saving_us=total_us)
