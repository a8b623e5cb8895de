"""The Python face of the commands, for scripts and notebooks."""

import html
import os
from typing import Any, Dict, List, Mapping, Optional, Sequence, Tuple

from steptrace.analysis import advice, diff, op_costs
from steptrace.analysis import profile as profiles
from steptrace.analysis.profile_options import Options
from steptrace.analysis.summary import Summary, summarize
from steptrace.errors import InputError
from steptrace.formats import export, protos, tensorflow_bridge, trace_file
from steptrace.formats import op_log as op_logs
from steptrace.formats.reader import open_path
from steptrace.formats.recording import Context, Recording, Step
from steptrace.formats.storage import save
from steptrace.formats.tracebacks import Tracebacks
from steptrace.planning import hardware, placer, prediction
from steptrace.schedule import Steps
from steptrace.trace import Trace
from steptrace.views import json_view, planning_view, profile_view, report, summary_view, terminal


def _open(source: Any) -> Recording:
    """A path, a live graph, one of TensorFlow's messages, or a dict from step to `RunMetadata`."""
    if isinstance(source, (str, bytes, os.PathLike)):
        return open_path(source)
    recording = Recording(type(source).__name__)
    if hasattr(source, "get_operations"):
        meta = protos.MetaGraphDef.FromString(tensorflow_bridge.export_graph(source))
        recording.context = Context(lambda: meta, lambda: Tracebacks.of_graph(source))
        return recording
    for step, message in (source if isinstance(source, Mapping) else {1: source}).items():
        kind = getattr(protos, getattr(getattr(message, "DESCRIPTOR", None), "name", ""), None)
        if kind is None:
            raise InputError(
                f"{type(message).__name__} is not a path, a graph, RunMetadata, StepStats or CostGraphDef."
            )
        with trace_file.blaming(kind.__name__):
            trace_file.add_message(recording, protos.convert(message, kind), one_run=True)
        for added in recording.steps[-1:]:
            added.facts.step = step
    return recording


class Run:
    """Traced steps. A notebook shows its summary."""

    def __init__(self, recording: Recording, steps: List[Step]) -> None:
        self._recording, self._steps = recording, steps
        self._summary: Optional[Summary] = None

    @property
    def steps(self) -> List[Optional[int]]:
        return [step.facts.step for step in self._steps]

    def trace(self, step: Optional[int] = None) -> Trace:
        """One step's events; by default the last step's."""
        return next(self._recording.read(self._steps[-1:] if step is None else self._recording.choose(step)))[1]

    def summary(self) -> Summary:
        """The fields are those of `steptrace summary --json`."""
        if self._summary is None:
            self._summary = summarize(self._recording, self._steps)
        return self._summary

    def to_dict(self) -> Dict[str, Any]:
        return dict(json_view.plain(self.summary()))

    def ops(self) -> List[Dict[str, Any]]:
        """One record for each execution of an op, ready for `pandas.DataFrame`."""
        return [
            dict(zip(export.COLUMNS, row))
            for _, trace in self._recording.read(self._steps)
            for row in export.rows(trace)
        ]

    def to_csv(self, path: str) -> None:
        save(path, export.render(list(self._recording.read(self._steps)), "csv", str(path)), [self._recording.path])

    def report(self, path: str) -> None:
        save(path, report.render(self._recording, self._steps[-report.STEP_LIMIT :]), [self._recording.path])

    def advise(self) -> advice.Advice:
        return advice.advise(self._recording, self._steps)

    def diff(self, later: "Run", threshold: float = diff.DEFAULT_THRESHOLD) -> diff.Diff:
        return diff.compare(self._recording, self._steps, later._recording, later._steps, threshold)

    def simulate(self, what_if: Optional[prediction.WhatIf] = None) -> "Tuple[prediction.Prediction, Run]":
        """The prediction, and the simulated step as a run of its own."""
        result, trace = prediction.predict(self._recording, self._steps, what_if or prediction.WhatIf())
        steps = [Step(trace.facts, lambda: trace, context=self._recording.context)]
        return result, Run(Recording("simulation", steps), steps)

    def __repr__(self) -> str:
        return terminal.text_of(summary_view.page(self.summary()))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def load(source: Any, steps: Optional[Steps] = None) -> Run:
    """Opens a run folder, a trace file, a `RunMetadata`, or a dict of those by step.

    Args:
        source: what to open.
        steps: a schedule that picks among its steps. None: the latest 200.
    """
    recording = _open(source)
    if not (recording.steps or recording.failures):
        raise recording.nothing_traced()
    return Run(recording, recording.choose(steps))


class Profiler:
    """tfprof's views over one set of inputs. It works on a copy, so a live graph is never changed.

    Args:
        source: a live graph, a `GraphDef` or `MetaGraphDef`, a file of either, a run folder or a trace.
        run_meta: traced steps of that graph: anything that `load` opens. None: only those in `source`.
        op_log: an `OpLogProto` or its file. None: no more types or FLOPs.
        checkpoint: a path, for `tensor_value`. None: no values.
        batch_size: the inputs' unknown first dimension. None leaves it unknown.
        input_shapes: sizes by placeholder name. None: as in the graph.
    """

    def __init__(
        self,
        source: Any,
        run_meta: Any = None,
        op_log: Any = None,
        checkpoint: Optional[str] = None,
        batch_size: Optional[int] = None,
        input_shapes: Optional[Dict[str, Sequence[int]]] = None,
    ) -> None:
        self._recording = _open(source)
        if run_meta is not None:
            self._recording.steps = _open(run_meta).steps
            for step in self._recording.steps:
                step.context = self._recording.context
        self._log = op_logs.read(op_log) if op_log is not None else []
        self._checkpoint = tensorflow_bridge.Checkpoint(os.fsdecode(checkpoint)) if checkpoint else None
        self._batch_size, self._input_shapes = batch_size, input_shapes
        self._costs: Dict[int, op_costs.Costs] = {}

    def _costs_of(self, step: int) -> op_costs.Costs:
        if step not in self._costs:
            steps = op_costs.steps_to_average(self._recording, step)
            self._costs[step] = op_costs.measure(
                self._recording, steps, self._log, self._batch_size, self._input_shapes
            )
        return self._costs[step]

    def profile(self, view: str = "scope", options: Optional[Mapping[str, Any]] = None) -> profiles.Profile:
        """Returns the result, and sends it where the `output` option says: by default, to the terminal."""
        chosen = Options().updated(options or {})
        result = profiles.profile(self._costs_of(chosen.step), view, chosen, self._checkpoint)
        profile_view.deliver(result, *chosen.destination(), [self._recording.path], fold=chosen == Options())
        return result

    def advise(self) -> advice.Advice:
        return advice.advise(self._recording, self._recording.choose())

    def write_op_log(self, path: str) -> None:
        log = op_logs.build(op_costs.to_log(self._costs_of(-1)))
        save(path, export.serialize(log, str(path), binary=True), [self._recording.path])


def profile(
    graph: Any,
    run_meta: Any = None,
    op_log: Any = None,
    cmd: str = "scope",
    options: Optional[Mapping[str, Any]] = None,
    **inputs: Any,
) -> profiles.Profile:
    """One view, with the arguments of `tf.profiler.profile`. `inputs` are the rest of `Profiler`'s."""
    return Profiler(graph, run_meta, op_log, **inputs).profile(cmd, options)


def place_graph(
    metagraph: Any, cluster: Any = "k40x4", allotted_time: float = 30, verbose: bool = False, **options: Any
) -> Any:
    """A placed copy of a `MetaGraphDef`, as TensorFlow's `graph_placer.PlaceGraph` gave.

    Args:
        metagraph: the graph, with a train_op collection.
        cluster: a preset's name, a cluster file, a dict like that file's, `NamedDevice`s or a Grappler cluster.
        allotted_time: the seconds to spend.
        verbose: print the prediction.
        options: `seed`, `batch_size`, `ignore_devices` and `most_tries`, as for `steptrace place`.
    """
    placed, result = placer.place(metagraph, hardware.load_cluster(cluster), allotted_time, **options)
    if verbose:
        terminal.show(planning_view.placed_page(result))
    return protos.convert(placed, type(metagraph))
