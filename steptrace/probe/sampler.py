"""Samples the Python stacks of a job's threads, from the probe's own, and changes no setting of the interpreter's.

pyinstrument samples only at calls and returns, so it charges a loop or an array expression to the next line that calls
something, and it cannot share a process with cProfile. py-spy needs the right to trace processes, which containers
withhold. A thread that reads `sys._current_frames` has neither problem.
"""

import sys
import threading
from time import perf_counter
from typing import TYPE_CHECKING, Dict, List, Optional, Tuple

from steptrace.probe import peek, threads
from steptrace.probe.stacks import RawStack, sampled
from steptrace.record.channel import Density

if TYPE_CHECKING:
    from steptrace.probe.loop_log import LoopLog
    from steptrace.probe.owner import Probe

_DENSE_SECS, _SPARSE_SECS = 0.0015, 0.01
_LOOP_SECS, _MOST_LOOP_SECS = 0.025, 0.25  # Steps are timed, so they need fewer samples. Each costs 0.3 ms.
_SAMPLES_IN_A_LOOPS_AGE = 100
_SAMPLES_IN_AN_AGE = 2000  # Whatever takes 1% of the job so far gets twenty.
_OTHER_THREADS_EVERY = 5
_WAKING_SECS = 0.0001  # About what a thread takes to wake.
_GOLDEN = 0.6180339887  # Its multiples spread evenly over 0 to 1, however few they are.
_INSIDE_TENSORFLOW = "_call_tf_sessionrun"
Stacks = Dict[int, RawStack]  # By thread.


class Sampler:
    """Sparse, except while a loop has asked for dense samples or has aimed one."""

    def __init__(self, probe: "Probe") -> None:
        self._probe, self.bell = probe, threads.Bell()
        self._latest = self._sampled = self._others_sampled = perf_counter()
        self._ticks = self._aims = 0
        self._others = peek.ThreadWatch()
        self._aim: Optional[Tuple["LoopLog", float]] = None
        self.locked_secs = 0.0  # The stretches after which it had to take the interpreter's lock from another thread.

    def aim(self, loop: "LoopLog", gap_secs: float) -> None:
        """On the loop's thread, just before a short gap: has one sample taken at some moment within that.

        A thread that runs Python gives the interpreter up only when another has waited for a whole switch interval,
        which outlasts such a gap. So the sampler is set waiting now, and this thread uses up what the gap lacks.
        """
        self._aims += 1
        offset = gap_secs * (self._aims * _GOLDEN % 1)
        resumes = perf_counter() + _WAKING_SECS + -offset % sys.getswitchinterval()
        self._aim = loop, resumes + offset
        self.bell.ring()
        while perf_counter() < resumes:
            pass

    def take_one(self, most_secs: float) -> None:
        """It sleeps until a sample is due, for so long at most, or until somebody rings."""
        began = perf_counter()
        is_dense = any(loop.dense_until > began for loop in self._probe.loops)
        due = self._latest + (_DENSE_SECS if is_dense else self._sparse_secs(began))
        pause = min(max(due - began, _DENSE_SECS), most_secs)
        self.bell.sleep(pause)
        aim, self._aim = self._aim, None
        if aim:
            self._wait_until(aim[1])
        now = perf_counter()
        if not aim and now < due:
            return
        if not is_dense and now - began - pause >= sys.getswitchinterval():
            self.locked_secs += now - self._latest
        loops = self._probe.loops[:]
        watched = {thread for loop in loops for thread in (loop.thread or 0, *loop.inside_python_ops)}
        stacks = peek.stacks_of(list({self._probe.main_thread, *watched}))
        for loop in loops:
            density = Density.DENSE if is_dense else Density.SPARSE
            self._sample_loop(loop, stacks, now, Density.AIMED if aim and aim[0] is loop else density)
        if now - self._sampled >= self._sparse_secs(now) or not is_dense:
            self._sample_job(stacks, now)
        self._latest = now

    def _sparse_secs(self, now: float) -> float:
        ages = [now - each.began for each in self._probe.loops if each.thread]
        in_a_loop = [min(max(age / _SAMPLES_IN_A_LOOPS_AGE, _LOOP_SECS), _MOST_LOOP_SECS) for age in ages]
        return max(min(in_a_loop, default=_SPARSE_SECS), (now - self._probe.origin) / _SAMPLES_IN_AN_AGE)

    def _wait_until(self, moment: float) -> None:
        """It asks for the interpreter one interval early, and again on time if it is given it at once."""
        interval = sys.getswitchinterval()
        while moment - perf_counter() > 2 * _WAKING_SECS:
            left = moment - perf_counter()
            self.bell.sleep(max(left - interval, _WAKING_SECS / 2) if left > interval - 3 * _WAKING_SECS else left)

    def _number(self, stack: RawStack) -> int:
        return self._probe.stacks.number(sampled(stack), is_sample=True)

    def _sample_loop(self, loop: "LoopLog", stacks: Stacks, now: float, density: Density) -> None:
        seen, secs = stacks.get(loop.thread or 0), now - self._latest
        if seen and seen[0][0].co_name != _INSIDE_TENSORFLOW:
            stack, growth = self._number(seen), loop.growth
            loop.tell("add_sample", now, perf_counter() - now if density == Density.AIMED else secs, stack, density)
            if growth:
                growth.sample(stack)
        for thread, token in list(loop.inside_python_ops.items()):
            if thread in stacks:
                samples, key = loop.python_op(token).samples_us, str(self._number(stacks[thread]))
                samples[key] = samples.get(key, 0) + round(secs * 1e6)

    def _sample_job(self, stacks: Stacks, now: float) -> None:
        main, tell = self._probe.main_thread, self._probe.tell
        tell("add_sample", main, self._sampled, now, self._number(stacks.get(main, ())))
        self._sampled, self._ticks = now, self._ticks + 1
        if self._ticks % _OTHER_THREADS_EVERY == 0:
            for thread, (stack, *facts) in self._others.look(but=main).items() if len(peek.other_threads()) > 1 else ():
                tell("add_sample", thread, self._others_sampled, now, self._number(stack), *facts)
            self._others_sampled = now


def programs_threads() -> Dict[int, str]:
    """The names of those that it started. `threading.enumerate` takes a lock that gevent may have made its own."""
    listed: List[Tuple[int, threading.Thread]] = list(vars(threading)["_active"].items())
    return {ident: each.name for ident, each in listed if type(each).__name__ != "_DummyThread"}


def threads_cpu_secs() -> Dict[int, float]:
    listed = programs_threads()
    return {thread: secs for thread, (_, secs) in peek.cpu_clocks().items() if thread in listed}
