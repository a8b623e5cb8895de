"""Decides, for each run of one session, whether to trace it and under which step to file it."""

import atexit
import collections
import logging
import os
import statistics
import threading
import uuid
import weakref
from time import perf_counter
from typing import Any, Deque, Dict, List, Optional, Set, Tuple

from steptrace.formats import layout
from steptrace.hooks import session_facts, trace_slot
from steptrace.hooks.capture import Capture
from steptrace.hooks.compat import tf
from steptrace.hooks.destination import TRAIN, Destination
from steptrace.hooks.run_folder import RunFolder, StepTime
from steptrace.hooks.step_counter import StepCounter
from steptrace.hooks.step_roles import Role, StepRoles, parts_of
from steptrace.hooks.subscription import Subscription
from steptrace.hooks.writer import writer
from steptrace.schedule import NEVER
from steptrace.trace import Facts
from steptrace.triggers import AfterSlowStep, Trigger

_log = logging.getLogger("steptrace")
_SAVE_TIMES_SECS = 10.0
_RECENT = 20
_NODE_BYTES = 600
_LONG_GAP_SECS = 0.2
_unfinished: Set["Tracer"] = set()


@atexit.register
def _finish_all() -> None:
    for tracer in list(_unfinished):
        tracer.finish("stopped")


def _median_us(seconds: Deque[float]) -> Optional[int]:
    return round(statistics.median(seconds) * 1e6) if len(seconds) >= 3 else None


class Run:
    """One `Session.run` that is a step. `options` is set when it is to be traced."""

    options: Any = None
    step_before: Optional[int] = None
    wanted: List[Tuple[Subscription, bool, List[Trigger]]] = []  # Who asked: by schedule, and by which triggers.
    metadata_is_callers = True  # Then it may be reused at once, so the writer needs a copy.
    ended = deciding_secs = 0.0

    def __init__(self, role: Role, started: float) -> None:
        self.role, self.started = role, started


class Coasting:
    """Leave to run steps like the last one without asking.

    This is all that an untraced step far from a target costs.
    """

    def __init__(self) -> None:
        self.runs, self.until = 0.0, 0.0
        self.role: Optional[Role] = None
        self.fetch: Any = self  # The last fetch, if it was a single op or tensor.
        self.times: List[Tuple[float, float]] = []  # The start and end of each such step, for the tracer to collect.


class Tracer:
    """All steptrace hooks of a session share one, so that they agree on the step and trace it once.

    No public method lets an error of steptrace's own reach training.
    """

    def __init__(self, session: Any, destination: Destination, roles: Optional[StepRoles] = None) -> None:
        self._session = weakref.ref(session)  # A session that its program drops must still free its memory.
        self._graph, self._config = session.graph, getattr(session, "_config", None)
        self._destination = destination
        self.roles = roles or StepRoles(self._graph, destination.stage == TRAIN, skip_housekeeping=False)
        self._counter = StepCounter(self._read_global_step, shared=bool(getattr(session, "sess_str", "")))
        self._lock = threading.RLock()
        self._pid, self._id = os.getpid(), uuid.uuid4().hex[:8]
        self._subscriptions: List[Subscription] = []
        self._triggers: List[Trigger] = []
        self._target = NEVER
        self.coasting = Coasting()
        self._steps = self._running = self._graph_bytes = 0
        self._started = self.finished = False
        self._last_end = self._times_saved = perf_counter()
        self._times: List[StepTime] = []
        self._recent_runs: Deque[float] = collections.deque(maxlen=_RECENT)
        self._recent_gaps: Deque[float] = collections.deque(maxlen=_RECENT)
        self._last_error: Optional[Tuple[str, bool]] = None
        self._finalizer = weakref.finalize(session, self.finish, "stopped", wait=False)
        self._finalizer.atexit = False  # `_finish_all` also waits for the writer.
        _unfinished.add(self)

    def subscribe(self, subscription: Subscription) -> None:
        subscription.open(perf_counter())
        self._collect_coasted()
        self._subscriptions.append(subscription)
        self._triggers += subscription.triggers
        if self._started:
            subscription.start_at(self._counter.value)
        else:
            self._counter.value = max(self._counter.value, subscription.last_step)
        self._retarget()

    def mark_start(self) -> None:
        """In a cluster, steps that others take between now and this session's first run are jumps, not history."""
        if self._counter.shared and not self._started:
            try:
                self.roles.of("")
                self._start(self._counter.read(perf_counter()))
                self._counter.forget()
            except tf.errors.OpError:
                pass

    def before(self, fetches: Any) -> Optional[Run]:
        """None for a run that is not a step. Otherwise `after` or `failed` must follow."""
        if self.finished:
            return None
        try:
            with self._lock:
                self._collect_coasted()
                role = self.roles.of(fetches)
                if not role.is_step:
                    if role.resets:
                        self._counter.forget()
                    return None
                run = Run(role, perf_counter())
                if role is not self.coasting.role or fetches is not self.coasting.fetch:
                    self.coasting.role, self.coasting.fetch = role, fetches if parts_of(fetches) is None else self
                if self._running or not role.regular:
                    self._counter.share()
                if self._counter.near(self._target, role, run.started) or self._triggers:
                    self._decide(run)
                self._running += 1
                return run
        except Exception as error:
            self._survive(error)
            return None

    def after(self, run: Run, metadata: Any) -> None:
        now = run.ended or perf_counter()
        try:
            with self._lock:
                self._running -= 1
                self._counter.count(run.role)
                self._last_error = None
                run_secs, gap_secs = now - run.started, max(run.started - self._last_end - run.deciding_secs, 0)
                # A short gap beside a busy writer may be only the wait for the interpreter lock.
                if self._steps and (gap_secs > _LONG_GAP_SECS or not writer.busy):
                    self._recent_gaps.append(gap_secs)
                if run.options is not None:
                    trace_slot.give_back(run)
                    self._deliver(run, metadata, run_secs)
                else:
                    if run.step_before is not None and self._counter.shared:
                        self._read_after(run)
                    if self._steps:  # The first run also builds the executor.
                        self._times.append((self._counter.value, run_secs, gap_secs))
                        self._recent_runs.append(run_secs)
                for trigger in self._triggers if self._steps else ():
                    trigger.observe(now, run_secs, run.options is not None)
                self._steps += 1
                self._last_end = now if run.step_before is None and run.options is None else perf_counter()
                if now - self._times_saved > _SAVE_TIMES_SECS:
                    self._save_times(now)
                if not (self._triggers or self._running):
                    self.coasting.runs, until = self._counter.headroom(self._target, run.role)
                    self.coasting.until = min(until, self._times_saved + _SAVE_TIMES_SECS)
        except Exception as error:
            self._survive(error)

    def failed(self, run: Optional[Run], error: Optional[BaseException]) -> None:
        """`run` is None for a step that was coasting."""
        trace_slot.give_back(run)
        with self._lock:
            self._collect_coasted()
            self._running -= run is not None
            self._counter.forget()  # The increment may have happened all the same.
        if error is None or self.finished:
            return
        self._last_error = (type(error).__name__, session_facts.is_recoverable(error))
        try:
            failure = session_facts.failure(error, self._counter.value + 1)
            for folder in self._folders() if failure else ():
                folder.add_failure(failure or {}, self._graph)
        except Exception as own_error:
            self._survive(own_error)

    def finish(self, state: str, wait: bool = True) -> None:
        """Reports what was missed and flushes. Safe to call again, and does nothing in a forked child."""
        if self.finished or os.getpid() != self._pid:
            return
        self.finished = True
        self._finalizer.detach()
        _unfinished.discard(self)
        self._collect_coasted()
        why = f"the run ended at step {self._counter.value}" if self._steps else "no run of the session was a step"
        if self._last_error:
            name, recovering = self._last_error
            why = (
                f"the input ran out after step {self._counter.value}"
                if name == "OutOfRangeError"
                else f"{why} ({name})"
            )
            state = "recovering" if recovering else "finished" if name == "OutOfRangeError" else "failed"
        self._save_times(perf_counter())
        config = session_facts.gin_config()
        for folder in self._folders() if config else ():
            folder.add_file(layout.GIN_CONFIG, f"{config}\n")
        for subscription in self._subscriptions:
            subscription.tally.steps += self._steps
            subscription.close(self._counter.value, why, state)
        if wait:
            writer.flush()

    def _collect_coasted(self) -> None:
        coasting = self.coasting
        coasting.runs = 0
        times = coasting.times[:]
        del coasting.times[: len(times)]
        if times and coasting.role:
            first, stride = self._counter.value, coasting.role.stride or 1
            ends = [self._last_end, *(end for _, end in times)]
            self._times += [
                (first + (n + 1) * stride, end - start, max(start - ends[n], 0)) for n, (start, end) in enumerate(times)
            ]
            for _, run_secs, gap_secs in self._times[-min(len(times), _RECENT) :]:
                self._recent_runs.append(run_secs)
                self._recent_gaps.append(gap_secs)
            self._counter.count(coasting.role, len(times))
            self._steps, self._last_end, self._last_error = self._steps + len(times), ends[-1], None

    def _folders(self) -> List[RunFolder]:
        return list({id(each.folder): each.folder for each in self._subscriptions}.values())

    def _read_global_step(self) -> Optional[int]:
        variable, session = self.roles.global_step, self._session()
        # Through the class, to pass by the wrapper that leads back here.
        return None if variable is None or session is None else int(type(session).run(session, variable))

    def _start(self, step: int) -> None:
        self._started = True
        for subscription in self._subscriptions:
            subscription.start_at(step)
        self._retarget()

    def _retarget(self) -> None:
        self._target = min((subscription.target for subscription in self._subscriptions), default=NEVER)

    def _decide(self, run: Run) -> None:
        counter, reach = self._counter, -NEVER
        if counter.near(self._target, run.role, run.started):
            run.step_before = counter.read(run.started)
            if not self._started:
                self._start(run.step_before)
            reach = counter.may_reach(run.role)
        asked = [
            (each, each.target <= reach and each.target != NEVER, [t for t in each.triggers if t.due(run.started)])
            for each in self._subscriptions
        ]
        run.wanted = [(each, scheduled, triggers) for each, scheduled, triggers in asked if scheduled or triggers]
        if run.wanted:
            graphs = any(
                each.request.wants_graphs and (scheduled or triggers != [each.recorder])
                for each, scheduled, triggers in run.wanted
            )
            run.options = tf.RunOptions(
                trace_level=trace_slot.take(run, max(each.request.trace_level for each, _, _ in run.wanted)),
                output_partition_graphs=graphs and session_facts.allows_partition_graphs(self._config),
                report_tensor_allocations_upon_oom=True,
            )
        run.deciding_secs = perf_counter() - run.started
        run.started += run.deciding_secs

    def _read_after(self, run: Run) -> int:
        step = self._counter.read(perf_counter())
        if run.step_before is not None:
            self._counter.saw_jump(step - run.step_before)
        return step

    def _deliver(self, run: Run, metadata: Any, run_secs: float) -> None:
        keepers = []
        for each, scheduled, triggers in run.wanted:
            if each.recorder in triggers and each.recorder and not each.recorder.keeps(run_secs):
                triggers = [trigger for trigger in triggers if trigger is not each.recorder]
                if each.typical_step is None or self._steps % 100 == 10:
                    each.typical_step = metadata.SerializeToString()
            if scheduled or triggers:
                keepers.append((each, triggers))
        if not keepers:
            return
        step = self._read_after(run)
        by_folder: Dict[RunFolder, List[Tuple[Subscription, List[Trigger], List[int]]]] = {}
        for each, triggers in keepers:
            # A run traced in case it reached the target, that did not, is dropped.
            if step > each.settled and (each.target <= step or (triggers and step != run.step_before)):
                by_folder.setdefault(each.folder, []).append((each, triggers, each.reached(step)))
                for trigger in triggers:
                    trigger.served(perf_counter())
        self._retarget()
        if by_folder and run.metadata_is_callers:
            metadata = tf.RunMetadata.FromString(metadata.SerializeToString())
        for folder, takers in by_folder.items():
            if not metadata.step_stats.dev_stats:
                folder.miss(step, "TensorFlow returned no step stats for it")
                continue
            triggers = [trigger for _, fired, _ in takers for trigger in fired]
            requested = sorted({number for _, _, answered in takers for number in answered})
            capture = Capture(
                metadata,
                self._bytes_held(metadata),
                self._facts(step, run_secs, triggers),
                [each.request for each, _, _ in takers],
            )
            extras = {
                "trace_level": tf.RunOptions.TraceLevel.Name(run.options.trace_level),
                "requested": requested[:20],
            }
            folder.add_step(capture, self._graph, extras)
            for each, fired, _ in takers:
                if each.recorder in fired and each.typical_step:
                    folder.add_file(layout.TYPICAL_STEP, each.typical_step)
            if any(isinstance(trigger, AfterSlowStep) for trigger in triggers):
                _log.warning(
                    "steptrace: a step was slow. The trace is of the following step, %d, not of that one.", step
                )

    def _bytes_held(self, metadata: Any) -> int:
        """Roughly, in memory. Partition graphs can hold whole datasets, so they are measured, but only once."""
        if metadata.partition_graphs and not self._graph_bytes:
            self._graph_bytes = sum(
                graph.ByteSize() + _NODE_BYTES * len(graph.node) for graph in metadata.partition_graphs
            )
        nodes = sum(len(device.node_stats) for device in metadata.step_stats.dev_stats)
        return _NODE_BYTES * nodes + (self._graph_bytes if metadata.partition_graphs else 0)

    def _facts(self, step: int, run_secs: float, triggers: List[Trigger]) -> Facts:
        return Facts(
            step=step,
            task=self._destination.task,
            session=self._id,
            first_run=not self._steps,
            trigger=triggers[0].name if triggers else "",
            run_us=round(run_secs * 1e6),
            untraced_us=_median_us(self._recent_runs),
            between_runs_us=_median_us(self._recent_gaps),
            graph_ops=self._graph.version,
            **session_facts.threads(self._config),
        )

    def _save_times(self, now: float) -> None:
        times, self._times, self._times_saved = self._times, [], now
        for folder in self._folders() if times else ():
            folder.add_times(times)

    def _survive(self, error: Exception) -> None:
        self._counter.forget()
        if not isinstance(error, tf.errors.OpError):  # The session is in trouble, and its own run will say so.
            for folder in self._folders():
                folder.problem(f"tracing failed ({type(error).__name__}: {error})")
