"""Tasks that hold a cluster back."""

from typing import Iterator

from steptrace.analysis.cluster import IMBALANCE_FACTOR
from steptrace.analysis.findings.evidence import WORTH_IT, Evidence, Finding
from steptrace.units import duration


def job(evidence: Evidence) -> Iterator[Finding]:
    cluster = evidence.summary.cluster
    for worker in [worker for worker in cluster.workers if worker.straggler] if cluster else ():
        usual = min(other.own_us or 0 for other in cluster.workers) if cluster else 0
        yield Finding(
            "job",
            f"{worker.task} is a straggler",
            f"Its own work takes {duration(worker.own_us)} a step, against {duration(usual)} on the fastest worker.",
            "Check its machine and its share of the input; with synchronous training, add backup workers.",
            saves_us=worker.own_us and worker.own_us - usual,
        )
    if (
        cluster
        and (cluster.imbalance or 0) > IMBALANCE_FACTOR
        and evidence.matters(evidence.time.transfer_us, WORTH_IT)
    ):
        yield Finding(
            "job",
            "The parameter servers are unbalanced",
            f"The busiest carries {cluster.imbalance:.1f}x the mean traffic.",
            "Partition the largest variables, or place them by size.",
            cluster.variables[0].name if cluster.variables else None,
            saves_us=evidence.time.transfer_us * (1 - 1 / (cluster.imbalance or 1)),
        )
