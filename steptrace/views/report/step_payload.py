"""The report's data about one traced step."""

from dataclasses import dataclass, field
from typing import List, Optional

from steptrace.analysis.digest.layers import Layer
from steptrace.analysis.roofline.lines import Line
from steptrace.model.activity import Activity
from steptrace.model.names import OpKind
from steptrace.views.page import Subject
from steptrace.views.web.content import Block, Float32, Float64, Int32, Uint8


@dataclass
class OpWork:
    float_ops: Float64
    is_at_least: Uint8  # Some of its executions have no count.
    allocated: Float64
    shapes: List[List[str]]  # The next two are numbers into this.
    input_shapes: Int32
    output_shapes: Int32


@dataclass
class OpLines:
    stack: Int32  # Into the page's sources.
    places: List[str]
    place: Int32


@dataclass
class Fusion:
    op: int
    types: List[str]  # Of the graph's ops that ran as this one.


@dataclass
class Fact:
    name: str
    value: str


@dataclass
class Other:
    """Something with a name that is no op of the step: a transfer, a Python call, or a holder of memory."""

    number: int
    what: str
    facts: List[Fact]


@dataclass
class Launches:
    """Of one kernel."""

    name: str
    short_name: str
    ops: List[int]  # The costliest first.
    us: List[float]


@dataclass
class OpColumns:
    """Each array has an entry for each name. Those that never ran, such as tensors', have a count of 0."""

    names: List[str]
    order: Int32  # Of those that ran, the costliest first.
    count: Int32
    micros: Float64
    launch_us: Optional[Float32]
    types: List[str]
    type: Int32
    devices: List[str]
    device: Int32
    kinds: List[OpKind]
    kind: Uint8
    phases: List[str]
    phase: Uint8
    producer: Int32  # The op behind a tensor's name.
    inputs: Int32  # Those of all the ops, end to end.
    first_input: Int32
    input_count: Int32
    are_inputs_as_written: bool  # They are the graph's, since the trace has none.
    fusions: List[Fusion]
    others: List[Other]
    kernels: List[Launches]
    work: Optional[OpWork]
    lines: Optional[OpLines]
    shared_us: Optional[Float64] = None  # Where ops ran at once, they share that time.
    layer: Optional[Int32] = None  # Its place in a walk of the tree, or -1.


@dataclass
class TimelineRow:
    label: str
    start: Float64
    duration: Float32
    op: Int32
    is_critical: Uint8
    is_main: Uint8  # Each execution has one main event, however many kernels it launched.


@dataclass
class TimelineData:
    span_us: float
    has_critical_path: bool
    rows: List[TimelineRow]


@dataclass
class Holder:
    name: str  # "" for all the others.
    bytes: List[float]


@dataclass
class Holders:
    us: List[float]
    holders: List[Holder]


@dataclass
class DeviceHolders:
    name: str
    peak_bytes: int
    by_layer: Holders
    by_op: Holders
    by_kind: Holders
    tensors: List[Block]


@dataclass
class MemoryData:
    notes: List[Block]
    devices: List[DeviceHolders]


@dataclass
class Roof:
    label: str
    flops_per_us: float
    bytes_per_us: float


@dataclass
class Dot:
    subject: Subject
    name: str
    us: float
    float_ops: float
    moved_bytes: float


@dataclass
class Roofline:
    dots: List[Dot]
    roofs: List[Roof]
    notes: List[Block]


@dataclass
class Share:
    kind: Activity
    us: float


@dataclass
class View:
    """A traced step, or one of each task on one clock."""

    key: str
    label: str
    headline: str
    ops: OpColumns
    timeline: Optional[TimelineData]
    step: Optional[int] = None
    task: str = ""
    at_us: Optional[float] = None  # On the page's clock.
    wall_us: Optional[float] = None
    is_warm_up: bool = False
    verdict: Optional[Activity] = None
    split: List[Share] = field(default_factory=list)
    notes: List[Block] = field(default_factory=list)
    types: List[Block] = field(default_factory=list)
    devices: List[Block] = field(default_factory=list)
    kernels: List[Block] = field(default_factory=list)
    layers: Optional[Layer] = None
    lines: List[Line] = field(default_factory=list)
    roofline: Optional[Roofline] = None
    memory: Optional[MemoryData] = None
