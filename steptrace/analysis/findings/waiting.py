"""Devices that wait in a traced step. Where the loop was measured, `input_pipeline` and `loop` know more."""

from typing import Iterator, Optional

from steptrace.analysis.findings.evidence import LEAST_US, WORTH_IT, Evidence, Finding
from steptrace.analysis.loop.parts import PartKind
from steptrace.model import executions, names
from steptrace.units import duration, size


def input_starvation(evidence: Evidence) -> Iterator[Finding]:
    if evidence.summary.loop:
        return
    if evidence.matters(evidence.time.input_us, WORTH_IT):
        op = evidence.costliest(evidence.runs.kind == executions.INPUT)
        yield Finding(
            "input_starvation",
            "The devices wait for input",
            f"For {evidence.part(evidence.time.input_us)} nothing ran while {op} waited.",
            _input_fix(evidence, op),
            op,
            saves_us=evidence.time.input_us,
            kind=PartKind.INPUT,
        )
    between = evidence.step.between_runs_us or 0
    if between > max(0.5 * (evidence.step.untraced_us or evidence.wall_us), 4 * LEAST_US):
        yield Finding(
            "input_starvation",
            "The devices wait for the Python loop",
            f"{duration(between)} pass between one step's end and the next one's start.",
            "Prepare batches in a tf.data pipeline and not through feed_dict, and log or evaluate less often.",
            saves_us=between,
            kind=PartKind.PYTHON,
        )


def _input_fix(evidence: Evidence, op: Optional[str]) -> str:
    runs = evidence.runs
    if any("Queue" in runs.ops[runs.op[index]].type for index in runs.named([op or ""])[:1]):
        return "Give the queue more producer threads, or make each producer faster."
    stages = " ".join(name for name in runs.ops.names.values if name.startswith(names.STAGE_PREFIX))
    fixes = {"Prefetch": "end the pipeline with prefetch", "ParallelMap": "give map num_parallel_calls"}
    untried = [fix for stage, fix in fixes.items() if stage not in stages]
    return (
        f"{', '.join([*untried, 'cache what does not change']).capitalize()}. `steptrace run` can name the slow stage."
    )


def large_transfers(evidence: Evidence) -> Iterator[Finding]:
    runs = evidence.runs
    collectives = runs.of_type(names.is_collective)
    is_collectives = evidence.busy_us(collectives) > sum(each.total_us for each in evidence.step.transfers)
    if is_collectives and evidence.matters(evidence.time.transfer_us, WORTH_IT):
        op = evidence.costliest(collectives)
        yield Finding(
            "large_transfers",
            "The devices wait for collectives",
            f"For {evidence.part(evidence.time.transfer_us)} only collectives such as all-reduce ran. "
            f"The slowest is {op}.",
            "Use a larger batch on each device or add up gradients over several steps, so as to reduce less often. "
            "Check that the devices use their fastest link, and that none of them arrives late.",
            op,
            saves_us=evidence.time.transfer_us,
            kind=PartKind.TRANSFER,
        )
    elif evidence.step.transfers and evidence.matters(evidence.time.transfer_us, WORTH_IT):
        slowest = evidence.step.transfers[0]
        yield Finding(
            "large_transfers",
            "The devices wait for transfers",
            f"For {evidence.part(evidence.time.transfer_us)} only transfers ran. The slowest is {slowest.tensor}"
            f"{f' ({size(slowest.bytes)})' if slowest.bytes else ''} at {duration(slowest.total_us)}.",
            "Keep a tensor's producer and users on one device, prefetch input to the device, and fetch less.",
            slowest.tensor,
            saves_us=evidence.time.transfer_us,
            kind=PartKind.TRANSFER,
        )
