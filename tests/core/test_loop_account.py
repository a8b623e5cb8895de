"""The loop's account, on records whose times are made up, so that every figure is known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steptrace.analysis.loop import run_split
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import LoopStyle, Purpose
from steptrace.record.channel import Density
from tests.records import MAIN, MadeJob, library, user
from tests.support import cli, cli_json

PRODUCT = [("MatMul", 10_000)]


def parts(folder):
    loop = cli_json("summary", folder)["loop"]
    sizes = [part["us"] for part in loop["parts"]]
    assert (sizes, sum(sizes)) == (sorted(sizes, reverse=True), pytest.approx(loop["step_us"]))
    return [(part["kind"], part["name"], round(part["us"]), part["source"]) for part in loop["parts"] if part["us"] > 1]


def test_python_a_hook_and_another_run_each_get_their_time_and_their_line(job, tmp_path):
    for _ in range(40):
        job.sampled(0.05, MAIN, user("augment", 7))
        job.step(0.01)
        job.sampled(0.03, MAIN, library("tensorflow/monitored_session.py", "run"), user("Slow.after_run", 12))
        job.run("metric", 0.02, [user("main", 91)])
    assert parts(job.save(tmp_path, traces={20: PRODUCT})) == [
        ("python", "augment", 50_000, "train.py:7"),
        ("hook", "Slow", 30_000, "train.py:12"),
        ("other_run", "metric", 20_000, "train.py:91"),
        ("compute", "ops of train", 10_000, None),
    ]
    assert [part["basis"] for part in cli_json("summary", tmp_path)["loop"]["parts"]] == ["sampled"] * 2 + [
        "measured"
    ] * 2
    findings = cli_json("advise", tmp_path)["findings"]
    assert [(each["checker"], round(each["saving_us"]), round(each["job_saving_us"], -3)) for each in findings] == [
        ("python", 50_000, 2e6),
        ("hook", 30_000, 1.2e6),
        ("other_run", 20_000, 8e5),
    ]


def test_time_that_no_trace_shows_is_unexplained(job, tmp_path):
    job.steps(40, 0.045)
    found = parts(job.save(tmp_path, traces={20: PRODUCT}))
    assert [part[:1] + part[2:] for part in found[:2]] == [
        ("unexplained", 34_700, "train.py:90"),
        ("compute", 10_000, None),
    ]


def test_rare_work_keeps_its_true_weight_however_it_was_sampled(job, tmp_path):
    for step in range(1, 111):
        job.sampled(0.5 * (step % 50 == 0), *[MAIN, user("seldom", 1)][: 2 * (step == 50)])
        job.sampled(0.002, *[MAIN, user("often", 2)][: 2 * (15 < step < 25)])
        job.step(0.001)
    assert [part[1:3] for part in parts(job.save(tmp_path))[:2]] == [("seldom", 10_040), ("often", 1960)]


def test_a_function_that_calls_the_model_now_and_then_is_evaluation_and_one_that_does_so_always_is_not(tmp_path):
    for every, expected in ((10, ("evaluation", "score")), (1, ("other_run", "eager calls of the model"))):
        job = MadeJob()
        job.loop(style=LoopStyle.CUSTOM)
        for step in range(1, 111):
            job.step(0.001)
            job.sampled(
                0.2 * (step % every == 0), MAIN, user("score", 5), library("keras/src/layers/layer.py", "__call__")
            )
        assert parts(job.save(tmp_path / str(every)))[0][:2] == expected


def test_a_checkpoint_is_spread_over_the_steps_and_given_a_fair_interval(job, tmp_path):
    for step in range(1, 111):
        job.step(0.01)
        if step % 5 == 0:
            job.run("save", 0.1, purpose=Purpose.CHECKPOINT)
    assert parts(job.save(tmp_path))[0] == ("checkpoint", "Saver.save", 20_000, "train.py:90")
    (finding,) = cli_json("advise", tmp_path)["findings"]
    assert (finding["fix"][:37], finding["changes"]) == ("Save every 1,000 steps or less often.", "outputs")


@given(st.lists(st.sampled_from("DGH"), min_size=1, max_size=6))
def test_the_iteration_is_the_shortest_cycle_of_train_ops(cycle):
    job, text = MadeJob(), "".join(cycle)
    job.loop()
    for name in cycle * 8:
        job.step(0.01, name=name)
    job.book.last_line(0)
    assert job.record.loop.steps_per_iteration == (text + text).index(text, 1)


def test_steps_that_run_on_a_refilled_buffer_do_not_count_and_show_the_wait(job, tmp_path):
    for step in range(1, 41):
        job.step({20: 0.05, 21: 0.001, 22: 0.001, 23: 0.001}.get(step, 0.01), traced=step == 20)
    found = parts(job.save(tmp_path, traces={20: [("QueueDequeueV2", 30), ("MatMul", 3000)]}))
    assert (found[0][::2], sum(part[2] for part in found)) == (("input", 9000), pytest.approx(10_000, abs=2))


def test_a_sample_that_was_aimed_at_a_short_gap_does_not_stand_for_a_long_one(job, tmp_path):
    for step in range(1, 41):
        job.record.add_sample(job.now + 0.001, 1e-4, job.stack(MAIN, user("tidy", 5)), Density.AIMED) if step > 1 else 0
        job.sampled(0.002)
        job.sampled(0.5 * (step % 10 == 0), MAIN, user("wait", 9))
        job.step(0.01)
    by_name = {part["name"]: part["us"] for part in cli_json("summary", job.save(tmp_path))["loop"]["parts"]}
    assert 1500 < by_name["tidy"] <= 2000


def test_a_run_that_is_a_small_part_of_the_step_may_become_quick_after_a_trace(job, tmp_path):
    for step in range(1, 25):
        job.sampled(0.05, MAIN)
        job.step(0.005 if step < 7 else 0.0003, traced=step in (6, 17))
    assert cli_json("summary", job.save(tmp_path))["loop"]["untraced_steps"] == 16


@pytest.mark.parametrize(("others", "waits"), [(0, True), (1.5, False)])
def test_quick_steps_after_a_trace_show_no_wait_if_other_processes_paused(job, tmp_path, others, waits):
    for step in range(1, 41):
        job.step({20: 0.11, 21: 0.05, 22: 0.05}.get(step, 0.1), traced=step == 20)
    job.load(3.9, cpu_us=0.5, others_us=others, queued_us=others)
    found = parts(job.save(tmp_path, traces={20: [("QueueDequeueV2", 30), ("MatMul", 99_000)]}))
    assert any(part[0] == "input" and part[2] > 10_000 for part in found) == waits


def test_steps_that_are_quick_because_the_warm_up_is_over_do_count(job, tmp_path):
    for step in range(1, 71):
        job.step(0.03 if step < 6 else 0.007, traced=step in (6, 17, 30))
    loop = cli_json("summary", job.save(tmp_path))["loop"]
    assert (loop["untraced_steps"], loop["step_us"]) == (56, pytest.approx(7000))


def test_steps_beside_which_steptrace_wrote_are_left_out(job, tmp_path):
    job.steps(30, 0.01)
    job.book.add_span(Activity.STEPTRACE, "", 0, job.now, job.now + 0.5, Detail.WRITING)
    job.steps(10, 0.05)
    job.steps(30, 0.01)
    loop = cli_json("summary", job.save(tmp_path))["loop"]
    assert (loop["steps"], loop["step_us"]) == (50, pytest.approx(10_000))


@pytest.mark.parametrize(("op_type", "expected_us"), [("MatMul", 10_000), ("QueueDequeueV2", 15_000)])
def test_steptraces_own_time_counts_only_where_buffered_input_sets_the_pace(job, tmp_path, op_type, expected_us):
    for _ in range(30):
        job.own(0.005)
        job.step(0.01)
    job.save(tmp_path, traces={9: [(op_type, 9000), ("Relu", 500)]})
    assert cli_json("summary", tmp_path)["loop"]["step_us"] == pytest.approx(expected_us)


@pytest.mark.parametrize(
    "paces",
    [[(500, 0.01)], [(400, 0.004), (300, 0.04)], [(300, 0.01), (100, 0.03), (300, 0.01)]],
    ids=["steady", "slower later", "slow for a while"],
)
def test_a_phase_for_each_pace_whatever_the_noise_and_the_rare_work(job, tmp_path, paces):
    expected, step = [], 0
    for count, seconds in paces:
        for step in range(step + 1, step + count + 1):  # noqa: B020
            job.step(seconds * (1 + step % 7 / 40) * (9 if step % 97 == 0 else 1))
        expected.append((pytest.approx(step, abs=3), pytest.approx(seconds * 1.16e6, rel=0.06)))
    phases = cli_json("summary", job.save(tmp_path))["loop"]["phases"]
    assert [(each["last_step"], each["step_us"]) for each in phases] == expected
    assert [each["first_step"] for each in phases] == [1, *(each["last_step"] + 1 for each in phases[:-1])]


def test_each_phase_has_its_own_verdict(job, tmp_path):
    for step in range(1, 401):
        job.sampled(0.03 * (step > 200), MAIN, user("log", 3))
        job.step(0.01)
    phases = cli_json("summary", job.save(tmp_path, traces={20: PRODUCT}))["loop"]["phases"]
    assert [(each["last_step"], round(each["step_us"]), each["verdict"]) for each in phases] == [
        (200, 10_000, "compute"),
        (400, 40_000, "python"),
    ]


def test_a_gate_that_cannot_tell_a_stall_from_a_slowdown_does_not_pass(tmp_path):
    def run(name, stall):
        job = MadeJob()
        job.loop()
        for step in range(1, 41):
            job.step(0.01 + step % 3 * 1e-4 + stall * (step == 30))
        return job.save(tmp_path / name)

    said = cli("diff", run("a", 0), run("b", 0.5), "--fail_over=10%")
    assert (said.code, said.out[:11]) == (1, "Cannot tell")
    assert cli("diff", tmp_path / "a", run("c", 0.02), "--fail_over=10%").code == 0


def test_hundreds_of_slow_steps_are_a_slowdown_and_are_counted(tmp_path):
    def run(name, extra):
        job = MadeJob()
        job.loop()
        for step in range(1, 1001):
            job.step(0.01 + step % 7 * 1e-5 + extra * (step % 10 in (1, 4, 7)))
        return job.save(tmp_path / name)

    said = " ".join(cli("diff", run("a", 0), run("b", 0.02)).out.split())
    assert said.startswith("The step is 60% slower") and "Most steps are as before, but 30% are slow." in said


def test_a_stage_as_slow_as_the_run_explains_what_no_trace_shows():
    def wait_us(traced_ops_us):
        times = {Activity.COMPUTE: traced_ops_us, Activity.INPUT: 200, Activity.OVERHEAD: 0}
        signs = run_split.UntracedSigns(is_buffered=True, refilled_us=None, input_python_us=60_000, step_us=100_000)
        return run_split.divide(run_split.RunSplit(times, {Activity.INPUT: "next"}), 60_000, signs)[Activity.INPUT]

    assert (wait_us(10_000), wait_us(55_000)) == pytest.approx((50_000, 0), abs=500)


@pytest.mark.parametrize(("traced_us", "wait_us"), [(60, 60), (260, 260), (2000, 3600)])
def test_a_ready_batch_is_no_sign_of_waiting_though_it_is_much_of_a_tiny_step(traced_us, wait_us):
    times = {Activity.COMPUTE: 100, Activity.INPUT: traced_us, Activity.OVERHEAD: 0}
    signs = run_split.UntracedSigns(is_buffered=True, refilled_us=None, input_python_us=0, step_us=9000)
    assert run_split.divide(run_split.RunSplit(times, {Activity.INPUT: "x"}), 4000, signs)[Activity.INPUT] == wait_us


def test_one_slow_run_after_early_traces_does_not_disqualify_all_that_follow(job, tmp_path):
    job.step(0.01)
    job.steps(4, 0.5, traced=True)
    job.step(0.01)
    job.steps(30, 0.001)
    loop = cli_json("summary", job.save(tmp_path))["loop"]
    assert loop["step_us"] == pytest.approx(1000) and loop["untraced_steps"] >= 25


@pytest.mark.parametrize(("stage_us", "wait_us"), [(16_000, 16_000), (5000, 700)])
def test_a_busy_stage_explains_the_run_that_a_trace_with_a_full_buffer_lacks(stage_us, wait_us):
    split = run_split.RunSplit(
        {Activity.COMPUTE: 7700, Activity.INPUT: 700, Activity.OVERHEAD: 0}, {Activity.INPUT: "x"}
    )
    signs = run_split.UntracedSigns(True, None, 0, 25_000, stage_us)
    assert run_split.divide(split, 24_000, signs)[Activity.INPUT] == wait_us


@pytest.mark.parametrize(("steady_secs", "pause_secs"), [(0.002, 0), (0, 3)])
def test_input_is_made_behind_steptraces_own_time_but_not_throughout_one_long_pause(
    job, tmp_path, steady_secs, pause_secs
):
    for step in range(60):
        job.run("next", 0.02 - steady_secs, purpose=Purpose.INPUT, leads_to_steps=True)
        job.own(steady_secs + pause_secs * (step == 30))
        job.step(0.01)
    kind, _, wait_us, _ = parts(job.save(tmp_path, traces={20: PRODUCT}))[0]
    assert (kind, wait_us) == ("input", pytest.approx(20_000, rel=0.04))


def test_steptraces_own_time_hides_no_wait_of_a_loop_that_spends_its_time_elsewhere(job, tmp_path):
    for _ in range(60):
        job.sampled(0.005, MAIN, user("augment", 7))
        job.own(0.003)
        job.step(0.0003)
    found = parts(job.save(tmp_path, traces={20: [("IteratorGetNext", 240), ("MatMul", 60)]}))
    assert [micros for kind, _, micros, _ in found if kind == "input"] == [pytest.approx(240, abs=5)]


def test_quicker_loops_of_one_model_add_no_more_to_a_saving_than_they_took(tmp_path):
    job = MadeJob()
    for seconds in (0.2, 0.01, 0.01, 0.2):
        job.loop(model="one")
        for _ in range(40):
            job.sampled(seconds, MAIN, user("augment", 7))
            job.step(seconds / 10)
        job.end()
    (found,) = (each for each in cli_json("advise", job.save(tmp_path))["findings"] if each["checker"] == "python")
    assert found["job_saving_us"] == pytest.approx(40 * 0.42e6, rel=0.02)
