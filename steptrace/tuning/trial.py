"""One short run of a trainer, and what it showed."""

import abc
from dataclasses import dataclass, field
from typing import Optional, Tuple

from steptrace.model.recording import Recording
from steptrace.text_enum import TextEnum
from steptrace.tuning.settings import Settings


class Outcome(TextEnum):
    TIMED = "timed"
    CRASHED = "crashed"
    HUNG = "hung"
    OUT_OF_MEMORY = "out of memory"
    NOT_TIMED = "not timed"


@dataclass
class Runtime:
    """What the script's process found out about itself."""

    has_gpu: bool = False
    has_xla: bool = False
    has_onednn_switch: bool = False
    openmp: str = ""  # The library's name, if one is loaded.
    python_draws_random: bool = False  # In a `py_func`.


@dataclass
class Trial:
    settings: Settings
    outcome: Outcome
    seconds: float  # Of the whole process.
    step_us: Optional[float] = None
    steps: int = 0
    examples: Optional[int] = None  # In a step. It is worked out only when the script's own parameters vary.
    problem: str = ""
    confirms: bool = False

    @property
    def cost_us(self) -> float:
        """What trials are compared by."""
        return self.step_us / (self.examples or 1) if self.step_us else float("inf")


@dataclass
class TrialProfile:
    recording: Recording
    runtime: Runtime = field(default_factory=Runtime)


class Trainer(abc.ABC):
    """Runs trials, each in a fresh process that gets at most `limit_secs`."""

    @abc.abstractmethod
    def time(self, settings: Settings, limit_secs: float) -> Trial:
        """With no tracing."""

    @abc.abstractmethod
    def profile(self, settings: Settings, limit_secs: float) -> Tuple[Trial, Optional[TrialProfile]]:
        """With a few traced steps."""
