"""Other people's real traces give the values worked out for them."""

import gzip
import json

import pytest

from tests.support import FIXTURES, SHARED, cli, cli_json, shared

EXPECTED = json.loads((SHARED / "traces/expected.json").read_text()) if (SHARED / "traces").exists() else {"absent": {}}


@pytest.mark.parametrize("name", EXPECTED)
def test_gives_the_expected_values_before_and_after_conversion(name, tmp_path):
    path, expected = shared(f"traces/{name}"), EXPECTED[name]
    outputs = [tmp_path / "t.json.gz"] + [tmp_path / "step_stats.json", tmp_path / "m.pb"] * (expected["steps"] == 1)
    for output in outputs:
        cli_json("convert", path, output)
    for each in (path, *outputs):
        steps = cli_json("summary", each)["steps"]
        totals = {entry["type"]: entry["total_us"] for entry in steps[0]["op_types"]}
        assert len(steps) == expected["steps"]
        assert [steps[0][key] for key in ("wall_us", "verdict") if key in expected] == [
            expected[key] for key in ("wall_us", "verdict") if key in expected
        ]
        assert all(totals[op_type] == total for op_type, total in expected.get("total_us", {}).items())
    for command in (["advise"], ["profile"], ["simulate"], ["report", "-o", tmp_path / "r.html"]):
        assert cli(command[0], path, *command[1:]).code == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [("gpu_no_kernels", "no kernel times"), ("gpu_warm_up", "warm-up step"), ("gpu_five_runs", "warm-up: step 1")],
)
def test_says_what_a_reader_must_know(name, text):
    assert text in cli("summary", shared(f"traces/{name}.timeline.json"), "--all").out


def test_transfers_have_their_sizes_and_gpu_flops_come_from_shapes():
    path = shared("traces/gpu_to_gpu.run_metadata.json")
    assert [each["bytes"] for each in cli_json("summary", path)["steps"][0]["transfers"]] == [4 * 16384**2] * 4
    assert cli_json("profile", path)["root"]["float_ops"] == 3 * 2 * 16384**3


@pytest.mark.parametrize(
    ("name", "checkers"),
    [
        ("gpu_input_bound", ["input_starvation", "cpu_fallback"]),
        ("four_gpus", ["mixed_precision", "large_transfers"]),
        ("cpu_queues", []),
    ],
)
def test_advice(name, checkers):
    assert [
        each["checker"] for each in cli_json("advise", shared(f"traces/{name}.timeline.json"))["findings"]
    ] == checkers


def test_gpu_steps_replay_close_to_their_real_time():
    for name in ("four_gpus.run_metadata.json", "gpu_to_gpu.timeline.json"):
        assert cli_json("simulate", shared(f"traces/{name}"))["predicted_us"] == pytest.approx(
            EXPECTED[name]["wall_us"], rel=0.05
        )


@pytest.mark.parametrize("fault", ["centuries", "from zero"])
def test_broken_gpu_clocks_are_repaired(fault, tmp_path):
    document = json.loads(shared("traces/gpu_input_bound.timeline.json").read_text())
    gpu = {e["pid"] for e in document["traceEvents"] if e["ph"] == "M" and e["args"]["name"].startswith("/device:GPU")}
    events = [event for event in document["traceEvents"] if event["ph"] == "X" and event["pid"] in gpu]
    origin = min(event["ts"] for event in events)
    for event in events[::100] if fault == "centuries" else events:
        event["ts"] += int(2e16) if fault == "centuries" else -origin
    (tmp_path / "t").write_text(json.dumps(document))
    (step,) = cli_json("summary", tmp_path / "t")["steps"]
    assert (step["wall_us"], step["verdict"], len(step["warnings"])) == (pytest.approx(69541, rel=0.02), "input", 1)


def test_the_tf2_profilers_trace():
    """Written by TensorFlow 2.8: three steps of one matmul, each waiting 20 ms for its input."""
    path = FIXTURES / "tf2_profiler.trace.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    products = [event["dur"] for event in events if event.get("args", {}).get("long_name") == "layer/product:MatMul"]
    steps = cli_json("summary", path)["steps"]
    found = [each["total_us"] for step in steps for each in step["op_types"] if each["type"] == "MatMul"]
    assert products and found == pytest.approx(products)
    assert [step["verdict"] for step in steps] == ["input"] * 3
