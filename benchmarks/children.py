"""What `steptrace run` adds to a job's children that do not train."""

import functools
import pathlib
import statistics
import subprocess
import sys
import tempfile

from benchmarks import measure

SCRIPT = str(pathlib.Path(__file__).parent / "scripts" / "family.py")
CHILDREN, WORK_SECS = 1000, 10
MOST_FOR_A_SHORT_CHILD, MOST_FOR_A_WORKER = 1.5, 0.02


def _figure(scratch: str, *arguments: object) -> float:
    """Under steptrace, unless `scratch` is empty."""
    launcher = ["-m", "steptrace", "run", f"--output_dir={tempfile.mkdtemp(dir=scratch)}"] if scratch else []
    command = [sys.executable, *launcher, SCRIPT, *map(str, arguments)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def run(scratch: str) -> None:
    for kind in ("exec", "fork"):
        ways = {folder: functools.partial(_figure, folder, kind, CHILDREN) for folder in (scratch, "")}
        times = measure.interleaved(ways, 3)
        measure.ratio(f"a child that does nothing, by {kind}", times[scratch], times[""], MOST_FOR_A_SHORT_CHILD)
    share = statistics.median(_figure(scratch, "work", WORK_SECS) for _ in range(3))
    figures = f"the sampler's CPU time is {share:.2%} of the worker's, target {MOST_FOR_A_WORKER:.0%}"
    measure.judge("a worker", figures, share < MOST_FOR_A_WORKER)
    assert not list(pathlib.Path(scratch).glob("*/steptrace-children"))
