"""Times a process's way to its first step."""

import os
import time
from typing import Dict, Optional

IMPORTS, GRAPH, SESSION, FIRST_RUN = "imports", "building the graph", "session and restore", "first run"
_ends: Dict[str, float] = {}
_reported = False


def mark_end(phase: str) -> None:
    """Only the first mark of a phase counts."""
    _ends.setdefault(phase, time.perf_counter())


def _process_start() -> Optional[float]:
    """On `perf_counter`'s clock. Only Linux says."""
    try:
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError):
        return None
    return time.perf_counter() - age if age >= 0 else None


def phases_us(first_run_start: float, first_run_end: float) -> Dict[str, float]:
    """Those that are known. All but the last belong to the process's first loop alone."""
    global _reported
    phases: Dict[str, float] = {}
    if not _reported:
        _reported, previous = True, _process_start()
        for phase, end in ((IMPORTS, _ends.get(IMPORTS)), (GRAPH, _ends.get(GRAPH)), (SESSION, first_run_start)):
            if previous is not None and end is not None and end >= previous:
                phases[phase if GRAPH in _ends or phase != SESSION else f"{GRAPH}, {SESSION}"] = (end - previous) * 1e6
            previous = previous if end is None else max(end, previous or end)
    return {**phases, FIRST_RUN: (first_run_end - first_run_start) * 1e6}
