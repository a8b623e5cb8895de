"""The loop's account: the time of a step, in parts that add up."""

import collections
from dataclasses import dataclass, field
from typing import Dict, List, Optional

from steptrace.analysis.input.report import InputReport, InputWatcher
from steptrace.analysis.loop import run_shape
from steptrace.analysis.loop.call_sites import (
    CALLING,
    NEW_OPS,
    PREDICT,
    SESSION_OVERHEAD,
    TO_TENSOR,
    CallSites,
    place_of,
)
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.parts import Label, Part, PartKind, PartList, totals_by_kind
from steptrace.analysis.loop.run_shape import RunShape
from steptrace.model.executions import Executions
from steptrace.model.loop_times import EAGERLY, Feed, LoopStyle, LoopTimes, Purpose, RunKind
from steptrace.model.recording import Context, without_warm_ups
from steptrace.units import share

CONVERTED = "the converted"  # Before a feed's name, it names the copy that follows the conversion.
OP_BY_OP = "running op by op"
_GROWTH_RUNS = 3  # Fewer first runs from one line are just its first uses.
_BARE_CALL_US = 150  # What `Session.run` spends in Python before and after the runtime, with no arrays to handle.
_COPY_BYTES_PER_US = 500  # Slower than any copy into fresh memory, so it bounds the time that one can explain.
_BARE_BATCH_US = 300  # What an eager iterator may take to hand over a batch that is ready.
_BARE_FUNCTION_US = 500  # And a tf.function to choose its graph, when its arguments are tensors.
_BARE_STEP_US = 1000  # And all such work in one step.
_LARGE_BYTES = 1 << 18
_BUSY_CORES = 0.8
_BUSY_INTERPRETER = 0.35  # Of a step.


@dataclass
class PlanCheck:
    """The train op's run under a plan from `place`."""

    predicted_us: float
    measured_us: float
    measured_share: float  # Of the op time behind the prediction. The rest was estimated.


@dataclass
class LoopAccount:
    step_us: float
    verdict: PartKind
    parts: List[Part]
    steps: int  # Measured, after the warm-up.
    untraced_steps: int
    steps_per_iteration: int  # Above 1, every figure here is for that many steps together.
    startup_us: Dict[str, float]
    steptrace_us: float  # For each step, outside its runs. It is not in `step_us`.
    busy_cores: Optional[float]
    new_ops_per_step: float
    feeds: List[Feed]  # Those that were converted.
    largest_fetch: Optional[str]
    fetched_bytes: int
    session_source: Optional[str]
    input: Optional[InputReport] = None
    warnings: List[str] = field(default_factory=list)
    style: LoopStyle = LoopStyle.SESSION
    steps_per_execution: int = 1  # Above 1, every figure here is for one execution of up to that many steps.
    retracing: Dict[str, str] = field(default_factory=dict)  # Why, by the name of the part.
    placement: Optional[PlanCheck] = None

    def us(self, kind: PartKind) -> float:
        return sum(part.us for part in self.parts if part.kind == kind)


@dataclass
class _TracedRun:
    train_op: str
    session: str
    is_warm_up: bool
    shape: RunShape


class LoopWatcher:
    """Takes one task's traces one at a time, and then divides the untraced time by them."""

    def __init__(self, times: LoopTimes, context: Context) -> None:
        self._times, self._context = times, context
        self._traced: List[_TracedRun] = []
        self._input = InputWatcher(times)

    def add(self, runs: Executions, context: Context) -> None:
        info = runs.trace.info
        if info.timed and not info.simulated:
            self._traced += [
                _TracedRun(name, info.session, info.first_run, shape) for name, shape in run_shape.shapes_of(runs)
            ]
            self._input.add(runs)
            if info.session == self._times.session:
                self._context = context

    def result(self) -> Optional[LoopAccount]:
        measured = MeasuredSteps(self._times)
        if not measured.are_enough:
            return None
        own = [run for run in self._traced if run.session == self._times.session] or self._traced
        traced = without_warm_ups(own, lambda run: run.is_warm_up)
        return _Bookkeeper(measured, traced, self._context, self._input).account()


class _Bookkeeper:
    def __init__(
        self, measured: MeasuredSteps, traced: List[_TracedRun], context: Context, input_watcher: InputWatcher
    ) -> None:
        self._measured, self._times, self._traced = measured, measured.times, traced
        self._context, self._input = context, input_watcher
        self._sites, self._parts = CallSites(self._times), PartList()
        self._scale = self._times.steps_per_iteration
        self._rates = {
            key: rate * self._scale for key in self._times.kinds for rate in [measured.per_step(key)] if rate
        }
        self._warnings: List[str] = []
        self._waiting_op: Optional[str] = None

    def account(self) -> LoopAccount:
        times, measured = self._times, self._measured
        by_train_op: Dict[str, List[str]] = collections.defaultdict(list)
        for key in self._rates:
            kind = times.kinds[key]
            if kind.trains:
                by_train_op[kind.train_op].append(key)
            else:
                self._add_other_run(key)
        for keys in by_train_op.values():
            self._add_train_runs(keys)
        self._add_gaps()
        if times.style != LoopStyle.SESSION and self._waiting_op:
            self._charge_interpreter_to_input(self._waiting_op)
        if times.restarts.count >= 2:
            label = Label(PartKind.GRAPH_CHANGE, "new sessions", self._sites.place(times.session_stack))
            sessions = times.restarts.count / times.steps_before_restarts * self._scale
            self._parts.add(label, times.restarts.mean_us * sessions, sessions)
        if measured.is_contended:
            self._warnings.append(
                "steptrace was writing traces during most steps, so the step time may be too high. Trace fewer."
            )
        parts = self._parts.largest_first()
        kinds = [times.kinds[key] for key in self._rates]
        fetched = {name: size for kind in kinds for name, size in kind.fetched_bytes.items()}
        account = LoopAccount(
            step_us=sum(part.us for part in parts),
            verdict=next(iter(totals_by_kind(parts)), PartKind.UNEXPLAINED),
            parts=parts,
            steps=measured.count,
            untraced_steps=measured.untraced_count,
            steps_per_iteration=self._scale,
            startup_us=times.startup_us,
            steptrace_us=times.steptrace_us / times.steps * self._scale,
            busy_cores=times.busy_cores,
            new_ops_per_step=(times.graph_ops_at_end - times.graph_ops_at_start) / times.steps,
            feeds=list({feed.name: feed for kind in kinds for feed in kind.feeds if feed.is_converted}.values()),
            largest_fetch=max(fetched, key=fetched.__getitem__) if fetched else None,
            fetched_bytes=sum(fetched.values()),
            session_source=self._sites.place(times.session_stack),
            warnings=self._warnings,
            style=times.style,
            steps_per_execution=times.steps_per_execution,
            retracing={self._retracing(kind).name: kind.cause for kind in kinds if kind.purpose == Purpose.TRACING},
        )
        if times.promise and by_train_op:
            usual = max((key for keys in by_train_op.values() for key in keys), key=self._rates.__getitem__)
            promise = times.promise
            account.placement = PlanCheck(promise.predicted_us, measured.mean_us(usual), promise.measured_share)
        if self._waiting_op:
            account.input = self._input.report(
                self._context, self._waiting_op, account.step_us, account.us(PartKind.INPUT)
            )
        return account

    def _grows(self, key: str) -> bool:
        return self._times.kinds[key].is_new and self._rates[key] * self._measured.count / self._scale >= _GROWTH_RUNS

    def _new_ops(self, kind: RunKind) -> Label:
        """At the line that made most of the ops that came late."""
        if self._times.style != LoopStyle.SESSION:
            return self._retracing(kind)
        tracebacks = self._context.tracebacks
        late = list(tracebacks.stacks)[self._times.graph_ops_at_start :]
        places = collections.Counter(place_of(tracebacks.stacks[name]) for name in late[:2000])
        place = places.most_common(1)[0][0] if len(late) >= _GROWTH_RUNS else None
        return Label(PartKind.GRAPH_CHANGE, NEW_OPS, place or self._sites.place(kind.stack))

    def _retracing(self, kind: RunKind) -> Label:
        """For the building of a graph, or for its first run. Keras calls its function from one of another name."""
        kinds = self._times.kinds
        tracing = [key for key in self._rates if kinds[key].purpose == Purpose.TRACING]
        key = max(tracing, key=lambda each: (kinds[each].name == kind.name, self._rates[each]), default=None)
        traced = kind if key is None else kinds[key]
        return Label(PartKind.GRAPH_CHANGE, f"retracing {traced.name}", self._sites.place(traced.stack))

    def _add_wait(self, kind: RunKind, micros: float, rate: float) -> None:
        """An eager iterator is timed in every step, so nothing need be inferred."""
        self._waiting_op, bare_us = kind.name, min(micros, _BARE_BATCH_US)
        self._parts.add(Label(PartKind.OVERHEAD, "taking a batch that is ready"), bare_us * rate)
        lent_us = self._measured.steptrace_us if micros * rate > self._times.window.mean_us / 2 else 0
        label = Label(PartKind.INPUT, kind.name, self._sites.place(kind.stack))
        self._parts.add(label, (micros - bare_us) * rate + lent_us)

    def _charge_interpreter_to_input(self, op: str) -> None:
        """Python in a pipeline holds the interpreter, so the loop waits for it everywhere and not just at its batch."""
        parts = self._parts.largest_first()
        python_us, totals = self._input.python_cpu_us(self._context, op), totals_by_kind(parts)
        overhead = [part for part in parts if part.kind == PartKind.OVERHEAD and part.name != OP_BY_OP]
        overhead_us = sum(part.us for part in overhead)
        moved_us = min(python_us - totals.get(PartKind.INPUT, 0), overhead_us - _BARE_STEP_US)
        if python_us > _BUSY_INTERPRETER * self._times.window.mean_us and moved_us > 0:
            for part in overhead:
                self._parts.shrink(part, moved_us / overhead_us)
            self._parts.add(Label(PartKind.INPUT, "the interpreter, which the input holds"), moved_us)

    def _add_other_run(self, key: str) -> None:
        kind, rate, micros = self._times.kinds[key], self._rates[key], self._measured.mean_us(key)
        if kind.purpose == Purpose.INPUT and kind.leads_to_steps:
            self._add_wait(kind, micros, rate)
            return
        label = self._sites.of_run(kind)
        if kind.purpose == Purpose.ARGUMENTS and label.kind == PartKind.OTHER_RUN:
            self._parts.add(CALLING, min(micros, _BARE_FUNCTION_US) * rate)
            label, micros = Label(PartKind.FEED, TO_TENSOR, label.source), micros - _BARE_FUNCTION_US
        elif (self._grows(key) or kind.cause) and label.name != PREDICT:
            label = self._new_ops(kind)
        elif label.kind == PartKind.OTHER_RUN:
            micros = self._take_python_around(kind, micros, rate, bare_label=label)
        self._parts.add(label, micros * rate, rate)

    def _take_python_around(self, kind: RunKind, micros: float, rate: float, bare_label: Label) -> float:
        """Books what a run spends before and after TensorFlow's runtime, and returns the rest."""
        if not kind.probed.count:
            return micros
        before, extending, after = (
            each / kind.probed.count for each in (kind.before_us, kind.extending_us, kind.after_us)
        )
        shrink = min(micros / kind.probed.mean_us, 1) if before + extending + after > micros / 2 else 1
        place = self._sites.place(kind.stack)
        feeding = max(before - _BARE_CALL_US, 0) if kind.feeds else 0
        fetching = max(after - _BARE_CALL_US, 0) if kind.fetched_bytes else 0
        extending = extending if extending > _BARE_CALL_US else 0
        if feeding:
            self._parts.add(Label(PartKind.FEED, kind.feeds[0].name, place), feeding * shrink * rate)
        if fetching:
            self._parts.add(Label(PartKind.FETCH, next(iter(kind.fetched_bytes)), place), fetching * shrink * rate)
        if extending:
            self._parts.add(self._new_ops(kind), extending * shrink * rate)
        self._parts.add(bare_label, (before + after - feeding - fetching) * shrink * rate)
        return max(micros - (before + after + extending) * shrink, 0)

    def _add_train_runs(self, keys: List[str]) -> None:
        """The plainest is divided by the traces. Any other is that, plus whatever else it fetched."""
        kinds, measured = self._times.kinds, self._measured
        regular = [key for key in keys if not kinds[key].is_new or self._grows(key)] or keys
        most = max(self._rates[key] for key in regular)
        usual_key = min((key for key in regular if self._rates[key] >= most / 20), key=measured.mean_us)
        usual, usual_us = kinds[usual_key], measured.mean_us(usual_key)
        shapes = [run.shape for run in self._traced if run.train_op == usual.train_op]
        shapes = shapes or [run.shape for run in self._traced if not run.train_op and usual.is_step]
        shape = run_shape.typical(shapes) if shapes else None
        if shape and not usual.has_summaries:
            shape = shape.without_summaries()
        rate = total_us = 0.0
        for key in keys:
            extra = max(measured.mean_us(key) - usual_us, 0)
            self._parts.add(self._extra_label(kinds[key], usual), extra * self._rates[key], self._rates[key])
            rate, total_us = rate + self._rates[key], total_us + (measured.mean_us(key) - extra) * self._rates[key]
        micros = total_us / rate
        runtime_us = self._take_python_around(usual, micros, rate, SESSION_OVERHEAD)
        place = self._sites.place(usual.stack)
        if shape is None:
            self._parts.add(
                Label(PartKind.UNEXPLAINED, f"{usual.name}, which was not traced", place), runtime_us * rate
            )
            return
        spare = max(runtime_us - shape.total_us, 0)
        if usual.is_new:
            self._parts.add(self._new_ops(usual), spare * rate, rate)
            runtime_us -= spare
        else:
            runtime_us -= self._take_copies(usual, spare, rate, place)
        refilled_us = measured.refilled_us(usual_key)
        self._add_ops(usual, shape, runtime_us, rate, refilled_us and max(refilled_us - (micros - runtime_us), 1))

    def _take_copies(self, kind: RunKind, spare_us: float, rate: float, place: Optional[str]) -> float:
        """Large arrays are copied into and out of the runtime, in time that no op accounts for."""
        fed, fetched = sum(feed.bytes for feed in kind.feeds), sum(kind.fetched_bytes.values())
        if fed + fetched < _LARGE_BYTES:
            return 0
        micros = min(spare_us, (fed + fetched) / _COPY_BYTES_PER_US)
        if fed:
            largest = max(kind.feeds, key=lambda feed: feed.bytes)
            # The copy stays when a conversion is done away with, so it is no part of that saving.
            name = f"{CONVERTED} {largest.name}" if largest.is_converted else largest.name
            self._parts.add(Label(PartKind.FEED, name, place), micros * fed / (fed + fetched) * rate)
        if fetched:
            label = Label(PartKind.FETCH, next(iter(kind.fetched_bytes)), place)
            self._parts.add(label, micros * fetched / (fed + fetched) * rate)
        return micros

    def _add_ops(
        self, kind: RunKind, shape: RunShape, micros: float, rate: float, refilled_us: Optional[float]
    ) -> None:
        waiting_op, place = shape.costliest.get(PartKind.INPUT), self._context.tracebacks.place
        signs = run_shape.UntracedSigns(
            is_buffered=self._input.is_buffered(self._context, waiting_op) if waiting_op else False,
            refilled_us=refilled_us,
            input_python_us=self._input.serial_python_us(self._context, waiting_op) / rate if waiting_op else 0,
            step_us=self._times.window.mean_us * self._scale / rate,
            is_busy=(self._times.busy_cores or 0) > _BUSY_CORES,
        )
        divided = run_shape.divide(shape, micros, signs)
        if signs.is_buffered and divided[PartKind.INPUT] > micros / 2:
            # The input is being made while steptrace works too, so the loop would otherwise wait that much more.
            lent_us = (
                self._measured.steptrace_us
                * self._scale
                / sum(each for key, each in self._rates.items() if self._times.kinds[key].trains)
            )
            divided[PartKind.INPUT], micros = divided[PartKind.INPUT] + lent_us, micros + lent_us
        names = {
            PartKind.COMPUTE: f"ops of {kind.train_op or kind.name}",
            PartKind.OVERHEAD: "dispatch and tiny ops",
            PartKind.SUMMARY: "summaries",
            PartKind.TRANSFER: "transfers",
            PartKind.INPUT: waiting_op or "input",
            PartKind.UNEXPLAINED: f"inside {kind.name}, but not in its traces",
        }
        for part, each in divided.items():
            op = shape.costliest.get(part)
            label = Label(part, names[part], place(op) if op else None)
            if part == PartKind.OVERHEAD and kind.is_eager:
                label = Label(part, OP_BY_OP, self._sites.hook_line(EAGERLY) or self._sites.place(kind.stack))
            self._parts.add(self._summary_label(kind) if part == PartKind.SUMMARY else label, each * rate)
        traced_wait, wait = shape.us[PartKind.INPUT], divided[PartKind.INPUT]
        if waiting_op and (self._waiting_op is None or wait > 0.1 * micros):
            self._waiting_op = waiting_op
        if micros and shape.total_us and wait / micros - traced_wait / shape.total_us > 0.25:
            self._warnings.append(
                "The traces disagree with the untraced steps: a traced run waits for input "
                f"{share(traced_wait, shape.total_us)} of its time, and an untraced one {share(wait, micros)}. "
                "Input buffers refill behind a traced step, which is slower. The parts follow the untraced steps."
            )

    def _summary_label(self, kind: RunKind) -> Label:
        hook = next((hook for hook in kind.hooks if "Summary" in hook), None)
        place = (hook and self._sites.hook_line(hook)) or self._sites.place(kind.stack)
        return Label(PartKind.SUMMARY, hook or "summaries", place)

    def _extra_label(self, kind: RunKind, usual: RunKind) -> Label:
        place, hooks = self._sites.place(kind.stack), [hook for hook in kind.hooks if hook not in usual.hooks]
        if kind.has_summaries and not usual.has_summaries:
            return self._summary_label(kind)
        if self._times.style != LoopStyle.SESSION:
            own = Label(PartKind.COMPUTE, f"ops of {kind.name}", place)
            return self._retracing(kind) if kind.is_new else own
        if kind.is_new:
            return Label(PartKind.GRAPH_CHANGE, "first runs of new fetches", place)
        if hooks:
            return Label(PartKind.HOOK, hooks[0], self._sites.hook_line(hooks[0]) or place)
        return Label(PartKind.FETCH, kind.name, place)

    def _add_gaps(self) -> None:
        """Steps with gaps of like length are divided by their own samples, so that rare long ones keep their weight."""
        groups = {int(size): group for size, group in self._times.gaps.items()}
        whole = sum(group.total.us for group in groups.values())
        gap_us = self._measured.gap_us * self._scale
        if not whole:
            self._parts.add(Label(PartKind.UNEXPLAINED, "between runs"), gap_us)
            return
        for size, group in groups.items():
            nearby = [groups[each].samples_us for each in (size, size - 1, size + 1) if each in groups]
            samples = next(filter(None, nearby), {})
            group_us, sampled = gap_us * group.total.us / whole, sum(samples.values())
            if not sampled:
                self._parts.add(Label(PartKind.UNEXPLAINED, "between runs"), group_us)
                continue
            for stack, micros in samples.items():
                self._parts.add(self._sites.of_sample(self._times.stack(int(stack))), group_us * micros / sampled)
