"""One traced step as TensorFlow gave it, and how it becomes each file."""

from typing import Optional, Sequence, Tuple

from steptrace.formats import xplane
from steptrace.formats.files.storage import Content
from steptrace.formats.protobuf import proto_json
from steptrace.formats.run_metadata import cost_graph, step_stats
from steptrace.formats.timeline import writer as timeline_writer
from steptrace.model import protos, python_row
from steptrace.model.frames import Stack
from steptrace.model.protos import Message
from steptrace.model.trace import StepInfo, Trace
from steptrace.record import layout

PythonRow = Sequence[Tuple[float, float, Stack]]  # The stretches that led up to the step.


class Capture:
    """It is parsed only when somebody asks.

    Args:
        data: a `RunMetadata`, or with `is_xplane` the TensorFlow 2 profiler's own file.
    """

    def __init__(self, data: bytes, is_xplane: bool, python: PythonRow = ()) -> None:
        self.data, self.is_xplane, self._python = data, is_xplane, python
        self._metadata: Optional[Message] = None
        self._trace: Optional[Trace] = None

    @property
    def metadata(self) -> Message:
        """From the profiler's file it is made only for the tools that read no other."""
        if self._metadata is None and self.is_xplane:
            self._metadata = protos.RunMetadata(step_stats=step_stats.from_trace(self.trace()))
        elif self._metadata is None:
            self._metadata = protos.RunMetadata.FromString(self.data)
        return self._metadata

    @property
    def serialized(self) -> bytes:
        return bytes(self.metadata.SerializeToString()) if self.is_xplane else self.data

    def trace(self) -> Trace:
        if self._trace is None:
            made = xplane.as_one_step(self.data) if self.is_xplane else step_stats.to_trace(self.metadata.step_stats)
            python_row.add_python(made, self._python)
            self._trace = made
        return self._trace

    def can_become(self, kind: str) -> bool:
        return kind != "native_cost_graph" or bool(self.metadata.cost_graph.node)

    def render(self, kind: str, info: StepInfo, dataflow: bool, memory: bool) -> Content:
        if kind in (layout.XPLANE, "run_metadata"):
            return self.data if kind == layout.XPLANE else self.serialized
        if kind == "timeline":
            trace = self.trace()
            trace.info = info
            return timeline_writer.chunks([trace], dataflow, memory)
        if kind == "cost_graph":
            return proto_json.dumps(cost_graph.rebuild(self.metadata, self.trace()))
        return proto_json.dumps(self.metadata.step_stats if kind == "step_stats" else self.metadata.cost_graph)
