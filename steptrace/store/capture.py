"""One traced step in memory, and how it becomes each file."""

import abc
from dataclasses import dataclass
from typing import Dict, Optional

from steptrace.formats import cost_graph, proto_json, step_stats
from steptrace.formats.content import Content
from steptrace.formats.timeline import writer as timeline_writer
from steptrace.model import protos
from steptrace.model.protos import Message
from steptrace.model.trace import StepInfo, Trace
from steptrace.model.tracebacks import Tracebacks
from steptrace.store.manifest import StepEntry


class GraphSource(abc.ABC):
    """The graph behind a loop's steps, which may still grow."""

    @property
    @abc.abstractmethod
    def op_count(self) -> int:
        """It only ever rises."""

    @abc.abstractmethod
    def export(self) -> bytes:
        """A serialized `MetaGraphDef`."""

    @abc.abstractmethod
    def tracebacks(self) -> Tracebacks:
        """The lines that made each op."""

    @abc.abstractmethod
    def add_to_tensorboard(self, folder: str, step: int, run_metadata: bytes) -> None:
        """Puts a step into the graph view."""


@dataclass
class SavedStep:
    """What one folder holds of a capture. Its timeline has all that any of the folder's hooks asked for."""

    entry: StepEntry
    dataflow: bool = False
    memory: bool = False
    in_tensorboard: bool = False


class Capture:
    """It keeps the message itself, as even serializing it would cost the training thread milliseconds."""

    def __init__(self, metadata: Message, bytes_held: int, trace_level: str) -> None:
        self.metadata, self.bytes_held, self.trace_level = metadata, bytes_held, trace_level
        self.saved: Dict[str, SavedStep] = {}  # By folder.
        self._serialized: Optional[bytes] = None
        self._times: Dict[bool, Trace] = {}

    @property
    def serialized(self) -> bytes:
        if self._serialized is None:
            self._serialized = bytes(self.metadata.SerializeToString())
        return self._serialized

    def whole_trace(self, info: StepInfo) -> Trace:
        trace = step_stats.to_trace(self.metadata.step_stats)
        trace.info = info
        return trace

    def can_become(self, kind: str) -> bool:
        return kind != "native_cost_graph" or bool(self.metadata.cost_graph.node)

    def render(self, kind: str, saved: SavedStep) -> Content:
        if kind == "run_metadata":
            return self.serialized
        if kind == "timeline":
            trace = self._without_outputs(saved.memory)
            trace.info = saved.entry.info()
            return timeline_writer.chunks([trace], saved.dataflow, saved.memory)
        if kind == "cost_graph":
            metadata = protos.RunMetadata.FromString(self.serialized)
            return proto_json.dumps(cost_graph.rebuild(metadata, self._without_outputs(saved.memory)))
        return proto_json.dumps(self.metadata.step_stats if kind == "step_stats" else self.metadata.cost_graph)

    def _without_outputs(self, allocations: bool) -> Trace:
        if allocations not in self._times:
            self._times[allocations] = step_stats.to_trace(self.metadata.step_stats, False, allocations)
        return self._times[allocations]
