"""Joins the parts for one loop: the scheduler says when, a back end says how, and the hooks get the result."""

import contextlib
import dataclasses
import os
import threading
import time
import uuid
from time import perf_counter
from typing import TYPE_CHECKING, Callable, Dict, Generic, Iterable, List, NamedTuple, Optional, Tuple

from steptrace import internals
from steptrace.capture import changes, window
from steptrace.capture.progress import ScheduleProgress
from steptrace.capture.role import RunRole
from steptrace.capture.scheduler import Claim, FinishedStep, PlannedStep, Scheduler
from steptrace.errors import describe_exception
from steptrace.hooks.runtime import operative_config
from steptrace.hooks.runtime.allowance import Allowance
from steptrace.hooks.runtime.backend import AnyRecorder, Backend, Recorder
from steptrace.hooks.runtime.hook_state import probe_for, state_of
from steptrace.hooks.runtime.joined_loop import Interruption, JoinedLoop, StepUnreadableError
from steptrace.hooks.runtime.subscriber import Delivery, Subscriber
from steptrace.internals import Feature
from steptrace.model import protos
from steptrace.model.activity import Activity
from steptrace.model.loop import ChangedInput, Loop
from steptrace.model.recording import Context
from steptrace.model.trace import StepInfo, TracedRun
from steptrace.probe import owner
from steptrace.probe.folder import Folder, RawTrace
from steptrace.probe.growth_meter import GrowthMeter
from steptrace.probe.loop_log import KnownRun, LoopLog, UsualStep
from steptrace.probe.owner import Probe
from steptrace.probe.threads import get_ident
from steptrace.record import layout
from steptrace.record.manifest import LoopState

if TYPE_CHECKING:
    from steptrace.hooks.base import StepHook

_MOST_COMPANIONS = 16
_MOST_UNASKED_SECS = 10.0


@dataclasses.dataclass
class OpenRun(Generic[AnyRecorder]):
    known: KnownRun
    planned: Optional[PlannedStep]  # None: not a step.
    recorder: Optional[AnyRecorder]  # None: not traced.
    cpu_secs: float  # The process's, so far.
    earlier: List["TimedRun"] = dataclasses.field(default_factory=list)  # Other runs that its recorder took in.


class TimedRun(NamedTuple):
    known: KnownRun
    started: float
    ended: float


class Tracer(Generic[AnyRecorder]):
    """No public method lets an error of steptrace's own, or of a hook's, reach training.

    Args:
        hooks: those whose folders the loop is recorded for.
    """

    def __init__(
        self, joined: JoinedLoop, backend: Callable[[Probe], Backend[AnyRecorder]], hooks: Iterable["StepHook"]
    ) -> None:
        hooks, probe = list(hooks), owner.running()
        if probe and probe.worker:
            is_asked_for = not all(state_of(hook).is_launchers for hook in hooks)
            probe.become_a_job() if is_asked_for or joined.activity() == Activity.TRAINING else None
        self.probe, outputs = probe_for(hooks)
        self.probe.hold(self, lambda: self.finish(LoopState.STOPPED))
        internals.has(Feature.AUTOGRAPH)  # So that it says if not.
        self._joined, self._backend = joined, backend(self.probe)
        loop = Loop(task=joined.task, stage=joined.stage, outputs=outputs, session=uuid.uuid4().hex[:8])
        loop.model = joined.model or loop.session
        self.log = LoopLog(self.probe, loop, lambda each: joined.annotate(each, self.probe.stacks), joined.gpus)
        self._scheduler = Scheduler(joined.read_step, joined.shares_counter)
        self._allowance = Allowance(self.probe, joined, self._backend.prices)
        self._window = window.Window(perf_counter())
        self._subscribers: Dict[ScheduleProgress, Subscriber] = {}
        self._lock = threading.RLock()
        self._companions: List[Tuple[TimedRun, Recorder]] = []  # Other train ops' runs, earlier in this iteration.
        self._steps_per_iteration = 1
        self._paused: Optional[Recorder] = None  # It has stayed on for the next step.
        self._undelivered: List[Callable[[], None]] = []  # Their traces are in it.
        self._usual: Optional[UsualStep] = None  # While a window is open.
        self._context = Context()
        self._context_of: object = None
        self._interruption: Optional[Interruption] = None
        self._pace, self._leak, self._has_new_pace = changes.PaceWatch(), changes.LeakWatch(), False
        self.log.each_second = self._look_at_pace
        self.finished = False

    @property
    def subscribers(self) -> List[Subscriber]:
        return list(self._subscribers.values())

    def subscribe(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._catch_up()
            self._subscribers[subscriber.progress] = subscriber
            self._scheduler.add(subscriber.progress, subscriber.settings.follows_steps)
            if subscriber.settings.output_dir:
                loop = self.log.loop
                loop.outputs = sorted({*loop.outputs, self.probe.output(subscriber.settings.output_dir)})

    def mark_start(self) -> None:
        with self._lock, contextlib.suppress(StepUnreadableError):
            self._scheduler.mark_start()

    def lose_count(self) -> None:
        """Something other than a step may have moved the counter."""
        with self._lock:
            self._catch_up()
            self._scheduler.lose_count()

    def note_changed_feed(self, changed: ChangedInput) -> None:
        """It sends the next step off the fast path, to pick more traces."""
        with self._lock:
            self._catch_up()
            loop = self.log.loop
            if len(loop.changed_feeds) < changes.MOST_CHANGES:
                loop.changed_feeds = {**loop.changed_feeds, str(self._scheduler.step + 1): changed}
                self._pace.forget()
                self._has_new_pace = True

    def before(self, known: KnownRun, entered: float) -> Optional[OpenRun[AnyRecorder]]:
        """For a run that the fast path does not cover. Unless it returns None, `after` or `failed` must follow.

        Args:
            entered: when steptrace's own work on this run began.
        """
        if self.finished:
            return None
        planned = None
        try:
            with self._lock:
                self._catch_up()
                if known.role.resets:
                    self._scheduler.lose_count()
                planned = self._scheduler.before(known.role) if known.role.is_step else None
                if planned and not self._scheduler.steps_run:
                    self._before_first_step(planned)
                opened = OpenRun(known, planned, self._start_recorder(known, planned), time.process_time())
                if self.log.growth and known.kind.trains:
                    self.log.growth.begin_run()
                self.log.ended(None, entered)
                return opened
        except Exception as error:
            self._scheduler.abandon(planned)
            self.survive(error)
            return None

    def after(self, run: OpenRun[AnyRecorder], started: float, ended: float) -> None:
        try:
            with self._lock:
                finished = self._finish_run(run, started, ended)
            self.probe.say_warnings()
            self.aim(run.known)
            self.log.ended(None, ended)
        except Exception as error:
            self.survive(error)
            return
        if finished and finished.advanced:
            for subscriber in self.subscribers:
                if subscriber.settings.follows_steps:
                    subscriber.announce(finished.step)

    def aim(self, known: KnownRun) -> bool:
        """As the last thing after a run: whether it has aimed a sample at the gap that follows, which takes time."""
        usual = self._usual
        if not (
            usual and self.log.thread == get_ident() and self._window.takes_aim(usual.gaps.get(known, 0), usual.secs)
        ):
            return False
        self.probe.sampler.aim(self.log, usual.gaps[known])
        return True

    def failed(self, run: Optional[OpenRun[AnyRecorder]], is_step: bool, interruption: Interruption) -> None:
        """`run` is None for one on the fast path."""
        self.abandon(run, is_step)
        if not is_step:
            return
        self._interruption = interruption
        if interruption.failure and not self.finished:
            failure = dataclasses.replace(interruption.failure, step=self._scheduler.step + 1)
            for folder in self._folders():
                folder.add_failure(failure, self._joined.graph)

    def abandon(self, run: Optional[OpenRun[AnyRecorder]], is_step: bool = True) -> None:
        """What `before` was asked about did not take place."""
        if run and run.recorder:
            run.recorder.stop()
        self.settle()
        if is_step:
            with self._lock:
                self._catch_up()
                self._scheduler.abandon(run.planned if run else None)

    def settle(self) -> None:
        """No traced step follows at once, so the back end stops, and the traces that it holds are delivered."""
        if not (self._paused or self._undelivered):
            return
        try:
            with self._lock:
                paused, waiting, self._paused, self._undelivered = self._paused, self._undelivered, None, []
                if paused:
                    paused.stop()
                for deliver in waiting:
                    deliver()
        except Exception as error:
            self.survive(error)

    def end_call(self) -> None:
        """A `fit` or the like has returned. The next one is another loop, whose steps are numbered on."""
        self.settle()
        with self._lock:
            self._catch_up()
            self._watch(False)
            self.log.end(at_last_step=False)

    def finish(self, state: LoopState, wait: bool = True) -> None:
        """Reports what was missed, and waits for the files. Safe to call again, and does nothing in a forked child."""
        if self.finished or os.getpid() != self.probe.pid:
            return
        self.finished, entered = True, perf_counter()
        self.settle()
        self._catch_up()
        self._watch(False)
        if self.log.loop.steps:
            self.log.read_gauges(regardless=True)
        self.log.finish()
        self.log.others_until, self._companions, self._context_of = 0, [], None
        why, state = self._ending(state)
        config = operative_config.text(self.probe.leaves_out_folders)
        for folder in self._folders() if config else ():
            folder.tell("add_file", layout.GIN_CONFIG, config)
        for subscriber in self.subscribers:
            subscriber.state.steps_run += self._scheduler.steps_run
            subscriber.close(self._scheduler.step, why, state)
        self.probe.release(self)
        if wait:
            self.probe.flush()
            self.probe.note_own_time(entered)

    def survive(self, error: Exception) -> None:
        self._scheduler.lose_count()
        if not isinstance(error, StepUnreadableError):
            # One subscriber speaks for each folder, and one for the hooks that have none.
            for subscriber in {each.folder: each for each in self.subscribers}.values():
                subscriber.problem(f"tracing failed, through a fault in steptrace ({describe_exception(error)})")

    def _before_first_step(self, planned: PlannedStep) -> None:
        loop = self.log.loop
        loop.activity = self._joined.activity()
        self.log.describe()
        self.log.read_gauges()
        if loop.activity == Activity.TRAINING or loop.stage != layout.TRAIN:
            for folder in self._folders():
                folder.tell("begin_at", planned.step_before + 1)

    def _start_recorder(self, known: KnownRun, planned: Optional[PlannedStep]) -> Optional[AnyRecorder]:
        if planned and planned.claims:
            planned.claims[:] = self._affordable(planned)
            wishes = [(claim.progress, not claim.only_if_slow) for claim in planned.claims]
        elif known.kind.train_op and 0 < self._scheduler.steps_to_target <= self._steps_per_iteration:
            is_companion = planned is None or self._steps_per_iteration > 1
            is_loops, has_room = self.log.thread in (None, get_ident()), len(self._companions) < _MOST_COMPANIONS
            nearest = self._scheduler.nearest() if is_companion and is_loops and has_room else []
            wishes = [(each, True) for each in nearest if not (each.is_picked and self._allowance.refusal())]
        else:
            wishes = []
        if not wishes:
            self.settle()
            return None
        settings = [(self._subscribers[progress].settings, will_keep) for progress, will_keep in wishes]
        return self._backend.start(
            max(each.trace_level for each, _ in settings),
            with_graphs=any(each.partition_graphs and will_keep for each, will_keep in settings),
        )

    def _affordable(self, planned: PlannedStep) -> List[Claim]:
        """A step that somebody asked for is traced whatever it costs. One that `auto` picked must fit the budget."""
        if any(claim.triggers or not claim.progress.is_picked for claim in planned.claims):
            return planned.claims
        if not self._scheduler.steps_run:  # Nothing is known of it yet, and it is no usual step.
            return []
        refusal = self._allowance.refusal()
        for claim in planned.claims if refusal else ():
            is_last_hope = refusal and refusal.is_for_now and not self._allowance.has_traced
            self._scheduler.pass_over(claim.progress, 2 * self._scheduler.steps_run if is_last_hope else None)
            self._subscribers[claim.progress].pass_over(planned.step_before + 1, refusal.why if refusal else "")
            self._window.stay_open(perf_counter())
        return [] if refusal else planned.claims

    def _finish_run(self, run: OpenRun[AnyRecorder], started: float, ended: float) -> Optional[FinishedStep]:
        recorder, scheduler, log, timed = run.recorder, self._scheduler, self.log, TimedRun(run.known, started, ended)
        cpu_secs, is_first = time.process_time() - run.cpu_secs, not scheduler.steps_run
        if log.growth and run.known.kind.trains:
            log.growth.end_run(run.known.kind.stack)
        self._paused = recorder if recorder and recorder.pause() else None
        self._catch_up()
        if run.planned is None:
            self.settle()
            log.events.append((*timed, get_ident()))
            if ended > log.dense_until:
                self._watch(False)
            self._companions += [(timed, recorder)] if recorder else []
            return None
        self._interruption, is_traced = None, bool(recorder or (self._companions and self._steps_per_iteration == 1))
        try:
            finished = scheduler.after(run.planned, ended - started)
        finally:
            log.add_step(*timed, scheduler.step, is_traced)
        if log.loop.steps == 1:
            log.loop.graph_ops_at_start = self._joined.graph.op_count
        traces: List[Tuple[TimedRun, Recorder]] = [*self._companions, (timed, recorder)] if recorder else []
        if recorder:
            self._keep_typical_step(recorder, finished)
        elif not (is_first or run.known.kind.is_new):
            self._allowance.note_step(max(cpu_secs, ended - started))
        if finished.awards:
            self._undelivered.append(self._delivery(traces, run.earlier, finished, is_first))
        if not (self._paused and self._wants_the_next(run.planned, finished)):
            self.settle()
        self._steps_per_iteration = lead = log.steps_per_iteration
        self._companions = [each for each in traces if each[0].known.role.is_step][1 - lead :] if lead > 1 else []
        if log.loop.outputs:
            self._follow_changes()
            self._window.update(perf_counter(), scheduler.steps_to_target - lead + 1, bool(finished.awards))
            self._watch(self._window.is_open)
        self._open_fast_path(run.planned.role)
        return finished

    def _wants_the_next(self, planned: PlannedStep, finished: FinishedStep) -> bool:
        """And this step's trace can wait for it. One that a trigger caught cannot be had again."""
        if any(award.triggers for award in finished.awards):
            return False
        is_next = self._scheduler.steps_to_target <= (planned.role.stride or 1)
        is_named = is_next and not all(progress.is_picked for progress in self._scheduler.nearest())
        return is_named or any(claim.only_if_slow for claim in planned.claims)

    def _look_at_pace(self) -> None:
        """On the probe's thread, so it only sends the next step off the fast path."""
        self._backend.look_after()
        usual = self.log.usual_step()
        if usual and self._pace.has_changed(usual.secs * 1e6, self.log.steps):
            self._has_new_pace, self.log.fast_until = True, 0

    def _follow_changes(self) -> None:
        log, resident = self.log, self.log.read_gauges()
        if self._has_new_pace:
            self._has_new_pace = False
            self._scheduler.pick(changes.STEPS_AFTER_A_CHANGE)
        if resident and not log.growth and self._leak.is_growing(log.loop.steps, resident):
            log.growth = GrowthMeter()
        if log.growth and self._leak.wants_more_steps(log.loop.steps):
            self._window.hold_open(perf_counter())
        if log.growth and self._leak.is_best_look(log.loop.steps):
            log.loop.grown_bytes = log.growth.by_stack()

    def _watch(self, is_close: bool) -> None:
        log = self.log
        if is_close != bool(log.dense_until):
            self._joined.set_probes(log if is_close else None)
        log.growth, self._usual = (log.growth, self._usual or log.usual_step()) if is_close else (None, None)
        log.others_until = 0 if is_close else perf_counter() + _MOST_UNASKED_SECS
        log.sample_densely(perf_counter() + window.MOST_SECS_AFTER if is_close else 0)

    def _open_fast_path(self, role: RunRole) -> None:
        log = self.log
        steps, log.fast_until = self._scheduler.allowance(role, window.STEPS_BEFORE + self._steps_per_iteration)
        if log.loop.outputs:
            steps = 0 if log.dense_until else min(steps, log.steps_to_gauges - 1)
        log.fast_role, log.fast_steps_left = role, steps

    def _keep_typical_step(self, recorder: Recorder, finished: FinishedStep) -> None:
        for subscriber in map(self._subscribers.__getitem__, finished.typical_for):
            if subscriber.typical_step is None or self._scheduler.steps_run % 100 == 11:
                subscriber.typical_step = recorder.capture()

    def _delivery(
        self, traces: List[Tuple[TimedRun, Recorder]], earlier: List[TimedRun], finished: FinishedStep, is_first: bool
    ) -> Callable[[], None]:
        """All but the trace is taken now."""
        runs, graph = [*earlier, *dict(traces)], self._joined.graph
        usual, run_secs = self.log.usual_step(), sum(each.ended - each.started for each in runs)
        info = dataclasses.replace(
            self._joined.describe(),
            step=finished.step,
            job=self.probe.name,
            session=self.log.loop.session,
            first_run=is_first,
            run_us=round(run_secs * 1e6),
            graph_ops=graph.op_count,
        )
        _describe_runs(info, runs, usual)
        extra_secs = run_secs - (info.untraced_us or 0) / 1e6 if usual else 0
        if self.log.loop.runs_ahead:  # An untraced call does not wait for its work, so the two cannot be compared.
            info.run_us = info.untraced_us = None
        if self._context_of != (graph, graph.op_count):
            self._context_of = graph, graph.op_count
            self._context = Context(lambda: protos.MetaGraphDef.FromString(graph.export()), graph.tracebacks)
        self.log.describe()
        self.log.tell("keep_python", finished.step)
        number, context = next(self.probe.numbers), self._context
        is_picked = not any(award.answers or award.triggers for award in finished.awards)

        def deliver() -> None:
            trace = RawTrace.joined([recorder.capture() for _, recorder in traces])
            for award in finished.awards:
                self._subscribers[award.progress].deliver(Delivery(trace, number, info, award, graph, context))
            self._allowance.note_trace(len(trace.data), max(extra_secs, 0) + perf_counter() - runs[-1].ended, is_picked)

        return deliver

    def _catch_up(self) -> None:
        """Counts the steps that took the fast path, and closes it."""
        log = self.log
        log.fast_steps_left = 0
        steps = log.take_fast_steps()
        if steps and log.fast_role:
            self._scheduler.count_unasked(log.fast_role, steps)
            self._interruption = None

    def _ending(self, state: LoopState) -> Tuple[str, LoopState]:
        step, interruption = self._scheduler.step, self._interruption
        why = f"the run ended at step {step}" if self._scheduler.steps_run else "no run of the session was a step"
        if interruption is None:
            return why, state
        if interruption.input_ran_out:
            return f"the input ran out after step {step}", LoopState.FINISHED
        return f"{why} ({interruption.name})", state if state == LoopState.RECOVERING else LoopState.FAILED

    def _folders(self) -> List[Folder]:
        return list(dict.fromkeys(each.folder for each in self.subscribers if each.folder))


def _describe_runs(info: StepInfo, runs: List[TimedRun], usual: Optional[UsualStep]) -> None:
    if len(runs) == 1:
        info.untraced_us, info.between_runs_us = (round(each * 1e6) for each in usual[:2]) if usual else (None, None)
        return
    offset = time.time() - perf_counter()
    info.runs = [
        TracedRun(
            known.kind.train_op or known.kind.name, round((started + offset) * 1e6), round((ended + offset) * 1e6)
        )
        for known, started, ended in runs
    ]
    if usual and all(each.known in usual.by_kind for each in runs):
        info.untraced_us = round(sum(usual.by_kind[each.known] for each in runs) * 1e6)
