"""Interleaving, medians and the result lines."""

import os
import statistics
import subprocess
import sys
import time
from typing import Any, Callable, Dict, List, Mapping, Sequence, Tuple

missed: List[str] = []


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def interleaved(contenders: Mapping[str, Callable[[], float]], rounds: int) -> Dict[str, List[float]]:
    """Each round starts with another contender, so that drift falls on all alike."""
    names = list(contenders)
    samples: Dict[str, List[float]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            samples[name].append(contenders[name]())
    return samples


def beyond(samples: Sequence[float], baseline: Sequence[float]) -> List[float]:
    return [sample - base for sample, base in zip(samples, baseline)]


def spread(samples: Sequence[float], scale: float, unit: str) -> str:
    ordered = sorted(sample * scale for sample in samples)
    quarter = (len(ordered) - 1) // 4
    return f"{statistics.median(ordered):.4g} {unit} ({ordered[quarter]:.4g} to {ordered[-1 - quarter]:.4g})"


def judge(name: str, figures: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {name}: {figures}", flush=True)
    missed.extend([] if met else [name])


def ratio(
    name: str, ours: Sequence[float], peer: Sequence[float], most: float, scale: float = 1e3, unit: str = "ms"
) -> None:
    share = statistics.median(ours) / statistics.median(peer)
    figures = f"{spread(ours, scale, unit)} against {spread(peer, scale, unit)}: {share:.3f}, target {most:.3g}"
    judge(name, figures, share <= most and statistics.median(peer) > 0)


def process(*arguments: Any) -> Tuple[float, int]:
    """The seconds and peak bytes of one Python process.

    GNU time starts it, since a fork would inherit this one's peak.
    """
    command = ["/usr/bin/time", "-f", "%M", sys.executable, *map(os.fspath, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) * 1024
