"""The job's account and its record, on times that are made up, so that every figure is known."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steptrace.model.activity import Activity, Detail
from steptrace.model.job import JobState
from steptrace.model.loop import LoopStyle, Purpose
from steptrace.record.reader import open_path
from tests.records import MAIN, MadeJob, library, user
from tests.support import FIXTURES, cli, cli_json, refusal

MODULE = user("<module>", 3, "import tensorflow")
IMPORTING = library("<frozen importlib._bootstrap>", "_find_and_load")
BUILDING = (user("model", 20), library("tensorflow/python/framework/ops.py", "create_op"))


def account(folder, *options):
    job = cli_json("summary", folder, *options)["job"]
    sizes = [part["us"] for part in job["parts"]]
    assert (sizes, sum(sizes)) == (sorted(sizes, reverse=True), pytest.approx(job["wall_us"]))
    return job


def parts(folder):
    found = account(folder)["parts"]
    return [
        (each["kind"], each["name"], round(each["us"] / 1e3), each["count"], each["source"])
        for each in found
        if each["us"] > 99
    ]


def record_of(folder):
    (path,) = folder.glob("steptrace-jobs/*.jsonl")
    return path


def whole_job():
    job = MadeJob()
    job.span(Activity.STEPTRACE, 0.1, detail=Detail.LAUNCH)
    job.sampled(4, MODULE, IMPORTING, library("tensorflow/__init__.py", "<module>"))
    job.sampled(3, MODULE, IMPORTING, user("<module>", 1), user("parse", 11))
    job.sampled(2, *BUILDING)
    job.span(Activity.RESTORE, 0.3, "restore", user("main", 80))
    job.loop()
    job.step(0.51, is_new=True)
    for step in range(2, 101):
        job.own(0.002)
        job.step(0.07 if step == 30 else 0.01, traced=step == 30)
        if step in (40, 80):
            job.span(Activity.CHECKPOINT, 0.35, "save", user("main", 92))
            training = job.loop(Activity.EVALUATION, "eval")
            job.steps(20, 0.02, name="accuracy", frames=[user("main", 93)])
            job.end(training)
    for _ in range(500):
        job.sampled(0.001, user("main", 95))
        job.run("logits", 0.002, [user("main", 95)], runs_model=True)
    return job


def test_every_part_of_a_job_has_its_time_its_count_and_its_line(tmp_path):
    assert parts(whole_job().save(tmp_path)) == [
        ("imports", "tensorflow", 4000, 1, "train.py:3"),
        ("python", "parse", 3000, 1, "train.py:11"),
        ("graph_build", "building the graph", 2000, 1, "train.py:20"),
        ("prediction", "logits", 1500, 500, "train.py:95"),
        ("training", "train", 1000, 1, "train.py:90"),
        ("evaluation", "accuracy", 800, 2, "train.py:93"),
        ("checkpoint", "saving", 700, 2, "train.py:92"),
        ("compile", "first runs, beyond a usual one", 500, 1, "train.py:90"),
        ("restore", "restoring", 300, 1, "train.py:80"),
        ("steptrace", "attaching, writing and reporting", 198, 1, None),
        ("steptrace", "starting the script", 100, 1, None),
        ("steptrace", "taking traces", 60, 1, None),
    ]
    bases = {part["kind"]: part["basis"] for part in account(tmp_path)["parts"]}
    assert [bases[kind] for kind in ("training", "python", "compile")] == ["measured", "sampled", "inferred"]
    assert cli("summary", tmp_path).out.startswith("The job took 14.2 s: imports 4 s (28%), Python 3 s (21%), building")
    assert cli_json("summary", tmp_path)["loop"]["startup_us"] == pytest.approx(
        {"imports": 4e6, "Python": 3e6, "building the graph": 2e6, "session and restore": 3e5, "first run": 5.1e5}
    )
    finding = cli_json("advise", tmp_path)["findings"][0]
    assert (finding["source"], finding["saving_us"], round(finding["job_saving_us"])) == ("train.py:11", 0, 3e6)


def test_time_that_nothing_saw_is_unexplained(tmp_path):
    job = MadeJob()
    job.sampled(5)
    job.sampled(1, user("load", 2))
    assert parts(job.save(tmp_path))[0] == ("unexplained", "before steptrace began to watch", 5000, 1, None)


@pytest.mark.parametrize("order", [1, -1])
def test_the_main_loop_is_the_longest_and_loops_of_one_line_fold_into_a_row(tmp_path, order):
    job = MadeJob()
    for seconds in [0.02, 0.001, 0.002][::order]:
        job.sampled(0.1, *BUILDING)
        job.loop()
        job.steps(50, seconds)
        job.end()
    summary = cli_json("summary", job.save(tmp_path))
    assert summary["loop"] == summary["job"]["loops"][::order][0]
    assert [round(each["step_us"]) for each in summary["job"]["loops"]] == [20_000, 1000, 2000][::order]
    assert [part[::3] for part in parts(tmp_path)] == [("training", 3), ("graph_build", 3)]
    assert round(cli_json("summary", tmp_path, "--loop=2")["loop"]["step_us"]) == 1000
    assert "has 3 loops, so there is no loop 4" in refusal("summary", tmp_path, "--loop=4")


def test_commands_read_the_latest_job_and_diff_compares_the_last_two(tmp_path):
    for hour, (steps, seconds) in enumerate([(60, 0.03), (60, 0.001), (8, 0.03)]):
        job = MadeJob(started=1.5e9 + 3600 * hour)
        job.loop()
        job.steps(steps, seconds)
        job.save(tmp_path)
        if not hour:
            assert "has only one job" in refusal("diff", tmp_path)
    steps_run = [account(tmp_path, *option)["loops"][0]["steps_run"] for option in ([], ["--job=1"], ["--job=-2"])]
    assert steps_run == [8, 60, 60]
    said = cli("diff", tmp_path, "--fail_over=10%")
    assert (said.code, "2900% slower" in said.out) == (1, True)
    assert cli("diff", tmp_path, "--job=1", "--fail_over=10%").code == 0
    assert "has 3 jobs, so there is no job 0" in refusal("advise", tmp_path, "--job=0")


def test_what_a_restart_lost(tmp_path):
    first, second = MadeJob(started=1.5e9), MadeJob(started=1.5e9 + 61.5)
    first.loop()
    first.steps(150, 0.01)
    second.sampled(7, user("load", 2))
    second.loop(first_step=101)
    second.steps(50, 0.01)
    first.save(tmp_path, JobState.RUNNING)
    second.save(tmp_path)
    steps = {first.book.start.name: 1, second.book.start.name: 101}
    manifest = {
        "format_version": 2,
        "versions": {"steptrace": "0"},
        "job": second.book.start.name,
        "first_steps": steps,
    }
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert account(tmp_path)["restart"] == pytest.approx(
        {"first_step": 101, "steps_again": 50, "again_us": 5e5, "down_us": 60e6, "start_us": 7.01e6, "us": 67.51e6}
    )
    assert (account(tmp_path, "--job=1")["state"], account(tmp_path, "--job=1")["restart"]) == ("killed", None)


def test_a_long_job_stays_small_and_loses_no_time(tmp_path):
    job = MadeJob()
    job.loop()
    for step in range(1, 100_001):
        if step % 20 == 0:
            job.span(Activity.CHECKPOINT, 0.02, "save", MAIN)
        job.sampled(0.001)
        job.step(9 if step == 77_777 else 0.004, traced=step % 777 == 0)
    (loop,) = open_path(job.save(tmp_path)).jobs[""].loops
    assert record_of(tmp_path).stat().st_size < 1e6
    assert (sum(each.steps for each in loop.groups), loop.last_step) == (100_000, 100_000)
    assert (max(each.max_us for each in loop.groups), min(each.min_us for each in loop.groups[1:])) == (9_001_000, 5000)
    assert [part[::2] + part[3:4] for part in parts(tmp_path)[:3]] == [
        ("training", pytest.approx(500_000, abs=20), "train.py:90", 1),
        ("checkpoint", pytest.approx(100_000, abs=20), "train.py:90", 5000),
        ("unexplained", pytest.approx(8996, abs=20), "train.py:90", 1),
    ]
    assert parts(tmp_path)[2][1].startswith("a step near 77,")


def test_loops_too_many_to_list_keep_their_time_and_a_long_one_is_still_listed(tmp_path):
    job = MadeJob()
    for steps in [1] * 3000 + [100]:
        job.loop(Activity.PREDICTION, "predict")
        job.steps(steps, 0.01, name="logits")
        job.end()
    loops, found = account(job.save(tmp_path))["loops"], parts(tmp_path)
    assert (len(loops) <= 1001, loops[-1]["steps_run"]) == (True, 100)
    assert [(part[0], part[2], part[3]) for part in found] == [("prediction", 31_000, 3001)]


def test_runs_after_the_last_step_are_kept_apart_from_python_between_them(tmp_path):
    job = MadeJob()
    job.loop()
    job.steps(20, 0.01)
    for _ in range(2):
        job.sampled(2, user("parse", 4))
        for _ in range(100):
            job.run("loss", 0.01, runs_model=True, gives_scalars=True)
    job.run("save", 0.3, purpose=Purpose.CHECKPOINT)
    expected = [("python", 4000), ("evaluation", 2000), ("checkpoint", 300), ("training", 200)]
    assert [(part[0], part[2]) for part in parts(job.save(tmp_path, JobState.RUNNING))] == expected


@given(cut=st.floats(0, 1), junk=st.sampled_from([b"", b"-", b"null", b"1e999", b"[]", b"99999"]), rest=st.booleans())
def test_a_record_that_is_cut_off_or_damaged_gives_an_account_or_one_message(tmp_path_factory, cut, junk, rest):
    path = record_of(whole_job().save(tmp_path_factory.mktemp("job")))
    data = path.read_bytes()
    at = int(cut**3 * (len(data) - 2))
    path.write_bytes(data[:at] + junk + (data[at + len(junk) :] if rest else b""))
    result = cli("summary", path.parent.parent)
    assert (result.code, result.err.count("\n")) in [(0, 0), (2, 1)]
    assert rest or result.code or "cut off" in result.out or "could not be written after" in result.out


@pytest.mark.parametrize("name", ["first", "session", "keras", "keras/eval"])
def test_a_folder_of_format_1_says_what_its_own_release_said(format_1, name):
    then, now = json.loads((format_1 / f"{name}.json").read_text()), cli_json("summary", format_1 / name)
    assert (now["job"], now["warnings"], bool(now["loop"])) == (None, [], bool(then.get("loop")))
    for old, new in zip(then["steps"], now["steps"]):
        assert (new["step"], new["verdict"], new["untraced_us"]) == (old["step"], old["verdict"], old["untraced_us"])
        assert new["wall_us"] == pytest.approx(old["wall_us"], abs=2)
    assert len(now["steps"]) == len(then["steps"]) > 0
    if now["loop"]:
        for key in ("step_us", "verdict", "steps", "untraced_steps", "startup_us", "steptrace_us"):
            assert now["loop"][key] == pytest.approx(then["loop"][key])
        old, new = (
            {(e["kind"], e["name"], e["source"]): e["us"] for e in side["loop"]["parts"]} for side in (then, now)
        )
        if name != "keras/eval":  # That release took an evaluation's own Python for an evaluation inside it.
            for epochs in [key for key in new if key[1] == "starting and ending epochs" and key not in old]:
                new["overhead", "Keras's own work", None] += new.pop(epochs)
            assert new == pytest.approx(old, abs=3)
    assert cli_json("diff", format_1 / name, format_1 / name)["step_time"]["change"] == 0


@pytest.mark.parametrize("name", ["whole", "hung", "lost"])
def test_a_folder_of_format_2_says_what_its_own_release_said(format_2, name, monkeypatch):
    monkeypatch.chdir(format_2)
    then = (format_2 / f"{name}.json").read_text().replace(", or is about to write it", "")
    then = then.replace("No loop of this job has taken a step", "The record of this job holds no step of any loop")
    then = json.loads(then.replace("steptrace was loaded", "steptrace began to watch"))
    assert with_the_keys_of(then, cli_json("summary", name)) == then


def with_the_keys_of(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: with_the_keys_of(old[key], new[key]) for key in old}
    return [*map(with_the_keys_of, old, new), *new[len(old) :]] if isinstance(old, list) else new


@pytest.mark.parametrize("text", ['{"steps": 9', '{"session_stack": 4}', '{"spans": [{"first": 1}]}'])
def test_a_damaged_loop_of_format_1_costs_only_itself(tmp_path, text):
    for path in (FIXTURES / "run_v1").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / "loop.json").write_text(text)
    summary = cli_json("summary", tmp_path)
    warnings = ["loop.json" in each for each in summary["warnings"]]
    assert (len(summary["steps"]), summary["loop"], warnings) == (2, None, [True])


def test_a_wait_inside_tensorflow_at_the_loops_line_is_not_the_users_python(tmp_path):
    job = MadeJob()
    job.loop(style=LoopStyle.KERAS)
    job.steps(100, 0.01)
    job.end()
    job.sampled(5, MAIN, library("keras/src/utils/traceback_utils.py", "error_handler"))
    assert [(part[0], part[2]) for part in parts(job.save(tmp_path))] == [("training", 6000)]
