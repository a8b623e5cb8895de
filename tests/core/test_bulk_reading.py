"""A huge file is read a block at a time, and gives what a small one gives."""

import collections
import json
import sys

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

import steptrace
from steptrace.formats.files import file_content
from steptrace.formats.run_metadata import step_stats
from steptrace.formats.timeline import writer
from steptrace.model import protos
from steptrace.model.executions import Executions
from steptrace.model.trace import Op, Output, Trace, Usage
from tests.support import CPU, EPOCH, FIXTURES, GPU, refusal, shared, timeline

needs_msgspec = pytest.mark.skipif(sys.version_info < (3, 9), reason="msgspec needs a newer Python")


def both_ways(path, monkeypatch):
    def contents():
        run = steptrace.load(path)
        traces = [run.trace(step) for step in run.steps]
        threads = [[trace.thread(event) for event in range(len(trace))] for trace in traces]
        return list(map(list, traces)), [list(each.allocations) for each in traces], threads, run.to_dict()

    usual = contents()
    with monkeypatch.context() as patch:
        patch.setattr(file_content, "LARGE_BYTES", 0)
        patch.setattr("steptrace.formats.op_numbers.MOST_REMEMBERED", 12)
        patch.setattr("steptrace.formats.run_metadata.nodes._BATCH", 7)
        if sys.version_info >= (3, 9):
            patch.setattr("steptrace.formats.timeline.blocks.BLOCK_BYTES", 1500)
        return usual, contents()


names = st.sampled_from(["a", "b/c", "b/c_1", "gradients/b/c_grad/d", '"},{"', "\u00e9"])
events = st.tuples(
    st.sampled_from([CPU, GPU]),
    st.builds(Op, names, st.sampled_from(["MatMul", "Relu"]), st.lists(names, max_size=3).map(tuple)),
    st.integers(EPOCH, EPOCH + 1000),
    st.integers(0, 100),
    st.sampled_from([Usage(), Usage((Output(0, 1, (2, 3), 24),))]),
)


def essence(event):
    return (event[0], event[1][:3], *event[2:4])


@given(st.lists(events, min_size=30, max_size=60))
def test_any_trace_reads_the_same(tmp_path, monkeypatch, chosen):
    trace = Trace()
    for event in chosen:
        index = trace.add(*event)
        for allocator in ("cpu", "gpu")[: event[3] % 3]:
            trace.allocations.add(allocator, event[2], 24, index)
    (tmp_path / "t.json").write_text("".join(writer.chunks([trace])))
    message = protos.RunMetadata(step_stats=step_stats.from_trace(trace))
    (tmp_path / "t.pb").write_bytes(message.SerializeToString())
    (tmp_path / "stats.json").write_text(json_format.MessageToJson(message.step_stats))
    for name in ("t.json", "t.pb", "stats.json"):
        usual, in_bulk = both_ways(tmp_path / name, monkeypatch)
        assert usual == in_bulk
        assert sorted(map(essence, usual[0][0])) == sorted(map(essence, chosen))
    assert collections.Counter(event.usage.outputs for event in usual[0][0]) == collections.Counter(
        event[4].outputs for event in chosen
    )
    assert sorted(each[:3] for each in usual[1][0]) == sorted(each[:3] for each in trace.allocations)


def test_a_field_that_a_node_leaves_out_is_not_taken_from_its_neighbour():
    stats = protos.StepStats()
    nodes = stats.dev_stats.add(device=CPU).node_stats
    nodes.add(node_name="a", all_end_rel_micros=5).memory.add().allocation_records.add(alloc_micros=3)
    nodes.add(all_start_micros=7, timeline_label="b = Relu(a)")
    nodes.add(node_name="c").memory.add(allocator_name="cpu").allocation_records.add(alloc_micros=9, alloc_bytes=4)
    trace = step_stats.to_trace(stats)
    assert [(*event.op[:2], *event[2:4]) for event in trace] == [
        ("a", "unknown", 0, 5),
        ("", "Relu", 7, 0),
        ("c", "unknown", 0, 0),
    ]
    assert list(trace.allocations) == [("", 3, 0, 0), ("cpu", 9, 4, 2)]


@pytest.mark.parametrize("name", ["run_v1/run_metadata-5.pb", "run_v1/timeline-5.json", "tf2_profiler.trace.json.gz"])
def test_tensorflows_files_read_the_same(monkeypatch, name):
    usual, bulk = both_ways(FIXTURES / name, monkeypatch)
    assert usual == bulk


@pytest.mark.parametrize("name", ["gpu_five_runs", "four_gpus", "cpu_queues"])
def test_other_peoples_timelines_read_the_same(monkeypatch, name):
    usual, bulk = both_ways(shared(f"traces/{name}.timeline.json"), monkeypatch)
    assert usual == bulk


@needs_msgspec
def test_blocks_are_really_taken_and_a_fault_after_them_is_placed_in_the_whole_file(tmp_path, monkeypatch):
    from steptrace.formats.timeline import blocks
    from steptrace.formats.timeline.reader import TimelineCollector

    text = json.dumps(timeline([(CPU, f"op{n}", "Relu", n, 1) for n in range(40_000)]))
    (tmp_path / "t").write_text(text[:-40])
    with (tmp_path / "t").open("rb") as file:
        assert len(blocks.take_leading_events(file, TimelineCollector())) < 2 * blocks.BLOCK_BYTES < len(text) / 10
    assert f"cut off at byte {len(text) - 40:,}" in refusal("summary", tmp_path / "t")


@given(st.lists(events, min_size=1, max_size=20))
def test_each_input_comes_from_its_producers_latest_execution(chosen):
    trace = Trace()
    for event in chosen:
        trace.add(*event)
    runs, latest, expected = Executions(trace), {}, []
    for index, op in enumerate(map(runs.ops.__getitem__, runs.op)):
        expected.append([(latest[name], 0) for name in op.inputs if name in latest])
        latest[op.name] = index
    assert runs.dependencies() == expected
