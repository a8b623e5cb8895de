"""Wasteful graphs get their finding and their line. Each waste dwarfs the machine's noise."""

import sys

import numpy as np
import pytest

from steptrace.analysis.findings import set_up
from steptrace.analysis.findings.finding import Evidence
from steptrace.formats.graphs import large_constants
from steptrace.hooks import TraceHook, tracing
from steptrace.hooks.runtime.compat import tf
from tests.support import cli_json, findings
from tests.tf.graphs import global_step, reference_only

pytestmark = reference_only


def here():
    return f"test_waste.py:{sys._getframe(1).f_lineno}"


def weights(*shape, dtype=tf.float32, **options):
    return tf.Variable(np.full(shape, 0.01), dtype=dtype, **options)


def record(folder, result, feed=None, beside=()):
    loss = tf.reduce_mean(tf.square(result))
    train_op = tf.group(tf.train.GradientDescentOptimizer(1e-6).minimize(loss, global_step()), *beside)
    with tf.Session() as session, tracing(session, TraceHook(str(folder), steps=[8, 9])):
        session.run(tf.global_variables_initializer())
        for _ in range(16):
            session.run(train_op, feed)
    return folder


def lookup():
    return tf.one_hot(tf.random_uniform([64], 0, 8000, tf.int32), 8000) @ weights(8000, 128), here()


def tiled():
    return weights(64, 2, 256) @ tf.tile(weights(1, 256, 256), [64, 1, 1]), here()


def all_pairs():
    return tf.reduce_sum(tf.square(weights(128, 1, 256) - weights(1, 128, 256)), 2), here()


def doubles():
    return weights(256, 512, dtype=tf.float64) @ weights(512, 512, dtype=tf.float64), here()


def same_every_step():
    return (weights(800, 800, trainable=False) @ weights(800, 800, trainable=False))[:4] @ weights(800, 2), here()


def same_every_pass():
    memory, kernel = weights(256, 256), weights(256, 256)
    return tf.map_fn(lambda row: row * tf.reduce_sum(memory @ kernel, 0), weights(12, 256)), here()


def noise():
    return weights(1000, 1000, trainable=False)[:] * tf.random_gamma([1000, 1000], 1.0) @ weights(1000, 1), here()


def diagonal():
    return tf.linalg.diag_part(weights(512, 512) @ weights(512, 512)), here()


def low_rank():
    return weights(8, 1500) @ (weights(1500, 64) @ weights(64, 1500)), here()


def vocabulary():
    logits, line = weights(64, 128) @ weights(128, 12_000), here()
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.zeros([64], tf.int32), logits=logits), line


def turned():
    return tf.transpose(weights(96, 96, 96, 2), [2, 0, 3, 1])[0, 0] + 1, here()


def small_cell():
    return tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(8), weights(4, 100, 8), dtype=tf.float32)[0], here()


@pytest.mark.parametrize(
    ("build", "checker"),
    [
        (lookup, "dense_on_sparse"),
        (tiled, "large_temporary"),
        (all_pairs, "large_temporary"),
        (doubles, "double_precision"),
        (same_every_step, "same_every_step"),
        (same_every_pass, "same_every_pass"),
        (noise, "random_numbers"),
        (diagonal, "discarded_result"),
        (low_rank, "product_order"),
        (vocabulary, "wide_softmax"),
        (turned, "rearranging"),
        (small_cell, "unfused_cell"),
    ],
)
def test_each_waste_has_its_finding_and_its_line(tmp_path, build, checker):
    result, line = build()
    assert (checker, line) in [(each["checker"], each["source"]) for each in findings(record(tmp_path, result))]


def checkers(folder):
    return [each["checker"] for each in findings(folder)]


def test_a_large_product_that_is_all_used_or_passes_a_softmax_is_no_finding(tmp_path):
    scores = weights(600, 64) @ weights(64, 600)
    result = tf.reduce_sum(tf.nn.softmax(scores) @ weights(600, 64)) + tf.linalg.diag_part(scores)
    assert not {"discarded_result", "product_order"}.intersection(checkers(record(tmp_path, result)))


def test_a_product_of_the_same_two_variables_is_computed_twice(tmp_path):
    left, right = weights(1400, 1400, use_resource=True), weights(1400, 1400, use_resource=True)
    first = left @ right
    second = left @ right
    assert "computed_twice" in checkers(record(tmp_path, tf.stop_gradient(first + second) * weights(1400)))


@pytest.fixture
def short_job(monkeypatch):
    """This process has run other tests, so neither the size of a start-up cost nor their sessions are judged."""
    monkeypatch.setattr(Evidence, "is_large_in_the_job", lambda evidence, micros, share=0: micros > 0)
    monkeypatch.setattr(set_up, "_LEAST_TIMES", 10**6)


def sources(folder, checker):
    return [each["source"] for each in cli_json("advise", folder)["findings"] if each["checker"] == checker]


@pytest.mark.parametrize("count", [10, 30])
def test_a_layer_applied_to_many_inputs_in_turn_is_unrolled(tmp_path, short_job, count):
    kernel = weights(8, 8)
    results, line = [tf.random_uniform([1, 8]) @ kernel for _ in range(count)], here()
    assert sources(record(tmp_path, tf.add_n(results)), "unrolled") == [line] * (count == 30)


def test_an_optimizers_slots_are_not_data_in_the_graph():
    tf.train.AdagradOptimizer(1).minimize(tf.get_variable("table", [5000, 1000]))
    assert large_constants.in_live_graph(tf.get_default_graph()) == []


def test_data_in_the_graph_is_named_with_its_line(tmp_path, short_job):
    table, line = tf.constant(np.arange(5e6, dtype="f")), here()
    picked = tf.gather(table, tf.random_uniform([4], 0, 100, tf.int32))
    assert sources(record(tmp_path, picked * weights(4)), "large_constants") == [line]


@pytest.mark.parametrize("is_read", [False, True])
def test_a_statistic_is_unneeded_unless_the_model_reads_it(tmp_path, is_read):
    inputs, median = weights(256, 784), tf.Variable(0.0, trainable=False)
    update, line = median.assign(tf.sort(tf.random_uniform([200_000]))[100_000]), here()
    found = findings(record(tmp_path, inputs * median if is_read else inputs, beside=[update]))
    assert [each["source"] for each in found if each["checker"] == "unneeded_work"] == [line] * (not is_read)


def test_a_plain_product_is_no_finding_and_its_bound_is_its_flops_at_the_machines_rate(tmp_path):
    result, line = weights(512, 512) @ weights(512, 512), here()
    first = cli_json("summary", record(tmp_path, result))["lines"][0]
    assert (first["source"], first["limit"], first["float_ops"]) == (line, "arithmetic", 3 * 2 * 512**3)
    assert 0 < first["bound_us"] <= 1.1 * first["us"]
    assert [each for each in findings(tmp_path) if each["op"]] == []


def test_a_replacement_is_timed(tmp_path):
    found = cli_json("advise", record(tmp_path, lookup()[0]), "--measure")["findings"]
    (measured,) = (each for each in found if each["is_measured"])
    assert measured["saves_us"] / 2 < measured["saving_us"] <= measured["saves_us"]


def test_diff_says_what_the_step_is_now_made_of(tmp_path):
    for name, rows, dtype in (("before", 128, "float32"), ("after", 256, "float64")):
        with tf.Graph().as_default():
            inputs = tf.placeholder(dtype, [None, 512])
            layer = tf.nn.bias_add(inputs @ weights(512, 512, dtype=dtype), weights(512, dtype=dtype))
            record(tmp_path / name, layer, {inputs: np.ones([rows, 512], dtype)})
    diff = cli_json("diff", tmp_path / "before", tmp_path / "after")
    found = {each["aspect"]: (each["before"], each["after"]) for each in diff["differences"]}
    assert (found["batch size"], found["dtype"]) == (("128", "256"), ("float32", "float64"))
    assert (found["fusion"], "shape" in found) == (("1 fused", "0 fused"), False)
    assert "_FusedMatMul" not in [each["name"] for each in diff["op_types"]]


@pytest.mark.parametrize("is_refilled", [False, True])
def test_a_feed_is_constant_only_if_it_never_changes(tmp_path, is_refilled):
    inputs, rows = tf.placeholder(tf.float32, [None, 1000]), np.ones([3000, 1000])
    train_op = tf.train.GradientDescentOptimizer(1e-6).minimize(inputs[:1] @ weights(1000, 1), global_step())
    with tf.Session() as session, tracing(session, TraceHook(str(tmp_path), steps=[8])):
        session.run(tf.global_variables_initializer())
        for step in range(16):
            rows[0] = step * is_refilled
            session.run(train_op, {inputs: rows})
    assert [each["is_constant"] for each in cli_json("summary", tmp_path)["loop"]["feeds"]] == [not is_refilled]


@pytest.mark.parametrize("picks_rows", [True, False])
def test_only_rows_of_a_softmax_can_be_left_out(tmp_path, picks_rows):
    scores = tf.nn.log_softmax(weights(1024, 512) @ weights(512, 512))
    picked = tf.gather(scores, [3, 5]) if picks_rows else tf.gather_nd(scores, np.zeros([1024, 2], "int32"))
    assert ("discarded_result" in checkers(record(tmp_path, picked))) == picks_rows


def test_a_cell_with_attention_is_not_told_to_use_the_fused_kernel(tmp_path):
    attention = tf_contrib().seq2seq.LuongAttention(8, weights(4, 10, 8))
    cell = tf_contrib().seq2seq.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(8), attention)
    found = findings(record(tmp_path, tf.nn.dynamic_rnn(cell, weights(4, 60, 8), dtype=tf.float32)[0]))
    assert "tiny_ops" in [each["checker"] for each in found] and "Fused" not in str(found)


def tf_contrib():
    return __import__("tensorflow").contrib


@pytest.mark.parametrize(("filled", "is_found"), [(10, True), (180, False)])
def test_padding_is_measured_in_what_is_fed(tmp_path, filled, is_found):
    ids, batch = tf.placeholder(tf.int32, [None, 200]), np.zeros([32, 200], "int32")
    batch[:, :filled] = 1
    result, line = tf.reshape(tf.gather(weights(10, 256), ids), [-1, 256]) @ weights(256, 256), here()
    found = [each for each in findings(record(tmp_path, result, {ids: batch})) if each["checker"] == "padding"]
    assert [(each["title"], each["source"]) for each in found] == [("95% of a batch is padding", line)] * is_found


def test_a_lines_finding_has_the_tables_figure_and_costs_no_more_than_the_loops_ops(tmp_path):
    result, line = all_pairs()
    (found,) = (each for each in findings(record(tmp_path, result)) if each["checker"] == "large_temporary")
    summary = cli_json("summary", tmp_path)
    (row,) = (each for each in summary["lines"] if each["source"] == line)
    assert f"takes {row['us'] / row['bound_us']:.1f}x its bound" in found["evidence"]
    assert found["saves_us"] <= sum(
        each["us"] for each in summary["loop"]["parts"] if each["kind"] in ("compute", "overhead")
    )
