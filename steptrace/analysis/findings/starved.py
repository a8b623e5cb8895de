"""Input that keeps the loop waiting."""

from dataclasses import dataclass
from typing import Iterator, Optional

from steptrace.analysis.findings.finding import Evidence, Finding
from steptrace.analysis.loop.between_steps import BUSY_INTERPRETER
from steptrace.analysis.loop.input_report import InputReport, PythonWork
from steptrace.model import executions
from steptrace.model.activity import Activity, Detail

CHECKER = "input_starvation"
_SETS_THE_PACE = 0.15  # Of the step, or of a lone trace: a tenth, and what tracing adds.


@dataclass
class Starved:
    op: Optional[str]  # The one that waits.
    wait_us: float
    report: Optional[InputReport] = None  # None for a lone trace.
    python: Optional[PythonWork] = None  # Of the stage or the queue that limits it.
    spare_us: float = 0  # No overlap can make a step shorter than its CPU time spread over all the cores.
    takes_the_cores: bool = False  # Its Python computes for longer than the loop waits, and no core is free.


def find(evidence: Evidence) -> Iterator[Finding]:
    loop, trace = evidence.loop, evidence.trace
    if loop is None:
        if trace and trace.time.input_us >= _SETS_THE_PACE * trace.wall_us:
            facts = Starved(trace.costliest(trace.runs.kind == executions.INPUT), trace.time.input_us)
            yield _finding(evidence, facts, facts.op and trace.place(facts.op), facts.wait_us, facts.op)
        return
    report, wait_us = loop.input, loop.us(Activity.INPUT)
    if report is None:  # Keras's own queue.
        for part in evidence.parts(Activity.INPUT):
            facts_of_part = part if part.detail == Detail.AWAITED else Starved(part.name, part.us)
            yield _finding(evidence, facts_of_part, part.source, part.us, None)
        return
    if not wait_us or loop.steps_run == 1:  # One step waits for the pipeline to start, whatever its stages are.
        return
    stage, queue, cores = report.limiting, report.queue, evidence.machine.cores or 1
    python = stage.python if stage else queue.python if queue else None
    if report.is_buffered and not python and wait_us < loop.crowded_share * loop.step_us / 2:
        return  # Its thread may only be waiting for a core.
    facts = Starved(report.op, wait_us, report, python, loop.step_us * max(1 - (loop.busy_cores or 0) / cores, 0))
    cpu_us = min(python.us * python.cpu_share, loop.step_us) if stage and python else 0
    is_busy = facts.spare_us * cores < loop.step_us
    facts.takes_the_cores = is_busy and cpu_us > max(wait_us, BUSY_INTERPRETER * loop.step_us)
    source = (python and python.source) or (stage.source if stage else queue.source if queue else report.source)
    finding = _finding(
        evidence, facts, source, cpu_us if facts.takes_the_cores else wait_us, stage.op if stage else report.op
    )
    # A shorter wait than other processes cause may be only a wait for a core.
    least_us = max(_SETS_THE_PACE, loop.crowded_share) * loop.step_us
    if facts.takes_the_cores or (report.is_buffered and wait_us > least_us):
        # Time that is saved anywhere else would only lengthen the wait.
        finding.claims.update(evidence.of_loop(loop.parts, float("inf") if wait_us > least_us else finding.step_us))
    yield finding


def _finding(evidence: Evidence, facts: object, source: Optional[str], micros: float, op: Optional[str]) -> Finding:
    finding = evidence.per_step(CHECKER, facts, source, micros, evidence.of_trace(Activity.INPUT, micros))
    finding.kind, finding.op = Activity.INPUT, op
    return finding
