"""`Probe`: the one owner of all that steptrace does in a trainer. `stop` undoes it all."""

import atexit
import collections
import contextlib
import functools
import itertools
import logging
import math
import os
import sys
import threading
import time
from time import perf_counter
from types import FrameType
from typing import Any, Callable, Deque, Dict, Iterator, List, Optional, Set, Tuple

from steptrace import system
from steptrace.capture.budget import Budget
from steptrace.errors import describe_exception
from steptrace.formats.files import storage
from steptrace.formats.source_files import locate
from steptrace.interception import Patches
from steptrace.model.activity import Activity, Detail
from steptrace.model.job import BlockedRun, JobState
from steptrace.probe import peek, threads, unseen_start, worker
from steptrace.probe.hook_thread import HookThread
from steptrace.probe.inbox import Inbox
from steptrace.probe.keras_lines import KerasLines
from steptrace.probe.link import Link
from steptrace.probe.loop_log import LoopLog
from steptrace.probe.sampler import Sampler, programs_threads, threads_cpu_secs
from steptrace.probe.stacks import StackTable, sampled, stack_at
from steptrace.record import channel, layout

PATIENCE_SECS = 60.0  # How long anybody waits for work that makes no progress.
_EXCHANGE_SECS, _HURRIED_SECS = 0.2, 0.002
_MOST_OUTPUTS = 8  # A process that goes on to yet another folder starts a new record, as each folder has a copy.
_log = logging.getLogger("steptrace")


class Probe:
    """It has one thread, which samples stacks and talks to the scribe, and that only once `record` is called.

    Args:
        age_secs: how long ago the job began.
        descriptor: of a socket to a scribe that runs already.
    """

    def __init__(self, age_secs: float, descriptor: Optional[int] = None) -> None:
        self.pid, self.origin, self._started = os.getpid(), perf_counter() - age_secs, time.time() - age_secs
        self.name = layout.new_job_name(self._started)
        is_main = threading.current_thread() is threading.main_thread()
        self.main_thread = threads.get_ident() if is_main else threading.main_thread().ident or 0
        self.stacks, self.sampler, self.keras_lines, self.budget = StackTable(), Sampler(self), KerasLines(), Budget()
        self.numbers = itertools.count(1)  # For whatever the scribe must tell apart.
        self.loops: List[LoopLog] = []  # Those that have not finished.
        self.outputs: List[str] = []  # The hooks' folders.
        self.state: Optional[JobState] = None  # If steptrace itself is ending the job.
        self.is_recording = self.is_stopped = False
        self.imported: Optional[float] = None  # Until when the job had only imported, if that is known.
        self.explain_run: Callable[[Optional[FrameType]], Optional[BlockedRun]] = lambda _: None
        self.data: Optional[Tuple[str, bool]] = None  # For `JobInfo`.
        self.attachment: Any = None
        self.leaves_out_folders = False  # Of the gin configuration that is kept.
        self.raw_bytes = 0  # That are written, and that the scribe has not yet taken.
        self.folders: Dict[object, Any] = {}  # Those that are open.
        self.paths: Dict[int, str] = {}  # Of the folders that the scribe has opened.
        self.worker: Optional[worker.Worker] = None  # In a child of a job, until it is a job of its own.
        self.launcher = 0  # The process of `steptrace run`, if this is one of its descendants.
        self.children_folder = ""  # Where those of them write that train.
        self._held: Deque[Tuple[str, Any]] = collections.deque(maxlen=200)  # What a child last told, until then.
        self._inbox: Optional[Inbox] = None
        self.link, self._stacks_sent = Link(descriptor), 1
        self._users: Dict[object, Callable[[], None]] = {}  # With what ends each.
        self._patches: List[Patches] = []
        self._hook_threads: List[HookThread] = []
        self._shared: Dict[Callable[[Patches], Any], Tuple[Patches, Any]] = {}
        self._warnings: Deque[str] = collections.deque(maxlen=100)
        self._said: Set[object] = set()
        self._answered = self._heard = 0
        self._hurried_until, self._has_thread = 0.0, False
        atexit.register(self.stop)
        self._stop_with_multiprocessing()

    def _stop_with_multiprocessing(self) -> None:
        """Its children end with no exit handlers but its own, and it forgets those from before they began."""
        if "multiprocessing.util" in sys.modules:
            sys.modules["multiprocessing.util"].Finalize(None, self._stop_as_a_child, exitpriority=-100)

    def become_a_job(self) -> None:
        """For a child, whose samples have so far gone to its parent."""
        child, self.worker = self.worker, None
        if child is None:
            return
        child.stop()
        self.sampler = Sampler(self)
        self._stop_with_multiprocessing()
        self.record()
        for since, now, _, places, *_ in child.history[:]:
            self.tell("add_sample", self.main_thread, since, now, self.stacks.number_of_places(places))
        for name, arguments in self._held:
            self.tell(name, *arguments)
        for loop in self.loops:  # The scribe passes over a loop whose beginning was not held.
            loop.introduce()

    @property
    def has_trained_children(self) -> bool:
        return os.path.isdir(self.children_folder)

    def record(self) -> None:
        if self.is_recording or self.is_stopped or self.worker:
            return
        self.is_recording = self._has_thread = True
        self._inbox = Inbox(self.pid)
        start = channel.JobStart(self.name, self.pid, self.main_thread, self._started, self.origin, self.launcher)
        self.link.exchange([("begin", (start,))])
        if self.imported:
            self.tell("add_span", Activity.IMPORTS, "", 0, self.origin, self.imported)
        channel.catching_up.append(self.wait)
        locate(__file__)  # The first call sets `sysconfig` up, which is not safe beside the program's own imports.
        try:
            threads.start(self._work)
        except RuntimeError as error:
            self._has_thread = False
            self.link.close(f"its thread could not start ({error})")

    def output(self, output_dir: str) -> int:
        """Its number. The first brings the scribe."""
        self.record()
        self.link.connect() if self.is_recording else None
        if output_dir not in self.outputs:
            self.outputs.append(output_dir)
        return self.outputs.index(output_dir)

    def keep_record_in(self, folder: str, output_dir: str) -> None:
        """So that a job which never reaches a step still leaves its record."""
        self.tell("of_folders", "keep_record_in", folder, self.output(output_dir), True)

    def can_serve(self, output_dirs: List[str]) -> bool:
        has_room = len({*self.outputs, *output_dirs}) <= _MOST_OUTPUTS and not (output_dirs and self.link.has_broken)
        return self.pid == os.getpid() and not self.is_stopped and (has_room or bool(self._users))

    def tell(self, name: str, *arguments: object) -> None:
        """Calls a method of the scribe's `Service`, soon."""
        if self.is_recording:
            self.link.tell(name, *arguments)
        elif self.worker and name in ("add_span", "add_loop", "of_loop"):
            self._held.append((name, arguments))

    def hurry(self, seconds: float = 0) -> None:
        """Has what was told sent now, and for so long has answers taken as they come."""
        self._hurried_until = perf_counter() + seconds + _HURRIED_SECS
        self.sampler.bell.ring()

    def wait(self) -> None:
        """Until the scribe has written all that it was told."""
        asked, bell, heard, deadline = next(self.numbers), threads.Bell(), -1, 0.0
        self.describe_loops()
        self.tell("answer_when_written", asked)
        while self.link.is_up and self._answered < asked and self.pid == os.getpid():
            if heard != self._heard:
                heard, deadline = self._heard, perf_counter() + PATIENCE_SECS
            elif perf_counter() > deadline:
                self.link.close("its scribe does not answer")
            self.hurry(0.1)
            bell.sleep(_HURRIED_SECS)
        self.say_warnings()

    def call_hook(self, thread: HookThread, call: Callable[[], object], size: int = 0) -> None:
        self._hook_threads = [*(each for each in self._hook_threads if each is not thread and not each.is_idle), thread]
        thread.submit(call, size)

    def flush(self) -> None:
        """Waits for the hooks' calls, and then for the scribe."""
        for thread in self._hook_threads:
            thread.wait(PATIENCE_SECS)
        self.wait()

    def note(
        self, activity: Activity, started: float, name: str = "", stack: int = 0, detail: Detail = Detail.NONE
    ) -> None:
        self.tell("add_span", activity, name, stack, started, perf_counter(), detail)

    @contextlib.contextmanager
    def span(self, activity: Activity, name: str = "") -> Iterator[None]:
        """A span with a name also gets its caller's stack."""
        started = perf_counter()
        try:
            yield
        finally:
            self.note(activity, started, name, self.stacks.number(stack_at(sys._getframe(2))) if name else 0)

    def note_own_time(self, started: float) -> None:
        """steptrace has kept this thread busy since then. A loop that is under way on it leaves that time out."""
        loops = [each for each in self.loops if each.thread == threads.get_ident()]
        loops[-1].ended(None, started) if loops else self.note(Activity.STEPTRACE, started)

    def is_first(self, topic: object) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new

    def say_warnings(self) -> None:
        """On one of the program's threads, as the probe's own must not log."""
        if self.link.fault and self.outputs and not self.is_stopped and self.is_first("fault"):
            self.warn(f"the job's record ends here, as {self.link.fault}. Training goes on, and traces are kept raw.")
        while self._warnings:
            _log.warning("steptrace: %s", self._warnings.popleft())

    def hold(self, user: object, end: Callable[[], None]) -> None:
        """For a loop or an attachment. `end` is called if it is still there when the probe stops."""
        self._users[user] = end

    def release(self, user: object) -> None:
        self._users.pop(user, None)
        while self._shared and not self._users:
            self._shared.popitem()[1][0].undo()

    def end_users(self, but: object = None) -> None:
        """An attachment goes first, as it knows that its loops ended well."""
        for user in [self.attachment, *reversed(list(self._users))]:
            self._users.get(user, list)() if user is not but else None

    def patches(self) -> Patches:
        made = Patches()
        self._patches = [*(each for each in self._patches if not each.is_undone), made]
        return made

    def shared(self, make: Callable[[Patches], Any]) -> Any:
        """What `make` returns. It is called once, and its patches last for as long as the probe has any user."""
        if make not in self._shared:
            patches = self.patches()
            self._shared[make] = patches, make(patches)
        return self._shared[make][1]

    def stop(self, is_exit: bool = True) -> None:
        if self.is_stopped or self.pid != os.getpid():
            return
        started = perf_counter()
        atexit.unregister(self.stop)
        try:
            self.end_users()
        finally:
            for patches in reversed(self._patches):
                patches.undo()
            self.flush()
            self.note(Activity.STEPTRACE, started)
            self.tell("end", self.state or _outcome() if is_exit else JobState.FINISHED, perf_counter(), is_exit)
            self.wait()
            self._forget()
            self.sampler.bell.ring()
            bell, deadline = threads.Bell(), perf_counter() + 1
            while self._has_thread and perf_counter() < deadline:  # Python may crash a thread that outlives it.
                bell.sleep(_HURRIED_SECS)

    def _stop_as_a_child(self) -> None:
        if sys.modules["multiprocessing"].current_process().name != "MainProcess":
            self.stop()

    def _forget(self) -> None:
        self.is_stopped, self.is_recording = True, False
        self.link.close("it has stopped")
        self._inbox.close() if self._inbox else None
        if self.wait in channel.catching_up:
            channel.catching_up.remove(self.wait)

    def describe_loops(self) -> None:
        for loop in self.loops:
            loop.describe()

    def _work(self) -> None:
        exchanged = second = perf_counter()
        try:
            self.tell("name_own_thread", peek.cpu_clocks().get(threads.get_ident(), (0, 0))[0])
            while not self.link.fault:
                is_hurried = perf_counter() < self._hurried_until or self.link.is_behind
                self.sampler.take_one(_HURRIED_SECS if is_hurried else exchanged + _EXCHANGE_SECS - perf_counter())
                now = perf_counter()
                if now - second >= 1:
                    second = now
                    self._each_second()
                if is_hurried or self._hurried_until > exchanged or now - exchanged >= _EXCHANGE_SECS:
                    exchanged = now
                    self._exchange()
        except Exception as error:
            self.link.close(f"of a fault in steptrace ({describe_exception(error)})")
        finally:
            self._has_thread = False

    def _each_second(self) -> None:
        self.describe_loops()
        self.tell("add_threads", threads_cpu_secs(), self.sampler.locked_secs)
        for loop in self.loops:
            loop.each_second()

    def _exchange(self) -> None:
        for loop in self.loops:
            loop.pass_on()
        for pid, rows in self._inbox.take() if self._inbox else ():
            numbers = {places: self.stacks.number_of_places(places) for places in {row[3] for row in rows}}
            self.tell("add_childs_samples", [((pid, row[2]), *row[:2], numbers[row[3]], *row[4:]) for row in rows])
        told, count = self.link.take_told(), len(self.stacks)  # In this order, so that each stack comes before its use.
        links, self._stacks_sent = list(map(self.stacks.link, range(self._stacks_sent, count))), count
        for name, arguments in self.link.exchange([("add_stacks", (links,)), *told] if links else told):
            self._heard += 1
            getattr(self, name)(*arguments)

    # The scribe calls the rest.

    def answer(self, asked: int) -> None:
        self._answered = max(self._answered, asked)

    def opened(self, folder: int, path: str) -> None:
        self.paths[folder] = path

    def took(self, size: int) -> None:
        self.raw_bytes -= size

    def warn(self, text: str) -> None:
        self._warnings.append(text)
        for loop in self.loops:
            loop.fast_until = -math.inf  # The next step says it.

    def show_threads(self, waiting: int) -> None:
        seen, names, run = peek.stacks_of(peek.other_threads()), programs_threads(), None
        stacks = {each: self.stacks.number(sampled(stack)) for each, stack in seen.items()}
        with contextlib.suppress(Exception):  # The stack alone still says where it waits.
            run = self.explain_run(peek.frame_of(waiting))
        self.tell("see_threads", {each: (names.get(each), stack) for each, stack in stacks.items()}, run)
        self.hurry()

    def do_remotely(self, *arguments: Any) -> None:
        def work() -> None:
            try:
                self.tell("done_remotely", storage.remote.do(*arguments), None)
            except Exception as error:
                failure = error if isinstance(error, OSError) else OSError(0, describe_exception(error))
                self.tell("done_remotely", None, failure)
            self.hurry(0.1)

        threads.start(work)  # It may take as long as a network does.


def _outcome() -> JobState:
    """As far as Python tells an exit handler. The scribe learns the exit code."""
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None) or sys.exc_info()[1]
    if uncaught is None or isinstance(uncaught, SystemExit):
        return JobState.FINISHED
    return JobState.STOPPED if isinstance(uncaught, KeyboardInterrupt) else JobState.FAILED


_probes: List[Probe] = []  # This process's, once it has one.


def running() -> Optional[Probe]:
    return _probes[0] if _probes and _probes[0].can_serve([]) else None


def start(output_dirs: List[str], age_secs: Optional[float] = None, descriptor: Optional[int] = None) -> Probe:
    """This process's probe, which the first call makes. It records if there is any folder to record for."""
    earlier = _probes[0] if _probes and _probes[0].pid == os.getpid() else None
    if not (earlier and earlier.can_serve(output_dirs)):
        for each in _probes:
            each.stop(is_exit=False) if earlier else each._forget()
        _leave_in_children()
        probe = Probe(0 if earlier else age_secs or system.age_secs(), descriptor)
        probe.imported = None if _probes or age_secs else unseen_start.end_of_imports()
        _probes[:] = [probe]
    if output_dirs:
        _probes[0].record()
    return _probes[0]


@functools.lru_cache(1)
def _leave_in_children() -> None:
    """A child is another job. It has none of its parent's threads, and must not hold the scribe's socket open."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    for parents in (each for each in _probes if each.pid != os.getpid()):
        if parents.is_recording and not parents.launcher:  # Or else that follows it.
            worker.after_fork()
        parents._forget()
