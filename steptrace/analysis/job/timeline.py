"""Hands out a job's time, so that no moment is counted twice."""

from typing import Callable, Iterable, List, NamedTuple, Optional

import numpy as np

from steptrace.analysis.coverage import Coverage
from steptrace.model.executions import Column


class Taken(NamedTuple):
    """So much of each of some neighbouring moments."""

    first: int
    us: Column

    @property
    def total_us(self) -> float:
        return float(self.us.sum())


class Timeline:
    """Whoever asks first gets a moment. `times` has every start and end that anybody will ask for."""

    def __init__(self, until_us: float, times: Iterable[float]) -> None:
        self.edges = np.unique(np.clip(np.fromiter([0, until_us, *times], float), 0, until_us))
        self._free = np.diff(self.edges)

    @property
    def free(self) -> Column:
        return self._free.copy()

    def take(self, start_us: float, end_us: float, most_us: float = float("inf")) -> Taken:
        """What is left between the two. Where that is more than is wanted, the same share of every moment."""
        first, last = self.edges.searchsorted([start_us, end_us])
        free = self._free[first:last]
        taken = free * min(most_us / (float(free.sum()) or 1), 1)
        free -= taken
        return Taken(int(first), taken)

    def take_owned(self, start_us: float, end_us: float, owned: Callable[[Column], Optional[Column]]) -> Taken:
        """Of each moment, no more than `owned` gives for its edges. If that gives None, all that is left."""
        first, last = self.edges.searchsorted([start_us, end_us])
        most = owned(self.edges[first : last + 1])
        return self.take_at(int(first), self._free[first:last] if most is None else most)

    def take_at(self, first: int, most_us: Column) -> Taken:
        """Up to so much of each moment from that one on."""
        free = self._free[first : first + len(most_us)]
        taken = np.minimum(free, most_us.clip(min=0))
        free -= taken
        return Taken(first, taken)

    def take_each(self, starts_us: Column, ends_us: Column) -> List[Taken]:
        """For many stretches that are in order and do not overlap."""
        free, found = self._free.copy(), []
        for first, last in zip(self.edges.searchsorted(starts_us).tolist(), self.edges.searchsorted(ends_us).tolist()):
            found.append(Taken(first, free[first:last]))
            self._free[first:last] = 0
        return found

    def split_off(self, taken: Taken, micros: float, where: Coverage) -> Taken:
        """Moves that much out of `taken`, as far as can be from the moments that `where` covers."""
        edges = self.edges[taken.first : taken.first + len(taken.us) + 1]
        weights = where.us(edges[:-1], edges[1:]).clip(min=0)
        part = np.minimum(weights * micros / (float(weights.sum()) or 1), taken.us)
        rest = taken.us - part
        part += rest * min(max(micros - float(part.sum()), 0) / (float(rest.sum()) or 1), 1)
        taken.us[:] -= part
        return Taken(taken.first, part)
