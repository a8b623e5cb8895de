"""What a path holds once it is opened: steps, and whatever else was recorded beside them."""

import functools
from dataclasses import dataclass, field
from typing import Callable, Dict, Iterable, Iterator, List, Optional, Tuple, TypeVar

from steptrace.capture.schedule import Schedule, Steps
from steptrace.errors import InputError
from steptrace.model.loop_times import LoopTimes
from steptrace.model.protos import Message
from steptrace.model.step_times import StepTimes
from steptrace.model.trace import StepInfo, Trace
from steptrace.model.tracebacks import Tracebacks

DEFAULT_STEP_LIMIT = 200
Item = TypeVar("Item")


class Context:
    """The graph behind some steps and the lines that made it, each loaded when first wanted."""

    def __init__(
        self, graph: Callable[[], Optional[Message]] = lambda: None, tracebacks: Callable[[], Tracebacks] = Tracebacks
    ) -> None:
        self._graph, self._tracebacks = functools.lru_cache(1)(graph), functools.lru_cache(1)(tracebacks)

    @property
    def graph(self) -> Optional[Message]:
        """A `MetaGraphDef`."""
        return self._graph()

    @property
    def tracebacks(self) -> Tracebacks:
        return self._tracebacks()


@dataclass
class MissedStep:
    step: int
    reason: str
    task: str = ""


@dataclass
class Failure:
    """A step that died of an op's error. TensorFlow returns no trace of it, so this is all that can be known."""

    step: int
    error: str
    message: str
    op: Optional[str] = None
    op_type: Optional[str] = None
    device: Optional[str] = None
    input_shapes: Optional[List[Optional[List[Optional[int]]]]] = None
    time: str = ""
    task: str = ""
    # The rest is for a step that ran out of memory.
    batch_size: Optional[int] = None  # Of what it was fed.
    limit_bytes: Optional[int] = None  # Of the GPU, or of the process's resident size.
    resident_bytes: Optional[int] = None  # Once the step had freed its tensors.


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


@dataclass
class Recording:
    path: str
    steps: List[Step] = field(default_factory=list)
    context: Context = field(default_factory=Context)
    warnings: List[str] = field(default_factory=list)
    missed: List[MissedStep] = field(default_factory=list)
    failures: List[Failure] = field(default_factory=list)
    step_times: Dict[str, StepTimes] = field(default_factory=dict)  # By task; "" outside a cluster.
    loops: Dict[str, LoopTimes] = field(default_factory=dict)  # By task.
    typical_steps: Dict[str, Callable[[], Trace]] = field(default_factory=dict)  # By task, from the flight recorder.
    latest_failure: Optional[Failure] = None  # Unless another job has used the folder since.

    @property
    def tasks(self) -> List[str]:
        return sorted({step.info.task for step in self.steps} | set(self.step_times))

    def choose(self, steps: Optional[Steps] = None, limit: Optional[int] = DEFAULT_STEP_LIMIT) -> List[Step]:
        """The steps that a schedule names, or else the latest `limit`."""
        if steps is None:
            if limit and len(self.steps) > limit:
                self.warn(f"Only the last {limit} of {len(self.steps):,} steps were read. Choose others with --steps.")
            return self.steps[-limit if limit else 0 :]
        schedule = Schedule(steps)
        chosen = [step for step in self.steps if schedule.next_after((step.info.step or 0) - 1) == step.info.step]
        if not chosen:
            held = ", ".join(str(step.info.step) for step in self.steps[:20]) + (
                ", ..." if len(self.steps) > 20 else ""
            )
            raise InputError(f"{self.path}: has no step {steps}. It holds: {held or 'none'}.")
        return chosen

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


def without_warm_ups(items: List[Item], is_warm_up: Callable[[Item], bool]) -> List[Item]:
    """Warm-up steps are used only when there are no others."""
    return [item for item in items if not is_warm_up(item)] or items


def describe_missed(missed: List[MissedStep]) -> str:
    """Those that share the first one's reason are named."""
    alike = [str(each.step) for each in missed if each.reason == missed[0].reason][:12]
    subject = f"Step {alike[0]} was" if len(alike) == 1 else f"Steps {', '.join(alike)} were"
    more = f" `summary --json` lists {len(missed) - len(alike)} more." if len(missed) > len(alike) else ""
    return f"{subject} missed: {missed[0].reason}.{more}"
