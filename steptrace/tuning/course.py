"""What one seeded trial is to do, and the course that its training took."""

import bisect
from dataclasses import dataclass, field
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from steptrace.formats.files.json_text import Json, JsonObject
from steptrace.tuning.same_examples import Digests

END = -1  # Stands for a step, in what was noted as the job ended.
Sketch = List[
    float
]  # A few sums of a tensor's elements, with random signs. Sketches are as far apart as their tensors.


class Plan(NamedTuple):
    watches: bool = False  # It notes what is learnt, which takes time. Otherwise it is only timed.
    nudges: bool = False  # It changes the first steps' weights as rounding might, to show what can come of that.
    last_step: Optional[int] = None
    secs: Optional[float] = None  # It ends at the first step after its process is this old.
    least_steps: int = 2  # However long the start took, it does not end for `secs` before these two.
    least_secs: float = 3  # Of training.
    only_trains: bool = False  # It ends with its first loop, as the code after that may publish results.
    own_seeds: bool = False  # If the script seeds TensorFlow, its ops get their usual seeds.
    out_of_reach: Sequence[str] = ()  # Real files of the other version, which a trial in a copy must not import.


class Weight(NamedTuple):
    name: str
    size: int
    is_trainable: bool
    sketches: Dict[int, Sketch]  # By step.


@dataclass
class Course:
    """Steps are counted over all of a job's training loops."""

    secs: float  # From the start of the process.
    is_whole: bool  # The script ran to its own end.
    ticks: List[Tuple[int, float]]  # Steps in order, each with the process's age after it.
    weights: List[Weight] = field(default_factory=list)
    losses: Dict[int, List[float]] = field(default_factory=dict)  # The single floats that each step returned.
    feeds: Dict[int, str] = field(default_factory=dict)
    batches: Digests = field(default_factory=list)
    frozen_draws: int = 0  # Random stages before a cache.
    is_seeded: bool = False  # By the script itself, for TensorFlow.
    loaded_secs: float = 0  # When TensorFlow had been imported.
    peak_bytes: int = 0

    @classmethod
    def from_json(cls, fields: JsonObject) -> "Course":
        def by_step(values: JsonObject) -> Dict[int, Json]:
            return {int(step): value for step, value in values.items()}

        weights = [
            Weight(name, size, trained, by_step(sketches)) for name, size, trained, sketches in fields["weights"]
        ]
        ticks = list(map(tuple, fields["ticks"]))
        return cls(
            **{
                **fields,
                "ticks": ticks,
                "weights": weights,
                **{name: by_step(fields[name]) for name in ("losses", "feeds")},
            }
        )

    @property
    def steps(self) -> int:
        return self.ticks[-1][0] if self.ticks else 0

    def until(self, step: Optional[int]) -> "Course":
        """Its times, as if it had been ended at that step."""
        ticks = self.ticks[: max(bisect.bisect_left(self.ticks, (step, 0)), 1) + 1] if step else []
        return Course(ticks[-1][1], False, ticks, loaded_secs=self.loaded_secs) if ticks else self

    def step_at(self, secs: float) -> int:
        return max((step for step, age in self.ticks if age <= secs), default=0)

    def step_secs(self) -> Optional[float]:
        """The mean over its later half."""
        (first, began), (last, ended) = (
            (self.ticks[(len(self.ticks) - 1) // 2], self.ticks[-1]) if self.ticks else [(0, 0)] * 2
        )
        return (ended - began) / (last - first) if last > first else None
