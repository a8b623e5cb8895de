"""How a trace is taken. A back end knows nothing of schedules, hooks or folders."""

import abc
from typing import Generic, TypeVar

from steptrace.capture.budget import Prices
from steptrace.probe.folder import RawTrace

TRACE_LEVELS = {"SOFTWARE_TRACE": 1, "HARDWARE_TRACE": 2, "FULL_TRACE": 3}


class Recorder(abc.ABC):
    """The trace of one step, while it is being taken."""

    @abc.abstractmethod
    def stop(self) -> None:
        """The step is over, or has failed. Frees whatever only one trace at a time can have."""

    def pause(self) -> bool:
        """Like `stop`. If it returns True it has stayed on for the next step, and `stop` or `capture` must follow."""
        self.stop()
        return False

    @abc.abstractmethod
    def capture(self) -> RawTrace:
        """What was recorded. It is called once the step is over, and only if somebody wants it."""


AnyRecorder = TypeVar("AnyRecorder", bound=Recorder)


class Backend(abc.ABC, Generic[AnyRecorder]):
    prices: Prices

    @abc.abstractmethod
    def start(self, trace_level: int, with_graphs: bool) -> AnyRecorder:
        """Called just before a step that is to be traced."""

    def look_after(self) -> None:
        """Called every second, on the probe's thread."""
