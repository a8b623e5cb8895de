"""Takes a trace as graph-mode TensorFlow does: `RunOptions` go into a run, and `RunMetadata` comes out."""

import sys
import threading
import weakref
from typing import Optional, Tuple

from steptrace.hooks.backends import TRACE_LEVELS, Backend, Recorder
from steptrace.hooks.runtime.compat import tf
from steptrace.model.protos import Message
from steptrace.store.capture import Capture

_SOFTWARE_TRACE = TRACE_LEVELS["SOFTWARE_TRACE"]
_NODE_BYTES = 600
_PROFILERS = ("tensorflow.python.profiler.profiler_v2", "tensorflow.python.eager.profiler")


class _HardwareTracer:
    """A process has one. A second FULL_TRACE raises, after its step has been applied."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: "weakref.WeakSet[Recorder]" = weakref.WeakSet()

    def take(self, recorder: Recorder) -> bool:
        with self._lock:
            profiling = any(getattr(sys.modules.get(name), "_profiler", None) is not None for name in _PROFILERS)
            if profiling or self._holders:
                return False
            self._holders.add(recorder)
            return True

    def give_back(self, recorder: Recorder) -> None:
        self._holders.discard(recorder)


_hardware_tracer = _HardwareTracer()


class RunMetadataRecorder(Recorder):
    def __init__(self, backend: "RunMetadataBackend", trace_level: int, with_graphs: bool) -> None:
        self._backend, self._with_graphs = backend, with_graphs
        # SOFTWARE_TRACE loses only GPU kernels.
        self._level = trace_level if trace_level == _SOFTWARE_TRACE or _hardware_tracer.take(self) else _SOFTWARE_TRACE
        self._metadata: Message = None
        self._metadata_is_callers = False

    def arguments(
        self, options: Message, metadata: Message, options_are_callers: bool, metadata_is_callers: bool
    ) -> Tuple[Message, Message]:
        """What to give the run. The caller's options are copied, since reused they would trace for ever."""
        if options is None or options_are_callers:
            options = tf.RunOptions.FromString(b"" if options is None else options.SerializeToString())
        options.trace_level = max(options.trace_level, self._level)
        options.output_partition_graphs |= self._with_graphs
        options.report_tensor_allocations_upon_oom = True
        self._metadata = tf.RunMetadata() if metadata is None else metadata
        self._metadata_is_callers = metadata_is_callers and metadata is not None
        return options, self._metadata

    def stop(self) -> None:
        _hardware_tracer.give_back(self)

    def capture(self) -> Capture:
        metadata = self._metadata
        if self._metadata_is_callers:  # It may be reused at once.
            metadata = tf.RunMetadata.FromString(metadata.SerializeToString())
        return Capture([metadata], self._backend.bytes_held(metadata), tf.RunOptions.TraceLevel.Name(self._level))


class RunMetadataBackend(Backend[RunMetadataRecorder]):
    def __init__(self, config: Optional[Message]) -> None:
        self._allows_graphs = not (config and getattr(config.experimental, "disable_output_partition_graphs", False))
        self._graph_bytes = 0

    def start(self, trace_level: int, with_graphs: bool) -> RunMetadataRecorder:
        return RunMetadataRecorder(self, trace_level, with_graphs and self._allows_graphs)

    def bytes_held(self, metadata: Message) -> int:
        """Roughly, in memory. Partition graphs can hold whole datasets, so they are measured, but only once."""
        graphs = metadata.partition_graphs
        if graphs and not self._graph_bytes:
            self._graph_bytes = sum(graph.ByteSize() + _NODE_BYTES * len(graph.node) for graph in graphs)
        nodes = sum(len(device.node_stats) for device in metadata.step_stats.dev_stats)
        return _NODE_BYTES * nodes + (self._graph_bytes if graphs else 0)
