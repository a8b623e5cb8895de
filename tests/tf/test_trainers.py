"""The reference trainers, run as a user runs them."""

import re

import pytest

from steptrace.hooks.runtime.compat import tf
from tests.support import ROOT, cli_json, finish, manifest, python, shared, start, steps_in
from tests.tf.graphs import HAS_ESTIMATOR, needs_estimator, reference_only

MNIST = ("-m", "steptrace.models.mnist")
TINY = (
    "--data_dir=synthetic",
    "--batch_size=8",
    "--gin_param=mnist_network.filters=(2,2)",
    "--gin_param=mnist_network.hidden=8",
)
APIS = ["session"] + ["estimator"] * HAS_ESTIMATOR


def accuracy(result):
    return float(re.search(r"Test accuracy: ([\d.]+)%", result.out)[1])


def weights(folder):
    return tf.train.load_variable(str(folder), "dense1/weights")


@reference_only
def test_mnist_on_real_data(tmp_path):
    flags = ["--max_steps=100", "--trace_steps=1,99", f"--model_dir={tmp_path}", f"--data_dir={shared('data/mnist')}"]
    result = python(*MNIST, *flags, "--seed=1", "--gin_param=mnist_network.filters=(8,8)")
    assert accuracy(result) > 90
    assert tf.train.load_variable(str(tmp_path), "global_step") == 100
    assert steps_in(tmp_path / "trace") == steps_in(tmp_path / "trace", "step_stats") == [1, 99]
    assert all(text in result.out for text in ("timeline-99.json", "Top ops", "Conv2DBackprop", "ui.perfetto.dev"))
    assert cli_json("profile", tmp_path / "trace")["coverage"]["share"] > 0.95


@reference_only
def test_cifar10_on_real_data(tmp_path):
    data = shared("data/cifar-10-batches-bin")
    result = python(
        "-m",
        "steptrace.models.cifar10",
        "--max_steps=80",
        "--trace_steps=7,80",
        f"--model_dir={tmp_path}",
        f"--data_dir={data}",
        "--seed=1",
        "--gin_param=cifar10_network.filters=8",
    )
    assert accuracy(result) > 20
    assert steps_in(tmp_path / "trace") == [7, 80]
    assert cli_json("profile", tmp_path / "trace")["coverage"]["share"] > 0.95


def test_cifar10_runs_as_a_file_from_any_folder(tmp_path):
    flags = [
        "--data_dir=synthetic",
        "--max_steps=2",
        "--batch_size=4",
        "--model_dir=m",
        "--gin_param=cifar10_network.filters=4",
    ]
    python(
        ROOT / "models" / "cifar10.py",
        *flags,
        "--gin_file=cost_model",
        "--trace_steps=2",
        cwd=str(tmp_path),
        env={"PYTHONPATH": ""},
    )
    assert (steps_in(tmp_path / "m" / "trace", "cost_graph"), steps_in(tmp_path / "m" / "trace")) == ([2], [])
    assert manifest(tmp_path / "m" / "trace")["synthetic_data"]


@pytest.mark.parametrize("api", APIS)
def test_resumes_warm_starts_and_lets_flags_win(tmp_path, api):
    common = [*MNIST, *TINY, f"--api={api}", "--gin_param=TraceHook.steps=[2]", "--gin_param=train.max_steps=50"]
    python(*common, "--max_steps=3", f"--model_dir={tmp_path / 'a'}")
    python(*common, "--max_steps=6", f"--model_dir={tmp_path / 'a'}", "--trace_steps=5,7")
    assert steps_in(tmp_path / "a" / "trace") == [2, 5]
    frozen = ["--gin_param=learning_rate.initial=0.", "--gin_file=no_tracing.gin"]
    python(*common, *frozen, "--max_steps=1", f"--model_dir={tmp_path / 'b'}", f"--warm_start_from={tmp_path / 'a'}")
    assert (weights(tmp_path / "a") == weights(tmp_path / "b")).all()
    assert not (tmp_path / "b" / "trace").exists()


@reference_only
def test_all_hooks_leave_the_weights_alone_and_the_saved_config_repeats_the_run(tmp_path):
    common = [*MNIST, *TINY, "--gin_file=deterministic", "--max_steps=8", "--trace_steps=every:2"]
    python(*common, "--gin_file=all", f"--model_dir={tmp_path / 'all'}")
    python(*common, "--gin_file=no_tracing", f"--model_dir={tmp_path / 'none'}")
    saved = tmp_path / "all" / "trace" / "operative_config.gin"
    python(
        *MNIST,
        f"--gin_file={saved}",
        f"--model_dir={tmp_path / 'again'}",
        f"--trace_dir={tmp_path / 't'}",
        "--gin_file=trace",
    )
    assert len({weights(tmp_path / name).tobytes() for name in ("all", "none", "again")}) == 1
    assert steps_in(tmp_path / "all" / "trace", "cost_graph") == [2, 4, 6, 8]
    assert (tmp_path / "all" / "trace" / "tfprof_op.txt").exists()


@reference_only
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--gin_param=TraceHook.stpes=[1]", "Did you mean 'steps'"),
        ("--gin_param=TraceHok.steps=[1]", "Did you mean 'TraceHook'"),
        ("--gin_param=TraceHook.steps=range(3)", "range(3)"),
        ("--gin_file=cost_modle", "Did you mean 'cost_model'"),
        ("--trace_steps=5-2", "runs backwards"),
        ("--data_dir=/no/such/folder", "no such data folder"),
    ],
)
def test_mistakes_fail_at_the_start_with_one_message(tmp_path, flag, message):
    error = finish(start(*MNIST, *TINY, f"--model_dir={tmp_path}", flag), code=2).err
    assert (message in error, error.count("\n")) == (True, 1), error


@needs_estimator
def test_mirrored_strategy(tmp_path):
    python(*MNIST, *TINY, "--strategy=mirrored", "--max_steps=6", "--trace_steps=1,5", f"--model_dir={tmp_path}")
    steps = cli_json("summary", tmp_path / "trace")["steps"]
    assert [(step["step"], len(step["devices"])) for step in steps] == [(1, 2), (5, 2)]
