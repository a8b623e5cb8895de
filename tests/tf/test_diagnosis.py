"""Trainers slowed on purpose get the right verdict, advice and blame. Each fault dwarfs the machine's noise."""

import os
import re
import time

import numpy as np
import pytest

from steptrace.hooks import AfterSlowStep, EverySeconds, TraceHook, session_config, tracing
from steptrace.hooks.runtime.compat import tf
from tests.support import cli, cli_json, findings, manifest, steps_in
from tests.tf.graphs import IS_TF1, global_step, regression, train

ONES = np.ones([4, 8], "f")


def slowly(seconds, name):
    def wait(values):
        time.sleep(seconds() if callable(seconds) else seconds)
        return values

    return lambda values: tf.reshape(tf.py_func(wait, [values], tf.float32, name=name), [4, 8])


def diagnose(folder, inputs, **options):
    train([TraceHook(folder, "2-6")], regression(global_step(), inputs)[0], 6, **options)
    return cli_json("summary", folder)["overall"]["verdict"], [each for each in findings(folder) if each["op"]]


def test_slow_input(tmp_path):
    batches = tf.data.Dataset.from_tensors(ONES).repeat().map(slowly(0.4, "decode"))
    verdict, found = diagnose(tmp_path, tf.data.make_one_shot_iterator(batches).get_next())
    assert (verdict, found[0]["checker"], found[0]["op"]) == ("input", "input_starvation", "IteratorGetNext")
    assert found[0]["source"].startswith("test_diagnosis.py:")
    assert found[0]["saves_us"] > 100_000  # Of 400 ms. The rest is made while the loop does other things.


def test_one_slow_op(tmp_path):
    verdict, found = diagnose(tmp_path, slowly(0.1, "culprit")(ONES))
    assert (verdict, found[0]["checker"], found[0]["op"]) == ("compute", "expensive_ops", "culprit")


def test_thousands_of_tiny_ops(tmp_path):
    values = tf.random.normal([4, 8])
    for _ in range(600):
        values = tf.sin(tf.cos(values))
    _, found = diagnose(tmp_path, values, config=session_config(cost_model=False, optimizers=False))
    assert "tiny_ops" in [each["checker"] for each in found]  # An op that lost its core may come first.


def test_one_tensor_that_holds_the_memory(tmp_path):
    _, found = diagnose(tmp_path, ONES * tf.reduce_max(tf.random.uniform([40, 1 << 20], name="hog")))
    (finding,) = [finding for finding in found if finding["checker"] == "peak_memory"]
    assert (finding["op"].split("/")[0], finding["saves_bytes"]) == ("hog", pytest.approx(160 << 20, rel=0.01))


@pytest.mark.parametrize(("axes", "is_a_batch_norm"), [([0, 1, 2], True), ([3], False)])
def test_fusing_is_advised_for_a_batch_norm_where_it_gains_and_never_for_a_layer_norm(tmp_path, axes, is_a_batch_norm):
    images = tf.Variable(tf.ones([64, 32, 32, 32]))
    normalized = tf.nn.batch_normalization(images, *tf.nn.moments(images, axes, keep_dims=True), None, None, 1e-3)
    _, found = diagnose(tmp_path, ONES * tf.reduce_max(normalized))
    is_advised = any("fused_batch_norm" in finding["fix"] for finding in found)
    assert is_advised == (is_a_batch_norm and not IS_TF1)


def test_a_graph_that_grows(tmp_path):
    train_op, _, weights = regression(global_step())
    with tf.Session() as session, tracing(session, TraceHook(tmp_path, [2, 6])):
        session.run(tf.global_variables_initializer())
        for _ in range(20):
            session.run([train_op, tf.reduce_sum(weights)])
    (finding,) = [finding for finding in findings(tmp_path) if finding["checker"] == "graph_growth"]
    assert finding["source"].startswith("test_diagnosis.py:")


def test_diff_names_a_planted_slowdown(tmp_path):
    for name, extra in (("before", lambda values: values), ("after", slowly(0.12, "planted/extra"))):
        with tf.Graph().as_default():
            train(
                [TraceHook(tmp_path / name, "2-8")],
                regression(global_step(), extra(slowly(0.06, "base/work")(ONES)))[0],
                8,
            )
    said = cli("diff", tmp_path / "before", tmp_path / "after", "--fail_over=10%")
    assert said.code == 1
    assert "The largest change is in PyFunc" in said.out
    assert re.search(r"planted/extra\s+PyFunc", said.out)


def stalling_at(stalled):
    calls = iter(range(1, 1000))
    return regression(global_step(), slowly(lambda: 2.0 if next(calls) in stalled else 0.04, "stall")(ONES))[0]


def test_the_flight_recorder_keeps_the_stalled_step_and_blames_its_op(tmp_path, caplog):
    train([TraceHook(tmp_path, "flight:20x")], stalling_at({17}), 25)
    assert steps_in(tmp_path) == [17]
    assert cli_json("summary", tmp_path)["steps"][0]["blame"]["op"]["name"] == "stall"
    assert set(manifest(tmp_path)["flight_recorder"]) == {"recorded_us", "untraced_us"}
    assert "with the flight recorder a step took" in caplog.text


def test_the_slow_step_trigger_traces_the_following_step_and_cools_down(tmp_path):
    train([TraceHook(tmp_path, [2, AfterSlowStep(20, cooldown_secs=600)])], stalling_at({9, 14}), 16)
    assert steps_in(tmp_path) == [2, 10]
    assert "followed a slow one" in cli("summary", tmp_path, "--steps=10").out


def test_timer_and_file_triggers(tmp_path):
    train_op = regression(global_step())[0]
    hooks = [TraceHook(tmp_path / "timer", EverySeconds(0.3)), TraceHook(tmp_path / "file", "file")]
    with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
        for step in range(1, 9):
            if step in (3, 6):
                (tmp_path / "file" / "trace_now").touch()
                os.utime(str(tmp_path / "file" / "trace_now"), (step, step))
                time.sleep(0.31)
            session.run(train_op)
    assert steps_in(tmp_path / "file") == [3, 6]
    assert {3, 6} <= set(steps_in(tmp_path / "timer"))
