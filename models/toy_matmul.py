"""The ordering experiment: do chains of small matmuls run when told to, and what does telling them cost?

One big matmul on each of two devices is joined by a third. Eight chains of doubling size share the first device.
Ordered, the first chain waits for that device's big matmul, and each later chain for the one before it.
"""

import contextlib
import os
import statistics
import time
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import numpy as np
from absl import flags

from steptrace.errors import InputError, unknown
from steptrace.hooks import CostModelHook, TraceHook, after, order, session_config
from steptrace.hooks.runtime.compat import tf
from steptrace.model.executions import Executions
from steptrace.models import command, driver
from steptrace.planning import ordering
from steptrace.record.reader import open_path
from steptrace.units import duration
from steptrace.views import planning_view, terminal
from steptrace.views.page import Line

MODES = ("free", "building", "afterwards")
FULL_SCALE = 16_384
_CHAINS, _CHAIN_LENGTH = 8, 3


class Experiment(NamedTuple):
    fetches: List[Any]
    feed: Dict[Any, Any]
    edges: List[Tuple[str, str]]


def build(mode: str, size: int, devices: List[str]) -> Experiment:
    feed: Dict[Any, Any] = {}

    def fed(side: int) -> Any:
        matrix = tf.placeholder(tf.float32, [side, side])
        feed[matrix] = np.full([side, side], 1 / side, np.float32)
        return matrix

    big = []
    for number, device in enumerate(devices):
        with tf.device(device):
            matrix = fed(size)
            big.append(tf.matmul(matrix, matrix, name=f"big{number}"))
    with tf.device(devices[0]):
        fetches, edges, previous = [tf.matmul(*big, name="join")], [], big[0]
        for number in range(_CHAINS):
            matrix = value = fed(size >> (_CHAINS - number))
            with after(previous) if mode == "building" else contextlib.nullcontext():
                for link in range(_CHAIN_LENGTH):
                    value = tf.matmul(value, matrix, name=f"chain{number}/matmul{link}")
            edges.append((previous.op.name, f"chain{number}/matmul0"))
            fetches.append(value)
            previous = value
    if mode == "afterwards":
        order(edges)
    return Experiment(fetches, feed, edges)


def run(
    mode: str, size: int, steps: int, trace_dir: str, trace_steps: Optional[str]
) -> Tuple[float, List[Tuple[str, str]]]:
    """The median step in microseconds, and the edges of the ordered modes."""
    config = session_config(cost_model=True, single_thread=True, optimizers=False)
    config.device_count["CPU"] = 2
    kind = "GPU" if len(tf.config.experimental.list_physical_devices("GPU")) > 1 else "CPU"
    schedule = trace_steps or f"2-{steps}"
    with tf.Graph().as_default():
        experiment, times = build(mode, size, [f"/device:{kind}:{number}" for number in range(2)]), []
        with tf.train.SingularMonitoredSession(
            [TraceHook(trace_dir, schedule), CostModelHook(trace_dir, schedule)], config=config
        ) as session:
            for _ in range(steps):
                started = time.perf_counter()
                session.run(experiment.fetches, experiment.feed)
                times.append((time.perf_counter() - started) * 1e6)
    return statistics.median(times[1:]), experiment.edges


def _main(given: Any) -> None:
    if given.mode not in MODES:
        raise unknown("mode", given.mode, MODES)
    if given.size < 1 << _CHAINS or given.max_steps < 2:
        raise InputError(f"--size must be at least {1 << _CHAINS}, and --max_steps at least 2.")
    folder = given.trace_dir or driver.temporary_folder("toy_matmul")
    step_us, edges = run(given.mode, given.size, given.max_steps, folder, given.trace_steps)
    recording = open_path(folder)
    latest = [step for step in recording.steps if (step.info.step or 0) <= given.max_steps]
    checks = [held for _, trace in recording.read(latest) for held in ordering.check(Executions(trace), edges)]
    cost = f"A step took {duration(step_us)}"
    if given.mode != "free":
        free_us, _ = run("free", given.size, given.max_steps, os.path.join(folder, "free"), given.trace_steps)
        cost += f", against {duration(free_us)} unordered ({step_us / free_us - 1:+.0%})"
    terminal.show([*planning_view.order_page(checks), Line(f"{cost}. The traces and cost graphs are in {folder}.")])


if __name__ == "__main__":
    command.define(flags.DEFINE_string, "mode", "afterwards", "free, or ordered while building, or ordered afterwards.")
    command.define(flags.DEFINE_integer, "size", 512, f"The side of the big matrices; {FULL_SCALE} is full scale.")
    command.define(flags.DEFINE_integer, "max_steps", 10, "Steps to run.")
    command.define(flags.DEFINE_string, "trace_steps", None, "Steps to trace. Default: all but the first.")
    command.define(flags.DEFINE_string, "trace_dir", None, "The run folder. Default: a new temporary one.")
    command.run(_main)
