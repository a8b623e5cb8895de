"""Real trials of real scripts. benchmarks/tuning.py scores how much they find."""

import functools
import json
import signal
import time

import pytest

from steptrace.analysis.summary import summarize
from steptrace.hooks.runtime.compat import tf
from steptrace.launch.trials import ScriptTrainer
from steptrace.tuning import moves
from steptrace.tuning.applying import configured
from steptrace.tuning.settings import Settings
from steptrace.views.tuning_view import pasted_lines
from tests.support import SCRIPTS, cli_json, finish, manifest, python, start
from tests.tf.graphs import needs_estimator, reference_only

SLEEPY = str(SCRIPTS / "sleepy.py")
MAP_LINE = "sleepy.py:25"
STEPTRACE = ("-m", "steptrace")


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def trial_of(tmp_path, *program, limit_secs=200, **settings):
    (tmp_path / "scratch").mkdir(exist_ok=True)
    return ScriptTrainer(list(map(str, program)), str(tmp_path / "scratch")).time(Settings(**settings), limit_secs)


def test_a_trial_leaves_every_file_of_tensorflows_as_it_was(tmp_path):
    folder, program = tmp_path / "job", [SCRIPTS / "writes_everything.py", tmp_path / "job"]
    folder.mkdir()
    assert (trial_of(tmp_path, *program).problem, contents(folder)) == ("", {})
    python(*program)
    before = contents(folder)
    assert {"export", "model", "objects", "v2", "own.index", "notes"} <= {path.name for path in before}
    assert (trial_of(tmp_path, *program, "with another cache").problem, contents(folder)) == ("", before)
    assert ((tmp_path / "side effect").read_text(), list((tmp_path / "scratch").iterdir())) == ("xxx", [])


@needs_estimator
def test_a_reference_trainer_is_tried_without_its_checkpoints_or_its_own_traces(tmp_path):
    flags = [f"--model_dir={tmp_path}/model", "--data_dir=synthetic", "--batch_size=2"]
    small = {"mnist_network.hidden": "8", "mnist_network.filters": "(2, 2)"}
    trial = trial_of(tmp_path, "-m", "steptrace.models.mnist", *flags, gin_params=small)
    assert (trial.outcome, trial.problem, contents(tmp_path / "model")) == ("timed", "", {})


@reference_only
def test_tune_finds_the_serial_map_and_its_file_applies(tmp_path):
    done = python(*STEPTRACE, "tune", "--json", "--budget=200", "-o", tmp_path / "fast.gin", SLEEPY)
    result = json.loads(done.out)
    assert result["improved"] and result["speedup"]["low"] > 1
    assert result["baseline_us"] > 32_000 > result["best_us"]  # Eight sleeps of 4 ms, one after another.
    assert (list(result["settings"]["parallel_calls"]), "side effects are repeated" in done.err) == ([MAP_LINE], True)
    ran = python(*STEPTRACE, "run", f"--gin_file={tmp_path}/fast.gin", f"--output_dir={tmp_path}/run", SLEEPY)
    assert ran.out.split() == [str(result["settings"]["inter_op_threads"]), "None", "320", "True"]
    assert cli_json("summary", tmp_path / "run")["loop"]["step_us"] < 32_000


@reference_only
@pytest.mark.parametrize(
    ("fault", "outcome", "problem"),
    [
        ("crash", "crashed", "ZeroDivisionError"),
        ("memory", "out of memory", "MemoryError"),
        ("killed", "out of memory", "killed"),
        ("hang", "hung", "stopped after"),
        ("exit", "not timed", "after 3 training steps"),
        ("cluster", "not timed", "belongs to a cluster"),
    ],
)
def test_a_trial_that_fails_is_a_result(tmp_path, fault, outcome, problem):
    trial = trial_of(tmp_path, SLEEPY, limit_secs=5 if fault == "hang" else 200, flags={"--fault": fault})
    assert (trial.outcome, trial.step_us, problem in trial.problem) == (outcome, None, True), trial


@reference_only
def test_a_gin_parameter_that_the_script_never_uses_is_no_result(tmp_path):
    assert (
        "never used the gin parameter bacthes.rows"
        in trial_of(tmp_path, SLEEPY, gin_params={"bacthes.rows": "4"}).problem
    )


def test_a_map_that_draws_random_numbers_is_held_back(tmp_path):
    _, profile = ScriptTrainer([SLEEPY, "--noisy"], str(tmp_path)).profile(Settings(), 200)
    steps = profile.recording.steps
    job = moves.ProfiledJob(summarize(profile.recording, steps).loop, steps[-1].info, profile.runtime)
    parallel = [move for move in moves.worth_trying(job) if move.options[0].parallel_calls]
    assert [(move.risk, list(move.options[0].parallel_calls)) for move in parallel] == [("numbers", [MAP_LINE])]


@reference_only
def test_ctrl_c_keeps_the_finished_trials(tmp_path):
    log = tmp_path / "tuned.trials.json"
    heed_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    tuning = start(*STEPTRACE, "tune", "--vary=batches.rows=4,16", SLEEPY, cwd=str(tmp_path), preexec_fn=heed_ctrl_c)
    deadline = time.monotonic() + 200
    while time.monotonic() < deadline and not (log.exists() and len(json.loads(log.read_text())["trials"]) > 1):
        time.sleep(0.05)
    tuning.send_signal(signal.SIGINT)
    assert finish(tuning, code=130).out.startswith("Interrupted after")
    kept = json.loads(log.read_text())
    assert (kept["conclusion"], [trial["examples"] for trial in kept["trials"][:2]]) == ("interrupted", [8, 4])
    assert [path.name for path in tmp_path.iterdir()] == [log.name]


def test_run_applies_variables_flags_and_gin_parameters(tmp_path):
    (tmp_path / "t.gin").write_text(
        "tuned.environment = {'TUNED': 'yes'}\ntuned.gin_params = {'batches.rows': '2'}\n"
        "tuned.flags = {'--fault': ''}\n"
        "tuned.inter_op_threads = 3\ntuned.prefetch = 2\ntuned.parallel_calls = {'moved.py:1': 2}"
    )
    ran = python(*STEPTRACE, "run", "--gin_file=t.gin", SLEEPY, "--fault=crash", cwd=str(tmp_path))
    assert (ran.out, "no map or interleave was added at moved.py:1" in ran.err) == ("3 yes 80 True\n", True)
    stages = cli_json("summary", tmp_path / "steptrace-run")["loop"]["input"]["stages"]
    assert stages[-1]["type"] == "Prefetch"


@reference_only
def test_a_reference_trainer_applies_the_file(tmp_path):
    (tmp_path / "t.gin").write_text(
        "tuned.environment = {'TUNED': 'yes'}\ntuned.flags = {'--batch_size': '3'}\ntuned.intra_op_threads = 7\n"
        "tuned.gin_params = {'mnist_network.hidden': '8'}"
    )
    flags = [f"--model_dir={tmp_path}", "--data_dir=synthetic", "--max_steps=1", f"--gin_file={tmp_path}/t.gin"]
    python("-m", "steptrace.models.mnist", *flags, "--trace_steps=1", "--gin_param=mnist_network.filters=(2, 2)")
    assert manifest(tmp_path / "trace")["steps"][0]["intra_op_threads"] == 7
    assert cli_json("memory", tmp_path / "trace")["batch"] == 3
    assert "mnist_network.hidden = 8" in (tmp_path / "trace" / "operative_config.gin").read_text()


def test_the_lines_to_paste_do_what_the_file_does():
    settings = Settings(3, 5, {"remapping": "OFF"}, True, {"t.py:1": 2}, 2, True, {"A": "it's"}, {"--b": "1"})
    names = {"tf": tf, "os": type("os", (), {"environ": {}}), "dataset": tf.data.Dataset.range(3)}
    exec("\n".join(pasted_lines(settings)), names)
    assert (names["config"], names["os"].environ) == (configured(tf.ConfigProto(), settings), {"A": "it's"})
