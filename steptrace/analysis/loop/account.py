"""The loop's account: the time of a step, in parts that add up."""

import collections
import statistics
from dataclasses import dataclass, field
from typing import Dict, List, Optional

from steptrace.analysis import contention, gpu_load
from steptrace.analysis.awaited import AwaitedWork
from steptrace.analysis.contention import Contention
from steptrace.analysis.footprint import leak
from steptrace.analysis.footprint.leak import Leak
from steptrace.analysis.gpu_load import GpuLoad
from steptrace.analysis.loop import between_steps, phases, slowdown, stalls, train_runs
from steptrace.analysis.loop.input_report import InputReport
from steptrace.analysis.loop.ledger import Ledger
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.parts import Part, totals_by_kind
from steptrace.analysis.loop.pauses import Pause
from steptrace.analysis.loop.phases import Phase
from steptrace.analysis.loop.slowdown import Slowdown
from steptrace.analysis.loop.stalls import Stalls
from steptrace.analysis.loop.traces import LoopTraces
from steptrace.model import stacks
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import Feed, Loop, LoopStyle, Padding, RunKind
from steptrace.model.redaction import PRIVATE
from steptrace.units import duration

TOO_FEW = "Too few steps ran untraced after the warm-up to say what the whole loop takes."
_IN_A_POOL = "A pool's threads ran the steps, so there is no one loop to account for."
_ONE_OF_SEVERAL = "Several threads ran steps. This is the account of one of them, and counts only its steps."
_ONLY_STEP_TIMES = (
    "This folder has no record of its loop, so the time around the traced run is unknown. "
    "`steptrace run` and the hooks measure it."
)
_PIECE_STEPS, _MOST_PAUSES, _LEAST_NEW_OPS = 8, 3, 3
_CONTENDED = "steptrace was writing traces during most steps, so the step time may be too high. Trace fewer."


@dataclass
class PlanCheck:
    """The train op's run under a plan from `place`."""

    predicted_us: float
    measured_us: float
    measured_share: float  # Of the op time behind the prediction. The rest was estimated.


@dataclass
class LoopAccount:
    step_us: float
    verdict: Activity
    parts: List[Part]
    phases: List[Phase] = field(default_factory=list)
    number: int = 1  # In its job.
    kind: Activity = Activity.TRAINING
    name: str = ""
    source: Optional[str] = None
    wall_us: float = 0  # That it owns. No moment is in two loops'.
    steps_run: int = 0
    steps: int = 0  # Measured, after the warm-up. With none, `step_us` is only the plain mean of what ran.
    untraced_steps: int = 0
    steps_per_iteration: int = 1  # Above 1, every figure here is for that many steps together.
    steps_per_execution: int = 1  # Above 1, every figure here is for one execution of up to that many steps.
    style: LoopStyle = LoopStyle.SESSION
    startup_us: Dict[str, float] = field(default_factory=dict)
    steptrace_us: float = 0  # For each step, outside its runs. It is not in `step_us`.
    busy_cores: Optional[float] = None
    new_ops_per_step: float = 0
    feeds: List[Feed] = field(default_factory=list)  # Those that were converted.
    largest_fetch: Optional[str] = None
    fetched_bytes: int = 0
    session_source: Optional[str] = None
    input: Optional[InputReport] = None
    placement: Optional[PlanCheck] = None
    stalls: Optional[Stalls] = None
    contention: Optional[Contention] = None
    gpus: List[GpuLoad] = field(default_factory=list)
    leak: Optional[Leak] = None
    warnings: List[str] = field(default_factory=list)
    awaited: List[AwaitedWork] = field(default_factory=list, metadata={PRIVATE: True})  # Between its runs.
    median_step_us: float = field(default=0, metadata={PRIVATE: True})
    slowdown: Optional[Slowdown] = field(default=None, metadata={PRIVATE: True})
    kinds: List[RunKind] = field(default_factory=list, metadata={PRIVATE: True})  # Of the measured steps' runs.
    padding: Optional[Padding] = None
    batch_callbacks: List[str] = field(default_factory=list, metadata={PRIVATE: True})

    @property
    def crowded_share(self) -> float:
        return (self.contention and self.contention.crowded_share) or 0

    @property
    def grows(self) -> bool:
        """Its graph does. One or two new ops are a summary or the like that was made late."""
        return self.new_ops_per_step * self.steps >= _LEAST_NEW_OPS

    def awaited_for(self, part: Part) -> Optional[AwaitedWork]:
        return next((work for work in self.awaited if part.detail == Detail.AWAITED and work.name == part.name), None)

    def retraced(self, part: Part) -> Optional[RunKind]:
        kinds = reversed(self.kinds) if part.detail == Detail.RETRACING else ()
        return next((kind for kind in kinds if kind.retrace and kind.name == part.subject), None)

    def mostly_waits_in(self, part: Part) -> bool:
        """Python that computed would need a core for all of its time, whatever else the process did."""
        load = self.contention
        return load is not None and load.own_cores * self.step_us < (1 - self.crowded_share) * part.us / 2

    def us(self, kind: Activity) -> float:
        return sum(part.us for part in self.parts if part.kind == kind)


def account_of(loop: Loop, measured: MeasuredSteps, traces: LoopTraces) -> LoopAccount:
    """`measured` may have more steps of the same kind, for a loop that is too short to go by its own."""
    job, account = measured.job, _measured(measured, traces) if measured.are_enough else _plain_mean(loop, measured)
    account.warnings += [_ONE_OF_SEVERAL] if loop.threads_share_steps and measured.are_enough else []
    if measured.are_enough and measured.loop is loop and measured.is_whole:
        account.phases = _phases(measured, traces)
        account.stalls = None if account.phases else stalls.find(loop, measured.untraced)
        account.slowdown = slowdown.find(account.phases, traces, loop.changed_feeds)
        account.contention, account.leak = contention.between(job, loop.start_us, loop.end_us), leak.find(job, loop)
    if account.phases:
        whole = _total(phases.mean_parts(account.phases))
        account.step_us, account.verdict, account.parts = whole.step_us, whole.verdict, whole.parts
    else:
        only = Phase(loop.first_step, loop.last_step, account.step_us, account.verdict, account.parts)
        only.median_us, account.phases = account.median_step_us, [only]
        only.iterations, only.during_us = account.steps / account.steps_per_iteration, (loop.start_us, loop.end_us)
    account.warnings += [_describe(pause) for pause in measured.pauses[:_MOST_PAUSES] if measured.is_whole]
    account.number = [other.number for other in job.loops].index(loop.number) + 1
    account.kind, account.name = loop.activity, stacks.name_of(loop)
    account.source, account.session_source = map(stacks.place_of, (stacks.of_steps(loop), loop.stacks[loop.stack]))
    account.wall_us, account.steps_run, account.style = loop.us, loop.steps, loop.style
    account.steps_per_execution, account.padding = loop.steps_per_execution, loop.padding
    account.batch_callbacks = loop.batch_callbacks
    if measured.groups:
        account.gpus = gpu_load.between(job, measured.groups[0].start_us, measured.groups[-1].end_us)
    account.steptrace_us = sum(group.steptrace_us for group in loop.groups) / loop.steps * account.steps_per_iteration
    account.startup_us = {"first run": loop.groups[0].us} if loop.groups else {}
    return account


def _plain_mean(loop: Loop, measured: MeasuredSteps) -> LoopAccount:
    groups = loop.groups[1:] or loop.groups
    step_us = sum(group.us for group in groups) / max(sum(group.steps for group in groups), 1)
    why = _ONLY_STEP_TIMES if loop.has_only_step_times else _IN_A_POOL if measured.is_handed_steps else TOO_FEW
    parts = [Part(Activity.UNEXPLAINED, "all of it", step_us, None)]
    return LoopAccount(step_us, Activity.UNEXPLAINED, parts, warnings=[why])


def _describe(pause: Pause) -> str:
    step = pause.name.capitalize()
    why = ", as the job was stopped from outside" if pause.is_from_outside else ""
    return f"{step} took {duration(pause.group.max_us)}{why}. It is in the job's time, and not in a step's."


def _booked(measured: MeasuredSteps, traces: LoopTraces) -> Ledger:
    ledger = Ledger(measured, traces)
    by_train_op: Dict[str, List[str]] = collections.defaultdict(list)
    for key in ledger.rates:
        if ledger.loop.kinds[key].trains:
            by_train_op[ledger.loop.kinds[key].train_op].append(key)
        else:
            between_steps.add_other_run(ledger, key)
    between_steps.add_gaps(ledger)
    train_runs.add_all(ledger, list(by_train_op.values()))
    if ledger.loop.style != LoopStyle.SESSION and ledger.waiting_op:
        between_steps.charge_interpreter_to_input(ledger, ledger.waiting_op)
    between_steps.add_new_sessions(ledger)
    return ledger


def _total(parts: List[Part]) -> LoopAccount:
    return LoopAccount(sum(part.us for part in parts), next(iter(totals_by_kind(parts)), Activity.UNEXPLAINED), parts)


def _measured(measured: MeasuredSteps, traces: LoopTraces) -> LoopAccount:
    ledger, loop = _booked(measured, traces), measured.loop
    account, kinds = _total(ledger.parts.largest_first()), [loop.kinds[key] for key in ledger.rates]
    account.steps, account.untraced_steps = measured.count, measured.untraced_count
    account.median_step_us = statistics.median(measured.iterations_us() or [account.step_us])
    account.steps_per_iteration, account.busy_cores = ledger.scale, ledger.busy_cores
    account.new_ops_per_step = (loop.graph_ops_at_end - loop.graph_ops_at_start) / loop.steps
    converted = [
        feed for kind in sorted(kinds, key=lambda kind: kind.trains) for feed in kind.feeds if feed.is_converted
    ]
    account.feeds = list({feed.name: feed for feed in converted}.values())
    fetched = {name: size for kind in kinds for name, size in kind.fetched_bytes.items()}
    account.largest_fetch = max(fetched, key=fetched.__getitem__) if fetched else None
    account.fetched_bytes = sum(fetched.values())
    account.warnings = [*ledger.warnings, _CONTENDED] if measured.is_contended else ledger.warnings
    account.kinds, account.awaited = kinds, list(filter(None, ledger.sites.awaited.values()))
    usual = max((key for key in ledger.rates if loop.kinds[key].trains), key=ledger.rates.__getitem__, default=None)
    if loop.plan and usual:
        account.placement = PlanCheck(loop.plan.predicted_us, measured.mean_us(usual), loop.plan.measured_share)
    if ledger.waiting_op:
        account.input = ledger.input.report(ledger.waiting_op, account.step_us, account.us(Activity.INPUT))
    return account


def _phase(own: MeasuredSteps, traces: LoopTraces, first_step: int, last_step: int) -> Phase:
    whole, iterations = _total(_booked(own, traces).parts.largest_first()), own.count / own.loop.steps_per_iteration
    return Phase(first_step, last_step, whole.step_us, whole.verdict, whole.parts, iterations)


def _phases(measured: MeasuredSteps, traces: LoopTraces) -> List[Phase]:
    """Empty if there is only one."""
    loop, firsts = measured.loop, [1, *phases.first_steps(measured.untraced, bool(measured.loop.changed_feeds))]
    found: List[Phase] = []
    for first, following in zip(firsts, [*firsts[1:], loop.steps + 1]) if len(firsts) > 1 else ():
        own = measured.between(first, following - 1)
        last_step = max(group.last_step for group in loop.groups if group.first < following)
        first_step = found[-1].last_step + 1 if found else loop.first_step
        phase = _phase(own, traces.within(first_step, last_step), first_step, last_step)
        lost = contention.between(measured.job, own.groups[0].start_us, own.groups[-1].end_us)
        phase.median_us = statistics.median(own.iterations_us() or [phase.step_us])
        phase.crowded_share = (lost.crowded_share or 0) if lost else 0
        end_us = next((group.start_us for group in loop.groups if group.first >= following), loop.end_us)
        phase.during_us = found[-1].during_us[1] if found else loop.start_us, end_us
        found.append(phase)
    return found


def pieces_of(
    phase: Phase, measured: MeasuredSteps, traces: LoopTraces, least_us: float, has_others: bool
) -> List[Phase]:
    """A phase in stretches of about that length, each with enough steps for an account. Empty if it is that short."""
    loop, (start_us, end_us) = measured.loop, phase.during_us
    groups = [group for group in measured.untraced if start_us <= group.start_us < end_us]
    starts, steps = groups[:1], 0
    for group in groups:
        if steps >= _PIECE_STEPS * loop.steps_per_iteration and group.start_us - starts[-1].start_us >= least_us:
            starts, steps = [*starts, group], 0
        steps += group.steps
    if steps < _PIECE_STEPS * loop.steps_per_iteration:
        starts = starts[:-1]
    if len(starts) < 2 or not measured.are_enough:
        return []
    found, own_traces = [], traces.within(phase.first_step, phase.last_step) if has_others else traces
    for first, last in zip(starts, [*(start.first - 1 for start in starts[1:]), groups[-1].first]):
        own = measured.between(first.first, last)
        end = own.groups[-1]
        first_step = first.last_step - first.steps * loop.steps_per_execution + 1
        piece = _phase(own, own_traces, first_step, end.last_step)
        piece.during_us = first.start_us, end.end_us
        found.append(piece)
    return found
