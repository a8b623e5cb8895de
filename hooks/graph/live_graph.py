"""A `tf.Graph` of this process, as the run folder needs it."""

import time
from dataclasses import dataclass
from typing import Any

from steptrace.formats.graphs.op_stacks import tracebacks_of
from steptrace.formats.graphs.tensorflow_bridge import export_graph
from steptrace.hooks.graph.body_lines import with_bodies
from steptrace.hooks.graph.layer_lines import with_layers_lines
from steptrace.hooks.runtime.compat import tf
from steptrace.model.tracebacks import Tracebacks
from steptrace.probe.folder import GraphSource


@dataclass(frozen=True)
class LiveGraphSource(GraphSource):
    graph: Any

    @property
    def op_count(self) -> int:
        return int(self.graph.version)

    def export(self) -> bytes:
        return export_graph(self.graph)

    def tracebacks(self) -> Tracebacks:
        return with_layers_lines(with_bodies(tracebacks_of(self.graph), self.graph), ())

    def add_to_tensorboard(self, folder: str, step: int, run_metadata: bytes) -> None:
        event = tf.Event(step=step, wall_time=time.time())
        event.tagged_run_metadata.tag = f"step_{step}"
        event.tagged_run_metadata.run_metadata = run_metadata
        with self.graph.as_default():
            # The shared writer: TensorBoard stops reading an event file once a newer one appears beside it.
            events = tf.summary.FileWriterCache.get(folder)
        events.add_event(event)
        events.flush()
