"""Records made on a clock of the test's own, by the scribe's own books, so that every figure is known."""

import os
import time

from steptrace import system
from steptrace.capture.role import RunRole
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Frame, Origin
from steptrace.model.job import MAIN_THREAD, Gauge, JobState, Load, Machine, Sample
from steptrace.model.loop import Loop, Purpose, RunKind
from steptrace.record import job_file
from steptrace.record.channel import Density, JobStart
from steptrace.scribe.job_book import JobBook
from steptrace.scribe.job_log import JobLog
from tests.support import CPU, write_timeline

THREAD = 1


def user(function, line, text=""):
    return Frame("/project/train.py", line, function, text, Origin.USER, "train.py")


def library(file, function):
    return Frame(file, 1, function, "", Origin.FRAMEWORK)


MAIN = user("main", 90, "session.run(train_op)")


class MadeJob:
    def __init__(self, started=1.5e9):
        name = time.strftime("%Y%m%d-%H%M%S.000-", time.gmtime(started)) + os.urandom(2).hex()
        self.book, self.now = JobBook(JobStart(name, 1, THREAD, started, 0.0)), 0.0
        self.record, self.thread, self._stacks, self._keys = None, THREAD, {}, {}

    def stack(self, *frames):
        if frames and frames not in self._stacks:
            self.book.add_stacks([(self.stack(*frames[:-1]), frames[-1])])
            self._stacks[frames] = len(self.book.stacks) - 1
        return self._stacks.get(frames, 0)

    def sampled(self, seconds, *frames):
        """The main thread is at that stack for so long. With no frames, no sample is taken."""
        began, self.now = self.now, self.now + seconds
        if frames and seconds:
            self.book.entries.samples.append(Sample(began * 1e6, self.now * 1e6, MAIN_THREAD, self.stack(*frames)))
            for record in filter(None, [self.record]):
                record.add_sample(self.now - 1e-7, seconds, self.stack(*frames), Density.DENSE)

    def span(self, activity, seconds, name="", *frames, detail=Detail.NONE):
        self.book.add_span(activity, name, self.stack(*frames), self.now, self.now + seconds, detail)
        self.now += seconds

    def loop(self, activity=Activity.TRAINING, stage="train", first_step=1, **fields):
        """Returns the loop that was under way, so that `end` can go back to it."""
        fields.setdefault("session", f"session {self.book.loop_count}")
        fields.setdefault("model", fields["session"])
        outer, self.record = self.record, self.book.add_loop(object())
        self.record.describe(Loop(0, activity, stage=stage, outputs=[0], **fields))
        self.record.step = first_step - 1
        return outer

    def end(self, outer=None):
        self.record.finish()
        self.record = outer

    def run(self, name, seconds, frames=(MAIN,), purpose=Purpose.OTHER, traced=False, **fields):
        kind, identity = (
            RunKind(name, purpose, self.stack(*frames), **fields),
            (self.record, name, fields.get("is_new")),
        )
        if identity not in self._keys:
            self._keys[identity] = str(len(self.record.loop.kinds))
            self.record.add_kind(self._keys[identity], kind, RunRole(kind.is_step))
        self.record.add_run(self._keys[identity], self.now, self.now + seconds, self.thread, is_traced=traced)
        self.now += seconds

    def own(self, seconds):
        self.record.add_run(None, self.now, self.now + seconds, self.thread)
        self.now += seconds

    def step(self, seconds, traced=False, name="train", frames=(MAIN,), **fields):
        self.run(name, seconds, frames, Purpose.TRAIN, traced, is_step=True, train_op=name, **fields)

    def steps(self, count, seconds, **options):
        for _ in range(count):
            self.step(seconds, **options)

    def load(self, seconds=1, **shares):
        """What the kernel's counters said of the last few seconds. Times are given as shares of that stretch."""
        known = {"cpu_us": 1, "others_us": 0, "queued_us": 0, "throttled_us": 0, "disk_wait_us": 0, **shares}
        counts = {name: value * seconds * 1e6 if name.endswith("_us") else value for name, value in known.items()}
        self.book.entries.loads.append(Load((self.now - seconds) * 1e6, self.now * 1e6, **counts))

    def holds(self, size, steps):
        gauge = Gauge(self.now * 1e6, 0, size, size, self.record._number(), steps)
        self.book.entries.gauges.append(gauge)

    def save(self, folder, state=JobState.FINISHED, traces=None, **machine):
        """`traces` has, by step, each op's type and microseconds. RUNNING leaves the record as a kill would."""
        if self.record and state != JobState.RUNNING:
            self.end()
        self.book.state = state
        start, last = self.book.start, self.book.last_line(self.now * 1e6)
        header = job_file.Header(start.name, start.started, 0, "1 0", system.neighbourhood(), Machine(2, **machine))
        JobLog(str(folder), header).update(self.book.lines, last, job_file.end_text(self.now * 1e6, state), True, True)
        for step, ops in (traces or {}).items():
            starts = [sum(micros for _, micros in ops[:place]) for place in range(len(ops))]
            events = [(CPU, kind.lower(), kind, start, micros) for (kind, micros), start in zip(ops, starts)]
            write_timeline(folder / f"timeline-{step}.json", events)
        return folder
