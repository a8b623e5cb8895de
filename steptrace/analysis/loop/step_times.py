"""How long did the untraced steps' own runs take, over a loop and those that it carries on from or into?"""

import statistics
from typing import List, NamedTuple, Optional

from steptrace.model.job import Job
from steptrace.model.loop import Loop, Watch
from steptrace.model.recording import Recording
from steptrace.model.trace import StepInfo

_NEAREST = 20


class StepTime(NamedTuple):
    step: float  # The middle one of its group.
    steps: int
    run_us: float
    between_runs_us: float
    end_us: float  # In its job.


def step_times(recording: Recording, task: str, info: Optional[StepInfo] = None) -> List[StepTime]:
    """Of the loop in which a step was traced, or of the task's main one."""
    return of_loops(
        loops_with(recording.jobs.get(task), recording.loop_of(info) if info else recording.loops.get(task))
    )


def loops_with(job: Optional[Job], loop: Optional[Loop]) -> List[Loop]:
    return [] if job is None else job.loops if job.state is None else job.chain_of(loop) if loop else []


def of_loops(loops: List[Loop]) -> List[StepTime]:
    found = []
    for loop in loops:
        steps = {key for key, kind in loop.kinds.items() if kind.is_step}
        for group in loop.groups if loop.has_only_step_times else loop.groups[1:]:
            if group.watch != Watch.TRACED:
                run_us = sum(tally.us for key, tally in group.runs.items() if key in steps) / group.steps
                middle = group.last_step - (group.steps - 1) / 2
                found.append(StepTime(middle, group.steps, run_us, group.us / group.steps - run_us, group.end_us))
    return found


def usual(times: List[StepTime], near: Optional[int] = None) -> Optional[StepTime]:
    """The medians of the groups nearest to a step, or of them all."""
    chosen = times if near is None else sorted(times, key=lambda time: abs(time.step - near))[:_NEAREST]
    if not chosen:
        return None
    middle, _, run_us, between_us, end_us = map(statistics.median, zip(*chosen))
    return StepTime(middle, sum(time.steps for time in chosen), run_us, between_us, end_us)
