"""What a path holds once it is opened: steps, and whatever else was recorded beside them."""

import functools
from dataclasses import dataclass, field
from typing import Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from steptrace.errors import InputError
from steptrace.model.frames import Stack
from steptrace.model.graph import Graph
from steptrace.model.job import Job
from steptrace.model.loop import Loop
from steptrace.model.mishaps import Failure, MissedStep, describe_missed
from steptrace.model.protos import Message
from steptrace.model.trace import StepInfo, Trace
from steptrace.model.tracebacks import Tracebacks


class Context:
    """The graph behind some steps and the lines that made it, each loaded when first wanted."""

    def __init__(
        self, graph: Callable[[], Optional[Message]] = lambda: None, tracebacks: Callable[[], Tracebacks] = Tracebacks
    ) -> None:
        self._graph, self._tracebacks = functools.lru_cache(1)(graph), functools.lru_cache(1)(tracebacks)
        self._indexed: Optional[Graph] = None

    @property
    def graph(self) -> Optional[Message]:
        """A `MetaGraphDef`."""
        return self._graph()

    @property
    def indexed_graph(self) -> Optional[Graph]:
        """It is shared, so it must not be changed."""
        if self._indexed is None and self.graph is not None:
            self._indexed = Graph(self.graph)
        return self._indexed

    @property
    def tracebacks(self) -> Tracebacks:
        return self._tracebacks()

    def place(self, op_name: str) -> Optional[str]:
        """The user's line behind an op of a trace."""
        return self.tracebacks.place(self._as_written(op_name))

    def user_stack(self, op_name: str) -> Stack:
        return self.tracebacks.user_stack(self._as_written(op_name))

    def _as_written(self, op_name: str) -> str:
        """It may have to load the graph."""
        graph = self.indexed_graph if self.tracebacks and not self.tracebacks.user_stack(op_name) else None
        if graph is None:
            return op_name
        callers = graph.callers_of(op_name)
        return callers[0] if len(set(map(self.tracebacks.place, callers))) == 1 else graph.as_written(op_name)


@dataclass
class Step:
    """One traced step. A folder's steps are read on demand and not kept, so that a long run fits in memory."""

    info: StepInfo
    trace: Callable[[], Trace]
    metadata: Callable[[], Optional[Message]] = lambda: None  # A `RunMetadata`, where the source is not a timeline.
    context: Context = field(default_factory=Context)

    @classmethod
    def of_trace(cls, trace: Trace, metadata: Callable[[], Optional[Message]] = lambda: None) -> "Step":
        return cls(trace.info, lambda: trace, metadata)


class JobChoice(NamedTuple):
    """Which of its folder's jobs a recording has."""

    number: int
    of: int
    is_whole: bool  # False: only one of its loops or stages was asked for.
    before: Optional[Job]  # The job before it, if it resumed that one or is a task of a cluster.
    resumes: bool


@dataclass
class Family:
    """A job, and its children that trained."""

    parent: "Recording"
    groups: List[List["Recording"]]  # Of those that trained at one line. Each list has the longest first.
    shown: List["Recording"] = field(default_factory=list)  # Whose steps and loops stand in for the parent's.


@dataclass
class Recording:
    path: str
    steps: List[Step] = field(default_factory=list)
    context: Context = field(default_factory=Context)
    warnings: List[str] = field(default_factory=list)
    missed: List[MissedStep] = field(default_factory=list)
    failures: List[Failure] = field(default_factory=list)
    latest_failure: Optional[Failure] = None  # Unless another job has used the folder since.
    traces: List[Step] = field(default_factory=list)  # All of the jobs', of which `steps` has one loop's.
    has_other_steps: bool = False
    family: Optional[Family] = None
    # The rest are by task, which is "" outside a cluster.
    jobs: Dict[str, Job] = field(default_factory=dict)
    choices: Dict[str, JobChoice] = field(default_factory=dict)
    loops: Dict[str, Loop] = field(default_factory=dict)  # The one that was asked for, or the longest that trains.
    typical_steps: Dict[str, Callable[[], Trace]] = field(default_factory=dict)  # From the flight recorder.

    @property
    def tasks(self) -> List[str]:
        return sorted({step.info.task for step in self.steps} | set(self.loops))

    def loop_of(self, info: StepInfo) -> Optional[Loop]:
        """The one in which a step was traced."""
        job = self.jobs.get(info.task)
        loops = [loop for loop in job.loops if loop.session == info.session] if job else []
        return next((loop for loop in loops if (info.step or 0) <= loop.last_step), loops[-1] if loops else None)

    def read(self, steps: Iterable[Step]) -> Iterator[Tuple[Step, Trace]]:
        """Each step's trace. One that cannot be read is a warning, unless none can."""
        errors, found = [], False
        for step in steps:
            try:
                trace = step.trace()
            except InputError as error:
                errors.append(error)
                self.warn(f"Skipped {error}")
                continue
            found = True
            yield step, trace
        if not found:
            raise errors[0] if errors else self.nothing_traced()

    def nothing_traced(self) -> InputError:
        if self.missed:
            cause = describe_missed(self.missed)
        else:
            cause = "It holds only a graph; try `steptrace profile`." if self.context.graph else ""
        return InputError(f"{self.path}: holds no traced step. {cause}".strip())

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
