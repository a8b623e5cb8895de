"""What holds for every finding, and what is never one. The records are made up, so every figure is known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steptrace.analysis.advice import diagnose
from steptrace.analysis.findings.finding import Scope
from steptrace.model.job import Rates
from steptrace.model.loop import ChangedInput, LoopStyle, Purpose
from steptrace.model.tracebacks import Tracebacks
from steptrace.record.reader import open_path
from steptrace.units import duration
from steptrace.views.wording import advice
from tests.core.test_troubles import FIT, TRACE
from tests.records import MAIN, MadeJob, user
from tests.support import cli, cli_json, findings

MILLISECONDS = st.sampled_from([0, 0, 1, 5, 30])
LOOPS = st.tuples(MILLISECONDS, MILLISECONDS, MILLISECONDS, st.sampled_from([2, 10, 40]), st.booleans())


@settings(max_examples=30)
@given(
    st.lists(LOOPS, min_size=1, max_size=3),
    MILLISECONDS,
    st.lists(st.sampled_from([20, 900, 9000]), min_size=1, max_size=4),
)
def test_no_finding_costs_more_than_it_claims_and_each_figure_has_one_value(tmp_path_factory, loops, parsing, ops_us):
    job = MadeJob()
    job.sampled(parsing / 10, user("parse", 3))
    for python_ms, run_ms, save_ms, step_ms, slows in loops:
        job.loop()
        for step in range(120):
            job.sampled(python_ms / 1e3 * (8 if slows and step >= 60 else 1), MAIN, user("augment", 7))
            job.run("loss", run_ms / 1e3, [user("main", 91)], runs_model=True) if run_ms else None
            job.run("accuracy", save_ms / 100, [user("main", 92)], runs_model=True) if step % 20 == 19 else None
            job.step(step_ms / 1e3)
        job.end()
    ops = [(f"Op{place}", micros) for place, micros in enumerate(ops_us)]
    recording = open_path(job.save(tmp_path_factory.mktemp("job"), traces={20: ops}))
    diagnosis = diagnose(recording, recording.steps)
    for found in advice.of(diagnosis).findings:
        claims = found.finding.claims
        in_one_scope = max(sum(us for piece, us in claims.items() if piece.scope == scope) for scope in Scope)
        assert found.job_saving_us <= min(in_one_scope, diagnosis.summary.job.wall_us) + 1
        assert all(micros <= piece.us + 1e-6 for piece, micros in claims.items())
        assert found.saving_us <= (found.finding.evidence.loop.step_us if found.saving_us else 0) + 1e-6
        assert found.checker == "slowdown" or duration(found.saving_us or found.job_saving_us) in found.evidence
    keys = [(each.checker, each.source or each.op) for each in diagnosis.findings]
    assert len(keys) == len(set(keys))


def test_one_cause_at_one_line_is_one_finding_over_all_its_fits(tmp_path):
    job = MadeJob()
    for _ in range(3):
        job.loop(style=LoopStyle.KERAS, stack=job.stack(*FIT))
        for _ in range(200):
            job.sampled(0.01, *FIT, user("augment", 7))
            job.step(0.01, frames=FIT)
        job.end()
    (found,) = findings(job.save(tmp_path, traces=TRACE))
    assert (found["source"], found["job_saving_us"]) == ("train.py:7", pytest.approx(6e6))


@pytest.mark.parametrize(
    "slow_trace", [None, [(kind, 3 * micros) for kind, micros in TRACE[20]]], ids=["untraced", "all alike"]
)
def test_a_change_of_speed_that_nothing_in_the_job_explains_is_no_finding(job, tmp_path, slow_trace):
    job.steps(300, 0.01)
    job.steps(100, 0.03)
    job.save(tmp_path, traces={**TRACE, **({320: slow_trace} if slow_trace else {})})
    phases = cli_json("summary", tmp_path)["loop"]["phases"]
    assert [each["verdict"] for each in phases] == ["compute", "compute" if slow_trace else "unexplained"]
    assert findings(tmp_path) == []


def test_a_change_in_what_is_fed_explains_even_a_short_phase_that_was_not_traced(job, tmp_path):
    job.steps(300, 0.002)
    job.steps(90, 0.01)
    job.record.loop.changed_feeds = {"310": ChangedInput("rows", "float32[8]", "float32[512]")}
    (found,) = findings(job.save(tmp_path, traces={20: [("MatMul", 1000), ("MatMul", 1000)]}))
    assert "rows is then fed float32[512] in place of float32[8]." in found["evidence"]


def test_a_crowded_machine_is_a_note_above_the_programs_own_findings(job, tmp_path):
    for _ in range(200):
        job.sampled(0.005, MAIN, user("augment", 7))
        job.step(0.01)
    job.load(3, cpu_us=0.5, others_us=1.5, queued_us=1.5)
    said = " ".join(cli("advise", job.save(tmp_path, traces=TRACE)).out.split())
    assert said.startswith("1 finding in") and "at about 4.0 times what it would take alone" in said
    assert said.index("Other processes take the cores") < said.index("1. The loop waits for Python")


@pytest.mark.parametrize(
    ("load", "checkers"), [({"kernel_us": 0.4, "page_faults": 1e6}, ["allocator"]), ({"kernel_us": 0.4}, [])]
)
def test_the_kernels_time_is_the_allocators_only_as_far_as_page_faults_explain_it(job, tmp_path, load, checkers):
    job.steps(400, 0.01)
    job.load(4, **load)
    found = findings(job.save(tmp_path, traces=TRACE))
    assert [(each["checker"], each["source"], round(each["saving_us"])) for each in found] == [
        (name, None, 4000) for name in checkers
    ]


@pytest.mark.parametrize("steps", [0, 2, 400], ids=["no loop", "too few steps", "no trace"])
def test_a_run_that_could_not_be_judged_does_not_open_with_no_findings(job, tmp_path, steps):
    job.steps(steps, 0.01)
    job.sampled(0.1, MAIN)
    assert cli("advise", job.save(tmp_path)).out.startswith("Too little was seen to judge a job")
    assert cli_json("advise", tmp_path)["is_judged"] is False


def test_stalls_on_a_crowded_machine_are_the_machines_unless_they_keep_a_period(job, tmp_path):
    for step in range(1, 1001):
        job.step(0.5 if step in (70, 130, 400, 420, 900) else 0.01)
    job.load(12.45, cpu_us=0.5, others_us=1.5, queued_us=1.5)
    assert findings(job.save(tmp_path, traces=TRACE)) == []


@pytest.mark.parametrize(
    ("large", "is_found"),
    [
        ([[("Tanh", 40_000), ("Exp", 30)], [("Tanh", 30), ("Exp", 40_000)]], True),  # Each lost its core once.
        ([[("Tanh", 40_000), ("Exp", 30)]] * 2, False),
        ([[("Tanh", 50)] * 800] * 2, False),  # One op in a loop.
        ([[(f"Op{n}", 80 + (n + turn) % 2) for n in range(600)] for turn in (0, 1)], False),  # Too many to keep.
    ],
)
def test_tiny_ops_are_found_beside_ops_that_were_held_up_but_not_beside_slow_ones(job, tmp_path, large, is_found):
    job.steps(40, 0.05)
    job.save(tmp_path, traces={step: [("Sin", 10)] * 1000 + ops for step, ops in zip((20, 30), large)})
    assert ("tiny_ops" in [each["checker"] for each in findings(tmp_path)]) == is_found


@pytest.mark.parametrize(
    ("is_crowded", "scale", "is_found"), [(True, 1, False), (False, 1, True), (True, 20, True)], ids=str
)
def test_cost_alone_is_no_finding_where_one_wait_for_a_core_explains_it(job, tmp_path, is_crowded, scale, is_found):
    steps = 800 // scale
    job.steps(steps, 0.008 * scale)
    if is_crowded:
        job.load(6.4, cpu_us=0.5, others_us=1.5, queued_us=1.5)
    ops = [("Tanh", 5500 * scale), ("MatMul", 1200 * scale), ("MatMul", 1200 * scale)]
    job.save(tmp_path, traces=dict.fromkeys((10, 20, 30), ops))
    assert [each["checker"] for each in findings(tmp_path)] == ["expensive_ops"] * is_found


@pytest.mark.parametrize(("gap_secs", "checkers"), [(0.002, ["short_steps"]), (0.05, [])])
def test_a_long_gap_that_was_never_sampled_is_not_keras_own_work(tmp_path, gap_secs, checkers):
    job = MadeJob()
    job.loop(style=LoopStyle.KERAS, stack=job.stack(*FIT))
    for _ in range(2000):
        job.now += gap_secs
        job.step(0.001, frames=FIT)
    job.end()
    found = findings(job.save(tmp_path, traces={20: [("MatMul", 450), ("MatMul", 450)]}))
    assert [each["checker"] for each in found] == checkers


@pytest.mark.parametrize(("op_type", "checkers"), [("Reshape", ["far_from_bound"]), ("Tanh", [])])
def test_a_quarter_of_the_ops_time_is_a_finding_only_if_it_is_far_from_its_bound(job, tmp_path, op_type, checkers):
    """With no shapes, only an op that moves nothing has a bound."""
    job.steps(40, 0.1)
    ops = [(op_type, 25_000), ("MatMul", 37_500), ("Conv2D", 37_500)]
    job.save(tmp_path, traces=dict.fromkeys((10, 20, 30), ops), rates=Rates({"float32": 1000}, 100, 400, 2))
    stacks = {kind.lower(): (user("model", line),) for line, (kind, _) in enumerate(ops, 1)}
    (tmp_path / "tracebacks.json").write_text(Tracebacks(stacks).dumps())
    assert [found["checker"] for found in findings(tmp_path)] == checkers


@pytest.mark.parametrize(("least_us", "checkers"), [(5000, []), (45_000, ["expensive_ops"])])
def test_a_line_of_products_stays_one_though_its_other_ops_were_held_up(job, tmp_path, least_us, checkers):
    job.steps(40, 0.1)
    sums_us = {10: least_us, 20: 45_000, 30: 46_000}
    job.save(
        tmp_path, traces={step: [("MatMul", 40_000), ("Sum", us), ("Conv2D", 15_000)] for step, us in sums_us.items()}
    )
    stacks = {"matmul": (user("model", 1),), "sum": (user("model", 1),), "conv2d": (user("model", 2),)}
    (tmp_path / "tracebacks.json").write_text(Tracebacks(stacks).dumps())
    assert [found["checker"] for found in findings(tmp_path)] == checkers


@pytest.mark.parametrize(("line", "checkers"), [(43, []), (50, ["job_python"])])
def test_the_wait_for_a_pipelines_threads_as_its_loop_ends_is_not_the_programs_python(job, tmp_path, line, checkers):
    for _ in range(200):
        job.run("next", 0.0002, [user("main", 43)], purpose=Purpose.INPUT, leads_to_steps=True)
        job.step(0.01)
    job.end()
    job.sampled(1, user("main", line))
    assert [found["checker"] for found in findings(job.save(tmp_path, traces=TRACE))] == checkers
