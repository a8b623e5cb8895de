"""Waits, and children that train, on made-up records."""

import sys
import threading

import pytest

from steptrace.formats.source_files import frame_at
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Frame, Origin
from steptrace.model.job import JobState, Sample
from steptrace.probe import peek
from steptrace.probe.stacks import stack_at
from steptrace.record import layout
from tests.records import MAIN, MadeJob, library, user
from tests.support import cli, cli_json


def standard(file, function):
    return Frame(file, 1, function, "", Origin.INSTALLED)


ON_A_QUEUE = (user("main", 80), standard("queue.py", "get"), library("threading.py", "wait"))
ON_A_POOL = (user("main", 80), standard("multiprocessing/pool.py", "get"), library("threading.py", "wait"))


def meanwhile(job, thread, frames, kernels=("",), has_run=True):
    """Another thread was there from the start until now."""
    each_us = job.now * 1e6 / len(kernels)
    for place, kernel in enumerate(kernels):
        sample = Sample(place * each_us, (place + 1) * each_us, thread, job.stack(*frames), kernel, has_run)
        job.book.entries.samples.append(sample)


def waiting_loop(job, wait):
    for _ in range(100):
        job.sampled(0.05, *wait)
        job.step(0.001)


def top(folder):
    return cli_json("advise", folder)["findings"][0]


@pytest.mark.parametrize(
    ("kernels", "said"),
    [
        (["R", "R", "R", "futex_wait"], ", mostly computing."),
        (["R", "futex_do_wait"], ", mostly queueing for the interpreter's lock."),
        (["D", "D", "R"], ", mostly waiting for a disk."),
        (["sk_wait_data"], ", mostly waiting for the network."),
        (["hrtimer_nanosleep"], ", mostly waiting."),
        ([""], "."),
    ],
)
def test_the_kernel_says_what_the_awaited_line_does(tmp_path, job, kernels, said):
    waiting_loop(job, ON_A_QUEUE)
    meanwhile(job, 1, [user("load", 7)], kernels)
    found = top(job.save(tmp_path))
    assert (found["title"], found["source"]) == ("The loop waits for load", "train.py:7")
    assert found["evidence"].endswith(f"in another thread, 100% of it at train.py:7{said}")


def test_threads_that_sleep_or_are_idle_or_serve_no_pool_are_not_what_is_waited_for(tmp_path, job):
    waiting_loop(job, ON_A_POOL)
    meanwhile(job, 1, [user("log", 3)], ["R"])
    meanwhile(job, -1, [user("watch", 4)], has_run=False)
    meanwhile(job, -2, [user("serve", 5), standard("multiprocessing/connection.py", "_recv")])
    meanwhile(job, -3, [standard("typing.py", "inner")])
    meanwhile(job, -4, [user("decode", 6), standard("typing.py", "inner")])
    assert top(job.save(tmp_path))["source"] == "train.py:6"


def test_a_wait_with_no_work_in_sight_keeps_its_own_line(tmp_path, job):
    waiting_loop(job, ON_A_QUEUE)
    assert top(job.save(tmp_path))["source"] == "train.py:80"


@pytest.mark.parametrize(("steps", "op"), [(20, "iterator_get_next"), (0, "iterator_get_next_as_optional")])
def test_a_job_that_is_killed_while_its_generator_spins_is_told_of_the_generator(tmp_path, job, steps, op):
    job.steps(steps, 0.01)
    job.sampled(60, MAIN, library("tensorflow/python/ops/gen_dataset_ops.py", op))
    meanwhile(job, 1, [library("tensorflow/python/ops/script_ops.py", "__call__"), user("generate", 12)], ["R"])
    findings = cli_json("advise", job.save(tmp_path, JobState.RUNNING))["findings"]
    assert [(each["source"], round(each["job_saving_us"] / 1e6)) for each in findings] == [("train.py:12", 60)]


def test_keras_cutting_arrays_into_batches_is_not_the_users_python(tmp_path, job):
    fit = library("tensorflow_core/python/keras/engine/training.py", "fit")
    for _ in range(50):
        job.sampled(0.02, MAIN, fit, library("tensorflow_core/python/keras/utils/generic_utils.py", "slice_arrays"))
        job.step(0.01, frames=(MAIN, fit))
    largest = cli_json("summary", job.save(tmp_path))["loop"]["parts"][0]
    assert (largest["kind"], largest["name"]) == ("overhead", "fit's own work")


def family(folder, starts):
    """The parent prepares for 2 s and then waits. Each child loads for 1 s and trains for 4, half of it in Python."""
    parent = MadeJob()
    parent.span(Activity.STEPTRACE, 0, detail=Detail.LAUNCH)
    parent.sampled(2, user("prepare", 3))
    parent.sampled(max(starts) + 3, user("main", 9), standard("subprocess.py", "wait"))
    for start in starts:
        child = MadeJob(started=1.5e9 + start)
        child.sampled(1, user("load", 20))
        child.loop()
        for _ in range(100):
            child.sampled(0.02, user("augment", 30))
            child.step(0.02)
        child.save(folder / layout.children_folder("", parent.book.start.name) / child.book.start.name)
    return parent.save(folder)


@pytest.mark.parametrize(("starts", "waited"), [([2, 7, 12], 15), ([2, 2, 2], 5)], ids=["in turn", "at once"])
def test_the_parents_wait_is_its_childrens_time_and_like_children_are_added_up(tmp_path, starts, waited):
    job = cli_json("summary", family(tmp_path, starts))["job"]
    assert {(each["kind"], each["name"]): each["us"] / 1e6 for each in job["parts"]} == pytest.approx(
        {
            ("python", "prepare"): 2,
            ("training", "in child processes"): waited * 3.98 / 5,
            ("python", "in child processes"): waited * 1.02 / 5,
        }
    )
    assert [(each["count"], each["wall_us"], each["steps"]) for each in job["like_children"]] == [(3, 15e6, 300)]
    assert [each["start_us"] / 1e6 for each in job["children"]] == starts
    savings = {each["source"]: each["job_saving_us"] / 1e6 for each in cli_json("advise", tmp_path)["findings"]}
    assert (savings["train.py:3"], savings["train.py:30"]) == pytest.approx((2, waited * 2 / 5))
    assert cli("summary", tmp_path).out.startswith(f"The job took {waited + 2} s")


def test_a_childs_wait_is_followed_to_its_sibling(tmp_path):
    parent, child = MadeJob(), MadeJob(started=1.5e9 + 1)
    parent.sampled(7, user("main", 9), standard("subprocess.py", "wait"))
    meanwhile(parent, -1, [user("produce", 14)], ["R"] * 7)
    child.loop()
    waiting_loop(child, ON_A_QUEUE)
    child.save(tmp_path / layout.children_folder("", parent.book.start.name) / child.book.start.name)
    assert top(parent.save(tmp_path))["source"] == "train.py:14"


@pytest.mark.skipif(sys.version_info < (3, 8), reason="the cloudpickle that does so needs Python 3.8")
def test_a_function_that_was_pickled_without_its_files_name_has_its_line(tmp_path):
    text = "def made_an_op(): pass\ndef work(take):\n    return take(sys._getframe())\n"
    (tmp_path / "search.py").write_text(text)
    names = {"__file__": str(tmp_path / "search.py"), "sys": sys}
    exec(compile(text, "<dynamic-code>", "exec"), names)
    own = threading.get_ident()
    for take in (lambda _: peek.stacks_of([own])[own], stack_at):
        ((code, line),) = [each for each in names["work"](take) if each[0].co_name == "work"]
        assert frame_at(code.co_filename, line, code.co_name).place == "search.py:3"
    assert frame_at("<dynamic-code>", 1, "made_an_op").place == "search.py:1"
