"""How busy and how full were the job's GPUs over some stretch, by their driver's counters?"""

import collections
from dataclasses import dataclass
from typing import Dict, List

from steptrace.model.job import GpuGauge, Job


@dataclass
class GpuLoad:
    gpu: int
    busy_share: float
    most_bytes: int
    total_bytes: int


def between(job: Job, start_us: float, end_us: float) -> List[GpuLoad]:
    by_gpu: Dict[int, List[GpuGauge]] = collections.defaultdict(list)
    for gauge in (gauge for gauge in job.gpus if start_us <= gauge.time_us <= end_us):
        by_gpu[gauge.gpu].append(gauge)
    return [
        GpuLoad(gpu, _busy(own), max(gauge.used_bytes for gauge in own), own[-1].total_bytes)
        for gpu, own in sorted(by_gpu.items())
    ]


def _busy(readings: List[GpuGauge]) -> float:
    """They thin out as a job grows, so each stands for the time since the one before."""
    weights = [after.time_us - before.time_us for before, after in zip(readings, readings[1:])]
    if not sum(weights):
        return readings[-1].busy_percent / 100
    return sum(weight * gauge.busy_percent for weight, gauge in zip(weights, readings[1:])) / sum(weights) / 100
