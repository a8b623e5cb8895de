"""What `steptrace run`, with no options, adds to the loop of a one-minute job.

Whole runs differ by more than the 1% at stake, so one process alternates between two equal sessions, five steps at a
time. Only one has the hook. Its background threads work in the turns of both, so all of their time is
added, as if the loop had stood still for them.
"""

import statistics
import threading
import time
from typing import Any, List, Tuple

import steptrace
from benchmarks import measure
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf
from steptrace.models import mnist
from steptrace.store import background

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


def _background_secs() -> Tuple[float, float]:
    """Of the writer and the sampler, so far. Both go by the clock, so they are read after one minute of it."""
    (sampler,) = [thread for thread in threading.enumerate() if thread.name == "steptrace-sampler"]
    writing = sum(min(end, time.perf_counter()) - start for start, end in background.work_periods(0))
    return writing, time.clock_gettime(time.pthread_getcpuclockid(sampler.ident))


def run(scratch: str) -> None:
    trainers = [_trainer([]), _trainer([TraceHook(scratch, "auto")])]
    turns: List[List[float]] = [[], []]
    for session, step, _ in trainers:
        session.run(step)
    started, background_secs = time.perf_counter(), None
    while sum(turns[0]) < SECONDS:
        if background_secs is None and time.perf_counter() - started > SECONDS:
            background_secs = _background_secs()
        for which in (0, 1) if len(turns[0]) % 2 else (1, 0):
            session, step, _ = trainers[which]
            turns[which].append(measure.seconds(lambda: [session.run(step) for _ in range(TURN_STEPS)]))  # noqa: B023
    writing, sampling = background_secs
    weights = [[each.tobytes() for each in session.run(variables)] for session, _, variables in trainers]
    for session, _, _ in trainers:
        session.close()
    extra = measure.beyond(turns[1], turns[0])
    tracing = sum(extra[:TRACED_TURNS])
    # The later turns are all alike, and their sum would be mostly the machine's stalls.
    stepping = max(statistics.median(extra[TRACED_TURNS:]), 0) * len(extra[TRACED_TURNS:])
    added = tracing + stepping + writing + sampling
    assert steptrace.load(scratch).steps == [6, 17, 30]
    figures = (
        f"{added:.2f} s (tracing {tracing:.2f}, later steps {stepping:.2f}, writing {writing:.2f}, "
        f"sampling {sampling:.2f}; the plain sum of the differences is {sum(extra):.2f}) on {sum(turns[0]):.0f} s"
    )
    measure.judge("default profile", f"{figures}: {added / sum(turns[0]):.2%}, target 1%", added < 0.01 * sum(turns[0]))
    measure.judge("seeded weights", "identical" if weights[0] == weights[1] else "different", weights[0] == weights[1])
