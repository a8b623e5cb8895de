"""A Keras model's ops have their layers' lines and whole counts, compiled or not."""

import re
import sys

import numpy as np
import pytest
from tensorflow.python.eager import context

import steptrace
from steptrace.analysis.findings.finding import Evidence
from steptrace.analysis.flops import trip_counts
from steptrace.hooks.runtime.compat import VERSION
from steptrace.record.reader import open_path
from steptrace.remedies import hints
from tests.support import cli, cli_json, findings
from tests.tf.eager import graph, keras, tf

__all__ = ["graph"]
IS_KERAS_2 = VERSION.startswith("2.15.")


def here():
    return f"test_keras_lines.py:{sys._getframe(1).f_lineno}"


def fit(model, inputs, **options):
    model.fit(inputs, np.ones([len(inputs), 1], "f"), verbose=0, **options)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_each_layer_has_its_own_line_and_its_flops(tmp_path, is_compiled):
    if is_compiled and IS_KERAS_2:
        pytest.skip("this TensorFlow does not time XLA's kernels on a CPU")
    with steptrace.attach(tmp_path, steps=[5]):
        first = keras.layers.Dense(512, use_bias=False, name="first")
        middle, line = keras.layers.Dense(512, use_bias=False, name="middle"), here()
        model = keras.Sequential([keras.Input([4]), first, middle, keras.layers.Dense(1)])
        compiled_at = model.compile("sgd", "mse", jit_compile=is_compiled) or here()
        fit(model, np.ones([128 * 8, 4], "f"), batch_size=128)
    summary = cli_json("summary", tmp_path)
    by_line = {each["source"]: each for each in summary["lines"]}
    assert by_line[line]["float_ops"] == pytest.approx(3 * 2 * 128 * 512 * 512, rel=0.01)
    assert (compiled_at in by_line, summary["warnings"]) == (True, [])


def test_an_lstm_is_counted_for_every_pass_with_a_trace_and_without(tmp_path):
    products = 2 * 20 * (32 + 64) * 4 * 64
    with steptrace.attach(tmp_path, steps=[4]):
        layer, line = keras.layers.LSTM(64), here()
        model = keras.Sequential([keras.Input([20, 32]), layer, keras.layers.Dense(1)])
        model.compile("sgd", "mse", jit_compile=False)
        fit(model, np.ones([8 * 5, 20, 32], "f"), batch_size=8)
    assert steptrace.profile(model, options={"output": "none"}).root.float_ops == pytest.approx(products, rel=0.04)
    counted = {each["source"]: each["float_ops"] for each in cli_json("summary", tmp_path)["lines"]}[line]
    assert 2.6 * 8 * products < counted < 3.3 * 8 * products  # The gradient by its input may be left out.


@pytest.mark.skipif(IS_KERAS_2, reason="its function takes its batches itself, so their shapes are not seen")
def test_new_shapes_under_keras_are_compiled_again(tmp_path):
    model = keras.Sequential([keras.Input([None, 2]), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=True)
    with steptrace.attach(tmp_path, steps=[4]):
        model.fit(
            tf.data.Dataset.range(36).map(lambda n: (tf.ones([2, 1 + n // 6, 2]), tf.ones([2, 1]))),
            verbose=0,
            shuffle=False,
        )
    (found,) = (each for each in cli_json("advise", tmp_path)["findings"] if each["checker"] == "retracing")
    assert "sets of shapes" in found["evidence"]


def sources(folder, checker):
    return [each["source"] for each in findings(folder) if each["checker"] == checker]


@pytest.mark.parametrize("method", ["jacobian", "batch_jacobian"])
def test_a_jacobian_across_the_batch_is_named_with_its_line(tmp_path, method):
    kernel, optimizer = tf.Variable(tf.ones([256, 256])), keras.optimizers.SGD()

    @tf.function
    def train_step(rows):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as tape:
                tape.watch(rows)
                result = tf.tanh(rows @ kernel)[:, :2]
            loss = tf.reduce_sum(getattr(tape, method)(result, rows) ** 2)
        optimizer.apply_gradients([(outer.gradient(loss, kernel), kernel)])

    line = f"test_keras_lines.py:{train_step.python_function.__code__.co_firstlineno + 6}"
    with steptrace.attach(tmp_path, steps=[6]):
        for _ in range(12):
            train_step(tf.ones([48, 256]))
    assert sources(tmp_path, "whole_jacobian") == [line] * (method == "jacobian")


def test_the_ops_of_a_loop_that_tensorflow_does_not_inline_have_the_loops_line(tmp_path):
    logits, optimizer = tf.Variable(tf.ones([10, 64, 8])), keras.optimizers.SGD()

    @tf.function
    def train_step(labels):
        with tf.GradientTape() as tape:
            loss = tf.nn.ctc_loss(labels, logits, tf.fill([64], 3), tf.fill([64], 10), blank_index=0)
        optimizer.apply_gradients([(tape.gradient(loss, logits), logits)])

    line = f"test_keras_lines.py:{train_step.python_function.__code__.co_firstlineno + 3}"
    with steptrace.attach(tmp_path, steps=[1]):  # Later traces leave out the ops that have proved quick.
        train_step(tf.ones([64, 3], tf.int32))
    (step,) = open_path(tmp_path).steps
    inner = {op.name for op in step.trace().ops.values if op.type == "Exp"} - set(step.context.indexed_graph.nodes)
    assert set(map(step.context.place, inner)) == {line}


def test_an_optimizer_that_passes_over_each_weight_many_times_is_unfused(tmp_path, monkeypatch):
    monkeypatch.setattr(hints, "COMPILING_US", 0)
    with steptrace.attach(tmp_path, steps=[6]):
        model = keras.Sequential([keras.Input([1500]), keras.layers.Dense(1500), keras.layers.Dense(1)])
        line = model.compile("adam", "mse", jit_compile=False) or here()
        fit(model, np.ones([2 * 14, 1500], "f"), batch_size=2)
    assert sources(tmp_path, "unfused_update") == [line]


def test_a_gradient_op_has_the_line_of_its_own_forward_op(tmp_path):
    kernel, optimizer, lines = tf.Variable(tf.ones([64, 64])), keras.optimizers.SGD(), {}

    @tf.function(autograph=False)
    def train_step():
        with tf.GradientTape() as tape:
            products, lines["Cumprod"] = tf.reduce_prod(kernel, 1), here()
            least, lines["Equal"] = tf.reduce_min(products), here()
            loss = tf.square(least)
        optimizer.apply_gradients([(tape.gradient(loss, kernel), kernel)])

    with steptrace.attach(tmp_path, steps=[3]):
        for _ in range(3):
            train_step()
    known = open_path(tmp_path).context
    made = {node.op: known.place(name) for name, node in known.indexed_graph.nodes.items() if "tape" in name}
    assert {kind: made[kind] for kind in lines} == lines


def test_a_loop_over_examples_is_named_whether_or_not_the_trace_has_its_body(tmp_path):
    class Shuffle(keras.layers.Layer):
        def call(self, rows):
            return rows * tf.cast(tf.map_fn(tf.random.shuffle, tf.ones_like(rows) > 0), tf.float32)

    line = f"test_keras_lines.py:{Shuffle.call.__code__.co_firstlineno + 1}"

    with steptrace.attach(tmp_path, steps=[10, 15, 20]):
        model = keras.Sequential([keras.Input([4]), Shuffle(), keras.layers.Dense(1)])
        model.compile("sgd", "mse", jit_compile=False)
        fit(model, np.ones([3000 * 30, 4], "f"), batch_size=3000, shuffle=False)
    found = {each["checker"]: each["source"] for each in findings(tmp_path)}
    assert (found.get("tiny_ops"), "short_steps" in found) == (line, False), found


def test_a_late_trace_of_small_ops_is_whole_or_says_that_it_is_not(tmp_path):
    """How many TensorFlow still reports depends on how quickly this machine ran them."""
    folders = tmp_path / "early", tmp_path / "late"
    model = keras.Sequential([keras.Input([30, 4]), keras.layers.LSTM(4), keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=False)
    for folder, step in zip(folders, (2, 60)):
        with steptrace.attach(folder, steps=[step]):
            fit(model, np.ones([2 * 32, 30, 4], "f"), batch_size=2)
    early, late = (cli_json("summary", folder) for folder in folders)
    assert not early["steps"][0]["lacks_small_ops"]
    if late["layers"]["float_ops"] < 0.75 * early["layers"]["float_ops"]:
        assert late["steps"][0]["lacks_small_ops"] and "at least" in cli("profile", folders[1]).out
        assert cli_json("diff", *folders)["differences"] == []
    graph = open_path(folders[0]).context.indexed_graph
    assert [trip_counts.trips(graph, name) for name, node in graph.nodes.items() if "While" in node.op] == [30, 30]


def test_an_op_has_its_own_line_inside_calls_branches_and_loops_and_so_has_its_gradient(tmp_path):
    kernel, optimizer, lines = tf.Variable(tf.ones([200, 200]) / 200), keras.optimizers.SGD(), {}

    @tf.function
    def innermost(rows):
        return tf.math.lgamma(rows + 5)  # Lgamma Digamma

    @tf.function
    def inner(rows):
        rows = tf.tanh(rows @ kernel)  # Tanh TanhGrad
        return innermost(rows)

    @tf.function
    def train_step():
        with tf.GradientTape() as tape:
            rows = inner(kernel + 1)
            if tf.reduce_sum(rows) > 0:
                rows = tf.nn.softplus(rows @ kernel)  # Softplus Sigmoid
            for _ in tf.range(3):
                rows = tf.nn.softsign(rows @ kernel)  # Softsign SoftsignGrad
        optimizer.apply_gradients([(tape.gradient(rows, kernel), kernel)])

    with open(__file__) as file:
        for number, text in enumerate(file, 1):
            lines.update(dict.fromkeys(text.partition(")  # ")[2].split(), f"test_keras_lines.py:{number}"))
    with steptrace.attach(tmp_path, steps=[3]):
        for _ in range(3):
            train_step()
    recording = open_path(tmp_path)
    ran = {event.op.type: recording.context.place(event.op.name) for event in recording.steps[0].trace()}
    seen = {"Lgamma", "Digamma", "Tanh", "TanhGrad", "Softsign", "SoftsignGrad", "Softplus"}
    assert {kind: ran.get(kind) for kind in seen} == {kind: lines[kind] for kind in seen}


def test_each_eager_step_has_its_own_lines_shapes_and_bounds_with_its_gradients(tmp_path):
    kernel, optimizer = tf.Variable(tf.ones([200, 100])), keras.optimizers.SGD(1e-6)
    with steptrace.attach(tmp_path, steps=[1, 3]):
        for rows in (300, 400, 500):
            with tf.GradientTape() as tape:
                products, first = tf.ones([rows, 200]) @ kernel, here()
                loss, second = tf.reduce_sum(tf.math.lgamma(products)), here()
            optimizer.apply_gradients([(tape.gradient(loss, kernel), kernel)])
    for step, rows in ((1, 300), (3, 500)):
        summary = cli_json("summary", tmp_path, f"--steps={step}")
        (line,) = (each for each in summary["lines"] if each["source"] == first)
        assert (line["float_ops"], line["bound_us"] > 0) == (2 * 2 * rows * 200 * 100, True)
        assert {op["source"] for op in summary["steps"][0]["ops"] if op["type"] in ("Lgamma", "Digamma")} == {second}
    assert not context.context().op_callbacks


def test_keras_work_around_a_single_batch_is_not_the_programs_python(tmp_path):
    model, rows = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)]), np.ones([8, 4], "f")
    model.compile("sgd", "mse")
    with steptrace.attach(tmp_path):
        for _ in range(100):
            line = model.train_on_batch(rows, model.predict_on_batch(rows)) * 0 or here()
    checkers = {each["checker"] for each in findings(tmp_path) if each["source"] == line}
    assert ("python" in checkers, "one_batch" in checkers) == (False, IS_KERAS_2)


def test_a_library_call_outside_the_loop_is_told_by_its_calls_and_not_to_use_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(Evidence, "is_large_in_the_job", lambda evidence, micros, share=0: micros > 0)
    rows = tf.data.Dataset.from_tensor_slices(np.ones([2400, 4], "f")).batch(4)
    with steptrace.attach(tmp_path, steps=[2]):
        line = keras.layers.Normalization().adapt(rows) or here()
        model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        fit(model, np.ones([8, 4], "f"), batch_size=2)
    (found,) = (each for each in findings(tmp_path) if each["source"] == line and each["checker"] == "job_python")
    assert int(re.search(r"calls TensorFlow (\d+) times", found["evidence"])[1]) in range(590, 610)
    assert found["fix"].startswith("Give it much larger batches")


@pytest.mark.parametrize("has_own", [False, True])
def test_only_the_programs_own_callbacks_on_batches_are_noted(tmp_path, has_own):
    callbacks = [
        keras.callbacks.LambdaCallback(
            **{"on_batch_end" if has_own else "on_epoch_end": lambda *_, **__: print(end="")}
        )
    ]
    with steptrace.attach(tmp_path, steps=[2]):
        model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        fit(model, np.ones([8, 4], "f"), batch_size=2, callbacks=callbacks)
    assert open_path(tmp_path).loops[""].batch_callbacks == ["LambdaCallback"] * has_own


def test_the_padding_of_keras_batches_is_measured_at_either_end(tmp_path):
    ids = np.zeros([80, 40], "int32")
    ids[:, -4:] = 1
    with steptrace.attach(tmp_path, steps=[2]):
        model = keras.Sequential([keras.Input([40]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        fit(model, ids, batch_size=4)
    assert cli_json("summary", tmp_path)["loop"]["padding"] == {"length": 40, "share": 0.9, "longest": 4}


def test_a_slow_stage_before_a_repeat_is_not_taken_for_the_repeat(tmp_path):
    matrix = tf.ones([400, 400])
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")

    def slow(index):
        return tf.linalg.svd(matrix * tf.cast(index, "float32"))[0][:4]

    with steptrace.attach(str(tmp_path), steps=[8, 12, 16]):
        data, line = tf.data.Dataset.range(3).map(slow), here()
        data = data.repeat().map(lambda row: (row, row[:1])).batch(4).prefetch(1)
        model.fit(data, steps_per_epoch=30, verbose=0)
    assert sources(tmp_path, "input_starvation") == [line]


def test_a_plain_model_has_no_swollen_tensor(tmp_path):
    layers = keras.layers
    model = keras.Sequential([keras.Input([24, 16]), layers.Dense(512, "relu"), layers.Dense(128)])
    for layer in (layers.LayerNormalization(), layers.LayerNormalization(), layers.Flatten(), layers.Dense(1)):
        model.add(layer)
    model.compile("sgd", "mse")
    with steptrace.attach(tmp_path, steps=[6]):
        fit(model, np.ones([640, 24, 16], "f"), batch_size=64)
    assert sources(tmp_path, "large_temporary") == sources(tmp_path, "product_order") == []
