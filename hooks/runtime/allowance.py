"""Says whether the budget has room for another trace of one loop, before it is taken."""

import collections
import math
from time import perf_counter
from typing import Deque, Optional

from steptrace.capture.budget import LEAST_OP_SECS, Prices, Refusal
from steptrace.hooks.runtime.joined_loop import JoinedLoop
from steptrace.probe.owner import Probe


class Allowance:
    """A trace cannot be stopped half-way, so the first one's size is bounded from the graph and the step's CPU time."""

    def __init__(self, probe: Probe, joined: JoinedLoop, prices: Prices) -> None:
        self._probe, self._joined, self._prices = probe, joined, prices
        self._cpu_secs: Deque[float] = collections.deque(maxlen=3)
        self._traced: Optional[float] = None  # The latest trace's bytes.
        self._traced_cpu_secs = math.inf  # And what an untraced step took then.

    @property
    def has_traced(self) -> bool:
        return self._traced is not None

    def note_step(self, cpu_secs: float) -> None:
        self._cpu_secs.append(cpu_secs)

    def note_trace(self, raw_bytes: int, secs: float, is_picked: bool) -> None:
        self._traced, self._traced_cpu_secs = raw_bytes, min(self._cpu_secs, default=math.inf)
        if is_picked:
            self._probe.budget.spend(secs + raw_bytes * self._prices.reading_secs)

    def refusal(self) -> Optional[Refusal]:
        cpu_secs, age_secs = min(self._cpu_secs, default=math.inf), perf_counter() - self._probe.origin
        most_bytes = min(self._joined.most_ops(), cpu_secs / LEAST_OP_SECS) * self._prices.bytes_per_op
        if self._traced is None:
            return self._probe.budget.refusal(most_bytes, self._joined.graph.op_count, self._prices, age_secs)
        # A step that has become slower may run more ops.
        grown = self._traced * (cpu_secs / self._traced_cpu_secs if cpu_secs > self._traced_cpu_secs else 1)
        return self._probe.budget.refusal(max(min(grown, most_bytes), self._traced), 0, self._prices, age_secs)
