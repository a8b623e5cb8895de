"""Tasks that hold a cluster back."""

from dataclasses import dataclass
from typing import Dict, Iterator, List, Optional, Tuple

from steptrace.analysis.cluster.stretches import HoldUp, Stretch
from steptrace.analysis.cluster.watcher import IMBALANCE_FACTOR
from steptrace.analysis.cluster.workers import Worker
from steptrace.analysis.findings.finding import Claims, Evidence, Finding, Piece, Scope
from steptrace.model.activity import Activity


@dataclass
class HeldUp:
    """The stretch in which a task cost the most."""

    stretch: Stretch
    by: HoldUp
    is_throughout: bool

    @property
    def worker(self) -> Optional[Worker]:
        """None for a parameter server."""
        return next((worker for worker in self.stretch.workers if worker.task == self.by.task), None)


def find(evidence: Evidence) -> Iterator[Finding]:
    cluster, trace = evidence.cluster, evidence.trace
    if cluster is None:
        return
    by_task: Dict[str, List[Tuple[Stretch, HoldUp]]] = {}
    for stretch in cluster.stretches:
        for hold_up in stretch.hold_ups:
            by_task.setdefault(hold_up.task, []).append((stretch, hold_up))
    waiting = {**evidence.of_trace(Activity.TRANSFER, float("inf")), **evidence.of_pace()}
    lost_us = {task: sum(hold_up.lost_us for _, hold_up in own) for task, own in by_task.items()}
    for task, own in by_task.items():
        stretch, worst = max(own, key=lambda pair: pair[1].lost_us)
        facts = HeldUp(stretch, worst, len(own) == len(cluster.stretches))
        share = lost_us[task] / (sum(lost_us.values()) or 1)
        its_part = {piece: micros * share for piece, micros in waiting.items()}
        finding = _of_a_task(evidence, "job", facts, task, lost_us[task], its_part)
        finding.source, finding.during_us = worst.part.source if worst.part else None, [stretch.during_us(worst)]
        yield finding
    for gone in cluster.absences:
        standing = (
            {} if gone.others_went_on else {**evidence.of_job(evidence.job_parts(Activity.STUCK)), **evidence.of_pace()}
        )
        finding = _of_a_task(evidence, "lost_worker", gone, gone.task, gone.lost_us, standing)
        finding.during_us = [(gone.start_us, gone.start_us + gone.us)]
        yield finding
    for worker in (worker for worker in cluster.workers if worker.straggler and not cluster.stretches):
        behind_us = (worker.own_us or 0) - min(other.own_us or 0 for other in cluster.workers)
        claims = {Piece(Scope.PACE, worker.task, behind_us): behind_us}
        yield Finding("job", worker, evidence, step_us=behind_us, claims=claims, is_urgent=True, task=worker.task)
    if trace and (cluster.imbalance or 1) > IMBALANCE_FACTOR:
        micros = trace.us(Activity.TRANSFER) * (1 - 1 / (cluster.imbalance or 1))
        claims = {
            Piece(Scope.PACE, "servers", micros * (evidence.iterations or 1)): micros * (evidence.iterations or 1)
        }
        finding = evidence.per_step("job", cluster, None, micros, claims)
        finding.op = cluster.variables[0].name if cluster.variables else None
        finding.source = finding.op and trace.place(finding.op)
        yield finding


def _of_a_task(evidence: Evidence, checker: str, facts: object, task: str, lost_us: float, claims: Claims) -> Finding:
    """It explains what the others wait for, too."""
    own = Piece(Scope.PACE, (checker, task), lost_us)
    return Finding(checker, facts, evidence, job_us=lost_us, claims={own: lost_us, **claims}, is_urgent=True, task=task)
