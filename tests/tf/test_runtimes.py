"""Each kind of loop gets steps, traces, lines and findings. `./dev matrix` runs this on each checked TensorFlow."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import steptrace.keras
from steptrace import internals
from steptrace.hooks import TraceHook
from tests.support import SCRIPTS, cli_json, python, steps_in
from tests.tf.graphs import IS_TF1

SCRIPT = SCRIPTS / "short_job.py"
KINDS = ["session", "fit", "generator", *([] if IS_TF1 else ["function", "eager"])]


def line_of(mark):
    (number,) = (n for n, line in enumerate(SCRIPT.read_text().splitlines(), 1) if line.endswith(f"# {mark}"))
    return f"short_job.py:{number}"


def test_this_tensorflow_has_every_private_name_that_a_feature_needs():
    needed = [name for name, each in internals.NAMES.items() if each.feature and each.since <= internals.version()]
    assert [name for name in needed if internals.home(name) is None] == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_short_job_gets_steps_traces_lines_and_findings(tmp_path, kind):
    done = python("-m", "steptrace", "run", f"--output_dir={tmp_path}", "--steps=6,17,30", SCRIPT, kind)
    summary = cli_json("summary", tmp_path)
    assert (summary["loop"]["steps_run"], [step["step"] for step in summary["steps"]]) == (40, [6, 17, 30])
    assert (summary["warnings"], summary["job"]["state"], done.err.count("steptrace:")) == ([], "finished", 0)
    products = [op for op in summary["steps"][0]["ops"] if "MatMul" in op["type"]]
    assert line_of("the op" if kind == "session" else "the layer") in {op["source"] for op in products}
    sources = [each["source"] for each in cli_json("advise", tmp_path)["findings"]]
    assert line_of("the wait") in sources


@pytest.fixture
def keras_mode():
    with context.graph_mode() if IS_TF1 else context.eager_mode():
        yield


def test_a_callback_traces_and_can_be_copied_before_during_and_after_a_fit(tmp_path, keras_mode):
    callback, copies = steptrace.keras.Callback(TraceHook(tmp_path, [2, 5])), []

    def take_copies(*_):
        models = {name: vars(callback).pop(name) for name in ("model", "_model") if name in vars(callback)}
        copies.extend([copy.deepcopy(callback), pickle.loads(pickle.dumps(callback))])
        vars(callback).update(models)  # Not every Keras can copy a model.

    model = tf.keras.Sequential([tf.keras.Input([4]), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    take_copies()
    callbacks = [callback, tf.keras.callbacks.LambdaCallback(on_epoch_end=take_copies)]
    model.fit(np.ones([6, 4], "f"), np.ones([6, 1], "f"), batch_size=2, epochs=2, callbacks=callbacks, verbose=0)
    take_copies()
    assert (steps_in(tmp_path), [type(each) for each in copies]) == ([2, 5], [steptrace.keras.Callback] * 8)
