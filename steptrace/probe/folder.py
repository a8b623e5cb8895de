"""A run folder as the trainer has it. It writes only raw traces there, and asks the scribe for all else."""

import abc
import os
import tempfile
from time import perf_counter
from typing import Dict, List, NamedTuple, Optional

from steptrace.errors import describe_exception
from steptrace.formats.files import storage
from steptrace.formats.source_files import with_portable_paths
from steptrace.model.mishaps import Failure
from steptrace.model.redaction import without_home, without_settings
from steptrace.model.tracebacks import Tracebacks
from steptrace.probe.owner import Probe
from steptrace.record import layout, raw
from steptrace.record.capture import Capture
from steptrace.record.channel import JobInfo
from steptrace.record.folder.trace_files import TraceFiles
from steptrace.record.manifest import LoopState, StepEntry
from steptrace.units import size

MOST_RAW_BYTES = 256 << 20  # That may wait for the scribe.


class RawTrace(NamedTuple):
    """One traced step, as TensorFlow gave it."""

    data: bytes
    is_xplane: bool
    trace_level: str
    why_empty: Optional[str] = None  # None if it has ops.

    @classmethod
    def joined(cls, traces: List["RawTrace"]) -> "RawTrace":
        """Of train ops that took turns."""
        if len(traces) == 1:
            return traces[0]
        merged = Capture(b"".join(Capture(each.data, each.is_xplane).serialized for each in traces), False).metadata
        merged.ClearField("cost_graph")  # Each run numbers its nodes from 0.
        return traces[-1]._replace(data=merged.SerializeToString(), is_xplane=False)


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

    def add_to_tensorboard(self, folder: str, step: int, run_metadata: bytes) -> None:  # noqa: B027
        """Puts a step into the graph view. TensorFlow 2's are in the profiler's, from a file that each already has."""


class Folder:
    """That of one task and stage. Only `open` can raise, with a `FolderError`."""

    @classmethod
    def open(cls, probe: Probe, output_dir: str, job: JobInfo) -> "Folder":
        """Hooks share one object for a folder. Each `open` is matched by a `close`."""
        key = output_dir, job.task, job.stage
        folder: Folder = probe.folders.get(key) or probe.folders.setdefault(key, cls(probe, output_dir, job))
        folder._key, folder._users = key, folder._users + 1
        return folder

    def __init__(self, probe: Probe, output_dir: str, job: JobInfo) -> None:
        self._probe, self._number = probe, next(probe.numbers)
        self._wanted = layout.Destination(job.task, job.stage).folder(output_dir)
        storage.check_writable(self._wanted)
        output, self._raw = probe.output(output_dir), os.path.join(self._wanted, layout.RAW)
        if storage.is_remote(self._wanted) and probe.link.is_up:  # A step must not wait for a network.
            self._raw = os.path.join(tempfile.gettempdir(), f"{layout.RAW}-{probe.name}-{self._number}")
            os.mkdir(self._raw, 0o700)
        self._key: object = None
        self._users = 0
        self._graph: Optional[GraphSource] = None
        self._graph_stem, self._store_again_at, self._in_tensorboard = "", 0, (0, 0)
        probe.tell("of_folders", "open", self._number, output_dir, output, job._replace(data=probe.data), self._raw)
        probe.hurry()

    @property
    def path(self) -> str:
        """It may differ from the one that was asked for, if another job has that."""
        if self._number not in self._probe.paths:
            self._probe.wait()
        return self._probe.paths.get(self._number, self._wanted)

    def tell(self, name: str, *arguments: object) -> None:
        """Calls a method of the scribe's `RunFolder`."""
        self._probe.tell("of_folders", "of_folder", self._number, name, arguments)

    def problem(self, text: str, is_logged: bool = False) -> None:
        if not (is_logged or self._probe.link.is_up) and self._probe.is_first(self._wanted):
            self._probe.warn(f"{text}. Training goes on.")
        self.tell("add_problem", with_portable_paths(without_settings(text)), is_logged)

    def add_failure(self, failure: Failure, graph: GraphSource) -> None:
        self.tell("add_failure", failure)
        self._store_graph(graph)

    def save(
        self, trace: RawTrace, capture: int, entry: StepEntry, graph: GraphSource, files: TraceFiles, hook: str
    ) -> None:
        """`capture` is the same for hooks that share a trace."""
        probe, step = self._probe, entry.step or 0
        entry.job = probe.name
        if probe.raw_bytes > MOST_RAW_BYTES:
            self.tell("miss", step, f"dropped: {size(MOST_RAW_BYTES)} of traces were already waiting to be converted")
            self.problem(f"dropped step {step}, as traces come faster than they can be converted")
            return
        if files.needs_graphs:
            self._store_graph(graph)
        order = raw.Order(self._number, entry=entry, capture=capture, graph=self._graph_stem, hook=hook, **vars(files))
        is_picked = not (entry.requested or entry.trigger)
        order.left_out = probe.budget.leaves_out(order.formats, len(trace.data)) if is_picked else []
        try:
            self._write(order, {raw.XPLANE if trace.is_xplane else raw.RUN_METADATA: trace.data})
        except OSError as error:
            self.tell("miss", step, f"could not be written: {error.strerror}", True)
            self.problem(f"could not write step {step}: {error.strerror}")
            return
        latest, total = self._in_tensorboard  # An event file cannot be pruned, so it stops growing at the cap.
        if files.tensorboard and capture != latest and total + len(trace.data) < (files.max_bytes or 1 << 63):
            self._in_tensorboard, started = (capture, total + len(trace.data)), perf_counter()
            graph.add_to_tensorboard(self.path, step, without_home(trace.data))
            probe.budget.spend(perf_counter() - started)

    def close(self, state: LoopState) -> None:
        self._users -= 1
        if not self._users:
            self._graph = None
            self._probe.folders.pop(self._key, None)
            self._probe.tell("of_folders", "close", self._number, state)

    def _store_graph(self, graph: GraphSource) -> None:
        """Once; and again when a graph first grows or has doubled, so that the new ops' lines are known."""
        is_grown = self._graph == graph
        if graph.op_count and (not is_grown or graph.op_count >= self._store_again_at):
            self._graph, self._store_again_at = graph, 2 * graph.op_count if is_grown else graph.op_count + 1
            try:
                parts = {raw.GRAPH: graph.export(), raw.TRACEBACKS: graph.tracebacks().dumps().encode()}
                self._graph_stem = self._write(raw.Order(self._number, is_grown=is_grown), parts)
            except Exception as error:  # A graph over protobuf's 2 GB, say. The step is still worth having.
                cause = error.strerror if isinstance(error, OSError) else describe_exception(error)
                self.problem(f"could not store the graph: {cause}")

    def _write(self, order: raw.Order, parts: Dict[str, bytes]) -> str:
        probe, size = self._probe, sum(map(len, parts.values()))
        stem = f"{probe.name}.{next(probe.numbers):09}"
        raw.write(os.path.join(self._raw, stem), order, parts)
        probe.raw_bytes += size
        entry = order.entry or StepEntry()
        probe.tell("take_raw", self._number, stem, size, entry.session, entry.step)
        probe.hurry()
        return stem
