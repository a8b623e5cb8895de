"""What do evaluations and predictions spend outside their ops, where they are no loops of their own?"""

import collections
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from steptrace.analysis.coverage import Coverage
from steptrace.analysis.job.loose_runs import spans_of
from steptrace.analysis.loop.call_sites import CallSites
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.parts import costly_lines
from steptrace.model import stacks
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Stack, users_frames
from steptrace.model.job import MAIN_THREAD, Job
from steptrace.model.loop import RunKind


class ForwardWork(NamedTuple):
    detail: Detail  # A conversion of feeds, eager calls of the model, or else the program's Python.
    function: str  # The user's.
    us: float
    sources: List[str]  # The costliest first.
    run: Optional[RunKind]  # For feeds.


def of_job(job: Job, measured: Iterable[MeasuredSteps]) -> List[ForwardWork]:
    """By samples. Python outside every loop and run is left to the job's own parts."""
    training = [steps for steps in measured if steps.loop.activity == Activity.TRAINING]
    evaluators: stacks.Functions = set()
    runs: Dict[Optional[str], RunKind] = {}
    for steps in (steps for steps in training if steps.are_enough):
        sites = CallSites(steps)
        evaluators |= sites.evaluators
        runs.update({sites.place(kind.stack): kind for key, kind in steps.loop.kinds.items() if sites.evaluates(key)})
    spans = [span for span in spans_of(job) if span.activity in (Activity.EVALUATION, Activity.PREDICTION)]
    inside = (
        Coverage((steps.loop.start_us, steps.loop.end_us, steps.loop.us) for steps in training),
        Coverage((span.start_us, span.end_us, span.us) for span in spans),
    )
    samples = [sample for sample in job.samples if sample.thread == MAIN_THREAD] if evaluators or runs else []
    starts, ends = [sample.start_us for sample in samples], [sample.end_us for sample in samples]
    totals: Dict[Tuple[Detail, str], Dict[Optional[str], float]] = collections.defaultdict(
        lambda: collections.defaultdict(float)
    )
    works = {stack: _work_at(job.stacks[stack], evaluators, runs) for stack in {sample.stack for sample in samples}}
    for sample, *covered_us in zip(samples, *(cover.us(starts, ends).tolist() for cover in inside)):
        work, stack = works[sample.stack], job.stacks[sample.stack]
        if work is not None and max(covered_us):
            totals[work, stacks.function_of(stack) or ""][stacks.place_of(stack)] += max(covered_us)
    found = [(*key, sum(by_line.values()), costly_lines(by_line)) for key, by_line in totals.items()]
    return [ForwardWork(*row, runs.get(row[-1][0])) for row in found if row[-1]]


def _work_at(stack: Stack, evaluators: stacks.Functions, runs: Dict[Optional[str], RunKind]) -> Optional[Detail]:
    below, activity = stacks.below_the_users(stack), stacks.activity_at(stack)
    if activity == Activity.FEED:
        return Detail.CONVERSION if stacks.place_of(stack) in runs else None
    if evaluators.isdisjoint((frame.file, frame.function) for frame in users_frames(stack)) or stacks.calls_in(below):
        return None
    if not any(frame.is_framework for frame in below):
        return Detail.NONE
    return Detail.EAGER_MODEL if stacks.calls_model(stack) and activity != Activity.COMPILE else None
