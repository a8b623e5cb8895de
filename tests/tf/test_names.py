"""What a folder, a file, a function or a scope is called changes no answer."""

import sys
import time

import pytest

import steptrace
from steptrace.hooks import TraceHook, tracing
from steptrace.hooks.runtime.compat import tf
from steptrace.probe.stacks import StackTable, stack_at
from tests.support import cli, cli_json, python, refusal
from tests.tf.graphs import global_step, regression, train

MODEL = """import tensorflow.compat.v1 as tf
def layer(inputs):
    return inputs @ tf.Variable(tf.ones([256, 256]))
"""
JOB = """import tensorflow.compat.v1 as tf, first.model, second.model
tf.disable_v2_behavior()
train_op = tf.train.GradientDescentOptimizer(1e-9).minimize(second.model.layer(first.model.layer(tf.ones([256, 256]))))
with tf.train.MonitoredSession() as session:
    for _ in range(8):
        session.run(train_op)
"""


def test_files_of_one_name_under_folders_called_like_libraries_keep_their_own_lines(tmp_path):
    project = tmp_path / "tensorflow" / "keras" / "gin"
    for package in ("first", "second"):
        (project / package).mkdir(parents=True)
        (project / package / "model.py").write_text(MODEL)
    (project / "job.py").write_text(JOB)
    python("-m", "steptrace", "run", f"--output_dir={tmp_path}/run", project / "job.py")
    ops = cli_json("summary", tmp_path / "run")["steps"][0]["ops"]
    (product,) = {op["type"] for op in ops} & {"MatMul", "_MklMatMul"}  # oneDNN has a kernel of its own.
    sources = {op["source"] for op in ops if op["type"] == product}
    assert sources == {"first/model.py:3", "second/model.py:3"}
    cli("simulate", tmp_path / "run", "--faster=first/model.py:3=inf", "-o", tmp_path / "free.pb")
    left = {op["name"] for op in cli_json("summary", tmp_path / "free.pb")["steps"][0]["ops"] if op["total_us"]}
    assert {op["source"] for op in ops if op["type"] == product and op["name"] in left} == {"second/model.py:3"}


def test_a_line_that_autograph_converted_is_the_one_that_was_written():
    def first(rows):
        stacks.append(stack_at(sys._getframe()))
        return rows + 1

    stacks, table = [], StackTable()
    tf.autograph.to_graph(first, recursive=False)(tf.ones([]))
    copied = [(code, line) for code, line in stacks[0] if code.co_name.startswith("tf__")][:1]
    frame = table.link(table.number(tuple(copied)))[1]
    assert (frame.place, frame.function) == (f"test_names.py:{first.__code__.co_firstlineno + 1}", "first")


def test_evaluation_is_what_runs_the_model_now_and_then(tmp_path):
    train_op, loss, _ = regression(global_step())

    def valid_crop():
        time.sleep(0.003)

    def look():
        time.sleep(0.01)
        return [session.run(loss) for _ in range(5)]

    with tf.Session() as session, tracing(session, TraceHook(tmp_path, [20])):
        session.run(tf.global_variables_initializer())
        for step in range(60):
            valid_crop()
            session.run(train_op)
            if step % 5 == 0:
                look()
    kinds = {part["name"]: part["kind"] for part in cli_json("summary", tmp_path)["loop"]["parts"]}
    assert (kinds["valid_crop"], kinds["look"]) == ("python", "evaluation")


@pytest.mark.parametrize("scope", ["gru/update_gate", "Adam", "lamb", "gradients"])
@pytest.mark.parametrize("optimizer", ["Momentum", "descent"])
def test_a_layer_is_no_update_or_gradient_whatever_it_or_the_optimizer_is_called(tmp_path, scope, optimizer):
    with tf.variable_scope(scope):
        product = tf.ones([256, 256]) @ tf.get_variable("kernel", [256, 256])
    train(
        [TraceHook(tmp_path, [3])],
        tf.train.AdamOptimizer(name=optimizer).minimize(tf.nn.l2_loss(product), global_step()),
        3,
    )
    layer = cli_json("summary", tmp_path)["layers"]
    for depth in range(1, scope.count("/") + 2):
        (layer,) = [each for each in layer["children"] if each["name"] == "/".join(scope.split("/")[:depth])]
    ops = {op["name"]: op["total_us"] for op in steptrace.load(tmp_path).ops()}
    assert layer["params"] == 256 * 256
    assert layer["forward_us"] >= ops[product.op.name] > 0
    assert layer["update_us"] >= sum(micros for name, micros in ops.items() if name.endswith("ApplyAdam")) > 0


@pytest.mark.parametrize("rows", [300, 0])
def test_a_batch_is_fitted_when_the_input_has_a_default(tmp_path, rows):
    inputs = tf.placeholder_with_default(tf.random.normal([rows, 8]), [None, 8])
    train([TraceHook(tmp_path, [3])], regression(global_step(), inputs)[0], 3)
    assert cli_json("memory", tmp_path / "graph.meta", "--fit=1GiB")["largest_batch"] > 1000
    if rows:
        assert cli_json("memory", tmp_path, "--fit=100GiB")["traced_batch"] == rows
    else:
        assert "--traced_batch" in refusal("memory", tmp_path, "--fit=100GiB")
