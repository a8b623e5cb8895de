"""Chrome's trace format: TensorFlow's `Timeline`, the TF 2 profiler's trace.json, and steptrace's own."""

from steptrace.errors import InputError
from steptrace.formats import json_text, messages, splitting
from steptrace.formats.content import Content
from steptrace.formats.file_content import FileContent
from steptrace.formats.format import Format, ReadSteps, require_start_times
from steptrace.formats.timeline import schema, writer
from steptrace.formats.timeline.reader import TimelineCollector
from steptrace.model.recording import Recording


def _is_timeline(content: FileContent) -> bool:
    return json_text.is_json(content) and (
        json_text.first_character(content.text) == "[" or '"traceEvents"' in content.text
    )


def _read(content: FileContent, one_run: bool) -> Recording:
    collector = TimelineCollector()
    try:
        documents = json_text.documents(content.text, collector)
        traces = collector.traces(documents[0] if len(documents) == 1 else None)
    except InputError:
        raise
    except json_text.SHAPE_ERRORS:
        schema.check(content.text)
        raise
    if not collector.events_seen and isinstance(documents[0], list) and documents[0]:
        raise InputError(f"this JSON is {messages.NOT_A_TRACE}.")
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
