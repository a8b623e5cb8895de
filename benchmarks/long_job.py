"""Ten million real steps: the trainer's memory stays flat, the record small, and the page light.

Run as a module with a folder, it only records them there, for `large_profiles`.
"""

import pathlib
import subprocess
import sys

import steptrace
from benchmarks import measure
from steptrace import system
from steptrace.hooks import TraceHook, tracing
from steptrace.hooks.runtime.compat import tf

STEPS = 10_000_000
MOST_GROWTH_MB, MOST_RECORD_MB = 10, 20
DEV = pathlib.Path(__file__).parent.parent / "dev"


def _train(folder: str, steps: int) -> list:
    """Returns the resident megabytes after each quarter."""
    levels = []
    with tf.Graph().as_default():
        step = tf.assign_add(tf.train.get_or_create_global_step(), 1).op
        config = tf.ConfigProto(inter_op_parallelism_threads=-1)  # Ops run on the caller's thread, which is quickest.
        with tf.Session(config=config) as session, tracing(session, TraceHook(folder, "auto")):
            session.run(tf.global_variables_initializer())
            for _ in range(4):
                for _ in range(steps // 4):
                    session.run(step)
                levels.append(system.resident_and_peak()[0] / 1e6)
    return levels


def run(scratch: str) -> None:
    long = f"{scratch}/long"
    levels = _train(long, STEPS)
    assert steptrace.load(long).summary().loop.steps_run == STEPS
    figures = f"{', '.join(f'{level:.0f}' for level in levels)} MB after each quarter"
    measure.judge("memory over ten million steps", figures, levels[-1] - levels[0] < MOST_GROWTH_MB)
    record_mb = sum(path.stat().st_size for path in pathlib.Path(long).rglob("*") if path.is_file()) / 1e6
    measure.judge("their folder", f"{record_mb:.1f} MB, target {MOST_RECORD_MB}", record_mb < MOST_RECORD_MB)
    steptrace.load(long).report(f"{scratch}/long.html")
    missed = subprocess.call([DEV, "python", "core", "-m", "benchmarks.page_opening", f"{scratch}/long.html"])
    measure.judge("their page", "as above", not missed)


if __name__ == "__main__":
    _train(sys.argv[1], STEPS)
