"""What happened in a job, in its main loop, and over that loop's traced steps?"""

import collections
import contextlib
import dataclasses
from dataclasses import dataclass, field
from typing import Dict, Iterable, List, Optional, Tuple

from steptrace.analysis import warm_up
from steptrace.analysis.cluster.clock_offsets import aligned
from steptrace.analysis.cluster.watcher import ClusterSummary, ClusterWatcher
from steptrace.analysis.digest.layers import Layer, LayerTree, costs_of
from steptrace.analysis.digest.step_summary import StepSummary, blame, summarize_step
from steptrace.analysis.flops import omissions
from steptrace.analysis.flops.formulas import does_arithmetic
from steptrace.analysis.footprint import footprint
from steptrace.analysis.footprint.account import Peak, peaks
from steptrace.analysis.footprint.exhaustion import Exhaustion, explain
from steptrace.analysis.job import family
from steptrace.analysis.job.account import Accountant, JobAccount
from steptrace.analysis.loop import step_times
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.roofline import bounds, lines
from steptrace.analysis.roofline.lines import Line
from steptrace.analysis.spread import Spread, spread
from steptrace.analysis.step.critical_path import NO_PATH, CriticalPath, critical_path
from steptrace.capture.triggers import FlightRecorder
from steptrace.errors import InputError
from steptrace.formats.files import storage
from steptrace.formats.files.json_text import JsonObject
from steptrace.formats.xplane.steps import COMPILED
from steptrace.model import names
from steptrace.model.activity import Activity
from steptrace.model.executions import Executions
from steptrace.model.job import Machine
from steptrace.model.recording import Family, Recording, Step
from steptrace.model.redaction import PRIVATE
from steptrace.model.trace import StepInfo, Trace


@dataclass
class Overall:
    """Medians and spread over the steps that are not warm-ups."""

    wall_us: Spread
    verdict: Activity
    # The index of the step nearest the median, among those with the most common verdict; or, if the loop's speed
    # changed, among those of the phase that took the most time.
    typical: int
    breakdown: Dict[str, Spread]
    op_types: Dict[str, Spread]


@dataclass
class Summary:
    path: str
    steps: List[StepSummary]
    overall: Optional[Overall] = None
    cluster: Optional[ClusterSummary] = None
    missed: List[JsonObject] = field(default_factory=list)
    failures: List[JsonObject] = field(default_factory=list)
    warnings: List[str] = field(default_factory=list)
    job: Optional[JobAccount] = None
    loop: Optional[LoopAccount] = None  # The one that took the most time, unless another was asked for.
    traced_loop: Optional[int] = None  # The number of the one that the step in focus is from.
    why_no_loop: Optional[str] = None
    out_of_memory: Optional[Exhaustion] = None  # If the latest failure was that.
    layers: Optional[Layer] = None  # This and the next are of the step in focus.
    lines: List[Line] = field(default_factory=list)
    # The longest loop that trains, unless another was asked for. It is what `diff` and `tune` go by.
    training: Optional[LoopAccount] = field(default=None, metadata={PRIVATE: True})
    is_of_whole_job: bool = field(default=False, metadata={PRIVATE: True})  # No loop or stage was asked for.
    accountant: Optional[Accountant] = field(default=None, metadata={PRIVATE: True})
    # The one that the loop and the steps are from. It is `job`, unless that left the training to its children.
    shown_job: Optional[JobAccount] = field(default=None, metadata={PRIVATE: True})
    family: Optional[Family] = field(default=None, metadata={PRIVATE: True})

    @property
    def machine(self) -> Machine:
        return self.accountant.job.machine if self.accountant else Machine()

    @property
    def focus(self) -> Optional[StepSummary]:
        """The one step to show when there is room for one."""
        if self.overall:
            return self.steps[self.overall.typical]
        timed = [step for step in self.steps if step.breakdown]
        return steady(timed or self.steps)[-1] if self.steps else None


class Summarizer:
    """Takes steps one at a time, so that no more than one trace need be in memory.

    Args:
        is_brief: leaves out each step's memory and critical path, which are most of the work.
    """

    def __init__(self, recording: Recording, is_brief: bool = False) -> None:
        self._recording, self._is_brief = recording, is_brief
        self._steps: List[StepSummary] = []
        self._sources: List[Step] = []
        self._latest_runs: Optional[Executions] = None
        self._cluster = ClusterWatcher(recording)
        self.accountants = {task: Accountant(recording, task) for task in recording.jobs}
        self._step_times: Dict[Tuple[str, str], List[step_times.StepTime]] = {}

    def add(self, step: Step, trace: Trace) -> Tuple[StepSummary, Executions, CriticalPath]:
        """The step's summary, and what it was worked out from, with the clocks of its tasks aligned."""
        task, tracebacks = step.info.task, step.context.tracebacks
        runs = Executions(trace)
        on_one_clock = aligned([trace])[0]
        recorded, runs = runs, runs if on_one_clock is trace else Executions(on_one_clock)
        self._cluster.add(recorded, runs)
        if task in self.accountants:
            self.accountants[task].add(step, runs)
        path, held = (NO_PATH, []) if self._is_brief else (critical_path(runs), _peaks(step, runs))
        summary = summarize_step(runs, tracebacks, self._nearby(step.info), path, held)
        omitted = omissions.of(runs, step.context)
        if omitted:
            summary.lacks_small_ops = True
            summary.warnings.append(omitted.warning)
        typical = self._recording.typical_steps.get(task)
        if typical and summary.trigger == FlightRecorder.name:
            try:
                summary.blame = blame(runs, typical(), tracebacks)
            except InputError as error:
                self._recording.warn(f"Ignored {error}")
        self._steps.append(summary)
        self._sources.append(step)
        self._latest_runs = runs
        return summary, runs, path

    def _nearby(self, info: StepInfo) -> Optional[step_times.StepTime]:
        if info.runs or (info.untraced_us and info.between_runs_us):
            return None
        key = info.task, info.session
        if key not in self._step_times:
            self._step_times[key] = step_times.step_times(self._recording, info.task, info)
        return step_times.usual(self._step_times[key], info.step)

    def source_of(self, summary: StepSummary) -> Tuple[Step, Executions]:
        """Only the latest step is still in memory, so any other is read again."""
        index = next(index for index, step in enumerate(self._steps) if step is summary)
        step, is_latest = self._sources[index], index == len(self._steps) - 1
        runs = self._latest_runs if is_latest else None
        return step, Executions(aligned([step.trace()])[0]) if runs is None else runs

    def result(self) -> Summary:
        recording, steps = self._recording, self._steps
        if steps and steps[0].run_us is None and warm_up.starts_cold([step.wall_us for step in steps]):
            steps[0].warm_up = True
        failures = [
            {**dataclasses.asdict(failure), "source": recording.context.tracebacks.place(failure.op or "")}
            for failure in recording.failures
        ]
        summary = Summary(
            recording.path,
            steps,
            _overall(steps),
            self._cluster.result(self.accountants),
            [dataclasses.asdict(missed) for missed in recording.missed],
            failures,
            recording.warnings,
        )
        focus = summary.focus
        is_compiled = any(kind.is_compiled for times in recording.loops.values() for kind in times.kinds.values())
        if is_compiled and not (focus and _shows_compiled_ops(focus)):
            recording.warn(COMPILED)
        task = focus.task if focus else min(recording.loops or recording.jobs, default="")
        summary.accountant, traced = self.accountants.get(task), focus and recording.loop_of(focus.info)
        if summary.accountant:
            _add_accounts(summary, summary.accountant, recording, task)
            summary.traced_loop = summary.accountant.job.loops.index(traced) + 1 if traced else None
            if traced:
                _focus_on_costliest_phase(summary, summary.accountant.loop(traced), task)
        else:
            what = (
                "This folder has no record of its loop"
                if storage.is_folder(recording.path)
                else "A lone trace has no loop"
            )
            summary.why_no_loop = (
                f"{what}, so the time around the traced run is unknown. `steptrace run` and the hooks measure it."
            )
        summary.family = recording.family
        summary.job = family.account_of(recording.family) if recording.family else summary.shown_job
        if summary.job and recording.family and not recording.family.shown:
            summary.shown_job = summary.job
        if recording.latest_failure and recording.latest_failure.error == "ResourceExhaustedError":
            summary.out_of_memory = explain(recording, recording.latest_failure)
        return summary


def _add_accounts(summary: Summary, accountant: Accountant, recording: Recording, task: str) -> None:
    summary.shown_job, main = accountant.whole(), recording.loops.get(task)
    account = accountant.loop(main) if main else None
    summary.training = account if account and account.steps else None
    summary.is_of_whole_job = recording.choices[task].is_whole
    if summary.shown_job and summary.is_of_whole_job:
        rivals = [loop for loop in accountant.job.own_loops() if loop.activity != Activity.TRAINING]
        longer = [
            loop
            for loop in map(accountant.loop, rivals)
            if loop.steps and loop.wall_us > (account.wall_us if account else 0)
        ]
        account = max(longer, key=lambda loop: loop.wall_us, default=account)
    if account and account.steps:
        summary.loop = account
    else:
        summary.why_no_loop = account.warnings[0] if account else "The record of this job holds no step of any loop."


def _focus_on_costliest_phase(summary: Summary, loop: LoopAccount, task: str) -> None:
    """A trace of another phase says little about where the loop's time went."""
    phase = max(loop.phases, key=lambda loop: loop.step_us * loop.iterations)
    usable = [step for step in steady(summary.steps) if step.breakdown and step.task == task]
    inside = [step for step in usable if phase.first_step <= (step.step or 0) <= phase.last_step]
    if summary.overall and inside and len(loop.phases) > 1:
        typical = sorted(inside, key=lambda step: step.wall_us or 0)[(len(inside) - 1) // 2]
        summary.overall.typical = next(index for index, step in enumerate(summary.steps) if step is typical)


def _shows_compiled_ops(step: StepSummary) -> bool:
    """Otherwise a compiled function is one op, or none, beside the input and perhaps a counter."""
    types = [kind.type for kind in step.op_types if kind.kind == names.OpKind.COMPUTE]
    is_opaque = any(kind in ("unknown", *names.CALL_TYPES) or names.is_compiled_call(kind) for kind in types)
    return not is_opaque and any(does_arithmetic(kind) and not kind.startswith("Assign") for kind in types)


def _peaks(step: Step, runs: Executions) -> List[Peak]:
    with contextlib.suppress(InputError):  # Nothing in it has a size.
        if len(runs.trace.allocations):
            return peaks(footprint.of_step(step, runs), step.context.tracebacks)
    return []


def readable(recording: Recording, steps: List[Step]) -> Iterable[Tuple[Step, Trace]]:
    """Having no trace is an error only if there is nothing else to tell."""
    has_other_news = recording.failures or recording.jobs
    return recording.read(steps) if steps or not has_other_news else ()


def summarize(recording: Recording, steps: List[Step], with_layers: bool = False, is_brief: bool = False) -> Summary:
    summarizer = Summarizer(recording, is_brief)
    for step, trace in readable(recording, steps):
        summarizer.add(step, trace)
    summary = summarizer.result()
    if with_layers and summary.focus and not summary.focus.horovod:
        step, runs = summarizer.source_of(summary.focus)
        tree, bounded = LayerTree(runs, costs_of(recording, step, runs)), bounds.of_step(step, runs, summary.machine)
        tree.add_bounds(bounded)
        summary.layers, summary.lines = tree.root, lines.of(bounded, summary.focus.lacks_small_ops)
        by_name = {
            name: lines.total(name, own) for name, own in lines.grouped(bounded, lambda ran: ran.op.name).items()
        }
        for op in (op for op in summary.focus.ops if op.name in by_name):
            op.bound_us, op.limit = by_name[op.name].bound_us, by_name[op.name].limit
    return summary


def steady(steps: List[StepSummary]) -> List[StepSummary]:
    return warm_up.steady(steps, lambda step: dataclasses.replace(step.info, first_run=step.warm_up))


def _overall(steps: List[StepSummary]) -> Optional[Overall]:
    usable = [step for step in steady(steps) if step.breakdown]
    if len(usable) < 2:
        return None
    wall = spread([step.wall_us or 0 for step in usable])
    verdict = collections.Counter(step.verdict for step in usable if step.verdict).most_common(1)[0][0]
    typical = min((s for s in usable if s.verdict == verdict), key=lambda step: abs((step.wall_us or 0) - wall.median))
    parts = [dataclasses.asdict(step.breakdown) for step in usable if step.breakdown]
    totals = [{total.type: total.total_us for total in step.op_types} for step in usable]
    op_types = {name: spread([step.get(name, 0) for step in totals]) for name in sorted(set().union(*totals))}
    return Overall(
        wall,
        verdict,
        next(index for index, step in enumerate(steps) if step is typical),
        {name: spread([part[name] for part in parts]) for name in parts[0] if name.endswith("_us")},
        dict(sorted(op_types.items(), key=lambda item: -item[1].median)),
    )
