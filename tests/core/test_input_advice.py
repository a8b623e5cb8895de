"""What is said of a pipeline, on accounts that are made up."""

import pytest

from steptrace.analysis.contention import Contention
from steptrace.analysis.findings.choosing import findings_of
from steptrace.analysis.findings.finding import Evidence
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.input_report import InputReport, PythonWork, StageTime, _find_limit
from steptrace.analysis.loop.parts import Part
from steptrace.model.activity import Activity
from steptrace.model.job import Machine
from steptrace.views.wording.advice import worded


def advice(loop, cores=2):
    return {each.checker: worded(each) for each in findings_of([Evidence(loop=loop, machine=Machine(cores))])}


@pytest.mark.parametrize(("cores", "saves_us"), [(2, 4500), (8, 1200)])
def test_python_that_runs_ahead_costs_more_than_the_wait_only_if_it_takes_the_ops_cores(cores, saves_us):
    parts = [Part(Activity.COMPUTE, "ops", 1000, None), Part(Activity.INPUT, "next", 1200, None)]
    python = PythonWork("generate", "train.py:12", 9000, 9000, cpu_share=0.5)
    stage = StageTime("source", "Generator", None, 1, 1, 9000, limits=True, is_prefetched=True, python=python)
    parts[0].us = 3800 if cores == 2 else 1000
    loop = LoopAccount(sum(part.us for part in parts), Activity.COMPUTE, parts)
    loop.input, loop.busy_cores = InputReport("next", None, True, cores, [stage]), 1.35
    found = advice(loop, cores)["input_starvation"]
    assert (found.source, found.saves_us) == ("train.py:12", saves_us)


def waiting_loop(stage, wait_us=9000, crowded_share=0):
    parts = [Part(Activity.INPUT, "next", wait_us, None), Part(Activity.HOOK, "Slow", 10_000 - wait_us, "train.py:7")]
    loop = LoopAccount(10_000, Activity.HOOK, parts, input=InputReport("next", None, True, 2, [stage]), busy_cores=2)
    loop.contention = Contention(1, 1, crowded_share, 0, 0, 0, 0, 0, None)
    return loop


def limiting(kind="Map", element_us=5000, **facts):
    return StageTime("stage", kind, "train.py:3", 1, 25, 10_000, element_us, limits=True, is_prefetched=True, **facts)


@pytest.mark.parametrize(("crowded_share", "is_said"), [(0, False), (0.5, True)])
def test_a_wait_for_input_that_may_be_only_for_a_core_hides_no_other_finding(crowded_share, is_said):
    assert ("hook" in advice(waiting_loop(limiting(), 4000, crowded_share))) == is_said


@pytest.mark.parametrize(("crowded_share", "is_small"), [(0, False), (0.6, True)])
def test_an_element_is_small_by_what_it_would_take_with_a_core_to_itself(crowded_share, is_small):
    found = advice(waiting_loop(limiting(element_us=400, is_batched_later=True), crowded_share=crowded_share))
    assert found["input_starvation"].fix.startswith("Batch before this map") == is_small


@pytest.mark.parametrize(
    ("stage", "fix", "changes"),
    [
        (limiting(is_repeated=True), "Put .cache()", "nothing"),
        (limiting(is_repeated=True, follows_shuffle=True), "Put .cache()", "order"),
        (limiting(is_repeated=True, is_deterministic=False), "None is known", None),
        (limiting(), "None is known", None),
        (limiting("TensorSlice", is_repeated=True), "None is known", None),
        (limiting("TensorSlice", is_repeated=True, is_batched_later=True, components=300), "Join those", "nothing"),
        (limiting(is_filtered_later=True, elements_used=5), "Filter before", "nothing"),
        (limiting(is_filtered_later=True, is_repeated=True, added_by="rejection_resample"), "None is known", None),
        (limiting(element_us=50, is_batched_later=True, added_by="map"), "Batch before", "nothing"),
        (limiting("FlatMap", element_us=50, is_batched_later=True, added_by="flat_map"), "None is known", None),
    ],
)
def test_a_remedy_is_given_only_where_the_stage_has_what_it_needs(stage, fix, changes):
    found = advice(waiting_loop(stage))["input_starvation"]
    assert (found.fix[: len(fix)], found.changes, found.source) == (fix, changes, "train.py:3")


@pytest.mark.parametrize(("own_share", "blamed"), [(1, "decode"), (0.3, "fetch")])
def test_other_processes_do_not_move_the_blame_to_a_stage_that_computes(own_share, blamed):
    sleeping = StageTime("fetch", "Map", None, 1, 1, 4000, python=PythonWork("fetch", None, 4000, 4000, 0))
    report = InputReport("next", None, False, 2, [sleeping, StageTime("decode", "Map", None, 1, 1, 6000)])
    _find_limit(report, 10_000, True, own_share, None)
    assert report.limiting.op == blamed


@pytest.mark.parametrize(
    ("parallelism", "busy_cores", "own_share", "element_us"),
    [(-1, 1.5, 1, 15), (-1, 0.75, 0.5, 15), (-1, 0.2, 1, 10), (4, 12, 1, 40), (-1, None, 1, 320)],
)
def test_an_elements_cost_counts_only_the_threads_that_were_at_work(parallelism, busy_cores, own_share, element_us):
    report = InputReport("next", None, True, 32, [StageTime("scale", "ParallelMap", None, parallelism, 1000)])
    _find_limit(report, 10_000, True, own_share, busy_cores)
    assert report.limiting.element_us == pytest.approx(element_us)
