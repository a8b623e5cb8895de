"""Real trials of real scripts. benchmarks/tuning.py scores how much they find."""

import json
import math
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from steptrace.hooks.runtime.compat import tf
from steptrace.launch.trials import ScriptTrainer
from steptrace.remedies.edits.edit import Program
from steptrace.remedies.source.files import Project
from steptrace.remedies.source.patch import Patch
from steptrace.tuning.applying import configured
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.course import Plan
from steptrace.tuning.searching import moves, search, survey
from steptrace.tuning.settings import Settings
from steptrace.views.tuning_view import pasted_lines
from tests.support import SCRIPTS, cli, cli_json, finish, heed_signals, manifest, python, refusal, start
from tests.tf.graphs import IS_TF1, needs_estimator, oldest_and_newest_only, reference_only
from tests.tf.searches import only
from tests.victim import Victim, contents, needs_namespaces, processes_naming

pytestmark = [needs_namespaces, oldest_and_newest_only]

SLEEPY = str(SCRIPTS / "sleepy.py")
MAP_LINE = "sleepy.py:24"
PIPELINES, PIPELINES_LINE = str(SCRIPTS / "pipelines.py"), "pipelines.py:32"
STEPTRACE = ("-m", "steptrace")


def trial_of(*program, limit_secs=200, **settings):
    with ScriptTrainer(list(map(str, program))) as trainer:
        return trainer.run(Candidate(Settings(**settings)), Plan(last_step=20), limit_secs)


def moves_for(*program):
    with ScriptTrainer(list(map(str, program))) as trainer:
        trial, profile = trainer.profile(Candidate(), Plan(), 200)
        found = survey.of(profile, trial.course, Project(profile.inspection.files), Patch([]))
        return moves.worth_trying(found.job, [edit for edit in found.edits if not edit.doubt])


def sets_parallel_calls(move):
    return move.options[0].settings.parallel_calls


def test_tune_leaves_files_servers_and_processes_alone_and_keeps_no_argument(tmp_path, monkeypatch, capfd):
    vandal = (SCRIPTS / "vandal.py").read_text().replace('shutil.move("logs"', 'os.rename("logs"')
    (tmp_path / "job.py").write_text(f"{vandal}\ndel sys.argv[1:]\nimport sleepy")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SCRIPTS), prepend=os.pathsep)
    only(monkeypatch, lambda move: "threads" in move.name)
    monkeypatch.setattr(search, "_PROMISING", math.inf)  # So that nothing needs confirming.
    with Victim(tmp_path) as victim:
        done = cli("tune", "--budget=600", "job.py", *victim.arguments, "--key=SECRET")
        assert (victim.harm(), processes_naming(str(victim.folder))) == ({}, [])
    kept = [*(path.read_text() for path in tmp_path.glob("tuned.*")), *capfd.readouterr()]
    trials = json.loads((tmp_path / "tuned.trials.json").read_text())["trials"]
    assert [trial["outcome"] for trial in trials[:3]] == ["timed"] * 3
    assert ("SECRET" in "".join([*kept, done.out, done.err]), "tried to reach the network" in done.out) == (False, True)


def test_a_script_that_needs_the_network_is_told_how_to_get_it(tmp_path):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.listen(1)
        (tmp_path / "job.py").write_text(
            f"import socket; socket.create_connection({server.getsockname()}); import sleepy"
        )
        refused = python(*STEPTRACE, "tune", "job.py", cwd=str(tmp_path), code=2)
        assert "ConnectionRefusedError" in refused.err and "add --allow=network" in refused.err
        with ScriptTrainer([str(tmp_path / "job.py")], network=True) as trainer:
            assert trainer.run(Candidate(), Plan(), 200).said.startswith("No module named 'sleepy'")


def test_a_fault_in_setting_up_a_trial_is_not_put_down_to_the_script(tmp_path):
    (tmp_path / "job.py").write_text("import sys; sys.modules['steptrace.tuning.pipelines'] = None; import sleepy")
    refused = python(*STEPTRACE, "tune", "job.py", cwd=str(tmp_path), code=2)
    assert "through no fault of the script's. On TensorFlow" in refused.err


def test_a_trial_leaves_every_file_of_tensorflows_as_it_was(tmp_path):
    folder, program = tmp_path / "job", [SCRIPTS / "writes_everything.py", tmp_path / "job"]
    folder.mkdir()
    assert (trial_of(*program).problem, contents(folder)) == ("", {})
    python(*program)
    before = contents(folder)
    assert {"export", "model", "objects", "v2", "own.index", "notes"} <= {path.name for path in before}
    assert (trial_of(*program, "with another cache").problem, contents(folder)) == ("", before)
    assert (tmp_path / "side effect").read_text() == "x"


@needs_estimator
def test_a_reference_trainer_is_tried_without_its_checkpoints_or_its_own_traces(tmp_path):
    flags = [f"--model_dir={tmp_path}/model", "--data_dir=synthetic", "--batch_size=2"]
    small = {"mnist_network.hidden": "8", "mnist_network.filters": "(2, 2)"}
    trial = trial_of("-m", "steptrace.models.mnist", *flags, gin_params=small)
    assert (trial.outcome, trial.problem, contents(tmp_path / "model")) == ("timed", "", {})


@reference_only
def test_tune_finds_the_serial_map_and_its_file_applies(tmp_path, monkeypatch):
    only(monkeypatch, sets_parallel_calls)
    done = cli("tune", "--json", "--budget=600", "--allow=numbers", "-o", tmp_path / "fast.gin", SLEEPY)
    result = json.loads(done.out)
    assert result["improved"] and result["speedup"]["low"] > 1
    assert result["baseline_us"] > max(64_000, result["best_us"])  # Eight sleeps of 8 ms, one after another.
    assert (list(result["settings"]["parallel_calls"]), result["first_batches"]) == ([MAP_LINE], "same")
    ran = python(*STEPTRACE, "run", f"--gin_file={tmp_path}/fast.gin", f"--output_dir={tmp_path}/run", SLEEPY)
    assert ran.out.split() == [str(result["settings"]["inter_op_threads"]), "None", "320", "True"]
    stages = cli_json("summary", tmp_path / "run")["loop"]["input"]["stages"]
    (parallelism,) = (each["parallelism"] for each in stages if "Map" in each["type"])
    assert parallelism == result["settings"]["parallel_calls"][MAP_LINE]


@reference_only
@pytest.mark.parametrize(
    ("fault", "outcome", "problem"),
    [
        ("crash", "crashed", "ZeroDivisionError"),
        ("memory", "out of memory", "MemoryError"),
        ("killed", "out of memory", "killed"),
        ("hang", "hung", "stopped after"),
        ("exit", "not timed", "no training step"),
        ("cluster", "not timed", "belongs to a cluster"),
    ],
)
def test_a_trial_that_fails_is_a_result(tmp_path, fault, outcome, problem):
    trial = trial_of(SLEEPY, limit_secs=5 if fault == "hang" else 200, flags={"--fault": fault})
    assert (trial.outcome, trial.step_us, problem in trial.problem) == (outcome, None, True), trial


@reference_only
def test_a_gin_parameter_that_the_script_never_uses_is_no_result(tmp_path):
    assert "never used the gin parameter bacthes.rows" in trial_of(SLEEPY, gin_params={"bacthes.rows": "4"}).problem


@pytest.mark.parametrize(
    ("kind", "map_risk", "prefetch_risk"),
    [
        ("pure", None, None),
        ("random", "numbers", None),
        ("counting", "numbers", "numbers"),
        ("racy", "numbers", "numbers"),
    ],
)
def test_a_stage_that_calls_python_or_keeps_state_is_held_back(kind, map_risk, prefetch_risk, monkeypatch):
    monkeypatch.setattr(Program, "matters", lambda *_: True)  # However long TensorFlow takes to load.
    found = moves_for(PIPELINES, kind)
    parallel = [move for move in found if "parallel" in move.name]  # An edit, or else a setting.
    places = [Path(move.source).name if move.edit else ", ".join(sets_parallel_calls(move)) for move in parallel]
    assert ([move.risk for move in parallel], places) == ([map_risk], [PIPELINES_LINE])
    risks = [move.risk for move in found if "prefetch" in move.name]
    assert risks == ([] if prefetch_risk and not IS_TF1 else [prefetch_risk])  # TensorFlow 2 takes that risk itself.


@reference_only
def test_an_allowed_setting_is_refused_when_it_changes_the_batches(tmp_path, monkeypatch):
    only(monkeypatch, sets_parallel_calls)
    result = json.loads(
        cli("tune", "--json", "--budget=400", "--allow=numbers", "-o", tmp_path / "t.gin", PIPELINES, "racy").out
    )
    assert result["refused"] == ["parallel maps that call Python or keep state"]
    assert "parallel_calls" not in result["candidate"]


@pytest.mark.parametrize("kind", ["pure", "racy", "counting"])
@reference_only
def test_what_is_tuned_by_default_leaves_a_seeded_run_as_it_was(tmp_path, kind):
    (tmp_path / "t.gin").write_text(
        f"tuned.parallel_calls = {{'{PIPELINES_LINE}': 4}}\ntuned.prefetch = 2\ntuned.only_stateless = True"
    )
    tuned = python(*STEPTRACE, "run", "--gin_file=t.gin", PIPELINES, kind, cwd=str(tmp_path))
    assert tuned.out == python(PIPELINES, kind).out
    stages = {stage["type"] for stage in cli_json("summary", tmp_path / "steptrace-run")["loop"]["input"]["stages"]}
    assert (stages & {"ParallelMap", "Prefetch"}) == ({"ParallelMap", "Prefetch"} if kind == "pure" else set())


@reference_only
def test_a_tuned_line_is_not_mistaken_for_that_line_of_a_file_with_the_same_name(tmp_path):
    for package in ("first", "second"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "model.py").write_text("def add(data):\n    return data.map(lambda each: each + 1)")
    (tmp_path / "job.py").write_text(
        "import tensorflow.compat.v1 as tf, first.model, second.model\ntf.disable_v2_behavior()\n"
        "for each in (first, second): print(each.model.add(tf.data.Dataset.range(3))._variant_tensor.op.type[:8])"
    )
    for place, types in (("second/model.py:2", ["MapDatas", "Parallel"]), ("model.py:2", ["MapDatas", "MapDatas"])):
        binding = f"--gin_param=tuned.parallel_calls = {{'{place}': 2}}"
        assert python(*STEPTRACE, "run", binding, "job.py", cwd=str(tmp_path)).out.split() == types


@reference_only
def test_ctrl_c_keeps_the_finished_trials(tmp_path):
    log = tmp_path / "tuned.trials.json"
    tuning = start(*STEPTRACE, "tune", "--vary=batches.rows=4,16", SLEEPY, cwd=str(tmp_path), preexec_fn=heed_signals)
    deadline = time.monotonic() + 200
    while time.monotonic() < deadline and not (log.exists() and len(json.loads(log.read_text())["trials"]) > 2):
        time.sleep(0.05)
    tuning.send_signal(signal.SIGINT)
    assert finish(tuning, code=130).out.startswith("The search was interrupted")
    kept = json.loads(log.read_text())
    assert (kept["conclusion"], [trial["examples"] for trial in kept["trials"][:3]]) == ("interrupted", [8, 8, 4])
    assert [path.name for path in tmp_path.iterdir()] == [log.name]


@reference_only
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


@reference_only
def test_settings_are_applied_without_a_profile_and_other_files_are_refused(tmp_path):
    (tmp_path / "t.gin").write_text("tuned.inter_op_threads = 3\n\ntuned.environment = {'A': 'b'}\n")
    (tmp_path / "t.py").write_text(
        "import os, tensorflow as tf\n"
        "print(tf.Session()._config.inter_op_parallelism_threads, os.environ['A'])\nexit(4)"
    )
    ran = python(*STEPTRACE, "run", "--no_profile", "--gin_file=t.gin", "t.py", cwd=str(tmp_path), code=4)
    assert (ran.out, sorted(path.name for path in tmp_path.iterdir())) == ("3 b\n", ["t.gin", "t.py"])
    assert "that `steptrace tune` wrote" in refusal("run", "--no_profile", "--gin_file=trace", tmp_path / "t.py")
    assert "cannot go with --steps" in refusal("run", "--no_profile", "--steps=5", tmp_path / "t.py")
