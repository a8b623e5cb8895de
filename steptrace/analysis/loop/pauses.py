"""Which single steps were held up for so long that they say nothing of the others?"""

import collections
from typing import List, NamedTuple

from steptrace.analysis.coverage import Coverage
from steptrace.analysis.loop import stalls
from steptrace.analysis.warm_up import warm_up_steps
from steptrace.model.activity import Activity
from steptrace.model.job import Job
from steptrace.model.loop import Loop, StepGroup, Watch

_LEAST_US = 1e6  # Less than a second is lost among the others.


class Pause(NamedTuple):
    group: StepGroup
    us: float  # Beyond a usual step.
    is_from_outside: bool  # The process was stopped.

    @property
    def name(self) -> str:
        """A long loop's record has its steps only in groups."""
        return f"{'step' if self.group.steps == 1 else 'a step near'} {self.group.last_step:,}"


def find(job: Job, loop: Loop) -> List[Pause]:
    """Those in which the process was stopped, and stalls too few to be a habit of the loop's."""
    stopped = Coverage.of(job, Activity.STUCK).us([g.start_us for g in loop.groups], [g.end_us for g in loop.groups])
    found = [
        Pause(group, micros, True) for group, micros in zip(loop.groups, stopped.tolist()) if 2 * micros > group.max_us
    ]
    known, skipped = {pause.group.first for pause in found}, warm_up_steps(loop.steps)
    warm = [
        group
        for group in loop.groups
        if group.first > skipped and group.watch != Watch.TRACED and group.first not in known
    ]
    # Any other kind of run, and any gap, has a part of its own to explain it.
    counts = collections.Counter(key for group in warm for key in group.runs if loop.kinds[key].is_step)
    long = stalls.stalled([key for key, _ in counts.most_common(1)], warm) if warm else []
    is_rare = len(long) < stalls.LEAST_STALLS <= len(warm) - len(long)
    return found + [Pause(group, micros, False) for group, micros in long if is_rare and micros >= _LEAST_US]
