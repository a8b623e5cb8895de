"""`Trace`: one step's events, free of any file format.

Events are columns of numbers that point into tables of distinct rows, ops and memory uses, so a million of them
take tens of megabytes. A trace holds everything recorded, repeats included; `executions` counts each op once.

An event may name the thread that it ran on. Events of one row and thread nest by time, as calls do, which is how a
trace holds Python's call stacks and tf.data's stages.
"""

import itertools
import struct
from array import array
from dataclasses import dataclass, field, replace
from typing import (
    Callable,
    Dict,
    Generic,
    Iterable,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
    Union,
)

from steptrace.model.job import Rates

Shape = Optional[Tuple[int, ...]]  # None: unknown rank. A dimension of -1: unknown size.
Item = TypeVar("Item")


class Op(NamedTuple):
    name: str
    type: str
    inputs: Tuple[str, ...] = ()
    detail: str = ""  # A kernel's name, or the label of a transfer.


class Output(NamedTuple):
    slot: int
    dtype: int
    shape: Shape
    bytes: int


class Usage(NamedTuple):
    """What one execution produced and allocated."""

    outputs: Tuple[Output, ...] = ()
    requested_bytes: int = 0
    peak_bytes: int = 0
    residual_bytes: int = 0


class Buffer(NamedTuple):
    """One allocation, as TensorFlow 2's profiler describes it. An infinite time lies outside the step."""

    allocator: str
    op: str  # "" for what was there before the step.
    bytes: int
    shape: Shape
    is_scratch: bool
    start_us: float
    end_us: float


class Event(NamedTuple):
    row: str
    op: Op
    start_us: float
    duration_us: float
    usage: Usage


@dataclass
class TracedRun:
    """One of the runs of a step in which several train ops take turns."""

    train_op: str
    start_us: float
    end_us: float


@dataclass
class StepInfo:
    """What is known about a step beyond its events. None means not recorded."""

    step: Optional[int] = None
    task: str = ""
    source: str = ""
    job: str = ""  # "" in a folder of format 1.
    session: str = ""  # The same for the steps of one session, and different after a restart.
    timed: bool = True  # False for a cost graph, which has durations but no start times.
    simulated: bool = False
    first_run: bool = False
    trigger: str = ""
    run_us: Optional[float] = None  # The traced `Session.run`, as the host timed it.
    untraced_us: Optional[float] = None
    between_runs_us: Optional[float] = None
    graph_ops: Optional[int] = None
    cores: Optional[int] = None
    inter_op_threads: Optional[int] = None
    intra_op_threads: Optional[int] = None
    gpu_rates: Optional[Rates] = None  # Of the first GPU, where the profile describes it.
    window_us: Optional[List[float]] = None  # Its start and end, where its host's events lie partly outside it.
    lacks_kernels: bool = False  # It used a GPU that the profiler could not watch.
    runs: List[TracedRun] = field(default_factory=list)  # In order. Empty for the usual step of one run.


class Numbering(Generic[Item]):
    """Distinct values, numbered in order of arrival.

    A reader of a huge file starts it with `values` that build each item on demand, and those may repeat.
    """

    def __init__(self, values: Optional[List[Item]] = None) -> None:
        self.values: List[Item] = [] if values is None else values
        self._numbers: Dict[Item, int] = {}

    def __contains__(self, value: Item) -> bool:
        return value in self._numbers

    def number(self, value: Item) -> int:
        number = self._numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number

    def numbers(self, values: Iterable[Item]) -> List[int]:
        known = self._numbers
        if len(known) < len(self.values):  # A reader has put in values of its own.
            return list(map(self.number, values))
        numbers = [known.setdefault(value, len(known)) for value in values]
        if len(known) > len(self.values):
            self.values += itertools.islice(known, len(self.values), None)
        return numbers


def extend(column: "Union[array[int], array[float]]", values: Sequence[float]) -> None:
    """Three times as fast as the array's own ways."""
    try:
        column.frombytes(struct.pack(f"{len(values)}{column.typecode}", *values))
    except struct.error as error:
        raise ValueError(error) from None


class Allocations:
    """Allocation records: bytes taken (positive) or given back, and the event that owns them (-1 if unknown)."""

    def __init__(self) -> None:
        self.allocators: Numbering[str] = Numbering()
        self.allocator_ids = array("i")
        self.times = array("d")
        self.sizes = array("q")
        self.owners = array("i")

    def add(self, allocator: str, time_us: float, size: int, owner: int) -> None:
        self.allocator_ids.append(self.allocators.number(allocator))
        self.times.append(time_us)
        self.sizes.append(size)
        self.owners.append(owner)

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Tuple[str, float, int, int]]:
        return zip(map(self.allocators.values.__getitem__, self.allocator_ids), self.times, self.sizes, self.owners)


NO_USAGE = Usage()
NO_THREAD = ""


class Trace:
    """The events of one step. Times are microseconds."""

    def __init__(self, info: Optional[StepInfo] = None) -> None:
        self.info = info or StepInfo()
        self.warnings: List[str] = []
        self.rows: Numbering[str] = Numbering()
        self.ops: Numbering[Op] = Numbering()
        self.usages: Numbering[Usage] = Numbering()
        self.usages.number(NO_USAGE)
        self.threads: Numbering[str] = Numbering()
        self.threads.number(NO_THREAD)
        self.row_ids = array("i")
        self.thread_ids = array("i")
        self.op_ids = array("i")
        self.usage_ids = array("i")
        self.starts = array("d")
        self.durations = array("d")
        self._allocations = Allocations()
        self._buffers: List[Buffer] = []
        self.add_memory: Optional[Callable[["Trace"], None]] = None  # A reader leaves that until it is asked for.

    @property
    def allocations(self) -> Allocations:
        return self._with_memory()._allocations

    @property
    def buffers(self) -> List[Buffer]:
        return self._with_memory()._buffers

    def _with_memory(self) -> "Trace":
        add, self.add_memory = self.add_memory, None
        if add:
            add(self)
        return self

    def add(
        self, row: str, op: Op, start_us: float, duration_us: float, usage: Usage = NO_USAGE, thread: str = NO_THREAD
    ) -> int:
        """Appends an event and returns its index."""
        self.starts.append(start_us)
        self.durations.append(duration_us)
        self.row_ids.append(self.rows.number(row))
        self.thread_ids.append(self.threads.number(thread) if thread else 0)
        self.op_ids.append(self.ops.number(op))
        self.usage_ids.append(0 if usage is NO_USAGE else self.usages.number(usage))
        return len(self.starts) - 1

    def extend(
        self,
        row: str,
        ops: Iterable[Op],
        starts_us: List[float],
        durations_us: List[float],
        threads: Sequence[str] = (),
    ) -> None:
        """Appends many events of one row, several times faster than `add`."""
        if starts_us:
            extend(self.starts, starts_us)
            extend(self.durations, durations_us)
            extend(self.op_ids, self.ops.numbers(ops))
            self.row_ids.extend(array("i", [self.rows.number(row)]) * len(starts_us))
            self.usage_ids.extend(array("i", [0]) * len(starts_us))
            self.thread_ids.extend(self.threads.numbers(threads) if threads else array("i", [0]) * len(starts_us))

    def thread(self, index: int) -> str:
        """The thread that an event ran on, or "" where the source does not say."""
        return self.threads.values[self.thread_ids[index]]

    def parents(self) -> List[Optional[int]]:
        """For each event, the innermost one on its row and thread that was still going on when it began."""
        parents: List[Optional[int]] = [None] * len(self)
        open_events: Dict[Tuple[int, int], List[int]] = {}
        threaded = [index for index, thread in enumerate(self.thread_ids) if thread]
        # A tf.data stage that only passes an element on can match its callee to the microsecond. Its path is shorter.
        depths = [op.name.count("::") for op in self.ops.values]
        threaded.sort(key=lambda each: (self.starts[each], -self.durations[each], depths[self.op_ids[each]]))
        for index in threaded:
            stack = open_events.setdefault((self.row_ids[index], self.thread_ids[index]), [])
            while stack and self.starts[stack[-1]] + self.durations[stack[-1]] <= self.starts[index]:
                stack.pop()
            parents[index] = stack[-1] if stack else None
            stack.append(index)
        return parents

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Event:
        return Event(
            self.rows.values[self.row_ids[index]],
            self.ops.values[self.op_ids[index]],
            self.starts[index],
            self.durations[index],
            self.usages.values[self.usage_ids[index]],
        )

    def __iter__(self) -> Iterator[Event]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Trace of step {self.info.step}: {len(self):,} events>"

    def select(self, indices: Iterable[int], shifts_us: Optional[Dict[str, float]] = None) -> "Trace":
        """A copy with only these events, the rows named in `shifts_us` moved in time."""
        shifts_us = shifts_us or {}
        copy = Trace(replace(self.info))
        copy.warnings, copy._buffers = list(self.warnings), self.buffers
        moved: Dict[int, Tuple[int, float]] = {}
        for index in indices:
            row, op, start, duration, usage = self[index]
            shift = shifts_us.get(row, 0)
            moved[index] = copy.add(row, op, start + shift, duration, usage, self.thread(index)), shift
        if moved and len(self.allocations):
            first, last = min(copy.starts), max(map(sum, zip(copy.starts, copy.durations)))
            for allocator, time, size, owner in self.allocations:
                if owner in moved:
                    copy.allocations.add(allocator, time + moved[owner][1], size, moved[owner][0])
                elif owner < 0 and first <= time <= last:
                    copy.allocations.add(allocator, time, size, owner)
        return copy
