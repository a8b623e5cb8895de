"""What a finding says, and what every checker gets to look at."""

from dataclasses import dataclass
from typing import Callable, List, Optional

import numpy as np

from steptrace.analysis import breakdown
from steptrace.analysis.step_summary import StepSummary
from steptrace.analysis.summary import Summary
from steptrace.model import executions
from steptrace.model.executions import Column, Executions
from steptrace.model.recording import Step
from steptrace.units import duration, share

WORTH_IT = 0.15  # Of the step.
NOTICEABLE = 0.05
LEAST_US = 500


@dataclass
class Finding:
    checker: str
    title: str
    evidence: str
    fix: str
    op: Optional[str] = None
    source: Optional[str] = None
    saves_us: Optional[float] = None  # The most that the fix could save in a step.
    saves_bytes: Optional[int] = None


@dataclass
class Evidence:
    summary: Summary
    steps: List[Step]
    step: StepSummary
    runs: Executions
    time: breakdown.Breakdown
    wall_us: float

    def matters(self, micros: float, least_share: float) -> bool:
        return micros >= max(least_share * self.wall_us, LEAST_US)

    def part(self, micros: float) -> str:
        return f"{duration(micros)} ({share(micros, self.wall_us)} of the step)"

    def where(self, test: Callable[[str], object]) -> Column:
        named = np.array([bool(test(op.name)) for op in self.runs.ops], dtype=bool)[self.runs.op]
        return named & (self.runs.kind == executions.COMPUTE)

    def busy_us(self, chosen: Column) -> float:
        return breakdown.covered(*breakdown.working(self.runs, chosen))

    def costliest(self, chosen: Column) -> Optional[str]:
        return (
            self.runs.ops[self.runs.op[np.argmax(np.where(chosen, self.runs.cost_us, -1))]].name
            if chosen.any()
            else None
        )
