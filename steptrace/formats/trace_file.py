"""Opens one file, recognised by its content and never by its name."""

import contextlib
import gc
import json
import os
import re
from typing import Any, Callable, Iterator, List, Optional, Union

from google.protobuf import message as protobuf

from steptrace import names
from steptrace.errors import InputError
from steptrace.formats import clocks, cost_graph, event_file, messages, protos, raw, step_stats
from steptrace.formats.json_step_stats import StepStatsCollector
from steptrace.formats.protos import Message
from steptrace.formats.recording import Context, Recording, Step
from steptrace.formats.timeline_reader import TimelineCollector
from steptrace.trace import Trace

_NO_OPS = "has no ops. The run was probably made without options=RunOptions(trace_level=FULL_TRACE) and run_metadata."
_FIRST_CHARACTER = re.compile(r"\s*(.?)", re.DOTALL)
_LAST_TOKEN = re.compile(r"[\w.+\\-]{0,8}\s*")
_STEP_IN_NAME = re.compile(r"(?:timeline|step_stats|run_metadata|cost_graph)-(\d+)\.")


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """Names the file in every error, and turns a wrong shape of data into a message."""
    collecting = gc.isenabled()
    gc.disable()  # Parsing makes millions of objects and no cycles; collecting would double its time.
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, protobuf.DecodeError) as error:
        raise InputError(f"{path}: is malformed ({type(error).__name__}: {str(error)[:120]}).") from None
    except MemoryError:
        raise InputError(f"{path}: does not fit in this machine's memory.") from None
    finally:
        if collecting:
            gc.enable()


def open_file(path: str, one_run: bool = False) -> Recording:
    """`one_run` says that the file is known to hold a single step."""
    recording = Recording(path)
    with blaming(path):
        content = _content(path)
        if isinstance(content, bytes) and event_file.is_event_file(content):
            _add_events(recording, event_file.read(content))
        elif isinstance(content, str) and _first_character(content) in "{[":
            _add_json(recording, content, one_run)
        else:
            add_message(recording, _parse(content), one_run)
    named = _STEP_IN_NAME.match(os.path.basename(path)) if len(recording.steps) == 1 else None
    for position, step in enumerate(recording.steps, start=1):
        step.facts.source, step.context = path, recording.context
        if step.facts.step is None:
            step.facts.step = int(named[1]) if named else position
    return recording


def read_message(path: str) -> Message:
    with blaming(path):
        return _parse(_content(path))


def add_message(recording: Recording, message: Message, one_run: bool = False) -> None:
    kind = message.DESCRIPTOR.name
    if kind in ("GraphDef", "MetaGraphDef"):
        graph = protos.MetaGraphDef(graph_def=message) if kind == "GraphDef" else message
        recording.context = Context(lambda: graph)
        return
    metadata = as_run_metadata(message)
    if any(device.node_stats for device in metadata.step_stats.dev_stats):
        _add_traces(recording, [step_stats.to_trace(metadata.step_stats)], lambda: metadata, one_run)
    elif metadata.cost_graph.node:
        _add_traces(
            recording, [cost_graph.to_trace(metadata.cost_graph, metadata.partition_graphs)], lambda: metadata, True
        )
    else:
        raise InputError(_NO_OPS)


def as_run_metadata(message: Message) -> Message:
    field = {"StepStats": "step_stats", "CostGraphDef": "cost_graph"}.get(message.DESCRIPTOR.name)
    return protos.RunMetadata(**{field: message}) if field else message


def _content(path: str) -> Union[bytes, str]:
    data = raw.read(path)
    if event_file.is_event_file(data) or not raw.is_text(data):
        return data
    text = raw.decode(data)
    del data
    for _ in range(3):  # json.dump(MessageToJson(message)) encodes it twice.
        if _first_character(text) == '"':
            text = raw.decode(_documents(text)[0].encode("utf-8", "replace"))
    if not _first_character(text):
        raise InputError("the file is empty.")
    return text


def _first_character(text: str) -> str:
    match = _FIRST_CHARACTER.match(text)
    return match[1] if match else ""


def _parse(content: Union[bytes, str]) -> Message:
    if isinstance(content, bytes):
        return messages.from_binary(content)
    if _first_character(content) not in "{[":
        return messages.from_text(content)
    document = _documents(content)[0]
    if document in ({}, []):
        raise InputError(_NO_OPS)
    return messages.from_json(document if isinstance(document, dict) else {})


def _documents(text: str, collector: Optional[Callable[[Any], Any]] = None) -> List[Any]:
    """Every JSON value in the text: appending one run after another to a file leaves several."""
    decoder, position = json.JSONDecoder(object_hook=collector), 0
    documents: List[Any] = []
    while True:
        next_value = _FIRST_CHARACTER.match(text, position)
        if not (next_value and next_value[1]):
            return documents
        try:
            document, position = decoder.raw_decode(text, next_value.start(1))
        except json.JSONDecodeError as error:
            # All that follows the error is nothing, or the start of a number or literal.
            if error.msg.startswith("Unterminated") or _LAST_TOKEN.fullmatch(text, error.pos):
                raise raw.cut_off(len(text)) from None
            raise InputError(f"is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
        documents.append(document)


def _add_json(recording: Recording, text: str, one_run: bool) -> None:
    if _first_character(text) == "[" or '"traceEvents"' in text:
        timeline = TimelineCollector()
        documents = _documents(text, timeline)
        if not timeline.events_seen and isinstance(documents[0], list) and documents[0]:
            raise InputError(f"this JSON is {messages.NOT_A_TRACE}.")
        traces = timeline.traces(documents[0] if len(documents) == 1 else None)
        _add_traces(recording, traces, lambda: None, one_run or any(trace.facts.step for trace in traces))
    elif '"nodeStats"' in text or '"node_stats"' in text:
        stats = StepStatsCollector()
        _documents(text, stats)
        path = recording.path
        _add_traces(recording, [stats.trace], lambda: as_run_metadata(read_message(path)), one_run)
    else:
        add_message(recording, _parse(text), one_run)


def _add_traces(
    recording: Recording, traces: List[Trace], metadata: Callable[[], Optional[Message]], one_run: bool
) -> None:
    runs = [run for trace in traces for run in ([clocks.repair(trace)] if one_run else clocks.steps_of(trace))]
    runs = [run for run in runs if _has_ops(run)]
    if not runs:
        raise InputError(_NO_OPS)
    for run in runs:
        own_metadata = metadata if len(runs) == 1 else lambda: None
        recording.steps.append(Step(run.facts, lambda run=run: run, own_metadata))  # type: ignore[misc]


def _has_ops(trace: Trace) -> bool:
    kinds = {names.row_kind(row) for row in trace.rows.values}
    return bool(kinds - {names.HOST, names.DRIVER}) or (
        names.HOST in kinds and any(op.type.isidentifier() and op.type != "unknown" for op in trace.ops.values)
    )


def _add_events(recording: Recording, events: event_file.EventFile) -> None:
    recording.context = Context(lambda: events.graph)
    for step, serialized in events.runs:
        metadata = protos.RunMetadata.FromString(serialized)
        if any(device.node_stats for device in metadata.step_stats.dev_stats):
            add_message(recording, metadata, one_run=True)
            recording.steps[-1].facts.step = step
    if events.cut_off and recording.steps:
        recording.warn(f"{recording.path} ends in the middle of a record; the whole ones were read.")
    elif events.cut_off:
        raise raw.cut_off(os.path.getsize(recording.path))
    elif not recording.steps and events.graph is None:
        raise InputError("this event file holds no run metadata. Add some with FileWriter.add_run_metadata.")
