"""One traced step on its way to disk, and how it becomes each file."""

import functools
import time
from typing import Any, Callable, Dict, List, Optional

from steptrace.formats import cost_graph, layout, proto_json, protos, step_stats, timeline_writer
from steptrace.formats.storage import Content
from steptrace.hooks.compat import tf
from steptrace.hooks.request import Request
from steptrace.trace import Facts, Trace


class Capture:
    """It keeps the message itself, as even serializing it would cost the training thread milliseconds."""

    def __init__(self, metadata: Any, bytes_held: int, facts: Facts, requests: List[Request]) -> None:
        assert facts.step is not None
        self.metadata, self.bytes_held = metadata, bytes_held
        self.facts, self.step, self.requests = facts, facts.step, requests
        self._serialized: Optional[bytes] = None
        self._trace: Optional[Trace] = None

    @property
    def serialized(self) -> bytes:
        if self._serialized is None:
            self._serialized = bytes(self.metadata.SerializeToString())
        return self._serialized

    @property
    def trace(self) -> Trace:
        if self._trace is None:
            memory = any(request.memory for request in self.requests)
            self._trace = step_stats.to_trace(self.metadata.step_stats, outputs=False, allocations=memory)
            self._trace.facts = self.facts
        return self._trace

    def files(self) -> Dict[str, Callable[[], Content]]:
        """The richest format comes first, so a job killed half-way leaves the most."""
        return {
            layout.step_file(kind, self.step, request.gzip): functools.partial(self._render, kind)
            for kind in layout.EXTENSIONS
            for request in self.requests
            if kind in request.formats and (kind != "native_cost_graph" or self.metadata.cost_graph.node)
        }

    def _render(self, kind: str) -> Content:
        if kind == "run_metadata":
            return self.serialized
        if kind == "timeline":
            wanted = [request for request in self.requests if kind in request.formats]
            dataflow, memory = any(r.dataflow for r in wanted), any(r.memory for r in wanted)
            return timeline_writer.chunks([self.trace], dataflow, memory)
        if kind == "cost_graph":
            return proto_json.dumps(cost_graph.rebuild(protos.RunMetadata.FromString(self.serialized), self.trace))
        return proto_json.dumps(self.metadata.step_stats if kind == "step_stats" else self.metadata.cost_graph)


def add_to_tensorboard(folder: str, graph: Any, capture: Capture) -> None:
    event = tf.Event(step=capture.step, wall_time=time.time())
    event.tagged_run_metadata.tag = f"step_{capture.step}"
    event.tagged_run_metadata.run_metadata = capture.serialized
    with graph.as_default():
        # The shared writer: TensorBoard stops reading an event file once a newer one appears beside it.
        events = tf.summary.FileWriterCache.get(folder)
    events.add_event(event)
    events.flush()
