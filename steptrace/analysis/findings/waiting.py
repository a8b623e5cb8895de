"""Devices that wait for input, for Python or for transfers."""

from typing import Iterator

from steptrace.analysis.findings.evidence import LEAST_US, WORTH_IT, Evidence, Finding
from steptrace.model import executions
from steptrace.units import duration, size


def input_starvation(evidence: Evidence) -> Iterator[Finding]:
    if evidence.matters(evidence.time.input_us, WORTH_IT):
        op = evidence.costliest(evidence.runs.kind == executions.INPUT)
        yield Finding(
            "input_starvation",
            "The devices wait for input",
            f"For {evidence.part(evidence.time.input_us)} nothing ran while {op} waited.",
            "End the pipeline with prefetch, give map num_parallel_calls, and cache what does not change.",
            op,
            saves_us=evidence.time.input_us,
        )
    between = evidence.step.between_runs_us or 0
    if between > max(0.5 * (evidence.step.untraced_us or evidence.wall_us), 4 * LEAST_US):
        yield Finding(
            "input_starvation",
            "The devices wait for the Python loop",
            f"{duration(between)} pass between one step's end and the next one's start.",
            "Prepare batches in a tf.data pipeline and not through feed_dict, and log or evaluate less often.",
            saves_us=between,
        )


def large_transfers(evidence: Evidence) -> Iterator[Finding]:
    if evidence.step.transfers and evidence.matters(evidence.time.transfer_us, WORTH_IT):
        slowest = evidence.step.transfers[0]
        yield Finding(
            "large_transfers",
            "The devices wait for transfers",
            f"For {evidence.part(evidence.time.transfer_us)} only transfers ran. The slowest is {slowest.tensor}"
            f"{f' ({size(slowest.bytes)})' if slowest.bytes else ''} at {duration(slowest.total_us)}.",
            "Keep a tensor's producer and users on one device, prefetch input to the device, and fetch less.",
            slowest.tensor,
            saves_us=evidence.time.transfer_us,
        )
