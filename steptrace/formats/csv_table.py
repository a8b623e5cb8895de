"""CSV, with one row for each execution of an op."""

import csv
import io
import re
from typing import Iterable, Iterator, Sequence

from steptrace.formats.format import Format
from steptrace.model.executions import KINDS, Executions
from steptrace.model.trace import Trace
from steptrace.units import tidy

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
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


def rows(trace: Trace) -> Iterator[Sequence[object]]:
    runs = Executions(trace)
    origin, info = runs.span()[0], trace.info
    columns = (runs.op, runs.device, runs.kind, runs.start, runs.cost_us, runs.host_us, runs.kernel_us, runs.launched)
    for index, (op, device, kind, start, cost, host, kernel, launched) in enumerate(
        zip(*(c.tolist() for c in columns))
    ):
        outputs = runs.usage(index).outputs
        yield (
            info.step, info.task, runs.devices[device], runs.ops[op].name, runs.ops[op].type, KINDS[kind],
            tidy(start - origin) if info.timed else None, tidy(cost), tidy(host), tidy(kernel) if launched else None,
            sum(output.bytes for output in outputs) if outputs else None,
        )  # fmt: skip


def csv_chunks(header: Sequence[str], records: Iterable[Sequence[object]]) -> Iterator[str]:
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


def _inert(cell: object) -> object:
    """Keeps a spreadsheet from running a name as a formula, and a terminal from obeying one."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else "") + _CONTROL.sub("?", cell)


FORMAT = Format(
    "csv",
    write=lambda steps, path: csv_chunks(COLUMNS, (row for _, trace in steps for row in rows(trace))),
    named_by=lambda name: name.endswith(".csv"),
)
