"""Joins the three parts for one loop: the scheduler says when, a back end says how, and the hooks get the result."""

import atexit
import contextlib
import dataclasses
import functools
import os
import sys
import threading
import uuid
from time import perf_counter
from typing import Dict, Generic, List, Optional, Set, Tuple

from steptrace.capture.loop_clock import LoopClock
from steptrace.capture.progress import ScheduleProgress
from steptrace.capture.role import RunRole
from steptrace.capture.scheduler import Award, FinishedStep, PlannedStep, Scheduler
from steptrace.errors import describe_exception
from steptrace.hooks.backends import AnyRecorder, Backend, Recorder
from steptrace.hooks.runtime.loop import Interruption, Loop, StepUnreadableError
from steptrace.hooks.runtime.subscriber import Delivery, Subscriber
from steptrace.model import protos
from steptrace.model.recording import Context
from steptrace.model.trace import StepInfo
from steptrace.store import background, layout
from steptrace.store.manifest import JobState
from steptrace.store.run_folder import RunFolder

_SAVE_TIMES_SECS = 10.0
_unfinished: Set["Tracer[Recorder]"] = set()


@atexit.register
def finish_all() -> None:
    for tracer in list(_unfinished):
        tracer.finish(JobState.STOPPED)


class FastPath:
    """Lets an adapter run more steps of one role without asking. This is all that an untraced step usually costs."""

    def __init__(self) -> None:
        self.runs_left, self.until = 0.0, 0.0
        self.role: Optional[RunRole] = None
        self.times: List[Tuple[float, float]] = []  # The start and end of each such step, for the tracer to collect.


@dataclasses.dataclass
class OpenStep(Generic[AnyRecorder]):
    planned: PlannedStep
    recorder: Optional[AnyRecorder]  # None: it is not traced.


class Tracer(Generic[AnyRecorder]):
    """No public method lets an error of steptrace's own, or of a hook's, reach training."""

    def __init__(self, loop: Loop, backend: Backend[AnyRecorder]) -> None:
        self._loop, self._backend = loop, backend
        self._scheduler, self._clock = Scheduler(loop.read_step, loop.shares_counter), LoopClock()
        self._subscribers: Dict[ScheduleProgress, Subscriber] = {}
        self._lock = threading.RLock()
        self._pid, self._id = os.getpid(), uuid.uuid4().hex[:8]
        self._times_saved = perf_counter()
        self._context: Tuple[int, Context] = (-1, Context())
        self._interruption: Optional[Interruption] = None
        self.fast_path = FastPath()
        self.finished = False
        _unfinished.add(self)  # type: ignore[arg-type]

    @property
    def subscribers(self) -> List[Subscriber]:
        return list(self._subscribers.values())

    def subscribe(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._collect_fast_steps()
            self._subscribers[subscriber.progress] = subscriber
            self._scheduler.add(subscriber.progress, subscriber.settings.follows_steps)

    def mark_start(self) -> None:
        with self._lock, contextlib.suppress(StepUnreadableError):
            self._scheduler.mark_start()

    def lose_count(self) -> None:
        """Something other than a step may have moved the counter."""
        with self._lock:
            self._collect_fast_steps()
            self._scheduler.lose_count()

    def before(self, role: RunRole) -> Optional[OpenStep[AnyRecorder]]:
        """For a run that is a step. Unless it returns None, `after` or `failed` must follow."""
        if self.finished:
            return None
        entered, planned = perf_counter(), None
        try:
            with self._lock:
                self._collect_fast_steps()
                planned = self._scheduler.before(role)
                step = OpenStep(planned, self._start_recorder(planned))
                self._clock.leave_out(perf_counter() - entered)
                return step
        except Exception as error:
            self._scheduler.abandon(planned)
            self.survive(error)
            return None

    def after(self, step: OpenStep[AnyRecorder], started: float, ended: float) -> None:
        try:
            with self._lock:
                finished = self._finish_step(step, started, ended)
        except Exception as error:
            self.survive(error)
            return
        for subscriber in self.subscribers if finished.advanced else ():
            if subscriber.settings.follows_steps:
                subscriber.announce(finished.step)

    def failed(self, step: Optional[OpenStep[AnyRecorder]], interruption: Interruption) -> None:
        """`step` is None for one on the fast path."""
        if step and step.recorder:
            step.recorder.stop()
        with self._lock:
            self._collect_fast_steps()
            self._scheduler.abandon(step.planned if step else None)
        self._interruption = interruption
        if interruption.failure and not self.finished:
            for folder in self._folders():
                folder.add_failure(
                    dataclasses.replace(interruption.failure, step=self._scheduler.step + 1), self._loop.graph
                )

    def finish(self, state: JobState, wait: bool = True) -> None:
        """Reports what was missed and flushes. Safe to call again, and does nothing in a forked child."""
        if self.finished or os.getpid() != self._pid:
            return
        self.finished = True
        _unfinished.discard(self)  # type: ignore[arg-type]
        self._collect_fast_steps()
        why, state = self._ending(state)
        self._save_times()
        config = _operative_config()
        for folder in self._folders() if config else ():
            folder.add_file(layout.GIN_CONFIG, f"{config}\n")
        for subscriber in self.subscribers:
            subscriber.state.steps_run += self._scheduler.steps_run
            subscriber.close(self._scheduler.step, why, state)
        if wait:
            background.flush()

    def survive(self, error: Exception) -> None:
        self._scheduler.lose_count()
        if not isinstance(error, StepUnreadableError):
            # One subscriber speaks for each folder, and one for the hooks that have none.
            for subscriber in {each.folder: each for each in self.subscribers}.values():
                subscriber.problem(f"tracing failed, through a fault in steptrace ({describe_exception(error)})")

    def _start_recorder(self, planned: PlannedStep) -> Optional[AnyRecorder]:
        if not planned.claims:
            return None
        wishes = [(self._subscribers[claim.progress].settings, claim) for claim in planned.claims]
        return self._backend.start(
            max(settings.trace_level for settings, _ in wishes),
            with_graphs=any(settings.partition_graphs and not claim.only_if_slow for settings, claim in wishes),
        )

    def _finish_step(self, step: OpenStep[AnyRecorder], started: float, ended: float) -> FinishedStep:
        recorder, scheduler, is_first = step.recorder, self._scheduler, not self._scheduler.steps_run
        if recorder:
            recorder.stop()
        self._interruption = None
        finished = scheduler.after(step.planned, ended - started)
        self._clock.add(finished.step, started, ended, traced=bool(recorder), contended=background.is_busy())
        if recorder:
            self._keep_typical_step(recorder, finished)
        if recorder and finished.awards:
            self._deliver(recorder, finished.awards, self._info(finished.step, ended - started, is_first))
        if ended - self._times_saved > _SAVE_TIMES_SECS:
            self._save_times()
        runs, until = scheduler.allowance(step.planned.role)
        fast = self.fast_path
        fast.role, fast.until, fast.runs_left = (
            step.planned.role,
            min(until, self._times_saved + _SAVE_TIMES_SECS),
            runs,
        )
        self._clock.leave_out(perf_counter() - ended)
        return finished

    def _keep_typical_step(self, recorder: Recorder, finished: FinishedStep) -> None:
        for subscriber in map(self._subscribers.__getitem__, finished.typical_for):
            if subscriber.typical_step is None or self._scheduler.steps_run % 100 == 11:
                subscriber.typical_step = recorder.capture()

    def _info(self, step: int, run_secs: float, is_first: bool) -> StepInfo:
        return dataclasses.replace(
            self._loop.describe(),
            step=step,
            session=self._id,
            first_run=is_first,
            run_us=round(run_secs * 1e6),
            untraced_us=self._clock.usual_run_us,
            between_runs_us=self._clock.usual_gap_us,
            graph_ops=self._loop.graph.op_count,
        )

    def _deliver(self, recorder: Recorder, awards: List[Award], info: StepInfo) -> None:
        """Hooks that share a queue share one job, so that the trace counts once against its limit."""
        capture, step = recorder.capture(), info.step or 0
        jobs: Dict[background.WorkQueue, List[Tuple[Subscriber, Delivery]]] = {}
        for award in awards:
            subscriber = self._subscribers[award.progress]
            subscriber.state.steps_traced += 1
            if not capture.metadata.step_stats.dev_stats:
                subscriber.missed(step, "TensorFlow returned no step stats for it")
            elif not subscriber.state.queue.has_room(capture.bytes_held):
                subscriber.drop(step)
            else:
                trigger = next((each.name or type(each).__name__ for each in award.triggers), "")
                own_info = dataclasses.replace(info, trigger=trigger)
                delivery = Delivery(capture, own_info, award, self._loop.graph, self._graph_context())
                jobs.setdefault(subscriber.state.queue, []).append((subscriber, delivery))
        for queue, deliveries in jobs.items():
            lost = functools.partial(_report_lost, deliveries)
            queue.submit(functools.partial(_deliver_all, deliveries), lost, capture.bytes_held)

    def _graph_context(self) -> Context:
        graph = self._loop.graph
        if self._context[0] != graph.op_count:
            self._context = (
                graph.op_count,
                Context(lambda: protos.MetaGraphDef.FromString(graph.export()), graph.tracebacks),
            )
        return self._context[1]

    def _collect_fast_steps(self) -> None:
        fast = self.fast_path
        fast.runs_left = 0
        times = fast.times[:]
        del fast.times[: len(times)]
        if times and fast.role:
            step, stride = self._scheduler.step, fast.role.stride or 1
            for started, ended in times:
                step += stride
                self._clock.add(step, started, ended)
            self._scheduler.count_unasked(fast.role, len(times))
            self._interruption = None

    def _ending(self, state: JobState) -> Tuple[str, JobState]:
        step, interruption = self._scheduler.step, self._interruption
        why = f"the run ended at step {step}" if self._scheduler.steps_run else "no run of the session was a step"
        if interruption is None:
            return why, state
        if interruption.input_ran_out:
            return f"the input ran out after step {step}", JobState.FINISHED
        return f"{why} ({interruption.name})", state if state == JobState.RECOVERING else JobState.FAILED

    def _folders(self) -> List[RunFolder]:
        return list(dict.fromkeys(each.folder for each in self.subscribers if each.folder))

    def _save_times(self) -> None:
        times, self._times_saved = self._clock.take_times(), perf_counter()
        for folder in self._folders() if times else ():
            folder.add_times(times)


def _deliver_all(deliveries: List[Tuple[Subscriber, Delivery]]) -> None:
    for subscriber, delivery in deliveries:
        subscriber.deliver(delivery)


def _report_lost(deliveries: List[Tuple[Subscriber, Delivery]], error: BaseException) -> None:
    for subscriber, delivery in deliveries:
        subscriber.missed(delivery.info.step or 0, f"lost to {describe_exception(error)}", unless_written=True)
        subscriber.problem(f"step {delivery.info.step} may be lost, to {describe_exception(error)}")


def _operative_config() -> Optional[str]:
    try:
        return str(sys.modules["gin"].operative_config_str()).strip() or None
    except Exception:  # The program has no gin, or a value that gin cannot print.
        return None
