"""With or without findings: what costs the most, and what could not be checked?"""

from dataclasses import dataclass
from typing import List, Optional

from steptrace.analysis.findings.step.traced_step import TracedStep
from steptrace.analysis.loop.parts import PartKind
from steptrace.analysis.roofline import lines
from steptrace.analysis.summary import Summary
from steptrace.model.loop import Activity

_WORTH_NAMING = 0.05  # Of the job or the step.


@dataclass
class Cost:
    name: str
    us: float
    share: float
    source: Optional[str]
    over_bound: Optional[float] = None  # For a line's ops.


def largest_in_the_job(summary: Summary) -> Optional[Cost]:
    job = summary.job
    part = next((part for part in job.parts if part.kind != Activity.STEPTRACE), None) if job else None
    if not (job and part):
        return None
    name = f"importing {part.name}" if part.kind == Activity.IMPORTS and " " not in part.name else part.name
    return Cost(name, part.us, part.us / job.wall_us, part.source)


def largest_in_a_step(summary: Summary, trace: Optional[TracedStep]) -> Optional[Cost]:
    loop, step = summary.loop, summary.focus
    if loop and loop.parts:
        part, bounded = loop.parts[0], trace.bounded() if trace else []
        for line in lines.of(bounded)[:1] if part.kind == PartKind.COMPUTE else ():
            micros = loop.us(PartKind.COMPUTE) * line.us / (sum(each.us for each in bounded) or 1)
            name, over = f"one line's ops, led by {line.op_type}", line.bound_us and line.us / line.bound_us
            return Cost(name, micros, micros / loop.step_us, line.source, over or None)
        return Cost(part.name, part.us, part.us / loop.step_us, part.source or loop.source)
    if step and step.ops and step.wall_us:
        return Cost(step.ops[0].name, step.ops[0].total_us, step.ops[0].total_us / step.wall_us, step.ops[0].source)
    return None


def unchecked(summary: Summary, trace: Optional[TracedStep]) -> List[str]:
    """Each completes "It could not check"."""
    job, loop = summary.shown_job, summary.loop
    bounded = trace.bounded() if trace else []
    known_us = sum(each.us for each in bounded if each.bound_us is not None)
    are_bounded = known_us >= (1 - 2 * _WORTH_NAMING) * sum(each.us for each in bounded) > 0
    found = ["whether a cheaper model would learn as much" if are_bounded else "how far the ops are from their bounds"]
    if loop is None:
        return [*found, "the loop around the step" if job else "the job and the loop around the step"]
    if loop.us(PartKind.UNEXPLAINED) >= _WORTH_NAMING * loop.step_us:
        found.append(f"the {loop.us(PartKind.UNEXPLAINED) / loop.step_us:.0%} of the step that is unexplained")
    if job and job.us(Activity.UNEXPLAINED) >= _WORTH_NAMING * job.wall_us:
        found.append(f"the {job.us(Activity.UNEXPLAINED) / job.wall_us:.0%} of the job that is unexplained")
    lost = loop.contention
    if lost is None:
        return [*found, "the machine's load, which is read only once a second"]
    counters = {"other processes": lost.crowded_share, "a CPU quota": lost.throttled_share, "the disk": lost.disk_share}
    missing = [name for name, value in counters.items() if value is None]
    return [*found, f"{' or '.join(missing)}, for want of the system's counters"] if missing else found
