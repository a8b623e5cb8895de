"""Which workers died or restarted, and what did that cost?"""

from dataclasses import dataclass
from typing import Iterator, List, Optional, Tuple

from steptrace.analysis.cluster.workers import Track
from steptrace.model.job import Job, JobState
from steptrace.model.recording import Recording

_LEAST_US = 2e6
_STEPS = 20  # A pause of so many usual steps is no slow step.
_DEAD = (JobState.KILLED, JobState.FAILED)


@dataclass
class Absence:
    task: str
    start_us: float  # The end of its last step, from the start of the cluster's first job.
    us: float
    state: Optional[JobState]  # How its job ended, if it left a record.
    came_back: bool
    others_went_on: bool
    lost_us: float  # Of the cluster's time.


def find(recording: Recording, tracks: List[Track], origin_us: float) -> List[Absence]:
    tracks = [track for track in tracks if any(loop.groups for loop in track.loops)]
    found = []
    for track in tracks if len(tracks) > 1 else ():
        others = [other for other in tracks if other is not track]
        for start_us, end_us, state, came_back in _pauses(recording, track, others):
            went_on = any(other.steps((start_us + end_us) / 2, end_us - (end_us - start_us) / 10) for other in others)
            lost_us = (end_us - start_us) / (len(tracks) if went_on else 1)
            # Where all were killed together, one of them was merely seen last.
            is_alone = state in _DEAD and not any(other.job and other.job.state == state for other in others)
            if is_alone or (end_us - start_us >= _LEAST_US and (went_on or state in _DEAD)):
                found.append(
                    Absence(track.task, start_us - origin_us, end_us - start_us, state, came_back, went_on, lost_us)
                )
    return found


def _last_step_us(job: Job) -> float:
    return max((group.end_us for loop in job.own_loops() for group in loop.groups), default=0)


def _pauses(
    recording: Recording, track: Track, others: List[Track]
) -> Iterator[Tuple[float, float, Optional[JobState], bool]]:
    choice, own = recording.choices.get(track.task), recording.jobs.get(track.task)
    groups = [group for loop in track.loops for group in loop.groups]
    first_us, last_us = track.origin_us + groups[0].end_us, track.origin_us + max(group.end_us for group in groups)
    is_coordinated, earlier = own is not track.job, choice.before if choice else None
    if earlier and earlier.state in _DEAD and _last_step_us(earlier) and not is_coordinated:
        died_us = earlier.started * 1e6 - track.offset_us + _last_step_us(earlier)
        if any(other.origin_us < died_us for other in others) or (choice and choice.resumes):
            yield died_us, first_us, earlier.state, True
    usual_us = sorted(group.us / group.steps for group in groups)[len(groups) // 2]
    for group in (group for group in groups[1:] if is_coordinated and group.max_us >= _STEPS * usual_us):
        end_us = track.origin_us + group.end_us
        yield end_us - group.max_us, end_us, earlier.state if earlier else None, True
    if is_coordinated:
        end_us = max(other.origin_us + loop.end_us for other in others for loop in other.loops)
        if end_us - last_us >= _STEPS * usual_us:
            yield last_us, end_us, own.state if own else None, False
    elif own and own.state in _DEAD:
        # Workers in lock step all end when one does. The first to go is the one that died.
        ends = [other.origin_us + other.job.wall_us for other in others if other.job]
        if ends and min(ends) >= track.origin_us + own.wall_us:
            yield last_us, max(ends), own.state, False
