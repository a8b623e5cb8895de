"""The report's data. Its clock is in microseconds from the start of the first task's job."""

from dataclasses import dataclass, field
from typing import List, Optional

from steptrace.analysis.loop.input_report import InputReport
from steptrace.analysis.loop.parts import Basis
from steptrace.model.activity import Activity
from steptrace.text_enum import TextEnum
from steptrace.views.report.step_payload import View
from steptrace.views.web.content import Block, Float64
from steptrace.views.wording.words import Topic


@dataclass
class TaskTime:
    task: str
    start_us: float
    end_us: float


@dataclass
class FindingCard:
    title: str
    saving: str
    evidence: str
    fix: str
    kind: Optional[Activity]
    source: Optional[str]
    stack: int
    op: Optional[str]
    topic: Topic
    stretches: List[TaskTime]  # When it happened. For a change there are two, and in the first it did not.


@dataclass
class FailureCard:
    text: str
    shapes: List[str]  # Of the op's inputs.
    source: Optional[str]
    stack: int


@dataclass
class StepPart:
    kind: Activity
    label: str
    name: str
    source: Optional[str]
    basis: Basis
    us: float
    how_often: Optional[str]


@dataclass
class Steps:
    """The account of some neighbouring steps."""

    start_us: float
    end_us: float
    first_step: int
    last_step: int
    iterations: float
    parts: List[StepPart]
    pieces: List["Steps"] = field(default_factory=list)  # Of a loop, its phases; and of a phase, shorter stretches.


@dataclass
class LoopData:
    title: str
    unit: str  # What its figures are for, such as "A step".
    steps: Steps
    notes: List[Block]
    input: Optional[InputReport]


@dataclass
class PartOverTime:
    kind: Activity
    label: str
    name: str
    source: Optional[str]
    basis: Optional[Basis]  # This and the next are None for several small parts together.
    count: Optional[int]
    first_slice: int
    us: Float64  # In each slice from there on.


@dataclass
class Segment:
    label: str
    kind: Activity
    start_us: float
    end_us: float
    lane: int = 0


@dataclass
class Band:
    """One task's job."""

    task: str
    edges_us: Float64  # Of its slices.
    parts: List[PartOverTime]
    segments: List[Segment]
    loops: List[LoopData]


class Unit(TextEnum):
    DURATION = "duration"
    BYTES = "bytes"
    CORES = "cores"
    SHARE = "share"


@dataclass
class Series:
    """A value over each of some stretches."""

    task: str
    owner: str  # Those of one owner have one colour.
    name: str
    is_dashed: bool
    starts_us: Float64
    ends_us: Float64
    values: Float64


@dataclass
class Chart:
    topic: Topic
    title: str
    unit: Unit
    series: List[Series]


@dataclass
class JobData:
    end_us: float
    task: str  # That the headline is about.
    bands: List[Band]
    charts: List[Chart]


@dataclass
class TimesByStep:
    task: str
    steps: Float64
    us: Float64


@dataclass
class SourceFrame:
    place: str
    function: str
    text: str


@dataclass
class SourceTable:
    stacks: List[List[int]]  # The outermost frame first.
    frames: List[SourceFrame]


@dataclass
class Proof:
    """What `tune` or `verify` found."""

    title: str
    before_us: Optional[float]  # Of the job.
    after_us: Optional[float]
    said: List[Block]
    diff: List[str]


@dataclass
class Report:
    title: str
    headline: str
    sources: SourceTable
    proof: Optional[Proof] = None
    failures: List[FailureCard] = field(default_factory=list)
    notes: List[Block] = field(default_factory=list)
    findings: List[FindingCard] = field(default_factory=list)
    without_findings: str = ""
    job: Optional[JobData] = None
    loop: Optional[LoopData] = None  # The main one.
    times: List[TimesByStep] = field(default_factory=list)  # Only where there is no job.
    cluster: List[Block] = field(default_factory=list)
    overall: List[Block] = field(default_factory=list)
    views: List[View] = field(default_factory=list)
    focus: Optional[int] = None
