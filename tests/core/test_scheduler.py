"""When to trace, against a counter that is only a Python number."""

import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from steptrace.capture.progress import Listener, ScheduleProgress
from steptrace.capture.role import RunRole
from steptrace.capture.schedule import Schedule
from steptrace.capture.scheduler import Scheduler
from steptrace.capture.triggers import EverySeconds, FlightRecorder, Trigger
from tests.support import ROOT

STEP = RunRole(is_step=True)


class Notes(Listener):
    def __init__(self):
        self.misses, self.problems = {}, []

    def missed(self, step, reason, unless_written=False):
        self.misses[step] = reason

    def problem(self, text):
        self.problems.append(text)


class Loop:
    """Keeps the true step, and takes every shortcut that the scheduler allows."""

    def __init__(self, *schedules, start=0, shared=False, numbered=False):
        self.step, self.now, self.reads, self.free_runs = start, 0.0, 0, 0
        self.scheduler, self.notes = Scheduler(self.read, shared, lambda: self.now), Notes()
        self.progress = [ScheduleProgress(Schedule(steps), self.notes) for steps in schedules]
        self.kept, self.traced, self.announced = [[] for _ in schedules], [], []
        for each in self.progress:
            each.ask_all(lambda trigger: trigger.start(0, "", None))
            self.scheduler.add(each, numbered)

    def read(self):
        self.reads += 1
        return self.step

    def run(self, role=STEP, moves=1, seconds=0.01):
        planned = None if self.free_runs > 0 and self.now < self.until else self.scheduler.before(role)
        self.step, self.now, self.free_runs = self.step + moves, self.now + seconds, self.free_runs - 1
        if planned is None:
            self.scheduler.count_unasked(role, 1)
            return
        finished = self.scheduler.after(planned, seconds)
        self.traced += [self.step] * bool(planned.claims)
        self.announced += [finished.step] * finished.advanced
        for award in finished.awards:
            assert finished.step == self.step
            self.kept[self.progress.index(award.progress)].append(self.step)
        self.free_runs, self.until = self.scheduler.allowance(role)


@given(st.sets(st.integers(1, 300), max_size=6), st.integers(1, 90), st.integers(0, 100))
def test_each_hook_gets_exactly_its_steps_and_a_step_is_traced_once(steps, period, start):
    loop = Loop(sorted(steps), f"every:{period}", start=start)
    for _ in range(200):
        loop.run()
    ran = range(start + 1, start + 201)
    assert loop.kept == [[step for step in ran if step in steps], [step for step in ran if step % period == 0]]
    assert loop.traced == sorted({*loop.kept[0], *loop.kept[1]})
    assert set(loop.notes.misses) == {step for step in steps if step <= start}


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_a_counter_that_moves_by_chance_is_announced_at_each_value_it_takes(moves):
    loop, values = Loop([], numbered=True), []
    for move in moves:
        loop.run(RunRole(True, None, regular=False), move)
        values += [loop.step] * bool(move)
    assert loop.announced == values


def test_a_jump_is_filed_under_the_step_really_reached():
    loop = Loop([7], shared=True)
    for _ in range(5):
        loop.run(moves=3)
    assert (loop.kept, loop.notes.misses) == (
        [[9]],
        {7: "the global step jumped past it; step 9 was traced in its place"},
    )


def test_the_counter_is_seldom_read_far_from_a_target():
    loop = Loop([9000])
    for _ in range(10_000):
        loop.run(seconds=1e-4)
    assert (loop.kept, loop.reads < 25) == ([[9000]], True)


def test_triggers_follow_the_clock_and_the_step_times():
    loop = Loop(EverySeconds(1), FlightRecorder(2))
    for step in range(1, 31):
        loop.run(seconds=0.75 if step == 20 else 0.125)
    assert loop.kept == [[9, 18, 22], [20]]


def test_a_trigger_that_raises_costs_only_itself():
    class Broken(Trigger):
        def due(self, now):
            raise KeyError("mine")

    loop = Loop([Broken(), 3])
    for _ in range(5):
        loop.run()
    assert loop.kept == [[3]]
    assert ["Broken is no longer asked" in text and "test_scheduler.py" in text for text in loop.notes.problems] == [
        True
    ]


def test_it_needs_neither_tensorflow_nor_numpy():
    code = "import sys, steptrace.capture.scheduler; sys.exit(bool({'tensorflow', 'numpy'} & set(sys.modules)))"
    assert subprocess.call([sys.executable, "-c", code], cwd=str(ROOT)) == 0
