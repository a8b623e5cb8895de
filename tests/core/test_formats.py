"""The table of formats, the libraries under it, and whose fault an error is."""

import gzip
import json

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

import steptrace
from steptrace.formats import splitting, table
from steptrace.formats.files import file_content
from steptrace.formats.format import Format
from steptrace.formats.run_metadata import labels
from steptrace.formats.timeline import writer
from steptrace.model import names
from steptrace.model.recording import Recording
from steptrace.model.trace import Numbering, Op, Trace
from tests.support import CPU, EPOCH, FIXTURES, cli, cli_json, refusal, timeline

RUN = FIXTURES / "run_v1"
METADATA = (RUN / "run_metadata-5.pb").read_bytes()
EVENT = timeline([(CPU, "a", "MatMul", 0, 100)])["traceEvents"][1]


def test_a_new_format_is_one_line_in_the_table(tmp_path, monkeypatch):
    def read(content, one_run):
        trace = Trace()
        for name, start, duration in map(str.split, content.text.splitlines()[1:]):
            trace.add(CPU, Op(name, "Toy"), float(start), float(duration))
        return Recording(content.path, splitting.steps_of([trace], one_run))

    def write(steps, path):
        return "toy\n" + "".join(f"{event.op.name} {event.start_us} {event.duration_us}\n" for event in steps[0][1])

    toy = Format("toy", lambda content: content.head.startswith(b"toy\n"), read, ["*.toy"], write, extensions=[".toy"])
    monkeypatch.setattr(table, "FORMATS", [toy, *table.FORMATS])
    (tmp_path / "t.json").write_text(json.dumps(timeline([(CPU, "a", "MatMul", 0, 100), (CPU, "b", "Relu", 100, 50)])))
    cli_json("convert", tmp_path / "t.json", tmp_path / "toys" / "t.toy.gz")
    cli_json("convert", tmp_path / "toys" / "t.toy.gz", tmp_path / "toys" / "again.toy")
    (step,) = cli_json("summary", tmp_path / "toys")["steps"]
    assert (step["wall_us"], step["op_types"][0]["type"]) == (150, "Toy")


def test_stages_that_tie_to_the_microsecond_nest_by_their_paths():
    trace = Trace()
    for path in ("Take::Batch::Map", "Take::Batch", "Take"):
        trace.add("/host:CPU", Op(f"Iterator::{path}", ""), EPOCH, 40, thread="1")
    assert trace.parents() == [1, 2, None]


def test_threads_and_nesting_survive_a_timeline_and_python_is_not_counted_as_ops(tmp_path):
    trace = Trace()
    trace.add(CPU, Op("a", "MatMul"), EPOCH + 20, 50)
    for name, start, duration, thread in (
        ("main", 0, 100, "trainer"),
        ("load", 0, 10, "trainer"),
        ("decode", 2, 8, "trainer"),
        ("read", 5, 50, "loader"),
        ("step", 10, 90, "trainer"),
    ):
        trace.add(names.PYTHON_ROW, Op(name, name), EPOCH + start, duration, thread=thread)
    (tmp_path / "t").write_text("".join(writer.chunks([trace])))
    cli_json("convert", tmp_path / "t", tmp_path / "again.json")
    for each in (trace, steptrace.load(tmp_path / "again.json").trace()):
        found = {
            each[event].op.name: (each.thread(event), None if parent is None else each[parent].op.name)
            for event, parent in enumerate(each.parents())
        }
        assert found == {
            "a": ("", None),
            "main": ("trainer", None),
            "load": ("trainer", "main"),
            "decode": ("trainer", "load"),
            "read": ("loader", None),
            "step": ("trainer", "main"),
        }
    (step,) = cli_json("summary", tmp_path / "again.json")["steps"]
    assert (step["wall_us"], step["op_count"]) == (50, 1)


def event_file(path, steps, padding=0):
    with open(str(path), "wb") as file:
        records = RecordWriter(file)
        for _ in range(padding):
            records.write(Event(wall_time=1, file_version="x" * 1000).SerializeToString())
        for step in steps:
            event = Event(wall_time=1, step=step)
            event.tagged_run_metadata.run_metadata = METADATA
            records.write(event.SerializeToString())
    return path.read_bytes()


def test_a_corrupt_event_file_is_never_read_in_silence(tmp_path):
    path = tmp_path / "events"
    whole = event_file(path, [3, 4])
    path.write_bytes(whole.replace(b"MatMul", b"MatMuX", 1))
    assert "the record at byte 0 is damaged" in refusal("summary", path)
    at = whole.rindex(b"MatMul")
    for content, cause in ((whole[:at] + b"X" + whole[at + 1 :], "fails its checksum"), (whole[:-3], "cut off")):
        path.write_bytes(content)
        summary = cli_json("summary", path)
        assert ([step["step"] for step in summary["steps"]], [cause in text for text in summary["warnings"]]) == (
            [3],
            [True],
        )
    for length in (13, 200, len(whole) // 2 - 4, len(whole) // 2 - 1):
        path.write_bytes(whole[:length])
        assert f"cut off at byte {length:,}" in refusal("summary", path)


def test_an_event_file_may_pass_the_size_limit_or_be_gzipped(tmp_path, monkeypatch):
    (tmp_path / "packed").write_bytes(gzip.compress(event_file(tmp_path / "events", [3], padding=50)))
    assert cli_json("summary", tmp_path / "packed")["steps"][0]["step"] == 3
    monkeypatch.setattr(file_content, "MAX_BYTES", 10_000)
    (step,) = cli_json("summary", tmp_path / "events")["steps"]
    assert step["op_types"] == cli_json("summary", RUN / "run_metadata-5.pb")["steps"][0]["op_types"]


def test_a_gzip_file_may_have_several_members(tmp_path):
    text = json.dumps([EVENT]).encode()
    (tmp_path / "t").write_bytes(gzip.compress(text[:9]) + gzip.compress(text[9:]))
    assert cli_json("summary", tmp_path / "t")["steps"][0]["wall_us"] == 100
    (tmp_path / "t").write_bytes(gzip.compress(text)[:-8] + bytes(8))
    assert "gzip data is damaged" in refusal("summary", tmp_path / "t")


@pytest.mark.parametrize("depth", [110, 100_000])
@pytest.mark.parametrize(
    "template",
    [
        "%s",
        '{"traceEvents": [], "x": %s}',
        '[{"ph": "X", "args": {"x": %s}}]',
        '{"nodeStats": [{"nodeName": "a", "x": %s}]}',
    ],
)
def test_deep_nesting_is_refused_wherever_it_hides(tmp_path, template, depth):
    (tmp_path / "t").write_text(template % ("[" * depth + "]" * depth))
    assert "nested more than 100" in refusal("summary", tmp_path / "t")


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({**EVENT, "ts": "soon"}, "$.ts"),
        ({**EVENT, "dur": None}, "$.dur"),
        ({**EVENT, "pid": []}, "$.pid"),
        ({**EVENT, "args": 3}, "args is not an object"),
        ({"ph": "M", "name": "process_name", "args": {}}, "no name in its args"),
        ({"ph": "X", "cat": "Op"}, "has no ts"),
    ],
)
def test_a_malformed_event_is_named(tmp_path, event, cause):
    (tmp_path / "t").write_text(json.dumps([EVENT, event]))
    assert cause in refusal("summary", tmp_path / "t")


@pytest.mark.parametrize("name", ["", "run_metadata-5.pb", "step_stats-5.json", "timeline-5.json"])
def test_a_fault_of_steptraces_own_is_not_blamed_on_the_file(monkeypatch, name):
    monkeypatch.setattr(labels, "_executor_op", lambda: None)
    monkeypatch.setattr(Numbering, "number", lambda: None)
    result = cli("summary", RUN / name)
    assert (result.code, result.err.count("\n"), "malformed" in result.err) == (3, 1, False)
    assert "internal error: TypeError at " in result.err


@pytest.mark.parametrize(
    "entry", [{"step": "5"}, {"step": 5, "files": {"../timeline-5.json": 1}}, {"step": 5, "graph_in": ".."}, 7]
)
def test_a_manifest_of_the_wrong_shape_costs_only_itself(tmp_path, entry):
    (tmp_path / "timeline-5.json").write_bytes((RUN / "timeline-5.json").read_bytes())
    (tmp_path / "manifest.json").write_text(
        json.dumps({"format_version": 1, "versions": {"steptrace": "0"}, "steps": [entry]})
    )
    summary = cli_json("summary", tmp_path)
    assert (len(summary["steps"]), ["manifest.json: is malformed" in text for text in summary["warnings"]]) == (
        1,
        [True],
    )
