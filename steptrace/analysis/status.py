"""What is a job doing now, or what was it doing when it was last seen?"""

import dataclasses
from dataclasses import dataclass, field
from typing import List, Optional

from steptrace.analysis.job import family
from steptrace.analysis.job.account import Accountant, JobAccount, Stuck
from steptrace.analysis.loop.account import LoopAccount
from steptrace.errors import InputError
from steptrace.model import stacks
from steptrace.model.activity import Activity
from steptrace.model.job import MAIN_THREAD, JobState
from steptrace.model.recording import Recording
from steptrace.model.redaction import PRIVATE

_LATELY_US = 10e6


@dataclass
class Status:
    state: JobState
    step: Optional[int]  # The global step of its latest training loop, or else of its latest loop.
    stuck: Optional[Stuck]
    task: str
    wall_us: float
    seen: float  # In seconds since 1970.
    source: Optional[str]  # Where its main thread was.
    resident_bytes: Optional[int]
    since_step_us: Optional[float] = None
    steps_per_sec: Optional[float] = None  # This and the next are of that loop's last ten seconds or twenty steps.
    recent: Optional[LoopAccount] = None
    other_tasks: List["Status"] = field(default_factory=list)
    children: List["Status"] = field(default_factory=list)  # That trained. The figures above are the latest one's.
    job: Optional[JobAccount] = field(default=None, metadata={PRIVATE: True})


def status(recording: Recording) -> Status:
    """Of a cluster: a task that is stuck comes first."""
    found = [_of_task(recording, task) for task, job in sorted(recording.jobs.items()) if job.state]
    groups = recording.family.groups if recording.family else []
    children = [_of_task(child, task) for group in groups for child in group for task in child.jobs]
    if children and len(found) == 1 and recording.family and recording.family.shown:
        found = [dataclasses.replace(max(children, key=lambda one: (one.state == JobState.RUNNING, one.seen)))]
    if not found:
        raise InputError(f"{recording.path}: holds no record of a job. `steptrace run` and the hooks write one.")
    first, *others = sorted(found, key=lambda one: one.stuck is None)
    first.other_tasks, first.children = others, children
    whole = recording.family and family.account_of(recording.family)
    if whole:
        first.job, first.state, first.stuck, first.wall_us = whole, whole.state, whole.stuck, whole.wall_us
        first.seen = whole.record.started + whole.wall_us / 1e6
    return first


def _of_task(recording: Recording, task: str) -> Status:
    accountant = Accountant(recording, task)
    job, whole = accountant.job, accountant.whole()
    assert whole
    latest = max((sample for sample in job.samples if sample.thread == MAIN_THREAD), default=None)
    source = stacks.place_of(job.stacks[latest.stack]) if latest else None
    resident = max(job.gauges).resident_bytes or None if job.gauges else None
    seen = job.started + job.wall_us / 1e6
    found = Status(whole.state, None, whole.stuck, task, job.wall_us, seen, source, resident, job=whole)
    loop = max(job.own_loops(), key=lambda loop: (loop.activity == Activity.TRAINING, loop.end_us), default=None)
    if loop and loop.groups:
        found.step, found.since_step_us = loop.last_step, job.wall_us - max(group.end_us for group in loop.groups)
        found.recent = accountant.recent(loop)
        per = loop.steps_per_iteration * loop.steps_per_execution
        found.steps_per_sec = per * 1e6 / found.recent.step_us if found.recent else None
    if loop and loop.worker:  # A coordinator's steps are those of all its workers.
        shared = [other for other in job.own_loops() if other.worker and other.groups]
        recent = filter(None, (accountant.recent(load) for load in shared if load.end_us >= loop.end_us - _LATELY_US))
        found.step, found.steps_per_sec = (
            sum(load.steps for load in shared),
            sum(1e6 / load.step_us for load in recent) or None,
        )
    return found
