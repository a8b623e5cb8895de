"""Answers on traces small enough to work out by hand."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.document import Document

from steptrace import InputError
from steptrace.capture.schedule import Schedule
from steptrace.cli.prompt import WordCompleter
from steptrace.cli.shell import completions
from tests.support import CPU, GPU, cli, cli_json, refusal, write_timeline

STREAM = "/device:GPU:0/stream:"


def step_of(tmp_path, events):
    return cli_json("summary", write_timeline(tmp_path / "t", events))["steps"][0]


@given(
    st.lists(
        st.tuples(st.sampled_from(["MatMul", "IteratorGetNext", "_Recv"]), st.integers(0, 200), st.integers(1, 60)),
        min_size=1,
        max_size=10,
    )
)
def test_the_split_agrees_with_counting_each_microsecond(tmp_path, ops):
    step = step_of(tmp_path, [(CPU, f"op{n}", *op) for n, op in enumerate(ops)])
    compute, waits, moves = (
        {t for each, start, length in ops if each == kind for t in range(start, start + length)}
        for kind in ("MatMul", "IteratorGetNext", "_Recv")
    )
    parts = [step["breakdown"][f"{part}_us"] for part in ("compute", "input", "transfer", "idle")]
    assert parts[:3] == [len(compute), len(waits - compute), len(moves - waits - compute)]
    assert (sum(parts), step["devices"][0]["busy_us"]) == (step["wall_us"], len(compute))


def test_a_gpu_op_counts_once_with_its_launch_apart(tmp_path):
    kernels = [(STREAM + row, "a", "MatMul", start, 100) for row in ("all", "7") for start in (20, 120)]
    step = step_of(tmp_path, [(GPU, "a", "MatMul", 0, 9), ("/host:CPU", "a:MatMul", "unknown", 1, 7), *kernels])
    assert step["op_types"] == [{"type": "MatMul", "kind": "compute", "count": 1, "total_us": 200, "launch_us": 9}]
    assert (step["wall_us"], [device["busy_us"] for device in step["devices"]]) == (220, [200])


def test_critical_path_and_phases(tmp_path):
    step = step_of(
        tmp_path,
        [
            (CPU, "conv/a", "Conv2D", 0, 100),
            (CPU, "short", "Relu", 100, 30, "conv/a"),
            (CPU, "gradients/conv/a_grad/b", "Mul", 100, 200, "conv/a:1"),
            (CPU, "opt", "ApplyAdam", 300, 50, "^short", "gradients/conv/a_grad/b"),
        ],
    )
    assert (step["critical_path"]["length_us"], [op["type"] for op in step["critical_path"]["ops"]]) == (
        350,
        ["Conv2D", "Mul", "ApplyAdam"],
    )
    assert {each["name"]: each["total_us"] for each in step["phases"]} == {
        "backward": 200,
        "forward": 130,
        "update": 50,
    }


def noisy_run(folder, seed, steps=15, slowdown=1.0):
    """Steps vary by a few percent, and now and then one op takes eight times as long."""
    chance = random.Random(seed)
    for step in range(1, steps + 1):
        events, now = [], 0
        for name, kind, cost in (
            ("conv/a", "Conv2D", 5000 * slowdown),
            ("dense/b", "MatMul", 4000),
            ("dense/c", "Relu", 1000),
        ):
            events.append(
                (CPU, name, kind, now, round(cost * chance.uniform(1, 1.08) * (8 if chance.random() < 0.04 else 1)))
            )
            now += events[-1][4]
        write_timeline(folder / f"timeline-{step}.json", events)
    return folder


def test_diff_is_quiet_on_noise_and_names_a_25_percent_slowdown(tmp_path):
    for seed in range(10):
        before, again = noisy_run(tmp_path / "a", seed), noisy_run(tmp_path / "b", seed + 100)
        quiet = cli_json("diff", before, again, "--fail_over=10%")
        assert (quiet["regressed"], quiet["op_types"], quiet["added"]) == (False, [], [])
        slower = noisy_run(tmp_path / "c", seed + 200, slowdown=1.5)
        found = cli_json("diff", before, slower)
        assert (found["regressed"], found["op_types"][0]["name"], found["layers"][0]["name"]) == (
            True,
            "Conv2D",
            "conv",
        )
    assert [cli("diff", before, slower, f"--fail_over={limit}").code for limit in ("10%", "50%")] == [1, 0]
    assert "faster" in cli("diff", slower, before).out


def test_diff_says_when_there_are_too_few_steps(tmp_path):
    said = cli("diff", noisy_run(tmp_path / "a", 0, 1), noisy_run(tmp_path / "b", 1, 1, 5), "--fail_over=10%")
    assert (said.code, said.out[:13]) == (1, "Too few steps")
    assert "percentage" in refusal("diff", "a", "b", "--fail_over=0.1")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [(3, [3]), ([5, 1, 5], [1, 5]), ("1, 7-9,every:12", [1, 7, 8, 9, 12, 24]), (range(2, 9, 3), [2, 5, 8]), ([], [])],
)
def test_schedules(steps, expected):
    assert list(Schedule(steps).between(0, 30)) == expected


@pytest.mark.parametrize(
    "steps", [0, -1, "", "1,,2", "5-2", "every:0", "evry:2", 1.5, True, None, "slow:0.5x", "secs:0", [[None]]]
)
def test_bad_schedules(steps):
    with pytest.raises(InputError, match="bad schedule"):
        Schedule(steps)


@pytest.mark.parametrize(
    ("typed", "offered"), [("sc", ["scope"]), ("op -max", ["-max_depth"]), ("op -select micros,par", ["params"])]
)
def test_the_shell_completes_commands_options_and_values(typed, offered):
    assert [each.text for each in WordCompleter(completions).get_completions(Document(typed), None)] == offered


@pytest.mark.parametrize(("op_us", "verdict"), [(5, "overhead"), (500, "compute")])
def test_a_step_of_tiny_ops_is_bound_by_overhead(tmp_path, op_us, verdict):
    events = [(CPU, f"sin_{number}", "Sin", number * (op_us + 1), op_us) for number in range(100)]
    assert cli_json("summary", write_timeline(tmp_path / "timeline-1.json", events))["steps"][0]["verdict"] == verdict
