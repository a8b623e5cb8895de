"""Chrome's trace format: TensorFlow's `Timeline`, the TF 2 profiler's trace.json, and steptrace's own."""

import contextlib
import sys
from typing import List, Tuple

from steptrace.errors import InputError
from steptrace.formats import splitting
from steptrace.formats.files import json_text
from steptrace.formats.files.file_content import FileContent, decode
from steptrace.formats.files.json_text import Json
from steptrace.formats.files.storage import Content
from steptrace.formats.format import Format, ReadSteps, require_start_times
from steptrace.formats.protobuf import messages
from steptrace.formats.timeline import schema, writer
from steptrace.formats.timeline.reader import TimelineCollector
from steptrace.model.recording import Recording


def _is_timeline(content: FileContent) -> bool:
    return json_text.is_json(content) and (
        json_text.first_character(content.opening) == "["
        or '"traceEvents"' in content.opening
        or '"traceEvents"' in content.text
    )


def _documents(content: FileContent) -> Tuple[TimelineCollector, List[Json]]:
    collector = TimelineCollector()
    if content.is_large and sys.version_info >= (3, 9):  # msgspec has no release for 3.7.
        from steptrace.formats.timeline import blocks

        # After an error the file is read again whole, so that the message counts lines and bytes rightly.
        with contextlib.suppress(InputError), content.stream() as stream:
            rest = decode(blocks.take_leading_events(stream, collector))
            return collector, json_text.event_documents(rest, collector)
        collector = TimelineCollector()
    return collector, json_text.event_documents(content.text, collector)


def _read(content: FileContent, one_run: bool) -> Recording:
    try:
        collector, documents = _documents(content)
        traces = collector.traces(documents[0] if len(documents) == 1 else None)
    except InputError:
        raise
    except json_text.SHAPE_ERRORS:
        schema.check(content.text)
        raise
    if not collector.events_seen and isinstance(documents[0], list) and documents[0]:
        raise InputError(f"this JSON is {messages.NOT_A_TRACE}.")
    if not any(map(len, traces)):
        raise InputError(collector.why_no_ops())
    return Recording(content.path, splitting.steps_of(traces, one_run or any(trace.info.step for trace in traces)))


def _write(steps: ReadSteps, path: str) -> Content:
    require_start_times(steps, "a timeline")
    return writer.chunks([trace for _, trace in steps], memory=True)


FORMAT = Format(
    "timeline",
    _is_timeline,
    _read,
    patterns=("*.json", "*.json.gz", "plugins/profile/*/*trace.json*"),
    write=_write,
    named_by=lambda name: "timeline" in name and not name.endswith(messages.EXTENSIONS),
    extensions=(".json",),
)
