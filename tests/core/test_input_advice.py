"""What is said of a pipeline, on accounts that are made up."""

import pytest

from steptrace.analysis.advice import _worth_saying
from steptrace.analysis.contention import Contention
from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.analysis.findings.loop import input_pipeline
from steptrace.analysis.input.report import InputReport, PythonWork, StageTime
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import Part, PartKind
from steptrace.model.job import Machine


@pytest.mark.parametrize(("cores", "saves_us"), [(2, 4500), (8, 1000)])
def test_python_that_runs_ahead_costs_more_than_the_wait_only_if_it_takes_the_ops_cores(cores, saves_us):
    parts = [Part(PartKind.COMPUTE, "ops", 10_000, None), Part(PartKind.INPUT, "next", 1000, None)]
    python = PythonWork("generate", "train.py:12", 9000, 9000, cpu_share=0.5)
    stage = StageTime("source", "Generator", None, 1, 1, 9000, limits=True, is_prefetched=True, python=python)
    loop = LoopAccount(11_000, PartKind.COMPUTE, parts)
    loop.input, loop.busy_cores = InputReport("next", None, True, cores, [stage]), 1.35
    (found,) = input_pipeline.find(Evidence(loop=loop, machine=Machine(cores)))
    assert (found.source, found.saves_us) == ("train.py:12", saves_us)


def waiting_loop(wait_us, crowded_share, stage):
    parts = [Part(PartKind.INPUT, "next", wait_us, None), Part(PartKind.HOOK, "Slow", 10_000 - wait_us, "train.py:7")]
    loop = LoopAccount(10_000, PartKind.HOOK, parts, input=InputReport("next", None, True, 2, [stage]))
    loop.contention = Contention(1, 1, crowded_share, 0, 0, 0, 0, 0, None)
    return loop


@pytest.mark.parametrize(("crowded_share", "is_said"), [(0, False), (0.5, True)])
def test_a_wait_for_input_that_may_be_only_for_a_core_hides_no_other_finding(crowded_share, is_said):
    hook = Finding("hook", "Slow holds up the loop", "", "", source="train.py:7", saving_us=6000, kind=PartKind.HOOK)
    loop = waiting_loop(4000, crowded_share, StageTime("map", "Map", None, 1, 1))
    assert _worth_saying([hook], loop) == [hook] * is_said


@pytest.mark.parametrize(("crowded_share", "is_small"), [(0, False), (0.6, True)])
def test_an_element_is_small_by_what_it_would_take_with_a_core_to_itself(crowded_share, is_small):
    stage = StageTime("map", "Map", "train.py:3", 1, 25, 10_000, 400, limits=True, is_batched_later=True)
    (found,) = input_pipeline.find(Evidence(loop=waiting_loop(9000, crowded_share, stage), machine=Machine(2)))
    assert found.fix.startswith("Batch before this map") == is_small
