"""What an adapter tells a `Tracer` about the loop that it has joined."""

import abc
from typing import List, NamedTuple, Optional

from steptrace import system
from steptrace.model.activity import Activity
from steptrace.model.loop import Loop
from steptrace.model.mishaps import Failure
from steptrace.model.trace import StepInfo
from steptrace.probe.folder import GraphSource
from steptrace.probe.loop_log import LoopLog
from steptrace.probe.stacks import StackTable
from steptrace.record import layout


class StepUnreadableError(Exception):
    """The loop itself is in trouble, and its own next run will say so."""


class Interruption(NamedTuple):
    """An error that ended a step."""

    name: str
    input_ran_out: bool = False
    failure: Optional[Failure] = None  # For an op's error. The tracer gives it its step.


class JoinedLoop(abc.ABC):
    task: str
    stage: str
    model: str  # The same wherever the same variables are run. "": like no other.
    graph: GraphSource
    shares_counter: bool  # Whether other workers may move the step counter.
    gpus: Optional[List[str]]  # Which of CUDA's it runs on. None: all.

    @abc.abstractmethod
    def read_step(self) -> Optional[int]:
        """The global step, or None where steps are only counted. May raise `StepUnreadableError`."""

    def activity(self) -> Activity:
        """It is asked just before the first step."""
        return layout.activity_of(self.stage)

    @abc.abstractmethod
    def describe(self) -> StepInfo:
        """What is true of every step, such as the task and its threads."""

    @abc.abstractmethod
    def most_ops(self) -> float:
        """That one step can run, as far as its graph tells."""

    @abc.abstractmethod
    def set_probes(self, log: Optional[LoopLog]) -> None:
        """Starts the closer timing that only a window can afford, or for None stops it."""

    @abc.abstractmethod
    def annotate(self, loop: Loop, stacks: StackTable) -> None:
        """Adds what only this kind of loop knows, such as its hooks and queues. It may be called on any thread."""


def step_info(task: str, inter_op_threads: int, intra_op_threads: int) -> StepInfo:
    """From TensorFlow's settings, where 0 stands for all the cores."""
    cores = len(system.usable_cores())
    inter = max(inter_op_threads, 1) if inter_op_threads else cores
    return StepInfo(task=task, cores=cores, inter_op_threads=inter, intra_op_threads=intra_op_threads or cores)
