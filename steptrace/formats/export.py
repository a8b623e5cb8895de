"""Turns steps into the files that other tools read."""

import csv
import io
import os
from typing import Any, Iterable, Iterator, List, Optional, Sequence, Tuple

from steptrace.errors import InputError
from steptrace.executions import KINDS, Executions
from steptrace.formats import cost_graph, proto_json, protos, step_stats, timeline_writer
from steptrace.formats.protos import Message
from steptrace.formats.recording import Step
from steptrace.formats.storage import Content
from steptrace.trace import Trace
from steptrace.units import tidy

TARGETS = ("timeline", "step_stats", "run_metadata", "cost_graph", "csv")
_BINARY, _TEXT = (".pb", ".bin", ".meta"), (".pbtxt", ".txt", ".prototxt")
COLUMNS = (
    "step",
    "task",
    "device",
    "name",
    "type",
    "kind",
    "start_us",
    "total_us",
    "host_us",
    "kernel_us",
    "output_bytes",
)


def _extension(path: str) -> str:
    return os.path.splitext(path[:-3] if path.endswith(".gz") else path)[1].lower()


def target_for(path: str) -> str:
    name, extension = os.path.basename(path).lower().replace("_", "").replace("-", ""), _extension(path)
    if extension == ".csv":
        return "csv"
    for word, target in (("timeline", 0), ("stepstats", 1), ("metadata", 2), ("cost", 3)):
        if word in name and (target or extension not in _BINARY + _TEXT):
            return TARGETS[target]
    if extension == ".json" or extension in _BINARY + _TEXT:
        return "timeline" if extension == ".json" else "run_metadata"
    raise InputError(f"{path}: its name does not say which format to write. Add --to={'|'.join(TARGETS)}.")


def render(steps: List[Tuple[Step, Trace]], target: str, path: str) -> Content:
    traces = [trace for _, trace in steps]
    source = traces[0].facts.source
    if target == "csv":
        return csv_chunks(COLUMNS, (row for trace in traces for row in rows(trace)))
    if target != "cost_graph" and not all(trace.facts.timed for trace in traces):
        raise InputError(
            f"{source}: a cost graph has no start times, so it cannot become a {target.replace('_', ' ')}."
        )
    if target == "timeline":
        return timeline_writer.chunks(traces, memory=True)
    if len(steps) > 1:
        raise InputError(f"{path}: this format holds one step, and {len(steps)} were given. Choose one with --steps.")
    step, trace = steps[0]
    metadata = step.metadata() or protos.RunMetadata(step_stats=step_stats.from_trace(trace))
    if target == "cost_graph":
        return serialize(metadata.cost_graph if metadata.cost_graph.node else cost_graph.rebuild(metadata, trace), path)
    return serialize(metadata.step_stats if target == "step_stats" else metadata, path, binary=target == "run_metadata")


def serialize(message: Message, path: str, binary: bool = False) -> Content:
    """In the encoding that the file's extension names; `binary` decides for any other extension."""
    extension = _extension(path)
    if extension in _TEXT:
        from google.protobuf import text_format

        return str(text_format.MessageToString(message))
    if extension in _BINARY or (binary and extension != ".json"):
        return bytes(message.SerializeToString())
    return proto_json.dumps(message)


def rows(trace: Trace) -> Iterator[Sequence[Any]]:
    runs = Executions(trace)
    origin, facts = runs.span()[0], trace.facts
    columns = (runs.op, runs.device, runs.kind, runs.start, runs.cost_us, runs.host_us, runs.kernel_us, runs.launched)
    for index, (op, device, kind, start, cost, host, kernel, launched) in enumerate(
        zip(*(c.tolist() for c in columns))
    ):
        outputs = runs.usage(index).outputs
        yield (
            facts.step, facts.task, runs.devices[device], runs.ops[op].name, runs.ops[op].type, KINDS[kind],
            tidy(start - origin) if facts.timed else None, tidy(cost), tidy(host), tidy(kernel) if launched else None,
            sum(output.bytes for output in outputs) if outputs else None,
        )  # fmt: skip


def csv_chunks(header: Sequence[str], records: Iterable[Sequence[Any]]) -> Iterator[str]:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(header)
    for row in records:
        table.writerow(map(_inert, row))
        if text.tell() > 1 << 20:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


def _inert(cell: Optional[Any]) -> Any:
    """Keeps a spreadsheet from running a name as a formula."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else "") + cell.replace("\0", "")
