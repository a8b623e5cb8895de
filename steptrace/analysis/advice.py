"""What would make the job faster? Gathers the findings, and ranks them by the time that they would save."""

import collections
import dataclasses
import math
from dataclasses import dataclass, field
from typing import Dict, Iterator, List, Optional, Tuple

from steptrace.analysis import limits
from steptrace.analysis.findings.evidence import MINOR, WORTH_SAYING, Evidence, Finding, Topic, is_worth_saying
from steptrace.analysis.findings.gpu import idle_gpu
from steptrace.analysis.findings.ops import far_from_bound
from steptrace.analysis.findings.registry import find_all
from steptrace.analysis.findings.step.traced_step import WORTH_IT, TracedStep
from steptrace.analysis.job.account import JobAccount
from steptrace.analysis.job.parts import IN_CHILDREN, LEAST_NOTICED_US
from steptrace.analysis.limits import Cost
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import PartKind
from steptrace.analysis.roofline import replacements
from steptrace.analysis.summary import Summary, summarize
from steptrace.model.executions import Executions
from steptrace.model.loop import Activity, Loop
from steptrace.model.recording import Family, Recording, Step

_CHILDS_STEPS = 3
_PIECES = 3  # So many smaller findings of one checker count as one minor one.


@dataclass
class Advice:
    step: Optional[int]
    wall_us: Optional[float]
    findings: List[Finding]  # The largest saving first.
    warnings: List[str]
    step_us: Optional[float] = None  # Of the whole loop, where that was measured.
    job_us: Optional[float] = None
    largest_in_job: Optional[Cost] = None
    largest_in_step: Optional[Cost] = None
    unchecked: List[str] = field(default_factory=list)


def advise(recording: Recording, steps: List[Step], measure: bool = False) -> Advice:
    """With `measure`, known replacements are timed on this machine, which needs TensorFlow."""
    advice = advise_on(summarize(recording, steps), steps)
    for finding in advice.findings if measure else ():
        if finding.replacement:
            saved = replacements.share_saved(finding.replacement)
            finding.saving_us, finding.job_saving_us = saved * finding.saving_us, saved * finding.job_saving_us
            finding.is_measured = True
    advice.findings.sort(key=_by_saving)
    return advice


def _by_saving(finding: Finding) -> Tuple[float, float]:
    return -finding.job_saving_us, -finding.saving_us


def advise_on(summary: Summary, steps: List[Step], runs: Optional[Executions] = None) -> Advice:
    """`runs` are those of the step in focus, if they are at hand."""
    focus, loop, trace, caveats = summary.focus, summary.loop, None, list(summary.warnings)
    if focus is not None and focus.breakdown is not None:
        step = next(each for each in steps if (each.info.step, each.info.task) == (focus.step, focus.task))
        runs = Executions(step.trace()) if runs is None else runs
        trace = TracedStep(None, focus, runs, focus.breakdown, focus.wall_us or 0, step, summary.machine)
        caveats += focus.warnings
        caveats += ["The only traced step is a warm-up, so these findings may not hold later."] if focus.warm_up else []
    elif focus is not None and focus.horovod:
        caveats.append("A Horovod timeline has no ops, so no checker could run. `summary` shows its tensors.")
    else:
        result = "the ops were not checked" if loop or summary.shown_job else "no checker could run"
        caveats.append(f"There is no timed step here, so {result}.")
    findings: List[Finding] = []
    for evidence, iterations in _evidence(summary, trace):
        findings += _findings(evidence, iterations)
        caveats += [each for each in evidence.loop.warnings if each not in caveats] if evidence.loop else []
    findings = _inside_evaluations(_minor_if_they_add_up(_machine_once(findings), summary), summary)
    if summary.job and summary.family:
        findings = _of_the_family(findings, summary.job, summary.family)
    findings.sort(key=_by_saving)
    number, wall_us = (focus.step, focus.wall_us) if focus and trace else (None, None)
    times = loop.step_us if loop else None, summary.job.wall_us if summary.job else None
    largest = limits.largest_in_the_job(summary), limits.largest_in_a_step(summary, trace)
    return Advice(number, wall_us, findings, caveats, *times, *largest, limits.unchecked(summary, trace))


def _of_the_family(own: List[Finding], job: JobAccount, family: Family) -> List[Finding]:
    """`own` are those of the job that is shown. One child stands for those like it, and saves what they all would."""
    waited_us = sum(part.us for part in job.parts if part.name == IN_CHILDREN)
    found = (
        _as_anothers(_findings(Evidence(_without_children(job), machine=job.record.machine), 0))
        if family.shown
        else own
    )
    for group in family.groups:
        is_shown = any(each is shown for each in group for shown in family.shown)
        if len(family.shown) > 1 and is_shown:  # The tasks of a cluster are judged together.
            found, own = found + own, []
            continue
        walls_us = [each.wall_us for child in group for each in child.jobs.values()]
        scale = sum(walls_us) / walls_us[0] * waited_us / sum(each.wall_us for each in job.children)
        for finding in own if is_shown else _as_anothers(advise(group[0], group[0].steps[-_CHILDS_STEPS:]).findings):
            finding.job_saving_us *= scale
            found.append(finding)
    return _machine_once(found)


def _as_anothers(findings: List[Finding]) -> List[Finding]:
    """Without what points into their own job's record."""
    return [dataclasses.replace(each, op=None, loop=None, during_us=(), topic=Topic.JOB) for each in findings]


def _without_children(job: JobAccount) -> JobAccount:
    return dataclasses.replace(job, parts=[each for each in job.parts if each.name != IN_CHILDREN])


def _machine_once(findings: List[Finding]) -> List[Finding]:
    """A cause outside the program slows every loop, and is one finding."""
    kept: List[Finding] = []
    for finding in findings:
        is_outside = finding.source is None and finding.kind is None
        first = next((each for each in kept if is_outside and each.title == finding.title), None)
        if first:
            first.job_saving_us += finding.job_saving_us
        else:
            kept.append(finding)
    return kept


def _minor_if_they_add_up(findings: List[Finding], summary: Summary) -> List[Finding]:
    """Anybody's job has one small cost or another. They are worth hearing of when there is a tenth to gain in all."""
    job_us = summary.shown_job.own_us if summary.shown_job else math.inf
    least_us = max(MINOR * job_us, LEAST_NOTICED_US)
    by_checker: Dict[str, float] = collections.defaultdict(float)
    for finding in (each for each in findings if each.is_minor and each.job_saving_us >= least_us / _PIECES):
        by_checker[finding.checker] += finding.job_saving_us
    small = [each for each in findings if min(_PIECES * each.job_saving_us, by_checker[each.checker]) < least_us]
    kept = [each for each in findings if not (each.is_minor and each in small)]
    is_enough = sum(each.job_saving_us for each in kept) >= WORTH_SAYING * job_us
    return [each for each in kept if is_enough or not each.is_minor]


def _inside_evaluations(findings: List[Finding], summary: Summary) -> List[Finding]:
    """To evaluate less often is the last resort, so it gives way to a fix for most of the evaluation's time."""
    loops = (
        {loop.number for loop in summary.shown_job.loops if loop.kind == Activity.EVALUATION}
        if summary.shown_job
        else set()
    )
    inside = [each for each in findings if each.loop in loops or each.is_inside_evaluation]
    saved_us = sum(each.job_saving_us for each in inside if not each.is_minor or each.is_inside_evaluation)
    return [each for each in findings if each.kind != PartKind.EVALUATION or each.job_saving_us >= 2 * saved_us]


def _evidence(summary: Summary, trace: Optional[TracedStep]) -> Iterator[Tuple[Evidence, float]]:
    """With how often the job took such a step. Loops that did the same with one model count as one."""
    accountant = summary.accountant
    machine = dataclasses.replace(summary.machine, cores=(trace and trace.source.info.cores) or summary.machine.cores)
    whole = Evidence(summary.shown_job and _without_children(summary.shown_job), None, trace, summary.cluster, machine)
    if accountant is None:
        yield whole, 0
        return
    job, main = accountant.job, [each.number for each in (summary.training, summary.loop) if each]
    numbers = [*filter(None, [summary.traced_loop]), *main]
    if summary.shown_job and summary.is_of_whole_job:
        numbers += [each.number for each in sorted(summary.shown_job.loops, key=lambda each: -each.wall_us)]
    seen: List[Loop] = []
    for loop in (job.loops[number - 1] for number in numbers):
        alike = accountant.alike(loop)
        matters = not seen or sum(map(accountant.turns.us, alike)) >= MINOR * job.wall_us
        if alike[0] in seen or not (loop in job.own_loops() and (matters or job.loops.index(loop) + 1 in main)):
            continue
        account = accountant.loop(max(job.chain_of(loop), key=accountant.turns.us))
        evidence = dataclasses.replace(
            Evidence(machine=machine) if seen else whole, loop=account if account.steps else None
        )
        seen.append(alike[0])
        yield evidence, sum(each.steps for each in alike) / account.steps_per_iteration
    if not seen:
        yield whole, 0


def _findings(evidence: Evidence, iterations: float) -> List[Finding]:
    trace, loop = evidence.trace, evidence.loop
    if trace:
        trace.loop = loop
    findings = list(find_all(evidence))
    for finding in findings:
        if trace and finding.op and finding.source is None:
            finding.source = trace.place(finding.op)
        finding.saving_us = finding.saving_us or finding.saves_us or 0
    findings = _worth_saying(findings, loop) if loop else findings
    explained = {checker for finding in findings if not finding.is_minor for checker in finding.explains}
    findings = [finding for finding in findings if finding.checker not in explained]
    named = {each.source for each in findings if each.op and each.checker != far_from_bound.CHECKER}
    findings = [each for each in findings if each.checker != far_from_bound.CHECKER or each.source not in named]
    _leave_the_rest_to_idle_gpus(findings)
    for finding in (each for each in findings if not each.job_saving_us):
        finding.job_saving_us, finding.loop = finding.saving_us * iterations, loop.number if loop else None
    return findings


def _worth_saying(findings: List[Finding], loop: LoopAccount) -> List[Finding]:
    """Behind input that is made ahead and still too slow, saving time anywhere else only lengthens the wait."""
    # A shorter wait than other processes cause may be only a wait for a core.
    least_us = max(WORTH_IT, (loop.contention and loop.contention.crowded_share) or 0) * loop.step_us
    input_sets_the_pace = loop.input and loop.input.is_buffered and loop.us(PartKind.INPUT) > least_us
    kept = [each for each in findings if each.kind in (None, PartKind.INPUT) or not input_sets_the_pace]
    for finding in kept:
        finding.is_minor |= finding.kind is not None and not is_worth_saying(finding.saving_us, loop.step_us)
    return [each for each in kept if not each.is_minor or each.source]


def _leave_the_rest_to_idle_gpus(findings: List[Finding]) -> None:
    """An idle GPU is the sum of the other findings, so it is credited only with what they leave."""
    findings.sort(key=lambda finding: finding.checker == idle_gpu.CHECKER)
    others = [finding.saving_us for finding in findings if finding.checker != idle_gpu.CHECKER and finding.saving_us]
    for finding in (each for each in findings if each.checker == idle_gpu.CHECKER):
        finding.saving_us = max(min([finding.saving_us - sum(others), *others]), 0)
