"""Which edits are made, and which are not, from real profiles. The patched script, run by itself, is the oracle."""

import contextlib
import json
import pathlib
import re
import shutil
import subprocess

import pytest

from steptrace import internals
from steptrace.launch import trials
from steptrace.launch.trials import ScriptTrainer
from steptrace.remedies.edits.edit import Program
from steptrace.remedies.source.files import Project
from steptrace.remedies.source.patch import Patch
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.course import Plan
from steptrace.tuning.searching import survey
from tests.support import ROOT, SCRIPTS, cli, python
from tests.tf.graphs import oldest_and_newest_only, reference_only
from tests.tf.searches import only
from tests.victim import needs_namespaces

pytestmark = needs_namespaces
needs_eager = pytest.mark.skipif(internals.version() < (2, 4), reason="needs TensorFlow 2")
NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]\d+)?")


@pytest.fixture
def edits_of(tmp_path, monkeypatch):
    """Every edit, whatever it would save on this machine."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Program, "matters", lambda *_: True)

    def of(script, *arguments, plan=None):
        if not (tmp_path / script).exists():
            shutil.copy(SCRIPTS / "editable" / script, tmp_path)
        with ScriptTrainer([script, *arguments]) as trainer:
            trial, profile = trainer.profile(Candidate(), plan or Plan(), 300)
            assert profile, trial
            return survey.of(profile, trial.course, Project(profile.inspection.files), Patch([])).edits

    return of


def said(edits, what):
    """By the text of its line: why an edit stays advice, or else what it can change."""
    found = [edit for edit in edits if what in edit.what]
    lines = [pathlib.Path(edit.place.path).read_text().splitlines()[edit.place.line - 1].strip() for edit in found]
    return {line: edit.doubt or edit.changes for line, edit in zip(lines, found)}


def safe(edits, what):
    return sorted(line.partition(" =")[0] for line, verdict in said(edits, what).items() if verdict == "nothing")


def assert_prints_the_same(script, *groups):
    """With each group's safe edits, as far as they fit together."""
    before = python(script).out
    for edits in groups:
        candidate = Candidate()
        for edit in (edit for edit in edits if not edit.doubt and edit.changes == "nothing"):
            more = candidate.plus(Candidate(edits=(edit,)))
            candidate = more if more.fits else candidate
        pathlib.Path("patched.py").write_bytes(candidate.patch.contents()[script])
        after = python("patched.py").out
        assert NUMBER.sub("", after) == NUMBER.sub("", before)
        assert list(map(float, NUMBER.findall(after))) == pytest.approx(
            list(map(float, NUMBER.findall(before))), 1e-3, 2e-4
        )


@oldest_and_newest_only
def test_a_sessions_loop_builds_once_and_runs_once_what_it_safely_can(edits_of):
    edits = edits_of("session_loop.py")
    (hoisted,) = (Patch(edit.splices).contents()["session_loop.py"].decode() for edit in edits if "once" in edit.what)
    early = hoisted.partition("for step in")[0]
    assert (
        "    # Scale the rows.\n    scaled = " in early
        and "tf.argmax(logits, 1)" in early
        and "visits.assign_add" in early
    )
    assert "np.exp" not in early  # One reads what is shuffled, and the other is written to.
    assert said(edits, "one run") == {
        "before = sess.run(loss, feed_dict=feed)": "nothing",
        "after = sess.run(loss, feed)": "nothing",
        "sess.run(loss, feed)": "numbers",  # Its neighbour draws random numbers.
    }
    reports = said(edits, "a tenth as often")
    assert reports["if step % 2 == 0:"] == "outputs"
    assert "random numbers" in reports["if step % 3 == 0:"] and "steer" in reports["if step % 5 == 0:"]
    assert_prints_the_same("session_loop.py", edits)
    (fewer,) = (edit for edit in edits if "a tenth" in edit.what and not edit.doubt)
    pathlib.Path("fewer.py").write_bytes(Patch(fewer.splices).contents()["session_loop.py"])
    every = python("patched.py").out.splitlines()
    assert [line.split()[0] for line in python("fewer.py").out.splitlines()] == [
        line.split()[0] for line in every[::10]
    ]


@needs_eager
def test_a_pipeline_is_cached_and_reordered_only_where_every_epoch_stays_the_same(edits_of):
    edits = edits_of("datasets.py")
    assert safe(edits, "cache") == ["centred", "large", "odd", "photos", "pixels"]  # Not `flipped` or `scaled`.
    assert (safe(edits, "batch before"), safe(edits, "filter before")) == (["pixels"], ["odd"])
    assert {"flipped", "scaled"}.isdisjoint(safe(edits, "in parallel")) and "photos" in safe(edits, "in parallel")
    assert "flipped" in safe(edits, "prefetch") and "scaled" not in safe(edits, "prefetch")
    assert safe(edits, "one iterator") == ["for batch in photos:"]
    assert_prints_the_same("datasets.py", edits, [edit for edit in edits if "cache" not in edit.what])


@needs_eager
@oldest_and_newest_only
def test_a_step_goes_into_a_function_only_if_nothing_that_it_reads_changes_even_after_the_trial(edits_of, tmp_path):
    edits = edits_of("eager_steps.py", plan=Plan(last_step=12))
    source = (tmp_path / "eager_steps.py").read_text()
    reasons = re.findall(r"def (\w+)\(rows\):\n(?:.*global.*\n)?.*# Why not: (.*)", source)
    found = said(edits, "tf.function")
    assert len(reasons) == 7 and all(why in found[f"def {name}(rows):"] for name, why in reasons), found
    assert safe(edits, "the step as") == ["def plain(rows):", "with tf.GradientTape() as tape:"]
    assert_prints_the_same("eager_steps.py", edits)
    (tmp_path / "freezes.py").write_text(
        source.replace("if epoch == 13:", "if epoch == 13:\n        net.trainable = False")
    )
    assert safe(edits_of("freezes.py", plan=Plan(last_step=12)), "tf.function") == []


@needs_eager
def test_the_models_and_the_update_of_a_step_that_stays_eager_become_functions(edits_of, tmp_path):
    edits = [edit for edit in edits_of("eager_parts.py", plan=Plan(last_step=12)) if "tf.function" in edit.what]
    source, found = (tmp_path / "eager_parts.py").read_text(), said(edits, "")
    refused = re.findall(r"(\w.*# Why not: (.*))", source)
    assert len(refused) == 3 and all(why in found[line] for line, why in refused), str(found)
    assert_prints_the_same("eager_parts.py", edits)
    patched = (tmp_path / "patched.py").read_text()
    assert patched.count("@tf.function") == 5, [(edit.what, edit.place, edit.doubt, edit.changes) for edit in edits]
    assert "embedded = words(" in patched  # Its mask would be lost.
    assert "return self.actor(inputs, training=False)" in patched
    assert "zip(gradients, self.actor.trainable_variables + self.critic.trainable_variables)" in patched


REPLAYING = """
import numpy as np
from tensorflow import keras
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
model.compile("adam", "mse")
for rows in [4] * 8 + [9]:
    x = np.random.rand(rows, 3)
    model.fit(x, x[:, :1], batch_size=8, shuffle=False, verbose=0)
    model.fit(x, x[:, 1:2], epochs=2, verbose=0)
    model.fit(np.random.rand(rows, 3), x[:, :1], verbose=0)
    model.fit(x, y=x[:, 2:], verbose=None)
print(model.get_weights(), int(model.optimizer.iterations.numpy()))
"""


@needs_eager
def test_a_fit_of_one_batch_becomes_one_step_and_a_later_larger_one_stays_a_fit(edits_of, tmp_path):
    (tmp_path / "job.py").write_text(REPLAYING)
    edits = [edit for edit in edits_of("job.py", plan=Plan(last_step=16)) if "train_on_batch" in edit.what]
    assert {edit.place.line: edit.doubt or edit.changes for edit in edits} == {9: "nothing", 12: "outputs"}
    assert_prints_the_same("job.py", edits)


DRAWING = """
import tensorflow as tf
tf.random.set_seed(1)
weights, optimizer = tf.Variable(1.0), tf.keras.optimizers.SGD()
for _ in range(12):
    with tf.GradientTape() as tape:
        loss = weights * tf.random.normal([])
    optimizer.apply_gradients(zip(tape.gradient(loss, [weights]), [weights]))
print(float(weights))
"""


@needs_eager
@oldest_and_newest_only
def test_a_function_around_a_seeded_draw_is_known_to_change_the_numbers(edits_of, tmp_path):
    (tmp_path / "job.py").write_text(DRAWING)
    step, update = edits = [edit for edit in edits_of("job.py") if "tf.function" in edit.what]
    assert ("the step" in step.what, step.changes, update.changes) == (True, "numbers", "nothing")
    assert_prints_the_same("job.py", edits)
    with pytest.raises(AssertionError):
        assert_prints_the_same("job.py", [step._replace(changes="nothing")])


@needs_eager
def test_keras_gets_fewer_and_larger_calls_where_no_result_or_callback_depends_on_them(edits_of):
    edits = edits_of("keras_fit.py")
    assert safe(edits, "steps in each call") == ["model.compile("]
    assert [len(safe(edits, what)) for what in ("predict_on_batch", "validate in", "adapt in", "one iterator")] == [
        1
    ] * 4
    assert [why == "nothing" for _, why in sorted(said(edits, "predict in batches").items())] == [False, True]
    loaders = said(edits, "threads")
    assert [why == "nothing" for _, why in sorted(loaders.items())] == [True, False], loaders
    assert_prints_the_same("keras_fit.py", [edit for edit in edits if "one iterator" not in edit.what])


@needs_eager
@oldest_and_newest_only
def test_steps_stay_apart_under_a_callback_for_each_batch_even_one_that_the_trial_never_met(edits_of):
    assert "acts on each batch" in said(edits_of("keras_fit.py", "rates"), "steps in each call")["model.compile("]
    cut_short = edits_of("keras_fit.py", plan=Plan(last_step=60))
    assert "on_train_batch_end" in said(cut_short, "steps in each call")["model.compile("]


@oldest_and_newest_only
def test_only_plain_adam_gets_its_sparse_gradients_as_dense_ones(edits_of):
    (edit,) = (edit for edit in edits_of("tables.py") if "dense gradients" in edit.what)
    patched = Patch(edit.splices).contents()["tables.py"].decode()
    assert (edit.changes, patched.count("convert_to_tensor")) == ("nothing", 3)
    assert re.findall(r"^(\w+) = .*\.minimize\(", patched, re.MULTILINE) == ["momentum", "subclass", "dense"]
    assert_prints_the_same("tables.py", [edit])
    reseeds = set(said(edits_of("tables.py", "draws"), "dense gradients").values())
    assert reseeds == {"numbers" if internals.seeds_count_ops() else "nothing"}


FILTERED_FIT = """
import tensorflow as tf
from tensorflow import keras
keras.utils.set_random_seed(0)
rows = tf.data.Dataset.range(100).filter(lambda n: n % 3 > 0).map(lambda n: ([n / 100], [1.0])).batch(1)
model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(rows, verbose=0)
print(model.get_weights()[0].round(4))
"""


@needs_eager
def test_data_of_unknown_length_gets_many_steps_in_a_call_only_where_keras_takes_that(edits_of, tmp_path):
    (tmp_path / "job.py").write_text(FILTERED_FIT)
    edits = [edit for edit in edits_of("job.py") if "steps in each call" in edit.what]
    assert [bool(edit.doubt) for edit in edits] == [internals.version() < (2, 16)]
    with pytest.raises(AssertionError, match="infer the size") if edits[0].doubt else contextlib.nullcontext():
        assert_prints_the_same("job.py", [edits[0]._replace(doubt="")])


SHORT_JOB = """\"\"\"A docstring.\"\"\"
from __future__ import division
import os
os.environ["A"] = "b"
import tensorflow as tf  # A comment.
rows = tf.data.Dataset.range(12).map(lambda number: tf.cast(number, tf.float32) / 9)
model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Dense(1, kernel_initializer="ones")])
model.compile("sgd", "mse")
@tf.function
def doubled(value):
    return 2 * value
batches = rows.map(lambda row: ([row], [doubled(row)])).batch(4)
model.fit(batches, epochs=4, validation_data=batches, verbose=0)
print(model.get_weights()[0])
import gc
print(gc.collect() >= 0)
"""


@needs_eager
@oldest_and_newest_only
def test_a_short_job_starts_sooner_and_learns_the_same(edits_of, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # The tests' own start-up file sets the collector.
    (tmp_path / "job.py").write_text(SHORT_JOB)
    edits = edits_of("job.py")
    wanted = [
        edit for what in ("collector", "AutoGraph", "XLA", "validate only") for edit in edits if what in edit.what
    ]
    assert [edit.doubt or edit.changes for edit in wanted] == ["nothing"] * 3 + ["outputs"]
    assert min(edit.secs for edit in wanted[:2]) > 0
    assert_prints_the_same("job.py", [edit._replace(changes="nothing") for edit in wanted])
    lines = (tmp_path / "patched.py").read_text().splitlines()
    assert [line.partition("  #")[0] for line in lines[1:11]] == [
        *("from __future__ import division", "import gc", "", "gc.disable()", "import os", 'os.environ["A"] = "b"'),
        *("import tensorflow as tf", "", "gc.freeze()", "gc.enable()"),
    ]
    patched = "\n".join(lines)
    assert patched.count("do_not_convert(lambda") == 2 and "@tf.function(autograph=False)" in patched
    assert "jit_compile=True" in patched and "validation_freq=4" in patched


REPORTING = """
import numpy as np, tensorflow as tf
weights, optimizer, rows = tf.Variable([1.0, 2.0]), tf.keras.optimizers.SGD(0.1), np.ones(2, "float32")
through, blocks = tf.keras.layers.ReLU(), [tf.keras.layers.ReLU()]
writer = tf.summary.create_file_writer("logs")
for step in range(12):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(blocks[0](weights**2) * through(rows))
        # Now and then.
        if step % 5 == 0:
            print("{:.4f}".format(loss.numpy()))
    with writer.as_default():
        tf.summary.scalar("loss", loss, step=step)
    slope = tape.gradient(loss, weights)
    optimizer.apply_gradients([(slope, weights)])
"""


@needs_eager
@oldest_and_newest_only
def test_a_report_in_the_middle_of_a_step_moves_behind_it_unless_the_step_changes_what_it_shows(edits_of, tmp_path):
    unsafe = [
        REPORTING.replace("loss.numpy()", "weights.numpy()[0]"),
        REPORTING.replace("    optimizer.apply", "    loss = loss * 2\n    optimizer.apply"),
        REPORTING.replace("step=step", "step=optimizer.iterations"),
        "def halved(given):\n    given /= 2\n    return given\n" + REPORTING.replace("through(rows)", "halved(rows)"),
    ]
    (tmp_path / "job.py").write_text("".join([*unsafe, REPORTING]))
    edits = [edit for edit in edits_of("job.py") if "tf.function" in edit.what]
    assert [not edit.doubt for edit in sorted(edits, key=lambda edit: edit.place.line)] == [False] * 4 + [True]
    assert_prints_the_same("job.py", edits)
    assert ")\n    # Now and then.\n    if step" in (tmp_path / "patched.py").read_text()


@needs_eager
@oldest_and_newest_only
def test_a_crash_inside_a_function_is_told_by_its_own_message(tmp_path):
    job = tmp_path / "job.py"
    job.write_text("import tensorflow as tf\n@tf.function\ndef step():\n    return tf.ones(2) + tf.ones(3)\nstep()\n")
    with ScriptTrainer([str(job)]) as trainer:
        trial, _ = trainer.profile(Candidate(), Plan(), 300)
    assert "Dimensions must be equal" in trial.said, trial


FOLDS = """
import tensorflow as tf
def step(weights, optimizer):
    with tf.GradientTape() as tape:
        loss = weights**2
    optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
def fold():
    weights, optimizer = tf.Variable(1.0), tf.keras.optimizers.Adam()
    for _ in range(40):
        step(weights, optimizer)
for _ in range(2):
    fold()
"""


@needs_eager
@oldest_and_newest_only
def test_a_function_that_a_later_fold_would_give_another_optimizer_is_not_traced(edits_of, tmp_path):
    (tmp_path / "job.py").write_text(FOLDS)
    (why,) = said(edits_of("job.py", plan=Plan(last_step=20)), "tf.function").values()
    assert "would be traced again" in why


SWITCHED_ON = """
import numpy as np, tensorflow as tf
tf.config.run_functions_eagerly(True)
rows, weights, optimizer = np.ones([1500, 600]), tf.Variable(tf.ones([1500, 600], "float64")), tf.keras.optimizers.SGD()
@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weights[0] ** 2)
    optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
for _ in range(40):
    step()
    fixed = np.sum(np.sin(rows) ** 0.3)
    moving = np.sum(np.sin(weights) ** 0.3)
print(fixed, moving)
"""


@needs_eager
@oldest_and_newest_only
def test_a_debugging_switch_is_turned_off_and_what_reads_an_eager_variable_stays_in_the_loop(edits_of, tmp_path):
    (tmp_path / "job.py").write_text(SWITCHED_ON)
    edits = edits_of("job.py")
    assert (safe(edits, "tf.function"), safe(edits, "once")) == (["tf.config.run_functions_eagerly(True)"], ["fixed"])
    assert_prints_the_same("job.py", edits)


@needs_eager
def test_a_recurrent_models_predictions_before_and_after_a_fit_are_no_training_steps(tmp_path):
    (tmp_path / "job.py").write_text(
        "import numpy as np\nfrom tensorflow import keras\nx = np.ones([64, 5, 2], 'float32')\n"
        "model = keras.Sequential([keras.Input([5, 2]), keras.layers.LSTM(1)])\nmodel.compile('sgd', 'mse')\n"
        "for _ in range(30): model.predict_on_batch(x[:1])\n"
        "model.fit(x, x[:, 0, :1], batch_size=8, verbose=0)\nfor _ in range(30): model.predict_on_batch(x[:1])"
    )
    assert ScriptTrainer([str(tmp_path / "job.py")]).run(Candidate(), Plan(), 200).steps == 8


@reference_only
def test_no_op_is_added_to_a_graph_whose_seeds_count_its_ops(edits_of, tmp_path):
    source = (SCRIPTS / "pipelines.py").read_text()
    (tmp_path / "seeded.py").write_text(source)
    (tmp_path / "unseeded.py").write_text(source.replace("tf.set_random_seed(1)", ""))
    changes = [set(said(edits_of(name, "pure"), "parallel").values()) for name in ("seeded.py", "unseeded.py")]
    assert changes == [{"numbers"}, {"nothing"}]


@reference_only
def test_tune_writes_a_patch_that_git_applies_and_that_learns_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    only(monkeypatch, lambda move: "once" in move.name)
    source = (
        (SCRIPTS / "editable" / "session_loop.py")
        .read_text()
        .replace("np.std(rows, 0)", "np.std(np.sin(rows) ** 0.5, 0)")
    )
    source = source.replace("np.exp(rows[order])", "rows").replace("np.exp(rows)", "np.ones([99, 1])")
    (tmp_path / "job.py").write_text(source.replace("range(60)", "range(40)").replace("3000", "9000"))
    before = python("job.py").out
    result = json.loads(cli("tune", "--json", "--budget=900", "job.py").out)
    assert (result["improved"], result["patch"], result["settings"]) == (True, "tuned.patch", {})
    assert [change["source"] for change in result["changes"]] == ["job.py:19"]
    assert (result["job_speedup"] > 1, result["learning"]["same"]) == (True, "identical")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.py", "tuned.patch", "tuned.trials.json"]
    subprocess.run(["git", "apply", "tuned.patch"], check=True)
    assert python("job.py").out == before


@reference_only
def test_a_gpu_that_a_trial_cannot_see_is_counted(tmp_path, monkeypatch):
    (tmp_path / "driver").touch()
    monkeypatch.setattr(trials, "_GPU_DRIVERS", [str(tmp_path / "driver")])
    counts = []
    for gpus in ("2", "2 - (os.getpid() < 10)"):  # A trial has a PID namespace of its own.
        monkeypatch.setattr(trials, "_COUNT_GPUS", f"import os; print('PhysicalDevice(' * ({gpus}))")
        counts.append(ScriptTrainer(["job.py"]).gpus_hidden())
    assert counts == [0, 1]
