"""Traces and graphs as TensorFlow gave them. The trainer writes each at once, and its scribe takes them away.

Each is some files with one stem, of which the order is written last. Any that no scribe took can still be read.
"""

import contextlib
import json
import os
from dataclasses import dataclass, field
from typing import Dict, List, Optional

from steptrace.errors import InputError
from steptrace.formats.files import json_text, storage, typed_json
from steptrace.model.redaction import without_home
from steptrace.record.manifest import StepEntry

RUN_METADATA, XPLANE, GRAPH, TRACEBACKS = ".run_metadata.pb", ".xplane.pb", ".graph.meta", ".tracebacks.json"
_ORDER = ".order.json"


@dataclass
class Order:
    """What is to be made of a raw trace or, if it has no entry, of a graph."""

    folder: int  # Among those that the job has opened.
    parts: List[str] = field(default_factory=list)  # The endings of its files.
    is_grown: bool = False  # The graph is the folder's last one, with more ops.
    entry: Optional[StepEntry] = None
    capture: int = 0  # The same for the orders of hooks that shared a trace.
    graph: str = ""  # The stem of the step's graph.
    hook: str = ""
    formats: List[str] = field(default_factory=list)
    left_out: List[str] = field(default_factory=list)  # Those formats that the budget has no room for.
    show_dataflow: bool = True
    show_memory: bool = False
    gzip: bool = False
    tensorboard: bool = False
    keep_last: Optional[int] = None
    max_bytes: Optional[int] = None


def write(stem: str, order: Order, parts: Dict[str, bytes]) -> None:
    order.parts = list(parts)
    try:
        for ending, content in parts.items():
            try:
                storage.write(stem + ending, without_home(content))
            except FileNotFoundError:  # A scribe takes the folder away whenever it is empty.
                storage.make_folder(os.path.dirname(stem))
                storage.write(stem + ending, without_home(content))
        storage.write(stem + _ORDER, json.dumps(typed_json.unstructure(order)))
    except BaseException:
        remove(stem, order)
        raise


def read(stem: str) -> Order:
    with json_text.expecting("the order for a raw trace"):
        order = typed_json.structure(json.loads(storage.read(stem + _ORDER)), Order)
    if not set(order.parts) <= {RUN_METADATA, XPLANE, GRAPH, TRACEBACKS} or "/" in order.graph:
        raise InputError("is malformed: it names a file outside its folder.")
    return order


def remove(stem: str, order: Order) -> None:
    for ending in (_ORDER, *order.parts):
        with contextlib.suppress(OSError):
            storage.remove(stem + ending)


def stems_in(folder: str, job: str = "") -> List[str]:
    """In the order in which they were written."""
    with contextlib.suppress(OSError):
        names = [name for name in sorted(storage.names(folder)) if name.endswith(_ORDER) and name.startswith(job)]
        return [os.path.join(folder, name[: -len(_ORDER)]) for name in names]
    return []
