"""What an adapter tells a `Tracer` about the loop that it has joined."""

import abc
from typing import NamedTuple, Optional

from steptrace.model.recording import Failure
from steptrace.model.trace import StepInfo
from steptrace.store.capture import GraphSource


class StepUnreadableError(Exception):
    """The loop itself is in trouble, and its own next run will say so."""


class Interruption(NamedTuple):
    """An error that ended a step."""

    name: str
    input_ran_out: bool = False
    failure: Optional[Failure] = None  # For an op's error. The tracer gives it its step.


class Loop(abc.ABC):
    graph: GraphSource
    shares_counter: bool  # Whether other workers may move the step counter.

    @abc.abstractmethod
    def read_step(self) -> Optional[int]:
        """The global step, or None where steps are only counted. May raise `StepUnreadableError`."""

    @abc.abstractmethod
    def describe(self) -> StepInfo:
        """What is true of every step, such as the task and its threads."""
