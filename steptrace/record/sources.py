"""Opens whatever the Python functions are given: a path, a live graph, or TensorFlow's messages."""

import os
from typing import Any, Mapping, Optional

from steptrace.errors import InputError, naming_input
from steptrace.formats.graphs import live_models, tensorflow_bridge
from steptrace.formats.graphs.op_stacks import tracebacks_of
from steptrace.formats.run_metadata import reader
from steptrace.model import protos
from steptrace.model.recording import Context, Recording
from steptrace.record import channel
from steptrace.record.reader import open_path

Source = Any  # A path, or one of TensorFlow's objects.


def open_source(source: Source, job: Optional[int] = None, loop: Optional[int] = None) -> Recording:
    """A path, a live graph, model or function, one of TensorFlow's messages, or a dict from step to `RunMetadata`."""
    if isinstance(source, (str, bytes, os.PathLike)):
        for catch_up in channel.catching_up:
            catch_up()
        return open_path(source, job, loop)
    recording = Recording(type(source).__name__)
    if live_models.is_model(source):
        recording.context = live_models.context_of(source)
        return recording
    if hasattr(source, "get_operations"):
        meta = protos.MetaGraphDef.FromString(tensorflow_bridge.export_graph(source))
        recording.context = Context(lambda: meta, lambda: tracebacks_of(source))
        return recording
    for number, message in (source if isinstance(source, Mapping) else {1: source}).items():
        kind = getattr(protos, getattr(getattr(message, "DESCRIPTOR", None), "name", ""), None)
        if kind is None:
            raise InputError(
                f"{type(message).__name__} is not a path, a graph, a model, RunMetadata, StepStats or CostGraphDef."
            )
        with naming_input(kind.__name__):
            opened = reader.to_recording(protos.convert(message, kind), recording.path, one_run=True)
        for step in opened.steps:
            step.info.step = number
        recording.steps += opened.steps
        recording.context = recording.context if opened.steps else opened.context
    return recording
