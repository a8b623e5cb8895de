"""What a path holds once it is opened: steps, and whatever else was recorded beside them."""

from dataclasses import dataclass, field
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from steptrace.errors import InputError
from steptrace.formats.protos import Message
from steptrace.formats.step_times import StepTimes
from steptrace.formats.tracebacks import Tracebacks
from steptrace.schedule import Schedule, Steps
from steptrace.trace import Facts, Trace

DEFAULT_STEP_LIMIT = 200


class Context:
    """The graph behind some steps and the lines that made it, each loaded when first wanted."""

    def __init__(
        self, graph: Callable[[], Optional[Message]] = lambda: None, tracebacks: Callable[[], Tracebacks] = Tracebacks
    ) -> None:
        self._loaders: Dict[str, Callable[[], Any]] = {"graph": graph, "tracebacks": tracebacks}
        self._loaded: Dict[str, Any] = {}

    def _get(self, name: str) -> Any:
        if name not in self._loaded:
            self._loaded[name] = self._loaders[name]()
        return self._loaded[name]

    @property
    def graph(self) -> Optional[Message]:
        """A `MetaGraphDef`."""
        return self._get("graph")

    @property
    def tracebacks(self) -> Tracebacks:
        tracebacks: Tracebacks = self._get("tracebacks")
        return tracebacks


@dataclass
class Step:
    """One traced step. A folder's steps are read on demand and not kept, so that a long run fits in memory."""

    facts: Facts
    trace: Callable[[], Trace]
    metadata: Callable[[], Optional[Message]] = lambda: None  # A `RunMetadata`, where the source is not a timeline.
    context: Context = field(default_factory=Context)


@dataclass
class Recording:
    path: str
    steps: List[Step] = field(default_factory=list)
    context: Context = field(default_factory=Context)
    warnings: List[str] = field(default_factory=list)
    missed: List[Dict[str, Any]] = field(default_factory=list)
    failures: List[Dict[str, Any]] = field(default_factory=list)
    step_times: Dict[str, StepTimes] = field(default_factory=dict)  # By task; "" outside a cluster.
    typical_steps: Dict[str, Callable[[], Trace]] = field(default_factory=dict)  # By task, from the flight recorder.

    @property
    def tasks(self) -> List[str]:
        return sorted({step.facts.task for step in self.steps} | set(self.step_times))

    def choose(self, steps: Optional[Steps] = None, limit: Optional[int] = DEFAULT_STEP_LIMIT) -> List[Step]:
        """The steps that a schedule names, or else the latest `limit`."""
        if steps is None:
            if limit and len(self.steps) > limit:
                self.warn(f"Only the last {limit} of {len(self.steps):,} steps were read. Choose others with --steps.")
            return self.steps[-limit if limit else 0 :]
        schedule = Schedule(steps)
        chosen = [step for step in self.steps if schedule.next_after((step.facts.step or 0) - 1) == step.facts.step]
        if not chosen:
            held = ", ".join(str(step.facts.step) for step in self.steps[:20]) + (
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
            cause = f"Step {self.missed[0].get('step')} was missed: {self.missed[0].get('reason')}."
        else:
            cause = "It holds only a graph; try `steptrace profile`." if self.context.graph else ""
        return InputError(f"{self.path}: holds no traced step. {cause}".strip())

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
