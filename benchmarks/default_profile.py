"""What `steptrace run`, with no options, adds to the loop of a one-minute job.

Whole runs differ by far more than the 1% at stake, so the cost is added up from its parts. One process alternates
between two equal sessions, five steps at a time, and only one has the hook. All the CPU time of steptrace's own
thread and of the scribe is charged, as if the loop had stood still for them.
"""

import os
import statistics
import time
from typing import Any, List

import psutil

import steptrace
from benchmarks import measure
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf
from steptrace.interception import Interception
from steptrace.models import mnist
from steptrace.probe.owner import Probe

SECONDS = 60
TURN_STEPS = 5
TRACED_TURNS = 8  # They hold the traced steps and the windows around them.


def _trainer(hooks: List[Any]) -> Any:
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        logits = mnist.mnist_network(tf.random.uniform([16, 28, 28, 1]), False, hidden=128)
        loss = tf.losses.sparse_softmax_cross_entropy(tf.range(16) % 10, logits)
        step = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
        return tf.train.MonitoredSession(hooks=hooks), step, tf.trainable_variables()


def _untraced_step_secs(scratch: str) -> float:
    """On a step that does nothing, as the noise of a real one is a hundred times the answer."""
    batches = {}
    for name, hook in (("empty", tf.train.SessionRunHook()), ("ours", TraceHook(f"{scratch}/empty", "auto"))):
        with tf.Graph().as_default():
            step = tf.assign_add(tf.train.get_or_create_global_step(), 1).op
            batches[name] = tf.train.MonitoredSession(hooks=[hook]), step
    times = measure.interleaved(
        {
            name: lambda s=s, op=op: measure.seconds(lambda: [s.run(op) for _ in range(100)])
            for name, (s, op) in batches.items()
        },
        100,
    )
    for session, _ in batches.values():
        session.close()
    return statistics.median(measure.beyond(times["ours"], times["empty"])) / 100


def _scribes_secs() -> float:
    mark = f"scribe{os.sep}entry.py"
    scribes = [each for each in psutil.process_iter(["cmdline"]) if mark in " ".join(each.info["cmdline"] or ())]
    return sum(sum(each.cpu_times()[:2]) for each in scribes)


def run(scratch: str) -> None:
    threads_secs: List[float] = []

    def timed(work: Any, probe: Any) -> None:
        work(probe)
        threads_secs.append(time.thread_time())

    scribes_secs = _scribes_secs()  # Earlier benchmarks are part of the same job.
    trainers = [_trainer([]), _trainer([TraceHook(f"{scratch}/run", "auto")])]
    turns: List[List[float]] = [[], []]
    with Interception(Probe, "_each_second", timed):
        for session, step, _ in trainers:
            session.run(step)
        while sum(map(sum, turns)) < SECONDS:
            for which in (0, 1) if len(turns[0]) % 2 else (1, 0):
                session, step, _ = trainers[which]
                turns[which].append(measure.seconds(lambda: [session.run(step) for _ in range(TURN_STEPS)]))  # noqa: B023
    scribes_secs = _scribes_secs() - scribes_secs
    weights = [[each.tobytes() for each in session.run(variables)] for session, _, variables in trainers]
    for session, _, _ in trainers:
        session.close()
    assert steptrace.load(f"{scratch}/run").steps == [6, 17, 30]
    extra = measure.beyond(turns[1], turns[0])
    parts = {
        "traced steps and windows": sum(extra[:TRACED_TURNS]),
        "other steps": _untraced_step_secs(scratch) * 2 * len(extra) * TURN_STEPS,
        "steptrace's thread": threads_secs[-1] - threads_secs[0],
        "scribe": scribes_secs,
    }
    added, error = sum(parts.values()), statistics.stdev(extra) * len(extra) ** 0.5
    figures = ", ".join(f"{name} {secs:.2f}" for name, secs in parts.items())
    print(f"       the sessions' own clocks differ by {sum(extra):.2f} s (standard error {error:.2f})")
    measure.judge(
        "default profile", f"{added:.2f} s ({figures}): {added / SECONDS:.2%}, target 1%", added < 0.01 * SECONDS
    )
    measure.judge("seeded weights", "identical" if weights[0] == weights[1] else "different", weights[0] == weights[1])
