"""What `steptrace run`, with no options, adds to short jobs whose traces range from small to far too large."""

import functools
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Dict, List

import steptrace
from benchmarks import measure
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS

SCRIPT = pathlib.Path(__file__).parent / "scripts" / "sized.py"
SIZES = {"loop": (10, 100, 3000), "deep": (300, 1000), "eager": (30, 300)}
LEAST_SECS, SHARE, MOST_MEMORY_MB, MOST_FOLDER_MB = 2, 0.05, 100, 50


def _seconds(arguments: List[str], peaks_mb: List[float]) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    peaks_mb.append(int(done.stdout) / 1e6)
    return time.perf_counter() - started


def _judge(scratch: str, kind: str, size: int) -> None:
    script, folders = [str(SCRIPT), kind, str(size)], []
    peaks_mb: Dict[str, List[float]] = {"alone": [], "under": []}

    def under() -> float:
        folders.append(tempfile.mkdtemp(dir=scratch))
        return _seconds(["-m", "steptrace", "run", f"--output_dir={folders[-1]}", *script], peaks_mb["under"])

    times = measure.interleaved({"alone": functools.partial(_seconds, script, peaks_mb["alone"]), "under": under}, 3)
    alone, secs = statistics.median(times["alone"]), statistics.median(measure.beyond(times["under"], times["alone"]))
    memory_mb = statistics.median(measure.beyond(peaks_mb["under"], peaks_mb["alone"]))
    folder_mb = sum(path.stat().st_size for path in pathlib.Path(folders[-1]).rglob("*") if path.is_file()) / 1e6
    measure.judge(
        f"{kind} {size}",
        f"{secs:+.2f} s on {alone:.1f} s, {memory_mb:+.0f} MB of memory, {folder_mb:.1f} MB of folder, "
        f"{len(steptrace.load(folders[-1]).steps)} traces",
        secs <= max(LEAST_SECS, SHARE * alone) and memory_mb <= MOST_MEMORY_MB and folder_mb <= MOST_FOLDER_MB,
    )


def run(scratch: str) -> None:
    for kind, sizes in SIZES.items():
        for size in sizes if kind != "eager" or HAS_EAGER_ADAPTERS else ():
            _judge(scratch, kind, size)
