"""What makes the job slow? Gathers the evidence of each loop and each child, and ranks the findings by their cost."""

import dataclasses
from dataclasses import dataclass
from typing import Iterator, List, Optional

from steptrace.analysis import limits
from steptrace.analysis.findings import choosing
from steptrace.analysis.findings.finding import MINOR, Evidence, Finding
from steptrace.analysis.findings.traced_step import TracedStep
from steptrace.analysis.job.account import JobAccount
from steptrace.analysis.limits import Cost, Unchecked
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.summary import Summary, summarize
from steptrace.model.activity import Detail
from steptrace.model.executions import Executions
from steptrace.model.loop import Loop
from steptrace.model.recording import Family, Recording, Step
from steptrace.record.children import STANDING_FOR_THE_REST

_CHILDS_STEPS = 3
_MOST_LOOPS = 40


@dataclass
class Diagnosis:
    summary: Summary
    trace: Optional[TracedStep]
    findings: List[Finding]  # The largest first.
    evidence: List[Evidence]
    largest_in_job: Optional[Cost]
    largest_in_step: Optional[Cost]
    unchecked: Unchecked


def diagnose(recording: Recording, steps: List[Step]) -> Diagnosis:
    return of_summary(summarize(recording, steps), steps)


def of_summary(summary: Summary, steps: List[Step], runs: Optional[Executions] = None) -> Diagnosis:
    """`runs` are those of the step in focus, if they are at hand."""
    focus, trace = summary.focus, None
    if focus is not None and focus.breakdown is not None:
        step = next(step for step in steps if (step.info.step, step.info.task) == (focus.step, focus.task))
        trace = TracedStep(focus, Executions(step.trace()) if runs is None else runs, step, summary.machine)
    evidence = list(_evidence(summary, trace))
    findings = choosing.findings_of(evidence)
    if summary.job and summary.family:
        findings = _of_the_family(findings, summary.job, summary.family)
    findings.sort(key=lambda finding: (-finding.job_us, -finding.step_us))
    largest = limits.largest_in_the_job(summary), limits.largest_in_a_step(summary, trace)
    return Diagnosis(summary, trace, findings, evidence, *largest, limits.unchecked(summary, trace))


def _evidence(summary: Summary, trace: Optional[TracedStep]) -> Iterator[Evidence]:
    """Loops that did the same with one model count as one."""
    accountant, job = summary.accountant, summary.shown_job and _without_children(summary.shown_job)
    machine = dataclasses.replace(summary.machine, cores=(trace and trace.source.info.cores) or summary.machine.cores)
    first = Evidence(job, None, trace, summary.cluster, machine)
    if accountant is None:
        yield first
        return
    loops, main = accountant.job.loops, [loop.number for loop in (summary.training, summary.loop) if loop]
    numbers = [*filter(None, [summary.traced_loop]), *main]
    if job and summary.is_of_whole_job:
        numbers += [loop.number for loop in sorted(job.loops, key=lambda loop: -loop.wall_us)]
    at_line = {(loop.kind, loop.source): 0.0 for loop in job.loops} if job else {}
    for account in job.loops if job else ():
        at_line[account.kind, account.source] += account.wall_us
    seen: List[Loop] = []
    for number in numbers:
        loop = loops[number - 1]
        alike, is_main = accountant.alike(loop), not seen or number in main
        if alike[0] in seen or loop not in accountant.job.own_loops() or len(seen) >= _MOST_LOOPS:
            continue
        longest = max(accountant.job.chain_of(loop), key=accountant.turns.us)
        account = accountant.loop(longest)
        if is_main or at_line[account.kind, account.source] >= MINOR * accountant.job.wall_us:
            evidence = Evidence(job, machine=machine, is_main=is_main) if seen else first
            evidence.loop = account if account.steps else None
            others = [_steps_like(account, like, accountant.turns.us(like)) for like in alike if like is not longest]
            evidence.iterations = _iterations(account, longest.steps + sum(others))
            if evidence.trace:
                evidence.trace.loop = evidence.loop
                evidence.trace.least_us = accountant.least_op_us(longest, evidence.trace.step.step or 0)
            seen.append(alike[0])
            yield evidence
    if not seen:
        yield first


def _steps_like(account: LoopAccount, other: Loop, wall_us: float) -> float:
    """A quicker loop, such as one with smaller batches, counts for as many of the account's steps as fit its time."""
    return min(other.steps, wall_us / (account.step_us or 1) * account.steps_per_iteration)


def _iterations(account: LoopAccount, steps: float) -> float:
    """How many of its mean steps come to all of them. Those that it left out as warm-up were like its first phase's."""
    if len(account.phases) < 2:
        return steps / account.steps_per_iteration
    measured = sum(phase.iterations for phase in account.phases)
    left_out = max(account.steps_run / account.steps_per_iteration - measured, 0)
    return (measured + left_out * account.phases[0].step_us / account.step_us) * steps / account.steps_run


def _of_the_family(own: List[Finding], job: JobAccount, family: Family) -> List[Finding]:
    """`own` are those of the job that is shown. A few children stand for those like them, and cost what they all do."""
    waited_us = sum(part.us for part in job.parts if part.detail == Detail.IN_CHILDREN)
    parents = Evidence(_without_children(job), machine=job.record.machine)
    found = choosing.findings_of([parents]) if family.shown else own
    for group in family.groups:
        if len(family.shown) > 1 and any(child is shown for child in group for shown in family.shown):
            found, own = found + own, []  # The tasks of a cluster are judged together.
            continue
        walls_us = [sum(one.wall_us for one in child.jobs.values()) for child in group]
        scale = (
            sum(walls_us) / sum(walls_us[:STANDING_FOR_THE_REST]) * waited_us / sum(one.wall_us for one in job.children)
        )
        for child in group[:STANDING_FOR_THE_REST]:
            is_shown = any(child is shown for shown in family.shown)
            for finding in own if is_shown else diagnose(child, child.steps[-_CHILDS_STEPS:]).findings:
                found.append(dataclasses.replace(finding, job_us=finding.job_us * scale))
    return choosing.added_up(found)


def _without_children(job: JobAccount) -> JobAccount:
    return dataclasses.replace(job, parts=[part for part in job.parts if part.detail != Detail.IN_CHILDREN])
