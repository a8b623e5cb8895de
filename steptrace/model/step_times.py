"""Every untraced step's wall time, in bounded space."""

import json
import statistics
from typing import Iterable, List, NamedTuple, Optional, Sequence

MAX_SPANS = 4096


class Span(NamedTuple):
    """Consecutive steps: one at first, more as a long run's history is thinned."""

    first_step: int
    last_step: int
    steps: int
    mean_us: float
    min_us: float
    max_us: float
    between_runs_us: float  # The mean time from the end of the previous step to the start of this one.

    def joined(self, later: "Span") -> "Span":
        steps = self.steps + later.steps
        return Span(
            self.first_step,
            later.last_step,
            steps,
            round((self.mean_us * self.steps + later.mean_us * later.steps) / steps, 1),
            min(self.min_us, later.min_us),
            max(self.max_us, later.max_us),
            round((self.between_runs_us * self.steps + later.between_runs_us * later.steps) / steps, 1),
        )


class StepTimes:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans: List[Span] = list(spans)
        self._width = max((span.steps for span in self.spans), default=1)

    def add(self, step: int, run_us: float, between_runs_us: float) -> None:
        self.extend([step], [run_us], [between_runs_us])

    def extend(self, steps: Sequence[int], runs_us: Sequence[float], gaps_us: Sequence[float]) -> None:
        """A span's worth at a time, as this shares the interpreter with the training loop."""
        start = 0
        while start < len(steps):
            end = min(start + self._width, len(steps))
            runs, count = runs_us[start:end], end - start
            means = round(sum(runs) / count, 1), round(sum(gaps_us[start:end]) / count, 1)
            self._append(
                Span(steps[start], steps[end - 1], count, means[0], round(min(runs)), round(max(runs)), means[1])
            )
            self._thin()
            start = end

    def _thin(self) -> None:
        while len(self.spans) > MAX_SPANS:
            self._width *= 2
            spans, self.spans = self.spans, []
            for span in spans:
                self._append(span)

    def _append(self, span: Span) -> None:
        if self.spans and self.spans[-1].steps + span.steps <= self._width:
            self.spans[-1] = self.spans[-1].joined(span)
        else:
            self.spans.append(span)

    def near(self, step: Optional[int], count: int = 20) -> Optional[Span]:
        """The medians of the spans nearest to `step`, or of all of them for None."""
        spans = self.spans
        if step is not None:
            spans = sorted(spans, key=lambda span: abs(span.first_step + span.last_step - 2 * step))[:count]
        if not spans:
            return None
        return Span(
            min(span.first_step for span in spans),
            max(span.last_step for span in spans),
            sum(span.steps for span in spans),
            statistics.median(span.mean_us for span in spans),
            min(span.min_us for span in spans),
            max(span.max_us for span in spans),
            statistics.median(span.between_runs_us for span in spans),
        )

    def dumps(self) -> str:
        return json.dumps({"columns": Span._fields, "spans": self.spans}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: bytes) -> "StepTimes":
        rows = json.loads(text)["spans"]
        return cls(Span(int(row[0]), int(row[1]), max(int(row[2]), 1), *map(float, row[3:7])) for row in rows)
