"""How much of any stretch of a job do some spans take?"""

from typing import Iterable, Sequence, Tuple, Union

import numpy as np

from steptrace.model.activity import Activity, Detail
from steptrace.model.executions import Column
from steptrace.model.job import Job


class Coverage:
    """From each span's start, end and microseconds, which are taken to be spread evenly between the two."""

    def __init__(self, spans: Iterable[Tuple[float, float, float]]) -> None:
        starts, ends, micros = np.array([(0, 0, 0), *spans], dtype=float).T
        rates, times = micros / np.maximum(ends - starts, 1), np.concatenate([starts, np.maximum(ends, starts + 1)])
        order = np.argsort(times, kind="stable")
        self._times, rate = times[order], np.cumsum(np.concatenate([rates, -rates])[order])
        self._so_far = np.concatenate([[0], np.cumsum(np.diff(self._times) * rate[:-1].clip(0, 1))])

    @classmethod
    def of(cls, job: Job, activity: Activity, detail: Detail = Detail.NONE) -> "Coverage":
        return cls((span.start_us, span.end_us, span.us) for span in job.spans if span.kind == (activity, detail))

    def us(self, starts: Union[Sequence[float], Column], ends: Union[Sequence[float], Column]) -> Column:
        return np.interp(ends, self._times, self._so_far) - np.interp(starts, self._times, self._so_far)
