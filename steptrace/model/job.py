"""One process from start to exit, as it was recorded. Times are microseconds from the job's start."""

from dataclasses import dataclass, field
from typing import Dict, List, NamedTuple, Optional, Tuple

from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Stacks
from steptrace.model.loop import Loop, Purpose
from steptrace.text_enum import TextEnum

MAIN_THREAD = 0
RESOLUTION_US = 5000  # A sample may wait this long for the interpreter, so no shorter stretch can be told apart.
# How the types of the ops begin that can wait for ever.
BLOCKING_TYPES = (
    "QueueDequeue", "QueueEnqueue", "Unstage", "MapUnstage", "OrderedMapUnstage", "BarrierTakeMany", "Collective",
    "Horovod", "Nccl", "AccumulatorTakeGradient", "IteratorGetNext", "MultiDeviceIteratorGetNext", "PyFunc",
    "EagerPyFunc", "MutexLock",
)  # fmt: skip


class JobState(TextEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"  # By Ctrl-C, or by --stop_after.
    FAILED = "failed"
    KILLED = "killed"


class Span(NamedTuple):
    """Something that happens rarely. Several that are alike merge into one when there have been many.

    `IMPORTS` came before steptrace was loaded, `STUCK` is a stop from outside, as by Ctrl-Z, and `PYTHON` is its exit.
    Training, evaluation and prediction are loops too many and too short to be recorded one by one.
    """

    activity: Activity
    name: str
    stack: int
    start_us: float
    end_us: float
    times: int
    us: float  # Between its start and its end, how long it really took.
    detail: Detail = Detail.NONE

    @property
    def kind(self) -> Tuple[Activity, Detail]:
        return self.activity, self.detail


class Runs(NamedTuple):
    """Runs of one kind that belong to no step. Neighbours share a row if the time before each was alike."""

    name: str
    stack: int
    purpose: Purpose
    leads_to_steps: bool  # Or trains.
    runs_model: bool
    gives_scalars: bool
    follows_at_once: bool  # Each began within `RESOLUTION_US` of the run before it.
    start_us: float
    end_us: float
    times: int
    us: float
    before_us: float  # Between each and the run before it, in all.
    examples: int = 0  # In one of them. 0: unknown.


class Sample(NamedTuple):
    """A thread was found at one stack, each time that it was looked at since `start_us`."""

    start_us: float
    end_us: float
    thread: int  # Below 0 for one of a child process.
    stack: int
    kernel: str = ""  # Its state in Linux, such as "R" or "D", or the function in which it slept. "": it was not asked.
    has_run: bool = True  # Since the look before.


class Gauge(NamedTuple):
    """The process's own counters."""

    time_us: float
    cpu_us: float
    resident_bytes: int  # 0 where the system does not say.
    peak_bytes: int  # So far.
    loop: int = -1  # If it was read between two steps of a loop: its number, and how many steps it had run.
    steps: int = 0


class GpuGauge(NamedTuple):
    """The driver's counters for one of the job's GPUs."""

    time_us: float
    gpu: int
    busy_percent: int  # Of the driver's last period, which is a second or less.
    used_bytes: int  # TensorFlow reserves nearly all at once, unless it is told to grow.
    total_bytes: int


class Load(NamedTuple):
    """What the process and its machine did over a stretch. None stands for a counter that the system lacks."""

    start_us: float
    end_us: float
    cpu_us: float
    others_us: Optional[float] = None  # Other jobs' CPU time, on the cores that this one may use.
    queued_us: Optional[float] = None  # Its threads' wait for a core. It is counted only while others use them.
    throttled_us: Optional[float] = None  # In periods in which its container's quota ran out.
    disk_wait_us: Optional[float] = None  # Its cores stood idle, with a read under way.
    read_bytes: Optional[float] = None  # From a disk, and not from the cache.
    swapped_in: Optional[float] = None  # Page faults that read the disk, while some of it was in swap.
    locked_us: float = 0  # The sampler had to take the interpreter's lock from a thread that was running Python.
    thread: int = MAIN_THREAD  # The busiest of the program's Python threads beside the main one, and its CPU time.
    thread_us: float = 0
    kernel_us: float = 0  # The part of its CPU time that was the kernel's.
    page_faults: float = 0  # That read no disk, as when memory is touched for the first time.


class Wait(TextEnum):
    """What a job that stands still is waiting for."""

    UNSTARTED_QUEUE = "unstarted queue"  # No thread runs its queue runner.
    QUEUE = "queue"
    INPUT = "input"
    WORKER = "worker"
    PYTHON = "python"
    OTHER = "other"


@dataclass
class Blocker:
    """An op that can wait for ever."""

    type: str
    name: str
    place: Optional[str] = None
    queue: str = ""
    runner_threads: Optional[int] = None  # That are alive, if its queue has a runner.


@dataclass
class BlockedRun:
    """A session's run that has not ended."""

    blockers: List[Blocker] = field(default_factory=list)
    is_remote: bool = False


class Hang(NamedTuple):
    start_us: float
    end_us: float
    stack: int
    is_over: bool = False
    run: Optional[BlockedRun] = None
    judged: Optional[Tuple[Wait, str]] = None  # Format 2 kept this, and not the run.


@dataclass
class Rates:
    """The most that a processor can do."""

    flops_per_us: Dict[str, float]  # By dtype, on all of its cores.
    memory_bytes_per_us: float  # Read and written.
    cache_bytes_per_us: float
    cores: int  # That do arithmetic of their own.


@dataclass
class Machine:
    """The defaults stand in where nothing was measured. They are those of a two-core cloud machine."""

    cores: int = 0
    call_us: float = 0.0714  # Of a Python function that does nothing.
    copy_bytes_per_us: float = 1000  # Into memory that is touched for the first time.
    cache_bytes: int = 32 << 20
    quota_cores: Optional[float] = None  # Its container's.
    limit_bytes: Optional[int] = None  # The resident size at which memory would have run out, as the job began.
    rates: Optional[Rates] = None


@dataclass
class Job:
    name: str = ""  # Its traces carry this. Names sort by time.
    started: float = 0  # In seconds since 1970.
    wall_us: float = 0  # To its end, or to when it was last seen.
    state: Optional[JobState] = None  # None: it is from a folder of format 1, which recorded only a loop.
    output: int = 0  # This and the next say which of its run folders this copy of the record is from.
    task: str = ""
    machine: Machine = field(default_factory=Machine)
    loops: List[Loop] = field(default_factory=list)
    spans: List[Span] = field(default_factory=list)
    runs: List[Runs] = field(default_factory=list)
    samples: List[Sample] = field(default_factory=list)
    gauges: List[Gauge] = field(default_factory=list)
    gpus: List[GpuGauge] = field(default_factory=list)
    loads: List[Load] = field(default_factory=list)
    hangs: List[Hang] = field(default_factory=list)
    stacks: Stacks = field(default_factory=Stacks)

    def own_loops(self) -> List[Loop]:
        """A process may give different loops different folders."""
        return [loop for loop in self.loops if self.output in loop.outputs and loop.task == self.task]

    def leading_up_to(self, loop: Loop) -> List[Loop]:
        """The loops that it carries on from, the earliest first, and then itself."""
        chain = [loop]
        for earlier in reversed([each for each in self.own_loops() if each.number < loop.number]):
            if (earlier.stage, earlier.model) == (loop.stage, loop.model):
                if earlier.last_step >= chain[-1].first_step:
                    break
                chain.append(earlier)
        return chain[::-1]

    def chain_of(self, loop: Loop) -> List[Loop]:
        """With those that carry on from it as well."""
        chain = self.leading_up_to(loop)
        for later in self.own_loops():
            if later.number > loop.number and (later.stage, later.model) == (loop.stage, loop.model):
                if later.first_step <= chain[-1].last_step:
                    break
                chain.append(later)
        return chain
