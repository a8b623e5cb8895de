"""What were the runs for that belong to no step, and is the time between them theirs?"""

from typing import List, Optional, Tuple

from steptrace.model.activity import Activity, Detail
from steptrace.model.job import RESOLUTION_US, Job, Runs, Span
from steptrace.model.loop import Purpose


def spans_of(job: Job) -> List[Span]:
    """The job's own, and one for each row of such runs."""
    return [*job.spans, *filter(None, map(_span, job.runs))]


def _span(runs: Runs) -> Optional[Span]:
    """Runs with no more between them than they take are one piece of work. A longer gap is left to the samples."""
    kind = _kind(runs)
    before_us = runs.before_us if runs.before_us <= max(runs.us, runs.times * RESOLUTION_US) else 0
    start_us = max(runs.start_us - before_us / runs.times, 0)
    if kind is None:
        return None
    return Span(kind[0], runs.name, runs.stack, start_us, runs.end_us, runs.times, runs.us + before_us, kind[1])


def _kind(runs: Runs) -> Optional[Tuple[Activity, Detail]]:
    """None for what has a span or a loop of its own, or is left to the samples."""
    if runs.purpose in (Purpose.TRACING, Purpose.OTHER_LOOP, Purpose.COUNTED):
        return None
    if runs.leads_to_steps:
        return Activity.TRAINING, Detail.LEAD_IN
    if runs.runs_model:
        return Activity.EVALUATION if runs.gives_scalars else Activity.PREDICTION, Detail.NONE
    if runs.purpose == Purpose.SET_UP:
        return Activity.RESTORE, Detail.SET_UP
    return Activity.CHECKPOINT if runs.purpose == Purpose.CHECKPOINT else Activity.OTHER_RUN, Detail.NONE
