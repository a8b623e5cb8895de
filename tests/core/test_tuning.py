"""The search and its statistics, on a trainer whose true speeds and noise are known."""

import math
import random

import pytest

from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.input_report import InputReport, StageTime
from steptrace.analysis.loop.parts import Part
from steptrace.cli import tune
from steptrace.errors import InputError
from steptrace.model.activity import Activity
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Op, StepInfo, Trace
from steptrace.remedies.edits.edit import Edit
from steptrace.remedies.edits.parallel_input import PARALLEL, PREFETCH
from steptrace.remedies.inspection import Place
from steptrace.remedies.remedy import Change
from steptrace.remedies.source.files import SourceFile
from steptrace.remedies.source.splices import Splice
from steptrace.tuning import confirmation, same_examples
from steptrace.tuning.course import Course, Weight
from steptrace.tuning.searching import moves, survey
from steptrace.tuning.searching.own_parameters import Varied
from steptrace.tuning.searching.search import Tuner
from steptrace.tuning.settings import Settings
from steptrace.tuning.trial import Outcome, Runtime, Trainer, Trial, TrialProfile
from steptrace.views import tuning_view
from tests.support import CPU, EPOCH, refusal


class Imagined(Trainer):
    """A job of `steps` steps after a second's start. A step takes 100 times `step_us`, or hangs for None."""

    runtime, racy, steps, after_secs = Runtime(has_xla=True), False, 40, 0

    def __init__(self, step_us, noise=0.0, seed=0):
        self.step_us, self.noise, self.random, self.now = step_us, noise, random.Random(seed), 0.0
        self.plans = []

    def run(self, candidate, plan, limit_secs):
        settings, micros = candidate.settings, self.step_us(candidate.settings)
        pace = (micros or 1e9) * 1e-4 * self.random.lognormvariate(0, self.noise)
        late = max(int((plan.secs - 1) / pace) + 1, plan.least_steps) if plan.secs else math.inf
        ticks = [(step, 1 + step * pace) for step in range(1, min(plan.last_step or math.inf, late, self.steps) + 1)]
        is_whole = len(ticks) == self.steps and plan.last_step is None
        course = Course(ticks[-1][1] + self.after_secs * is_whole, is_whole, ticks)
        self.now += min(course.secs, limit_secs)
        self.plans.append(plan)
        if course.secs > limit_secs:
            return Trial(settings, Outcome.HUNG, limit_secs)
        rate = 2 if self.racy and settings.intra_op_threads else 1
        course.weights = [Weight("w", 1, True, {step: [step * rate] for step, _ in ticks[:50]})]
        course.batches = [["a", "torn" if self.racy and settings.inter_op_threads else "b"]]
        return Trial(settings, Outcome.TIMED, course.secs, pace * 1e6, course.steps, course=course)

    def profile(self, candidate, plan, limit_secs):
        trace = Trace(StepInfo(step=6, cores=4, inter_op_threads=1, intra_op_threads=1))
        trace.add(CPU, Op("product", "MatMul"), EPOCH, 100)
        trial = self.run(candidate, plan, limit_secs)
        return trial, trial.step_us and TrialProfile(Recording("", [Step.of_trace(trace)]), self.runtime)

    def tune(self, budget=300, program=(), vary=(), allow=()):
        tuner = Tuner(self, program, [Varied.parse(each) for each in vary], allow, lambda _: None, lambda: self.now)
        return tuner.run(budget)


@pytest.mark.parametrize("noise", [0.02, 0.25])
def test_a_tuned_trainer_is_called_faster_in_under_one_try_of_twenty(noise):
    results = [Imagined(lambda _: 1000, noise, seed).tune() for seed in range(100)]
    assert sum(result.improved for result in results) < 5
    assert noise < 0.1 or sum(bool(result.candidate) for result in results) > 25  # The search alone was fooled.
    assert all((each.best_us, each.settings) == (each.baseline_us, {}) for each in results if not each.improved)


def test_a_real_gain_is_confirmed_and_its_interval_holds_the_truth():
    results = [Imagined(lambda each: 500 if each.intra_op_threads == 4 else 1000, 0.1, n).tune() for n in range(100)]
    assert sum(each.improved and each.settings["intra_op_threads"] == 4 for each in results) >= 97
    assert sum(each.speedup.low < 5 / 3 < each.speedup.high for each in results) >= 90  # With its second of start-up.
    assert all(
        each.baseline_job_us / each.best_job_us == pytest.approx(each.job_speedup) for each in results if each.improved
    )


def test_a_setting_that_was_lucky_once_is_not_kept():
    speeds = iter([820])
    result = Imagined(lambda each: next(speeds, 1000) if each.intra_op_threads == 4 else 1000).tune()
    assert (result.favoured, next(speeds, None)) == ([], None)


def test_where_the_fastest_setting_learns_something_else_the_next_fastest_is_kept():
    class Rounding(Imagined):
        def run(self, candidate, plan, limit_secs):
            self.racy = candidate.settings.intra_op_threads == 1
            return super().run(candidate, plan, limit_secs)

    result = Rounding(lambda each: {1: 400, 2: 600}.get(each.intra_op_threads, 1000)).tune()
    assert (result.improved, result.settings["intra_op_threads"]) == (True, 2)
    assert result.refused == ["inter_op_threads=4, intra_op_threads=1"]


def test_a_long_job_is_cut_short_and_its_time_is_called_a_projection():
    trainer = Imagined(lambda each: 500 if each.intra_op_threads == 4 else 1000)
    trainer.steps, trainer.after_secs = 400, 9
    result = trainer.tune()
    assert (result.baseline_job_us, result.best_job_us) == pytest.approx((50e6, 30e6))
    assert tuning_view.headline(result).startswith(f"As a projection from {result.timed_steps} steps, the job")
    trainer.steps = 10**6
    endless = trainer.tune()
    assert (endless.extent, endless.best_us) == ("start", pytest.approx(endless.baseline_us / 2))
    assert "start-up and the first" in tuning_view.headline(endless)


class HalvedByAnEdit(Imagined):
    def __init__(self, monkeypatch):
        super().__init__(None)
        monkeypatch.setattr(survey, "edits_for", lambda _: [Edit("an edit", Place("t.py", 1), 10)])

    def run(self, candidate, plan, limit_secs):
        self.step_us = lambda _: 500 if candidate.edits else 1000
        return super().run(candidate, plan, limit_secs)


@pytest.mark.parametrize(("budget", "extent"), [(200, "projected"), (400, "whole")])
@pytest.mark.parametrize("crashes", [False, True])
def test_an_edit_must_also_let_the_job_end(monkeypatch, crashes, budget, extent):
    class Edited(HalvedByAnEdit):
        steps = 380

        def run(self, candidate, plan, limit_secs):
            trial = super().run(candidate, plan, limit_secs)
            fails = crashes and candidate.edits and trial.steps > 300
            return Trial(candidate.settings, Outcome.CRASHED, trial.seconds) if fails else trial

    result = Edited(monkeypatch).tune(budget)
    assert (result.extent, result.improved, result.failed) == (extent, not crashes, ["an edit"] * crashes)


@pytest.mark.parametrize("drifts", [False, True])
def test_spare_time_watches_an_edit_to_the_end_of_the_job(monkeypatch, drifts):
    class Edited(HalvedByAnEdit):
        steps = 150

        def run(self, candidate, plan, limit_secs):
            trial, late = super().run(candidate, plan, limit_secs), drifts and bool(candidate.edits)
            sketches = {step: [step + late * max(step - 130, 0)] for step, _ in trial.course.ticks}
            trial.course.weights = [Weight("w", 1, True, sketches)]
            return trial

    result = Edited(monkeypatch).tune()
    assert (result.improved, result.refused) == (not drifts, ["an edit"] * drifts)
    assert drifts or "for 150 steps" in tuning_view._learning(result)[0]


@pytest.mark.parametrize(("step_us", "favoured"), [(960, ["an edit"]), (1000, [])])
def test_spare_time_looks_again_at_an_edit_whose_one_trial_was_unlucky(monkeypatch, step_us, favoured):
    class Unlucky(Imagined):
        tried = 0

        def run(self, candidate, plan, limit_secs):
            self.tried += bool(candidate.edits)
            self.step_us = lambda _: 1000 if not candidate.edits else 1050 if self.tried == 1 else step_us
            return super().run(candidate, plan, limit_secs)

    monkeypatch.setattr(survey, "edits_for", lambda _: [Edit("an edit", Place("t.py", 1), 10)])
    result = Unlucky(None).tune()
    assert [gain.what for gain in result.favoured] == favoured
    assert result.no_faster.count("an edit") == (not favoured)


def test_an_edit_of_the_start_is_judged_by_the_start_alone_however_the_pace_varies(monkeypatch):
    class Sooner(Imagined):
        def run(self, candidate, plan, limit_secs):
            trial = super().run(candidate, plan, limit_secs)
            if trial.course and candidate.edits:
                trial.course.secs -= 0.5
                trial.course.ticks = [(step, secs - 0.5) for step, secs in trial.course.ticks]
            return trial

    edit = Edit("an edit", Place("t.py", 1), 0.5, precedes_tensorflow=True)
    monkeypatch.setattr(survey, "edits_for", lambda _: [edit])
    results = [Sooner(lambda _: 1000, 0.2, seed).tune() for seed in range(20)]
    assert [result.favoured[0].what for result in results] == ["an edit"] * 20


def test_a_change_whose_gain_is_gone_once_it_has_been_watched_is_not_kept(monkeypatch):
    class Loading(Imagined):
        def run(self, candidate, plan, limit_secs):
            trial, late = super().run(candidate, plan, limit_secs), self.random.uniform(0, 2)
            trial.course.secs, trial.course.loaded_secs = trial.course.secs + late, late
            trial.course.ticks = [(step, secs + late) for step, secs in trial.course.ticks]
            return trial

    monkeypatch.setattr(survey, "edits_for", lambda _: [Edit("idle", Place("t.py", 1), 0.5, precedes_tensorflow=True)])
    gains = [gain.speedup for seed in range(60) for gain in Loading(lambda _: 1000, 0, seed).tune().favoured]
    assert gains and min(gains) > 1.02


def test_a_trial_that_has_the_network_never_reaches_the_code_after_training():
    trainer = Imagined(lambda each: 500 if each.intra_op_threads == 4 else 1000)
    trainer.is_sealed = False
    assert trainer.tune().improved
    assert all(plan.last_step or plan.secs is not None for plan in trainer.plans)


def test_a_setting_under_which_the_job_learns_something_else_is_refused():
    trainer = Imagined(lambda each: 500 if each.intra_op_threads == 4 else 1000)
    trainer.racy = True
    result = trainer.tune()
    assert (result.improved, result.settings) == (False, {})
    assert result.refused == [f"inter_op_threads={threads}, intra_op_threads=4" for threads in (4, 1, 2)]


@pytest.mark.parametrize("pairs", range(confirmation.LEAST_PAIRS, confirmation.MOST_PAIRS + 1))
def test_the_interval_is_students(pairs):
    ratios = [math.e, 1 / math.e, *[1] * (pairs - 2)]
    t = math.log(confirmation.speedup(ratios, [1] * pairs).high) / math.sqrt(2 / (pairs - 1) / pairs)
    freedom = pairs - 1
    scale = math.gamma((freedom + 1) / 2) / math.gamma(freedom / 2) / math.sqrt(freedom * math.pi)
    density = [scale * (1 + ((n + 0.5) * t / 2000) ** 2 / freedom) ** (-(freedom + 1) / 2) for n in range(2000)]
    assert 2 * sum(density) * t / 2000 == pytest.approx(confirmation.CONFIDENCE, abs=1e-4)


@pytest.mark.parametrize("budget", [6, 12, 25, 150])
def test_the_budget_holds_even_when_trials_hang(budget):
    trainer = Imagined(lambda each: None if each.inter_op_threads == 4 else 500 if each.intra_op_threads else 1000)
    result = trainer.tune(budget)
    assert trainer.now <= budget
    assert result.improved == (budget == 150)
    assert budget == 150 or "Try --budget" in "".join(tuning_view._why_no_more(result))


def test_settings_that_change_the_numbers_are_tried_only_when_allowed():
    def step_us(settings):
        return 400 if settings.xla else 1000

    careful, allowed = Imagined(step_us).tune(), Imagined(step_us).tune(allow=[Change.NUMBERS])
    assert not any(trial.settings.xla for trial in careful.trials)
    assert (careful.improved, careful.held_back["XLA's automatic clusters"]) == (False, "numbers")
    assert (allowed.settings["xla"], allowed.can_change) == (True, ["numbers"])


def test_batch_sizes_are_compared_by_examples_a_second():
    trainer = Imagined(lambda each: {"16": 900, "64": 1200, "128": 4000}.get(each.flags.get("--batch_size"), 1000))
    result = trainer.tune(program=["t.py", "--batch_size", "32"], vary=["--batch_size=16,32,64,128"])
    assert (result.settings, result.best_examples) == ({"flags": {"--batch_size": "64"}}, 64)
    assert (result.best_us, result.speedup.factor) == pytest.approx((120_000, 2000 / 1200))


def test_a_flag_is_set_where_it_stands():
    settings = Settings(flags={"--a": "1", "--b": "2", "--c": "3", "--on": "false"})
    given = ["t.py", "--a=0", "--ab=0", "--on", "--b", "0", "rest"]
    assert settings.program(given) == ["t.py", "--a=1", "--ab=0", "--on=false", "--b", "2", "rest", "--c=3"]


def test_a_varied_value_may_hold_commas():
    assert Varied.parse("net.widths=(1, 2),[3,4], 'a,b',5").values == ["(1, 2)", "[3,4]", "'a,b'", "5"]


@pytest.mark.parametrize("wrong", [{"inter_op_threads": "2"}, {"prefetch": 0}, {"flags": {"--a": 1}}, {"xla": 1}])
def test_an_edited_setting_is_checked(wrong):
    with pytest.raises(InputError, match=f"tuned.{next(iter(wrong))} must be"):
        Settings(**wrong).check()


@pytest.mark.parametrize(
    ("candidate", "again", "verdict"),
    [("abc", "abc", "same"), ("ab", "abc", "same"), ("acb", "abc", "changed"), ("axy", "ayz", "unknown"),
     ("xyz", "ayz", "changed"), ("", "abc", "unknown"), ("xyz", "", "unknown")],
)  # fmt: skip
def test_only_batches_that_the_baseline_repeats_can_show_a_change(candidate, again, verdict):
    assert same_examples.judge([list(candidate)], [list("abc")], [list(again)]) == verdict


@pytest.mark.parametrize(
    ("allow", "racy", "threads"), [([], False, None), (["numbers"], True, None), (["numbers"], False, 4)]
)
def test_more_threads_for_python_need_leave_and_the_same_batches(allow, racy, threads):
    trainer = Imagined(lambda each: 500 if each.inter_op_threads == 4 else 1000)
    trainer.runtime, trainer.racy = Runtime(calls_python=True), racy
    result = trainer.tune(allow=allow)
    assert (result.settings.get("inter_op_threads"), bool(result.refused)) == (threads, racy)


def test_an_earlier_file_of_settings_or_patch_is_never_lost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nothing, gain = (Imagined(lambda each, us=us: us if each.intra_op_threads else 1000).tune() for us in (1000, 500))

    def saved(result):
        tune.save(result, ["t.py", "--key=SECRET"], "tuned.gin", "tuned.patch")
        return {path.name: path.read_text() for path in tmp_path.glob("tuned*")}

    assert saved(nothing) == {}
    confirmed = saved(gain)
    assert (list(confirmed), gain.patch, "SECRET" in confirmed["tuned.gin"]) == (["tuned.gin"], None, False)
    assert "intra_op_threads = 4" in confirmed["tuned.gin"] and saved(nothing) == confirmed
    for name in ("t.py", "tuned.gin", "tuned.patch"):
        (tmp_path / name).write_text("edited\n")
    splice = Splice(SourceFile("t.py"), 0, 6, "faster")
    gain.best = gain.best._replace(edits=(Edit("edit", Place("t.py", 1), 1, [splice]),))
    files = saved(gain)
    assert (files["tuned.earlier-1.gin"], files["tuned.earlier-1.patch"]) == ("edited\n", "edited\n")
    assert (gain.patch, "+faster" in files["tuned.patch"], (tmp_path / "t.py").read_text()) == (
        "tuned.patch",
        True,
        "edited\n",
    )


def test_xla_flags_add_to_the_users_own_and_do_not_store_them():
    settings = Settings(environment={"TF_XLA_FLAGS": "--b"})
    variables = settings.variables({"TF_XLA_FLAGS": "--a"})
    assert variables == settings.variables(variables) == {"TF_XLA_FLAGS": "--a --b"}


def test_mistakes_are_refused_before_any_trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.py").write_text("open('ran', 'w')")
    (tmp_path / "mine.gin").write_text("")
    assert "would destroy it" in refusal("tune", "-o", "t.py", "t.py")
    assert "would destroy it" in refusal("tune", "-o", "mine.gin", "t.py", "--gin_file=mine.gin")
    assert "is not like" in refusal("tune", "--vary=--batch_size", "t.py")
    assert "Did you mean 'numbers'" in refusal("tune", "--json", "--allow=number", "t.py")
    assert "--allow=network" in refusal("tune", "t.py", "--data=gs://bucket/data")
    assert "no such script" in refusal("tune", "u.py")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["mine.gin", "t.py"]


def test_a_budget_in_which_nothing_was_tried_gives_no_all_clear_and_names_one_that_does():
    def tuned(budget):
        return Imagined(lambda settings: 500 if settings.intra_op_threads == 4 else 1000).tune(budget)

    result = tuned(8)
    assert tuning_view.headline(result).startswith("Nothing was tried")
    assert (tuned(result.budget_needed).improved, tuned(result.budget_needed).out_of_time) == (True, [])


@pytest.mark.parametrize("kind", [Activity.INPUT, Activity.UNEXPLAINED, Activity.OVERHEAD, Activity.COMPUTE])
def test_a_pipeline_is_tried_unless_the_ops_own_work_explains_the_step(kind):
    report = InputReport("next", "t.py:2", False, 2, [StageTime("map", "Map", "t.py:1", 1, 8)])
    loop = LoopAccount(1000, kind, [Part(kind, "most", 950, None), Part(Activity.INPUT, "", 50, None)], input=report)
    tried = {move.name for move in moves.worth_trying(moves.ProfiledJob(loop, StepInfo(cores=2), Runtime()))}
    assert tried & {PARALLEL, PREFETCH} == (set() if kind == Activity.COMPUTE else {PARALLEL, PREFETCH})
