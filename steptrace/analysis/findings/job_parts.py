"""The parts of a job that are outside its training steps: hangs, Python, and calls of the model."""

import collections
from dataclasses import dataclass, field
from typing import Dict, Iterator, List, Optional, Tuple

from steptrace.analysis.findings.finding import Evidence, Finding
from steptrace.analysis.findings.short_steps import FEW_EXAMPLES
from steptrace.analysis.job.account import JobAccount
from steptrace.analysis.job.hangs import Awaited, awaited_by
from steptrace.analysis.job.parts import JobPart
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.between_steps import BARE_STEP_CALLS
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import users_frames
from steptrace.model.job import Hang
from steptrace.model.loop import LoopStyle, Purpose
from steptrace.model.stacks import place_of

_FORWARD = (Activity.PREDICTION, Activity.EVALUATION)
_LEAST_CALLS = 10
_LEAST_SAVES = 3
_IN_AN_EVALUATION = {Detail.CONVERSION: "evaluation_feed", Detail.EAGER_MODEL: "eager_calls", Detail.NONE: "python"}
_PROCESSES = ("multiprocessing/", "concurrent/futures/process")


@dataclass
class StoodStill:
    awaited: Awaited
    lasts: bool
    is_for_a_process: bool


@dataclass
class Calls:
    """Of TensorFlow, that one part of the job makes."""

    part: JobPart
    count: int = 0
    examples: int = 0  # In each. 0: unknown.
    callers: List[str] = field(default_factory=list)
    is_keras: bool = False  # Each is a whole `fit`, `evaluate` or `predict`.


def hangs(evidence: Evidence) -> Iterator[Finding]:
    job = evidence.job
    by_stack: Dict[int, List[Hang]] = collections.defaultdict(list)
    for hang in job.record.hangs if job else ():
        by_stack[hang.stack].append(hang)
    for number, own in by_stack.items():
        assert job
        stack, last = job.record.stacks[number], own[-1]
        is_for_a_process = any(frame.file.startswith(_PROCESSES) for frame in stack)
        facts = StoodStill(awaited_by(last, stack), job.stuck is not None and not last.is_over, is_for_a_process)
        micros, source = sum(hang.end_us - hang.start_us for hang in own), place_of(stack)
        # The watchdog looks once a second, so samples have both ends of the wait.
        ends = [part for part in evidence.job_parts(Activity.PYTHON) if part.source and part.source == source]
        claims = {**evidence.of_job(evidence.job_parts(Activity.STUCK), micros, source), **evidence.of_job(ends)}
        finding = evidence.once("stuck", facts, source, micros, claims)
        finding.is_urgent, finding.during_us = facts.lasts, [(last.start_us, last.end_us)]
        yield finding


def small_calls(evidence: Evidence) -> Iterator[Finding]:
    job = evidence.job
    loops: Dict[Tuple[Activity, Optional[str]], List[LoopAccount]] = collections.defaultdict(list)
    for loop in job.loops if job else ():
        loops[loop.kind, loop.source].append(loop)
    for part in evidence.job_parts(Activity.TRAINING, *_FORWARD):
        if job and part.source and evidence.is_large_in_the_job(part.us):
            calls = _of_keras(part, loops[part.kind, part.source]) or _of_runs(job, part, loops[part.kind, part.source])
            if calls and calls.count >= _LEAST_CALLS:
                yield evidence.once("small_calls", calls, part.source, part.us, evidence.of_job([part]))


def inside_evaluations(evidence: Evidence) -> Iterator[Finding]:
    for work in evidence.job.forward_work() if evidence.job else ():
        claims = evidence.of_job(evidence.job_parts(*_FORWARD), work.us, work.sources[0])
        claims.update(
            {}
            if sum(claims.values()) >= work.us
            else evidence.of_job(evidence.job_parts(*_FORWARD, Activity.TRAINING), work.us)
        )
        finding = evidence.once(_IN_AN_EVALUATION[work.detail], work, work.sources[0], work.us, claims)
        finding.also_at = work.sources[1:]
        yield finding


def others(evidence: Evidence) -> Iterator[Finding]:
    job = evidence.job
    if job is None:
        return
    # Unless steptrace started the script, a pause may be the user's own, between two cells or commands.
    is_script = any(span.detail == Detail.LAUNCH for span in job.record.spans)
    # As a loop over a dataset ends, TensorFlow waits for the pipeline's threads, which no edit changes.
    kinds = (kind for loop in job.record.loops for kind in loop.kinds.values() if kind.purpose == Purpose.INPUT)
    takes_batches = {place_of(job.record.stacks[kind.stack]) for kind in kinds}
    takes_batches |= {loop.input.source for loop in job.loops if loop.input}
    for part in (part for part in job.parts if part.source):
        if part.source in takes_batches and not (part.callee or part.awaited):
            continue
        checker, calls = None, _counted(job, part)
        if part.kind == Activity.PYTHON and (is_script or part.awaited or calls.count or not part.mostly_waits):
            checker = "job_python"
        elif part.detail == Detail.EAGER_MODEL:
            checker = "eager_calls"
        elif part.kind == Activity.CHECKPOINT and part.count >= _LEAST_SAVES:
            checker = "checkpoints"
        if checker:
            yield evidence.once(checker, calls, part.source, part.us, evidence.of_job([part]))


def _counted(job: JobAccount, part: JobPart) -> Calls:
    rows = [row for row in job.record.runs if row.purpose == Purpose.COUNTED]
    rows = [row for row in rows if place_of(job.record.stacks[row.stack]) == part.source]
    counts: Dict[str, int] = collections.Counter()
    for row in rows:
        counts[row.name] += row.times
    return Calls(part, max(counts.values(), default=0), max((row.examples for row in rows), default=0))


def _of_keras(part: JobPart, loops: List[LoopAccount]) -> Optional[Calls]:
    """If each call has one batch."""
    is_keras = any(loop.style == LoopStyle.KERAS for loop in loops)
    has_one_batch = sum(loop.steps_run for loop in loops) <= len(loops)
    return Calls(part, max(len(loops), part.count) if has_one_batch else 0, is_keras=True) if is_keras else None


def _of_runs(job: JobAccount, part: JobPart, loops: List[LoopAccount]) -> Optional[Calls]:
    """If each is given few examples, or takes little more than an empty one."""
    record, count = job.record, max(sum(loop.steps_run for loop in loops), part.count)
    kinds = [kind for loop in record.loops for kind in loop.kinds.values() if kind.examples > 0]
    kinds = [kind for kind in kinds if place_of(record.stacks[kind.stack]) == part.source]
    callers = dict.fromkeys(frame.place for kind in kinds for frame in users_frames(record.stacks[kind.stack])[-2:-1])
    calls = Calls(part, count, max((kind.examples for kind in kinds), default=0), list(callers))
    is_small = 0 < calls.examples <= FEW_EXAMPLES or part.us / count < BARE_STEP_CALLS * record.machine.call_us
    return calls if is_small and part.kind in _FORWARD else None
