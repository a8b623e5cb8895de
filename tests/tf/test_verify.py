"""Real trials of edited scripts. tests/core/test_verification.py has the judging, and the timing."""

import json
import subprocess

import pytest

from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS
from steptrace.launch.trials import ScriptTrainer
from steptrace.tuning import sameness
from steptrace.tuning.course import Plan
from tests.support import SCRIPTS, cli
from tests.tf.graphs import reference_only
from tests.victim import contents, needs_namespaces

pytestmark = needs_namespaces
SOURCE = (SCRIPTS / "editable.py").read_text()
FROZEN_RATE, CACHED_FLIPS = (" if epoch < 3 else 0.005", ""), (".map(flip)", ".map(flip).cache()")
HARMLESS = {
    "a_session": (
        "    iterator, rate =",
        "    tf.constant(1) + 1\n    iterator, rate =",
    ),  # It shifts TensorFlow's seeds.
    "keras": ('"mse")', '"mse", steps_per_execution=4)' if HAS_EAGER_ADAPTERS else '"mse", ["mae"])'),
    "a_tape": ("    def step(", "    @tf.function\n    def step("),
}


@pytest.fixture
def watch(tmp_path, monkeypatch):
    def run(style, edit=("", ""), source=SOURCE, **plan):
        (tmp_path / "edited").write_text(source.replace(*edit))
        files = {str(tmp_path / "job.py"): str(tmp_path / "edited")}
        return ScriptTrainer(["job.py", style]).follow("it", files, Plan(watches=True, **plan), 100)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.py").write_text("")
    return run


@pytest.mark.parametrize("style", ["keras", "a_tape" if HAS_EAGER_ADAPTERS else "a_session"])
def test_a_harmless_edit_passes_and_one_that_shows_only_in_the_last_epoch_does_not(watch, style):
    old, nudged = watch(style), watch(style, nudges=True)
    found = sameness.judge(old, watch(style, HARMLESS[style]), nudged)
    assert (found.same in ("identical", "close"), found.steps, "weights" in found.matched) == (True, old.steps, True)
    assert old.steps >= 32 and not sameness.are_identical(old, nudged)
    assert sameness.judge(old, watch(style, FROZEN_RATE), nudged).first_difference.step == old.steps - 7


SHORT_LAST_BATCH = """
import numpy as np, tensorflow as tf
layers, rows = tf.keras.layers, np.random.rand(38, 8).astype("f")
model, optimizer = tf.keras.Sequential([layers.Dense(8), layers.Dropout(0.3)]), tf.keras.optimizers.Adam(0.01)
def step(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(batch + tf.random.normal(tf.shape(batch)), training=True) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
tf.random.set_seed(3)
for epoch in range(2):
    for batch in tf.data.Dataset.from_tensor_slices(rows).batch(16):
        step(batch)
# What follows must still work in a trial.
served = tf.Module()
served.sample = tf.function(lambda: tf.random.categorical([[0.0, 1.0]], 1) + tf.random.uniform([1], 0, 5, tf.int64))
served.sample()
tf.saved_model.save(served, "saved")
tf.function(lambda: tf.random.truncated_normal([2]), jit_compile=True)()
"""


@pytest.mark.skipif(not HAS_EAGER_ADAPTERS, reason="needs TensorFlow 2")
def test_a_function_that_is_traced_again_draws_as_the_eager_step_did_but_a_seed_that_is_set_again_does_not(watch):
    edits = [("", ""), ("def step", "@tf.function\ndef step"), ("range(2):", "range(2):\n    tf.random.set_seed(3)")]
    old, traced, seeded_again = (watch("", edit, SHORT_LAST_BATCH) for edit in edits)
    assert (old.steps, sameness.judge(old, traced).same in ("identical", "close")) == (6, True)
    assert sameness.judge(old, seeded_again).first_difference.step == 4


def test_a_cache_after_a_random_flip_differs_even_within_the_first_epoch(watch):
    old, new = (watch("keras", edit, last_step=4) for edit in (("", ""), CACHED_FLIPS))
    assert (old.steps, sameness.are_identical(old, new)) == (4, True)
    assert sameness.judge(old, new).first_difference.what == "cached randomness"


@reference_only
def test_the_command_sets_the_working_copy_against_head_and_changes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.py").write_text(SOURCE)
    (tmp_path / "log").write_text("real")
    subprocess.check_call("git init -q; git add job.py; git -c user.name=x -c user.email=x@x commit -qm x", shell=True)
    (tmp_path / "job.py").write_text(SOURCE.replace("rate=0.2", "rate=0.3"))
    before = contents(tmp_path)
    ended = cli("verify", "--json", "--budget=1", "job.py", "a_session")
    result = json.loads(ended.out)
    assert (ended.code, result["same"], result["first_difference"]["step"]) == (1, "different", 1)
    assert (result["faster"], result["job_speedup"], contents(tmp_path)) == (False, None, before)
    (tmp_path / "job.py").write_text(SOURCE.replace("rate=0.2", "rat=0.2"))
    ended = cli("verify", "--budget=1", "job.py", "a_session")
    assert (ended.code, "a trial of the working copy failed: TypeError" in ended.err) == (2, True)
