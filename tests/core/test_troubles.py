"""Trouble outside a steady step, on records whose times are made up, so that every figure is known."""

import json

import pytest

from steptrace.capture import changes
from steptrace.model.activity import Activity
from steptrace.model.job import BlockedRun, Blocker, Hang, JobState, Runs, Sample
from steptrace.model.loop import Feed, LoopStyle, Purpose, Tally
from tests.records import MAIN, MadeJob, library, user
from tests.support import FIXTURES, cli, cli_json, refusal, write_timeline

BUILDING = (user("model", 20), library("tensorflow/python/framework/ops.py", "create_op"))
TRACE = {20: [("MatMul", 2500), ("Relu", 2500), ("Add", 2500), ("Mul", 2500)]}


def findings(folder):
    return cli_json("advise", folder)["findings"]


def only(folder):
    (finding,) = findings(folder)
    return finding


def test_a_steady_job_gets_no_finding_and_no_all_clear(job, tmp_path):
    job.steps(400, 0.01)
    job.load(4)
    said = " ".join(cli("advise", job.save(tmp_path, traces=TRACE)).out.split())
    assert findings(tmp_path) == []
    assert "largest cost is train (train.py:90), at 4 s (100%)" in said
    assert "could not check how far the ops are from their bounds." in said


def test_a_counter_that_the_system_lacks_is_named(job, tmp_path):
    job.steps(400, 0.01)
    job.load(4)
    job.book.entries.loads[0] = job.book.entries.loads[0]._replace(others_us=None, disk_wait_us=None)
    unchecked = cli_json("advise", job.save(tmp_path, traces=TRACE))["unchecked"]
    assert unchecked[1:] == ["other processes or the disk, for want of the system's counters"]


def test_a_late_slowdown_has_its_step_its_size_and_the_op_that_grew(job, tmp_path):
    job.steps(399, 0.01)
    job.steps(201, 0.04)
    slow = [("MatMul", 2500), ("Relu", 32_500), ("Add", 2500), ("Mul", 2500)]
    found = {each["checker"]: each for each in findings(job.save(tmp_path, traces={**TRACE, 410: slow}))}["slowdown"]
    assert found["title"] == "The step becomes 4.0 times slower at step 400"
    assert "relu [Relu]" in found["evidence"]
    assert found["job_saving_us"] == pytest.approx(201 * 30_000, rel=0.02)


@pytest.mark.parametrize(("factor", "is_said"), [(2, False), (5, True)])
def test_on_a_crowded_machine_a_slowdown_must_be_more_than_the_neighbours_take(job, tmp_path, factor, is_said):
    for seconds in (0.01, 0.01 * factor):
        job.steps(300, seconds)
        job.load(300 * seconds, cpu_us=0.7, others_us=1.3, queued_us=0.7)
    slow = [("MatMul", 2500), ("Relu", 10_000 * factor - 7500), ("Add", 2500), ("Mul", 2500)]
    found = {each["checker"] for each in findings(job.save(tmp_path, traces={**TRACE, 310: slow}))}
    assert ("crowded_machine" in found, "slowdown" in found) == (True, is_said)


def test_python_that_creeps_is_named_with_its_line(job, tmp_path):
    for step in range(2000):
        job.sampled(step * 5e-5, MAIN, user("history", 7))
        job.step(0.01)
    found = {each["checker"]: each for each in findings(job.save(tmp_path, traces=TRACE))}["slowdown"]
    assert (found["title"], found["source"]) == ("The step keeps getting slower", "train.py:7")


@pytest.mark.parametrize(
    ("load", "waits"),
    [({"cpu_us": 0.2}, True), ({"cpu_us": 1}, False), ({"cpu_us": 0.2, "others_us": 1.8, "queued_us": 0.8}, False)],
)
def test_python_that_waits_is_not_told_to_use_arrays(job, tmp_path, load, waits):
    for _ in range(100):
        job.sampled(0.04, MAIN, user("poll", 7))
        job.step(0.01)
    job.load(5, **load)
    found = {each["checker"]: each for each in findings(job.save(tmp_path, traces=TRACE))}["python"]
    assert ("It mostly waits" in found["evidence"], "whole-array" in found["fix"]) == (waits, not waits)


def test_python_is_not_taken_to_compute_where_no_load_was_read(job, tmp_path):
    for _ in range(30):
        job.sampled(0.01, MAIN, user("poll", 7))
        job.step(0.002)
    found = {each["checker"]: each for each in findings(job.save(tmp_path, traces=TRACE))}["python"]
    assert found["fix"].startswith("If it waits, wait less often. If it computes,")


@pytest.mark.parametrize("calls", [0, 600])
def test_a_line_that_seems_to_wait_is_no_pause_of_the_users_if_it_keeps_calling_tensorflow(job, tmp_path, calls):
    line = user("prepare", 7)
    job.sampled(20, MAIN, line)
    job.load(20, cpu_us=0.1)
    row = Runs("step", job.stack(MAIN, line), Purpose.COUNTED, False, False, False, False, 0, 20e6, calls, 0, 0, 4)
    job.book.entries.runs.extend([row] if calls else [])
    job.steps(40, 0.01)
    fixes = [each["fix"][:27] for each in findings(job.save(tmp_path, traces=TRACE)) if each["source"] == "train.py:7"]
    assert fixes == (["Give it much larger batches"] if calls else [])


def test_a_slow_first_epoch_is_said_to_fade(job, tmp_path):
    for _ in range(200):
        job.sampled(0.04, MAIN, user("decode", 7))
        job.step(0.01)
    job.steps(600, 0.01)
    found = only(job.save(tmp_path, traces={**TRACE, 300: TRACE[20]}))
    assert found["title"] == "Until step 200, the step is 5.0 times slower"
    assert "less in a longer job" in found["evidence"]


@pytest.mark.parametrize(("slow_steps", "period"), [(range(101, 1000, 100), 100), ([70, 130, 400, 420, 900], None)])
def test_stalls_have_their_period_if_they_keep_one(job, tmp_path, slow_steps, period):
    for step in range(1, 1001):
        job.step(1.01 if step in slow_steps else 0.01)
    stalls = cli_json("summary", job.save(tmp_path, traces=TRACE))["loop"]["stalls"]
    assert (stalls["count"], round(stalls["each_us"]), stalls["period"]) == (len(slow_steps), 1e6, period)
    assert only(tmp_path)["job_saving_us"] == pytest.approx(len(slow_steps) * 1e6, rel=0.02)


@pytest.mark.parametrize(
    ("load", "machine", "checker", "saving_us"),
    [
        ({"cpu_us": 0.5, "others_us": 1.5, "queued_us": 1.5}, {}, "crowded_machine", 7500),
        ({"cpu_us": 1, "others_us": 1, "queued_us": 0.02}, {}, None, None),
        ({"cpu_us": 0.5, "throttled_us": 1}, {"quota_cores": 0.5}, "cpu_quota", 7500),
        ({"disk_wait_us": 0.6, "read_bytes": 40e6}, {}, "slow_disk", 6000),
        ({"disk_wait_us": 0.6, "read_bytes": 40e6, "swapped_in": 4000}, {}, "swapping", 6000),
        ({"disk_wait_us": 0.6, "read_bytes": 0}, {}, None, None),
    ],
)
def test_the_machine_is_blamed_only_for_what_this_job_lost(job, tmp_path, load, machine, checker, saving_us):
    job.steps(400, 0.01)
    job.load(4, **load)
    found = findings(job.save(tmp_path, traces=TRACE, **machine))
    expected = [(checker, None, saving_us)] if checker else []
    assert [(each["checker"], each["source"], round(each["saving_us"])) for each in found] == expected


@pytest.mark.parametrize(("locked", "sources"), [(0.9, ["train.py:44"]), (0.05, [])])
def test_a_busy_thread_is_blamed_only_if_it_holds_the_interpreter(job, tmp_path, locked, sources):
    job.steps(400, 0.01)
    job.load(4, thread=1, thread_us=0.9, locked_us=locked)
    job.book.entries.samples.append(Sample(0, 4e6, 1, job.stack(user("poll", 44))))
    assert [each["source"] for each in findings(job.save(tmp_path, traces=TRACE))] == sources


@pytest.mark.parametrize("is_leak", [True, False])
def test_a_leak_has_its_line_its_rate_and_its_end_and_one_jump_is_none(job, tmp_path, is_leak):
    for steps in range(20, 401, 20):
        job.steps(20, 0.01)
        job.holds(10**9 + (steps * 10**6 if is_leak else (steps > 250) * 10**8), steps)
    job.record.loop.grown_bytes = {str(job.stack(MAIN, user("keep", 12))): 10**8}
    leak = cli_json("summary", job.save(tmp_path, traces=TRACE, limit_bytes=3 * 10**9))["loop"]["leak"]
    assert (leak and (leak["source"], leak["bytes_per_step"], leak["full_at_step"])) == (
        ("train.py:12", 1e6, 2000) if is_leak else None
    )
    assert [each["checker"] for each in findings(tmp_path)] == ["leak"] * is_leak


@pytest.mark.parametrize(
    ("in_runs", "at_keep", "unsampled", "source"),
    [(1, 0, 30, None), (1, 1, 30, "train.py:12"), (30, 1, 1, "the run's")],
)
def test_a_leaks_line_has_most_of_the_growth_counting_what_no_sample_saw(
    job, tmp_path, in_runs, at_keep, unsampled, source
):
    for steps in range(20, 401, 20):
        job.steps(20, 0.01)
        job.holds(10**9 + steps * 10**6, steps)
    loop = job.record.loop
    (run,) = (kind.stack for kind in loop.kinds.values() if kind.trains)
    grown = {run: in_runs, job.stack(MAIN, user("keep", 12)): at_keep, job.stack(): unsampled}
    loop.grown_bytes = {str(stack): megabytes * 10**6 for stack, megabytes in grown.items()}
    leak = cli_json("summary", job.save(tmp_path, traces=TRACE))["loop"]["leak"]
    assert ("the run's" if leak["is_in_runs"] else leak["source"]) == source


def test_growth_that_is_first_seen_on_the_way_into_a_run_is_not_the_runs(job, tmp_path):
    for steps in range(20, 401, 20):
        job.steps(20, 0.01)
        job.holds(10**9 + steps * 10**6, steps)
    loop = job.record.loop
    (run,) = (kind.stack for kind in loop.kinds.values() if kind.trains)
    entering = job.stack(*job.book.stacks[run], library("tensorflow/python/training/monitored_session.py", "run"))
    loop.grown_bytes = {str(entering): 20 * 10**6, str(job.stack(MAIN, user("keep", 12))): 10**7}
    assert cli_json("summary", job.save(tmp_path, traces=TRACE))["loop"]["leak"]["source"] == "train.py:12"


def test_a_look_at_a_leak_lasts_a_hundred_steps_and_one_cut_short_does_not_replace_it():
    watch = changes.LeakWatch()
    first = next(steps for steps in range(50, 1000, 10) if watch.is_growing(steps, steps << 20))
    assert [watch.wants_more_steps(first + more) for more in (99, 100)] == [True, False]
    assert watch.is_best_look(first + 1)
    second = next(steps for steps in range(200, 1000, 10) if watch.is_growing(steps, steps << 20))
    assert [watch.is_best_look(second + more) for more in (99, 100)] == [False, True]


@pytest.mark.parametrize(
    ("activity", "model", "title"),
    [
        (Activity.TRAINING, None, "10 models are built and traced, one after another"),
        (Activity.PREDICTION, "one", "The graph is built and restored for each of 10 predictions"),
    ],
)
def test_setting_up_again_saves_all_but_the_first_time(tmp_path, activity, model, title):
    job = MadeJob()
    for number in range(10):
        job.sampled(0.7, *BUILDING)
        job.span(Activity.RESTORE, 0.3, "restore", user("main", 80))
        job.loop(activity, model=model or str(number))
        job.steps(5, 0.01)
        job.end()
    found = only(job.save(tmp_path))
    assert (found["title"], found["saving_us"], round(found["job_saving_us"], -3)) == (title, 0, 9e6)
    assert "train.py:20" in found["evidence"]


@pytest.mark.parametrize(("package", "count"), [("tensorflow", 0), ("plots", 1)])
def test_a_slow_import_is_a_finding_unless_every_job_needs_it(tmp_path, package, count):
    job, importing = MadeJob(), library("<frozen importlib._bootstrap>", "_find_and_load")
    job.sampled(15, user("<module>", 3), importing, library(f"{package}/__init__.py", "<module>"))
    job.loop()
    job.steps(400, 0.01)
    assert [each["source"] for each in findings(job.save(tmp_path, traces=TRACE))] == ["train.py:3"] * count


@pytest.mark.parametrize(("calls", "checkers"), [(5000, ["small_calls"]), (20, [])])
def test_scoring_row_by_row_is_told_to_batch_and_large_batches_are_not(job, tmp_path, calls, checkers):
    job.steps(400, 0.01)
    for _ in range(calls):
        job.run("logits", 2 / calls, [user("main", 95)], runs_model=True)
    assert [each["checker"] for each in findings(job.save(tmp_path, traces=TRACE))] == checkers


def test_small_costs_of_one_kind_add_up(job, tmp_path):
    for _ in range(100):
        for line in range(6):
            job.sampled(0.001, MAIN, user(f"helper{line}", line + 1))
        job.step(0.01)
    found = only(job.save(tmp_path, traces=TRACE))
    assert (found["title"], round(found["saving_us"])) == ("Small pieces of Python add up", 6000)


@pytest.mark.parametrize(("per_execution", "checkers"), [(1, ["short_steps"]), (32, [])])
def test_a_fit_that_is_all_overhead_has_a_fix(tmp_path, per_execution, checkers):
    job = MadeJob()
    job.loop(style=LoopStyle.KERAS, steps_per_execution=per_execution)
    job.steps(400, 0.001)
    job.save(tmp_path, traces={20: [("Add", 20)] * 50})
    assert [each["checker"] for each in findings(tmp_path)] == checkers


@pytest.mark.parametrize(("examples", "checkers"), [(4, ["tiny_batch"]), (5, [])])
def test_a_step_that_is_all_dispatch_is_blamed_on_a_batch_of_four_or_fewer(job, tmp_path, examples, checkers):
    job.steps(400, 0.004, examples=examples)
    assert [each["checker"] for each in findings(job.save(tmp_path, traces={20: [("Add", 20)] * 200}))] == checkers


@pytest.mark.parametrize(("op_us", "checkers"), [(20, ["small_batches"]), (400, [])])
def test_a_prediction_whose_calls_outweigh_their_ops_wants_larger_batches(tmp_path, op_us, checkers):
    job = MadeJob()
    job.loop(Activity.PREDICTION, style=LoopStyle.KERAS)
    job.steps(1000, 100 * op_us / 1e6)
    found = findings(job.save(tmp_path, traces={20: [("Add", op_us), ("Mul", op_us)] * 50}))
    assert [each["checker"] for each in found] == checkers


def test_eager_calls_of_a_model_after_training_are_named_with_their_line(tmp_path):
    job = MadeJob()
    job.loop(style=LoopStyle.CUSTOM)
    job.steps(400, 0.01)
    job.end()
    job.sampled(3, user("main", 95), library("keras/src/layers/layer.py", "__call__"))
    found = only(job.save(tmp_path, traces=TRACE))
    assert (found["checker"], found["source"], round(found["job_saving_us"])) == ("eager_calls", "train.py:95", 3e6)


def test_a_job_that_was_killed_in_a_hang_says_what_it_waited_for(job, tmp_path):
    job.steps(100, 0.01)
    run = BlockedRun([Blocker("QueueDequeueV2", "get", runner_threads=0)])
    job.book.entries.hangs.append(Hang(1e6, 61e6, job.stack(MAIN), run=run))
    job.sampled(60, MAIN)
    account = cli_json("summary", job.save(tmp_path, JobState.RUNNING))["job"]
    assert account["stuck"] == {
        "seconds": 60,
        "source": "train.py:90",
        "waits_for": "elements, at get [QueueDequeueV2]. No thread runs that queue's runner",
    }
    assert (account["parts"][0]["kind"], round(account["parts"][0]["us"], -3)) == ("stuck", 60e6)
    assert "start_queue_runners" in only(tmp_path)["fix"]
    assert cli_json("status", tmp_path)["stuck"] == account["stuck"]


def test_status_has_the_recent_rate_and_not_the_mean(job, tmp_path):
    job.steps(500, 0.01)
    job.steps(300, 0.05)
    job.holds(10**9, 800)
    status = cli_json("status", job.save(tmp_path))
    assert (status["step"], round(status["steps_per_sec"], 2), status["resident_bytes"]) == (800, 20, 10**9)
    assert cli("status", tmp_path, "--watch").out.startswith("The job finished at step 800.")
    assert "holds no record of a job" in refusal("status", FIXTURES / "run_v1")


@pytest.mark.parametrize(
    ("millis", "looks"),
    [
        ([10, 10, 40, 40, 40, 10, 10], [3, 6]),
        ([10, 40, 10, 40, 10, 14, 14], []),
        ([0.1, 0.4, 0.4, 0.4], []),
        ([1, 2, 2, 4, 4, 8, 8, 16, 16], [2, 4, 6]),
    ],
)
def test_only_a_lasting_change_of_pace_is_traced_again_and_only_three_times(millis, looks):
    watch = changes.PaceWatch()
    assert [n for n, each in enumerate(millis) if watch.has_changed(each * 1000, 100 * (n + 1))] == looks


def two_jobs(folder, *plans):
    """Each plan is the seconds of parsing, and then each phase's steps and their seconds."""
    for hour, (parsing, *phases) in enumerate(plans):
        job = MadeJob(started=1.5e9 + 3600 * hour)
        job.sampled(parsing, user("parse", 11))
        job.loop()
        for steps, seconds, *load in phases:
            job.steps(steps, seconds)
            job.load(steps * seconds, **dict(*load))
        job.save(folder)
    result = cli("diff", folder, "--fail_over=10%")
    return result.code, " ".join(result.out.split())


def test_diff_compares_like_phases(tmp_path):
    steady, slows = (1, (600, 0.01)), (1, (399, 0.01), (201, 0.04))
    assert two_jobs(tmp_path / "shorter", (1, (300, 0.01)), slows)[0] == 0
    code, said = two_jobs(tmp_path / "slower", steady, slows)
    assert (code, "100% slower" in said, "400 to 600 10 ms 40 ms" in said) == (1, True, True), said
    crowded = {"cpu_us": 0.5, "others_us": 1.5, "queued_us": 1.5}
    assert two_jobs(tmp_path / "crowded", steady, (1, (399, 0.01), (201, 0.04, crowded)))[0] == 0


def test_diff_gates_on_the_whole_job(tmp_path):
    code, said = two_jobs(tmp_path / "slower", (1, (600, 0.01)), (4, (600, 0.01)))
    assert (code, "the job lost 3 s of its 7 s, most of all in parse (train.py:11)" in said) == (1, True), said
    assert two_jobs(tmp_path / "noise", (3, (100, 0.01)), (4, (100, 0.01)))[0] == 0
    code, said = two_jobs(tmp_path / "unlike", (1, (600, 0.01)), (4, (900, 0.01)))
    assert (code, "not judged, as they trained for 600 and 900 steps" in said) == (0, True)


def test_runs_with_summaries_are_told_apart_by_what_they_compute_and_who_calls_them(job, tmp_path):
    summaries = {"purpose": Purpose.SUMMARY, "has_summaries": True}
    for step in range(1, 1011):
        job.step(0.01)
        if step % 10 == 0:
            job.run("merged", 0.03, [user("main", 91)], **summaries)
        if step % 20 == 0:
            job.run("images", 0.04, [user("main", 92)], **summaries)
        if step % 50 == 0:
            job.run("accuracy, scalar", 0.2, [user("main", 93)], runs_model=True, **summaries)
    parts = cli_json("summary", job.save(tmp_path, traces=TRACE))["loop"]["parts"][1:]
    assert [(each["kind"], each["source"], round(1 / each["runs_per_step"])) for each in parts[:3]] == [
        ("evaluation", "train.py:93", 50),
        ("summary", "train.py:91", 10),
        ("summary", "train.py:92", 20),
    ]


def test_an_evaluation_is_told_by_its_runs_in_a_row_and_costs_what_the_job_spent_on_it(job, tmp_path):
    for _ in range(2):
        job.steps(200, 0.01)
        for _ in range(50):
            job.run("accuracy", 0.02, [user("main", 93)], runs_model=True, gives_scalars=True)
    (found,) = findings(job.save(tmp_path, traces=TRACE))
    assert (found["checker"], found["job_saving_us"]) == ("evaluation", pytest.approx(2e6, rel=0.01))
    assert "It makes 50 runs in a row, which take 1 s." in found["evidence"]
    assert "50 in a row" in cli("summary", tmp_path).out


@pytest.mark.parametrize(("python_secs", "checkers"), [(0.04, ["python"]), (0, ["evaluation"])])
def test_evaluating_less_often_gives_way_to_what_is_slow_inside_it(job, tmp_path, python_secs, checkers):
    evaluate = (user("main", 93), library("tensorflow_estimator/python/estimator/estimator.py", "evaluate"))
    for _ in range(5):
        job.steps(100, 0.01)
        began, training = job.now, job.loop(Activity.EVALUATION, "eval", model="same")
        for _ in range(40):
            job.sampled(python_secs, *evaluate, user("decode", 5))
            job.step(0.05 - python_secs, name="accuracy", frames=evaluate)
        job.end(training)
        training.add_sample(job.now - 1e-7, job.now - began, job.stack(*evaluate), True)
    job.steps(100, 0.01)
    assert [each["checker"] for each in findings(job.save(tmp_path, traces=TRACE))] == checkers


CONVERTING = library("tensorflow/python/client/session.py", "_run")
FIT = (MAIN, library("keras/src/backend/tensorflow/trainer.py", "fit"))


def test_an_evaluation_in_a_sessions_own_loop_is_divided(job, tmp_path):
    calling = (MAIN, user("evaluate", 31))
    for _ in range(5):
        job.steps(100, 0.01)
        job.sampled(0.4, MAIN, user("evaluate", 30))
        job.book.entries.samples.append(
            Sample(job.now * 1e6, (job.now + 0.6) * 1e6, 0, job.stack(*calling, CONVERTING))
        )
        job.run("logits", 0.7, calling, runs_model=True, feeds=[Feed("rows", "list", "int32", True, 10**6)])
    job.steps(100, 0.01)
    found = findings(job.save(tmp_path, traces=TRACE))
    assert [(each["checker"], each["source"], round(each["job_saving_us"], -4)) for each in found] == [
        ("evaluation_feed", "train.py:31", 3e6),
        ("python", "train.py:30", 2e6),
    ]
    assert "rows is given a list" in found[0]["evidence"]


@pytest.mark.parametrize(("examples", "checkers"), [(1, ["small_calls"]), (256, [])])
def test_slow_calls_are_small_if_they_are_given_few_examples(job, tmp_path, examples, checkers):
    job.steps(400, 0.01)
    for _ in range(400):
        job.run("logits", 0.005, [MAIN, user("predict", 12)], runs_model=True, examples=examples)
    assert [each["checker"] for each in findings(job.save(tmp_path, traces=TRACE))] == checkers


@pytest.mark.parametrize(("shares_batch", "fix"), [(True, "Fetch it in the train op's"), (False, "If it only reports")])
def test_a_run_on_other_data_is_not_told_to_join_the_train_op(job, tmp_path, shares_batch, fix):
    for _ in range(200):
        job.step(0.01)
        job.run("loss", 0.008, [user("main", 91)], runs_model=True, shares_batch=shares_batch)
    assert only(job.save(tmp_path, traces=TRACE))["fix"].startswith(fix)


@pytest.mark.parametrize(
    ("style", "frames", "fix"),
    [(LoopStyle.KERAS, FIT, "Call train_on_batch"), (LoopStyle.SESSION, (MAIN,), "Open one session")],
)
def test_a_loop_of_one_step_that_is_begun_again_and_again(tmp_path, style, frames, fix):
    job = MadeJob()
    for _ in range(40):
        job.loop(style=style, stack=job.stack(*frames), model="one")
        job.step(0.1, frames=frames)
        job.end()
    assert only(job.save(tmp_path))["fix"].startswith(fix)


@pytest.mark.parametrize(("parsing_secs", "sources"), [((0.6,), []), ((0.6, 0.7), ["train.py:2", "train.py:1"])])
def test_minor_costs_are_said_once_they_come_to_a_tenth(tmp_path, parsing_secs, sources):
    job = MadeJob()
    for line, seconds in enumerate(parsing_secs, 1):
        job.sampled(seconds, user(f"parse{line}", line))
    job.loop()
    job.steps(1000, 0.01)
    assert [each["source"] for each in findings(job.save(tmp_path, traces=TRACE))] == sources


def test_the_wait_for_an_iterator_at_an_epochs_end_is_named(tmp_path):
    job = MadeJob()
    job.loop(style=LoopStyle.KERAS, stack=job.stack(*FIT))
    for _ in range(4):
        job.steps(100, 0.01, frames=FIT)
        job.sampled(1, *FIT)
    job.steps(100, 0.01, frames=FIT)
    assert only(job.save(tmp_path, traces=TRACE))["checker"] == "epochs"


@pytest.mark.parametrize(("bytes_per_loop", "count"), [(50 * 10**6, 1), (10**5, 0)])
def test_memory_that_grows_with_each_session_is_a_leak(tmp_path, bytes_per_loop, count):
    job = MadeJob()
    for number in range(20):
        job.loop(stack=job.stack(user("fit", 33)))
        job.steps(20, 0.01)
        job.holds(10**9 + number * bytes_per_loop, 20)
        job.end()
    found = findings(job.save(tmp_path, limit_bytes=3 * 10**9))
    assert [(each["source"], "after 41." in each["evidence"]) for each in found] == [("train.py:33", True)] * count


def test_a_hang_on_a_forked_worker_says_to_spawn(job, tmp_path):
    waiting = (user("main", 45), library("multiprocessing/pool.py", "apply"))
    job.steps(100, 0.01)
    job.book.entries.hangs.append(Hang(3e6, 61e6, job.stack(*waiting)))
    job.sampled(60, *waiting)
    assert "spawn" in only(job.save(tmp_path, JobState.RUNNING))["fix"]


def test_python_that_waits_for_the_disk_is_the_disks_finding(job, tmp_path):
    for _ in range(100):
        job.sampled(0.03, MAIN, user("read", 7))
        job.step(0.01)
    job.load(4, disk_wait_us=0.7, read_bytes=40e6)
    found = only(job.save(tmp_path, traces=TRACE))
    assert (found["checker"], found["evidence"].endswith("Most of it is at train.py:7.")) == ("slow_disk", True)


def save_task(job, folder, task):
    (job.save(folder / task) / "manifest.json").write_text(
        json.dumps({"format_version": 2, "versions": {"steptrace": "0.2.0"}, "task": task})
    )


def test_each_task_that_the_summary_names_has_a_finding(tmp_path):
    for task, seconds in (
        ("worker-0", 0.02),
        ("worker-1", 0.02),
        ("worker-2", 0.02),
        ("worker-3", 0.2),
        ("worker-4", 0.1),
    ):
        job = MadeJob()
        job.loop(task=task)
        job.steps(100, 0.02)
        for step in range(round(6 / seconds)):
            job.step(seconds + (step in (7, 41, 58, 170, 233)) * 0.8)  # Both stragglers may explain these.
        save_task(job, tmp_path, task)
    named = cli_json("summary", tmp_path)["cluster"]["stragglers"]
    titles = sorted(each["title"] for each in findings(tmp_path) if "straggler" in each["title"])
    assert (named, titles) == (["worker-3", "worker-4"], ["worker-3 is a straggler", "worker-4 is a straggler"])


def test_a_worker_that_waits_longer_for_a_server_than_its_peer_does_is_no_straggler(tmp_path):
    for number, micros in enumerate((200_000, 100_000)):
        job, task = MadeJob(), f"worker-{number}"
        job.loop(task=task)
        job.steps(40, micros / 1e6)
        save_task(job, tmp_path, task)
        own, server = (f"/job:{name}/device:CPU:0" for name in (f"worker/task:{number}", "ps/task:0"))
        events = [(own, "product", "MatMul", 0, 100), (server, "update", "AssignSub", micros - 100, 100)]
        write_timeline(tmp_path / task / "timeline-20.json", events)
    assert [each["title"] for each in findings(tmp_path)] == ["The workers wait for ps-0"]


def test_a_worker_that_falls_behind_soon_after_the_start_is_a_straggler(tmp_path):
    for task, later_secs in (("worker-0", 0.02), ("worker-1", 0.2)):
        job = MadeJob()
        job.loop(task=task)
        job.steps(60, 0.02)
        job.steps(round(6 / later_secs), later_secs)
        save_task(job, tmp_path, task)
    assert cli_json("summary", tmp_path)["cluster"]["stragglers"] == ["worker-1"]


def test_a_straggler_is_one_only_until_its_own_loop_ends(tmp_path):
    for task, steps, seconds in (("worker-0", 1000, 0.01), ("worker-1", 40, 0.1)):
        job = MadeJob()
        job.loop(task=task)
        job.steps(steps, seconds)
        save_task(job, tmp_path, task)
    assert "worker-1 is a straggler from 10 ms to 4 s," in " ".join(cli("summary", tmp_path, "--all").out.split())


@pytest.mark.parametrize("is_stopped", [True, False], ids=["from outside", "inside its run"])
def test_one_long_pause_is_the_jobs_and_is_not_spread_over_its_steps(job, tmp_path, is_stopped):
    job.steps(301, 0.001)
    if is_stopped:
        job.span(Activity.STUCK, 8)
    job.step(0.001 if is_stopped else 8.001)
    job.steps(2200, 0.001)
    summary = cli_json("summary", job.save(tmp_path))
    loop, largest = summary["loop"], summary["job"]["parts"][0]
    assert (round(loop["step_us"]), len(loop["phases"])) == (1000, 1)
    assert (largest["kind"], round(largest["us"], -3)) == ("stuck" if is_stopped else "unexplained", 8e6)
    assert any(each.startswith("Step 302 took 8 s") for each in loop["warnings"])


def test_a_saving_is_no_more_than_the_loop_took_where_its_warm_up_was_in_a_quick_phase(job, tmp_path):
    for step in range(1, 64):
        job.sampled(0.5 * (step > 40), MAIN, user("augment", 7))
        job.step(0.04)
    job.save(tmp_path)
    assert 23 * 500_000 <= findings(tmp_path)[0]["job_saving_us"] < 24 * 500_000


def test_a_run_that_was_held_up_as_it_looked_for_new_ops_has_not_grown_the_graph(tmp_path):
    job = MadeJob()
    job.loop(graph_ops_at_start=50, graph_ops_at_end=50)
    job.steps(500, 0.001, probed=Tally(10, 60_000), extending_us=50_000)
    assert "graph_change" not in {each["kind"] for each in cli_json("summary", job.save(tmp_path))["loop"]["parts"]}
