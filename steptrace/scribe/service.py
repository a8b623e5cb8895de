"""The scribe's main thread: it takes what the trainer tells it, watches the process, and sees the job to its end."""

import collections
import contextlib
import functools
import json
import os
import queue
import signal
import sys
import threading
import time
from time import perf_counter
from typing import Any, Deque, Dict, List, Optional, Set, Tuple

import psutil

from steptrace import system
from steptrace.errors import describe_exception
from steptrace.formats.files import storage
from steptrace.model.activity import Activity, Detail
from steptrace.model.job import MAIN_THREAD, BlockedRun, Gauge, JobState, Runs
from steptrace.record import channel, job_file, layout
from steptrace.record.channel import JobStart, Launch
from steptrace.scribe.connection import Connection
from steptrace.scribe.folders import Folders, Snapshot
from steptrace.scribe.gpu_meter import GpuChoice, GpuMeter
from steptrace.scribe.job_book import JobBook
from steptrace.scribe.load_meter import LoadMeter
from steptrace.scribe.trainer import Trainer
from steptrace.scribe.watchdog import QUIET_SECS, Threads, Watchdog
from steptrace.scribe.writer import Writer

_LOOK_SECS, _EXIT_LOOK_SECS = 0.05, 0.001
_CALM_SECS = 1.0  # Nothing is converted for so long after the first step, so that even a short job has calm steps.
_GAUGES_IN_AN_AGE = 500
_MOST_PYTHON_ROWS = 200


class Service:
    """The trainer calls its public methods, whose times are from the trainer's `perf_counter`.

    Args:
        launch: if `steptrace run` is the trainer's parent. It gives the exit code on standard input.
    """

    def __init__(self, connection: Connection, launch: Optional[Launch], start: JobStart) -> None:
        self._connection, self._launch = connection, launch
        self._job, self._trainer = job, trainer = JobBook(start), Trainer(start.pid, start.launcher)
        self.begin(start)
        self._folders = Folders(start, trainer.identity, connection.tell, self._warn)
        self._writer = Writer(self._folders.write_all, self._folders.report)
        self._loads = LoadMeter(start.pid, job.us(self._now()), trainer.cpu_secs() or 0, trainer.familys_cpu_secs)
        asked = os.environ.get("STEPTRACE_HANG_SECS", "")
        quiet_secs = int(asked) if asked.isdecimal() else QUIET_SECS
        ask = functools.partial(connection.tell, "show_threads")
        self._watchdog = Watchdog(job, trainer.familys_cpu_secs, ask, _say, quiet_secs)
        self._gpus: Optional[GpuMeter] = None
        self._python_rows: Dict[Tuple[str, int], List[Any]] = {}  # By session and step.
        self._threads: Deque[Tuple[Dict[int, float], float]] = collections.deque([({}, 0.0)] * 2, maxlen=2)
        self._with_steps: Set[int] = set()  # The outputs.
        self._told: Optional[Tuple[JobState, float, bool]] = None  # How the job is ending, since when, and if it exits.
        self._paused_at: Optional[float] = None
        self._gauged = self._ticked = self._now()
        self._writing_secs = 0.0
        self._snapshot()
        measure = functools.partial(
            self._folders.measure_machine, lambda: self._loads.others_secs(trainer.cpu_secs() or 0)
        )
        self._writer.submit(measure, is_heavy=True, may_wait=False)
        for output, folder in enumerate(launch.folders if launch else ()):
            self.of_folders("keep_record_in", folder, output, True)
        if launch:  # While the script imports TensorFlow, which takes one core.
            self._writer.submit(functools.partial(__import__, "steptrace.scribe.verdict"), may_wait=False)

    def begin(self, start: JobStart) -> None:
        """Under `steptrace run`, it is called again if the command turns out to be a Python."""
        self._clock = start.origin + time.time() - start.started - perf_counter()
        self._job.begin(start)

    def add_childs_samples(self, *arguments: Any) -> None:
        self._job.add_childs_samples(*arguments)

    def add_stacks(self, *arguments: Any) -> None:
        self._job.add_stacks(*arguments)

    def add_sample(self, *arguments: Any) -> None:
        self._job.add_sample(*arguments)

    def add_span(self, *arguments: Any) -> None:
        self._job.add_span(*arguments)

    def add_calls(self, calls: Runs) -> None:
        self._job.keep_runs(calls._replace(start_us=self._job.us(calls.start_us), end_us=self._job.us(calls.end_us)))

    def add_threads(self, cpu_secs: Dict[int, float], locked_secs: float) -> None:
        self._threads[1] = cpu_secs, locked_secs

    def name_own_thread(self, kernels_number: int) -> None:
        self._loads.own_thread = str(kernels_number)

    def see_threads(self, threads: Threads, run: Optional[BlockedRun]) -> None:
        self._watchdog.see_threads(threads, run)

    def add_loop(self, number: int, gpus: GpuChoice) -> None:
        self._job.add_loop(number)
        self._gpus = self._gpus or GpuMeter(*gpus)  # Only now, as the script may first choose its GPUs.

    def of_loop(self, number: int, name: str, arguments: Tuple[Any, ...]) -> None:
        job, book = self._job, self._job.loops.get(number)
        if book is None:  # It began before there was any folder to record for.
            return
        had_steps, result = book.steps, getattr(book, name)(*arguments)
        if book.steps:
            self._with_steps.update(book.loop.outputs)
        if book.steps and not had_steps:
            self._writer.hold(_CALM_SECS)
        if name == "keep_python" and result:
            row = [(each.start_us, each.duration_us, job.stacks[each.stack]) for each in result]
            self._python_rows = dict(
                [*self._python_rows.items(), ((book.loop.session, *arguments), row)][-_MOST_PYTHON_ROWS:]
            )

    def of_folders(self, name: str, *arguments: Any) -> None:
        """Calls a method of `Folders`, on the writer's thread."""
        self._writer.submit(functools.partial(getattr(self._folders, name), *arguments))

    def take_raw(self, folder: int, stem: str, size: int, session: str, step: Optional[int]) -> None:
        python = self._python_rows.get((session, step or 0), [])
        self._writer.submit(functools.partial(self._folders.take, folder, stem, size, step, python), is_heavy=True)

    def done_remotely(self, result: Any, error: Optional[OSError]) -> None:
        self._connection.results.put((result, error))

    def answer_when_written(self, asked: int) -> None:
        self._snapshot()
        self._writer.hold(0)
        self._writer.submit(functools.partial(self._folders.write_all, is_urgent=True))
        self._writer.submit(functools.partial(self._connection.tell, "answer", asked))

    def end(self, state: JobState, now: float, is_exit: bool) -> None:
        self._job.state, self._told = state, (state, now, is_exit)
        self._read_gauges(self._now())

    def run(self, calls: List[channel.Call], codes: "queue.Queue[int]") -> None:
        connection, looked = self._connection, 0.0
        while connection.is_open:
            for name, arguments in calls:
                getattr(self, name)(*arguments)
            is_over = False
            if self._now() - looked >= _LOOK_SECS:  # A child that it forked may hold the socket open.
                looked, is_over = self._now(), not self._look()
            calls = connection.receive(0 if is_over else _LOOK_SECS)
            connection.is_open &= bool(calls) or not is_over
        for book in list(self._job.loops.values()):
            book.finish()
        self._writer.hold(0)
        self._writer.submit(self._folders.close_all, is_heavy=True)
        told, since, is_exit = self._told or (None, self._now(), True)
        while is_exit and codes.empty() and (self._launch or self._folders.has_any) and self._look():
            time.sleep(_EXIT_LOOK_SECS if self._now() - since < 10 else _LOOK_SECS)
        ended = self._now()
        if is_exit:
            self._job.state = _state(told, codes.get() if self._launch else self._trainer.exit_code())
        if told and is_exit:
            self._job.add_span(Activity.PYTHON, "", 0, since, ended)
        # A Python that becomes another program, as horovodrun does, says nothing of its end.
        could_not_start = self._launch and self._launch.is_python and not self._job.start.main_thread
        has_exited = self._job.state in (JobState.FINISHED, JobState.FAILED) and not could_not_start
        self._finish(ended, bool(self._launch and (told or has_exited) and is_exit), is_news=self._job.state != told)

    def _finish(self, ended: float, has_verdict: bool, is_news: bool) -> None:
        """`steptrace run` waits for all this, so there it is part of the job."""
        self._writer.wait()
        now = self._now() if self._launch else ended
        self._job.add_span(Activity.STEPTRACE, "", 0, ended, now) if now > ended else None
        self._write_last(now, is_news)
        if has_verdict:
            from steptrace.scribe import verdict

            def book_the_reading() -> float:
                self._job.add_span(Activity.STEPTRACE, "", 0, now, self._now())
                return self._write_last(self._now(), is_news)

            name, folders = self._job.start.name, self._folders.outermost(self._with_steps)
            homes = self._launch.folders[:1] if self._launch else []
            folders = folders or [each for each in homes if os.path.isdir(layout.children_folder(each, name))]
            if not (folders or self._job.start.main_thread):
                _say("nothing was traced: the command ran no Python that has steptrace and that trained.")
            verdict.show(name, folders, book_the_reading)

    def _write_last(self, now: float, is_news: bool) -> float:
        """Without the trainer, a path with a scheme would cost an import of TensorFlow."""
        self._snapshot(now)
        self._writer.submit(functools.partial(self._folders.write_all, True, is_news or bool(self._launch), True))
        self._writer.wait()
        return round(self._job.us(now))

    def _now(self) -> float:
        return perf_counter() + self._clock

    def _look(self) -> bool:
        """Whether the trainer lives."""
        status, now = self._trainer.status(), self._now()
        is_paused, paused_at = status == psutil.STATUS_STOPPED, self._paused_at
        if is_paused or paused_at:
            self._watchdog.restart(now)
        self._paused_at = (paused_at or now) if is_paused else None
        if paused_at and not is_paused:
            self._job.add_span(Activity.STUCK, "", 0, paused_at, now)
        is_alive = status not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)
        if is_alive and now - self._ticked >= 1 and not self._told:
            self._ticked = now
            self._each_second(now)
        if self._writer.is_busy and time.process_time() - self._writing_secs > 1:  # Whoever waits need not give up.
            self._writing_secs = time.process_time()
            self._connection.tell("answer", 0)
        return is_alive

    def _each_second(self, now: float) -> None:
        job, cpu_secs = self._job, self._trainer.cpu_secs() or 0
        if now - self._gauged > (self._gauged - job.start.origin) / _GAUGES_IN_AN_AGE:
            self._gauged = now
            self._read_gauges(now)
            (before, locked_before), (used, locked) = self._threads
            self._threads[0] = self._threads[1]
            others = {each: secs - before.get(each, 0) for each, secs in used.items() if each != job.start.main_thread}
            busiest = max(others, key=others.__getitem__, default=None)
            load = self._loads.read(job.us(now), cpu_secs)._replace(locked_us=(locked - locked_before) * 1e6)
            thread = (job.threads.number(busiest), max(others[busiest], 0) * 1e6) if busiest else (MAIN_THREAD, 0)
            job.entries.loads.append(load._replace(thread=thread[0], thread_us=thread[1]))
            job.entries.gpus += self._gpus.read(job.us(now)) if self._gpus else []
        if self._connection.is_open:
            self._watchdog.look(now, cpu_secs + system.queued_secs(self._trainer.pid))  # A starved job is not hung.
        self._snapshot()
        self._writer.write_soon()

    def _read_gauges(self, now: float) -> None:
        cpu_secs, sizes = self._trainer.cpu_secs(), system.resident_and_peak(self._trainer.pid)
        if cpu_secs is not None:
            self._job.entries.gauges.append(Gauge(self._job.us(now), cpu_secs * 1e6, *sizes))

    def _snapshot(self, now: Optional[float] = None) -> None:
        job = self._job
        while self._writer.spans:
            started, ended = self._writer.spans.popleft()
            job.add_span(Activity.STEPTRACE, "", 0, started + self._clock, ended + self._clock, Detail.WRITING)
        seen_us = job.us(now or self._now())
        last, in_use = job.last_line(seen_us), {output for each in job.loops.values() for output in each.loop.outputs}
        self._folders.snapshot = Snapshot(job.lines[:], last, job_file.end_text(seen_us, job.state), in_use)

    def _warn(self, text: str) -> None:
        self._connection.tell("warn", text) if self._connection.is_open else _say(text)


def _state(told: Optional[JobState], code: Optional[int]) -> JobState:
    if code is None or told == JobState.STOPPED:
        return told or JobState.KILLED
    if code < 0:
        return JobState.STOPPED if code == -signal.SIGINT else JobState.KILLED
    return JobState.FAILED if code else JobState.FINISHED


def _say(text: str) -> None:
    with contextlib.suppress(OSError, AttributeError):
        print(f"steptrace: {text}", file=sys.stderr, flush=True)


def _serve_a_command(connection: Connection, launch: Launch) -> None:
    codes: "queue.Queue[int]" = queue.Queue()
    pid, launched = sys.stdin.readline().split()
    threading.Thread(target=lambda: codes.put(int(sys.stdin.readline() or -9)), daemon=True).start()
    origin = perf_counter() - (time.time() - launch.started)
    service = Service(connection, launch, JobStart(launch.job, int(pid), 0, launch.started, origin))
    service.add_span(Activity.STEPTRACE, "", 0, origin, origin + float(launched) - launch.started, Detail.LAUNCH)
    service.run([], codes)


def serve(descriptor: int, launch: Optional[str]) -> None:
    try:
        storage.remote = connection = Connection(descriptor)
        calls: List[channel.Call] = []
        while connection.is_open and not (calls or launch):
            calls = connection.receive(_LOOK_SECS)
        if launch:
            _serve_a_command(connection, Launch(*json.loads(launch)))
        elif calls:
            Service(connection, None, *calls[0][1]).run(calls[1:], queue.Queue())
    except Exception as error:
        _say(f"the job's record ends here, through a fault in steptrace ({describe_exception(error)}).")
    os._exit(0)
