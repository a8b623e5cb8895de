"""Devices that run behind their host, several of them, and steps of several batches. Some tests need a GPU."""

import gc

import numpy as np
import pytest

import steptrace
from steptrace.hooks.backends import devices, tf2_profiler
from steptrace.hooks.runtime.compat import VERSION
from tests.support import SCRIPTS, cli_json, findings, missed, python, refusal, steps_in
from tests.tf.eager import graph, keras, tf

__all__ = ["graph"]
IS_KERAS_2 = VERSION.startswith("2.15.")
needs_gpu = pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="it needs a GPU")


def products(step):
    return sum(each["count"] for each in step["op_types"] if "MatMul" in each["type"])


def fit_wide_model(width, steps, **options):
    model = keras.Sequential([keras.Input([width]), keras.layers.Dense(width, "tanh"), keras.layers.Dense(1)])
    model.compile("sgd", "mse", **options)
    batches = tf.data.Dataset.from_tensors((tf.ones([width, width]), tf.ones([width]))).repeat(steps)
    model.fit(batches, verbose=0)


@pytest.fixture
def asynchronous():
    tf.config.experimental.set_synchronous_execution(False)
    yield
    gc.collect()  # An error's traceback holds a handle to the executor, which TensorFlow is about to free.
    tf.config.experimental.set_synchronous_execution(True)


def training(folder):
    return max((each for each in cli_json("summary", folder)["job"]["loops"]), key=lambda each: each["number"])


def test_a_call_that_returns_at_once_is_traced_whole_and_its_wait_is_the_ops(tmp_path, asynchronous):
    with steptrace.attach(tmp_path, steps=[6, 12]):
        fit_wide_model(700, 24, jit_compile=False)
    assert [products(step) for step in cli_json("summary", tmp_path)["steps"]] == [5, 5]
    loop = training(tmp_path)  # Where untraced steps had fewer cores, the traces explain only part of the wait.
    assert sum(part["us"] for part in loop["parts"] if "train_function" in part["name"]) > loop["step_us"] / 2
    assert not {"short_steps", "numpy", "hook"} & {each["checker"] for each in findings(tmp_path)}


@pytest.fixture
def profiler_starts(monkeypatch):
    """The CPU stands in for a GPU. Gives a list that grows each time that the profiler starts."""
    starts, init = [], tf2_profiler.Profile.__init__
    monkeypatch.setattr(devices, "gpus", lambda: ["/device:CPU:0"])
    monkeypatch.setattr(devices, "wait", lambda: None)
    monkeypatch.setattr(tf2_profiler, "_MOST_SECS", 1000)
    monkeypatch.setattr(tf2_profiler.Profile, "__init__", lambda *arguments: starts.append(init(*arguments)))
    return starts


def take_steps(count, after_each=lambda step: None):
    """Step N has N products."""
    square = tf.ones([200, 200])
    for step in range(1, count + 1):
        with steptrace.step():
            for _ in range(step):
                tf.matmul(square, square)
        after_each(step)


def test_on_a_gpu_the_profiler_stays_on_for_neighbouring_steps_and_each_gets_its_own_ops(tmp_path, profiler_starts):
    wanted = [3, 4, 5, *range(8, 20), 22]
    with steptrace.attach(tmp_path, steps=[*wanted, 23]):
        take_steps(22)
    steps = cli_json("summary", tmp_path)["steps"]
    assert [(step["step"], products(step)) for step in steps] == list(zip(wanted, wanted))
    assert len(profiler_starts) == 4  # Ten steps fill a profile.


def test_the_programs_own_profile_loses_no_step_that_the_profiler_stayed_on_after(tmp_path, profiler_starts):
    def profile_after_step_3(step):
        if step == 3:
            with tf.profiler.experimental.Profile(str(tmp_path / "own")):
                tf.ones([2]) + 1

    with steptrace.attach(tmp_path / "run", steps="2-4"):
        take_steps(5, profile_after_step_3)
    assert [products(step) for step in cli_json("summary", tmp_path / "run")["steps"]] == [2, 3, 4]
    assert list((tmp_path / "own").rglob("*.xplane.pb"))


def test_fit_has_its_neighbouring_steps_when_it_returns(tmp_path, profiler_starts):
    with steptrace.attach(tmp_path, steps="4-9"):
        fit_wide_model(200, 8, jit_compile=False)
        steps = steptrace.load(tmp_path).to_dict()["steps"]
    assert [(step["step"], products(step)) for step in steps] == [(number, 5) for number in range(4, 9)]
    assert len(profiler_starts) == 1


def test_the_gpus_that_the_program_chose_are_noted(monkeypatch):
    config = tf.compat.v1.ConfigProto(gpu_options={"visible_device_list": "3, 1"})
    assert devices.chosen_gpus(config) == ["3", "1"]
    made = [tf.config.PhysicalDevice(f"/physical_device:{name}", name[:3]) for name in ("CPU:0", "GPU:0", "GPU:1")]
    unused = type(devices._context())()
    vars(unused).update(_physical_devices=made, _visible_device_list=list(made))
    unused.set_visible_devices(made[2], "GPU")
    monkeypatch.setattr(devices, "_context", lambda: unused)
    assert devices.chosen_gpus() == ["1"]


@pytest.mark.parametrize("path", ["s3://bucket/run", "hdfs://127.0.0.1/run"])
def test_a_scheme_that_this_tensorflow_lacks_is_named(path):
    if path.partition(":")[0] in tf.io.gfile.get_registered_schemes():
        pytest.skip("this TensorFlow has it")
    assert f"this TensorFlow cannot reach {path.partition('/')[0]}// paths" in refusal("summary", path)


def test_an_error_in_a_traced_step_still_reaches_the_program(tmp_path, asynchronous):
    weight, optimizer = tf.Variable(1.0), keras.optimizers.SGD()

    @tf.function
    def train_step(value):
        optimizer.apply_gradients([(tf.debugging.check_numerics(value, "planted"), weight)])
        return weight + 0

    with steptrace.attach(tmp_path, steps=[3]), pytest.raises(tf.errors.OpError, match="planted"):
        for value in (1.0, 1.0, np.nan, 1.0):
            train_step(tf.constant(value)).numpy()
    tf.experimental.async_clear_error()


@pytest.mark.skipif(IS_KERAS_2, reason="Keras 2 does not add up gradients")
@pytest.mark.parametrize("style", ["fit", "scaled", "function"])
def test_a_step_that_adds_up_batches_is_all_of_them(tmp_path, style):
    optimizer, inputs = keras.optimizers.SGD(gradient_accumulation_steps=4), tf.ones([64, 256])
    model = keras.Sequential([keras.Input([256]), keras.layers.Dense(256, use_bias=False)])

    @tf.function
    def train_step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(inputs) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    with steptrace.attach(tmp_path, steps=[5, 20]):
        if style == "function":
            for _ in range(48):
                train_step()
        else:
            model.compile(keras.optimizers.LossScaleOptimizer(optimizer) if style == "scaled" else optimizer, "mse")
            model.fit(tf.data.Dataset.from_tensors((inputs, inputs)).repeat(48), verbose=0)
    assert (steps_in(tmp_path), list(missed(tmp_path)), training(tmp_path)["steps_run"]) == ([5], [20], 12)
    assert products(cli_json("summary", tmp_path)["steps"][0]) == 4 * 2


@pytest.mark.skipif(not IS_KERAS_2, reason="the variable that a strategy mirrors is Keras 2's")
def test_fit_is_traced_on_every_replica_of_a_mirrored_strategy(tmp_path):
    python("-m", "steptrace", "run", f"--output_dir={tmp_path}", "--steps=5", SCRIPTS / "on_devices.py", "mirrored")
    (step,) = cli_json("summary", tmp_path)["steps"]
    assert step["step"] == 5 and any("replica_1" in each["name"] for each in step["ops"])


@pytest.mark.skipif(IS_KERAS_2, reason="slow, so run on the newest TensorFlow alone")
def test_a_keras_steps_memory_is_its_allocators_and_predicts_a_larger_batch(tmp_path):
    peaks = {}
    for batch in (64, 256):
        command = ("run", f"--output_dir={tmp_path / str(batch)}", SCRIPTS / "on_devices.py", "memory", batch)
        peaks[batch] = int(python("-m", "steptrace", *command, env={"TF_ENABLE_ONEDNN_OPTS": "1"}).out.split()[0])
    found = cli_json("memory", tmp_path / "64")
    assert (found["batch"], found["parts"][0]["kind"]) == (64, "activations")
    assert found["devices"][0]["lines"][0]["name"].startswith("on_devices.py:")
    assert found["peak_bytes"] == pytest.approx(peaks[64], rel=0.2)
    assert cli_json("memory", tmp_path / "64", "--batch_size=256")["peak_bytes"] == pytest.approx(peaks[256], rel=0.2)


@needs_gpu
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_step_on_a_gpu_has_all_its_kernels_and_its_time_is_theirs(tmp_path, is_compiled):
    with steptrace.attach(tmp_path, steps=[20, 40]):
        fit_wide_model(8192, 200, jit_compile=is_compiled)
    loop, summary = training(tmp_path), cli_json("summary", tmp_path)
    first, second = (step["gpu"] for step in summary["steps"])
    assert first["kernel_count"] == second["kernel_count"] and first["products_us"] > first["kernel_us"] / 2
    assert (loop["verdict"], loop["step_us"]) == ("compute", pytest.approx(summary["steps"][0]["wall_us"], rel=0.3))
    assert cli_json("memory", tmp_path)["peak_bytes"] <= tf.config.experimental.get_memory_info("GPU:0")["peak"]


@needs_gpu
def test_a_gpus_counters_are_recorded(tmp_path):
    pytest.importorskip("pynvml")
    with steptrace.attach(tmp_path, steps=[20]):
        fit_wide_model(8192, 1000)
    assert training(tmp_path)["gpus"][0]["busy_share"] > 0.3
