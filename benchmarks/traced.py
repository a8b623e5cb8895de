"""What tracing Inception-v3 costs the training thread, and a whole run."""

import functools
import tempfile
import time
from typing import Any, Callable, Dict, List

from benchmarks import measure
from steptrace.hooks import ProfilerHook, TraceHook
from steptrace.hooks.compat import tf
from steptrace.models import inception

STEPS, EVERY = 41, 10


def _train(graph: Any, step: Any, make_hooks: Callable[[], List[Any]], losses: List[float]) -> float:
    """Returns the run's wall time, flush included.

    Adds to `losses` the time that traced steps spent outside TensorFlow.
    """
    inside, execute = [0.0], tf.Session._do_call

    def timed(session: Any, *arguments: Any) -> Any:
        started = time.perf_counter()
        try:
            return execute(session, *arguments)
        finally:
            inside[0] = max(inside[0], time.perf_counter() - started)

    outside = []
    with graph.as_default(), tf.train.SingularMonitoredSession(make_hooks()) as session:
        session.raw_session()._do_call = functools.partial(timed, session.raw_session())
        session.run(step)
        started = time.perf_counter()
        for _ in range(STEPS):
            inside[0] = 0
            outside.append(measure.seconds(lambda: session.run(step)) - inside[0])
    # What a trace costs can fall on the following steps too, so all of them count.
    losses.append(sum(outside) / (STEPS // EVERY))
    return time.perf_counter() - started


def run(scratch: str) -> None:
    with tf.Graph().as_default() as graph:
        tf.train.get_or_create_global_step()
        with tf.control_dependencies([inception.build("forward", 1)]):
            step = tf.assign_add(tf.train.get_global_step(), 1).op
        tf.train.ProfilerHook(1, output_dir=scratch).begin()  # It adds ops, which it cannot do once the graph is final.
    hooks = {
        "none": list,
        "peer": lambda: [tf.train.ProfilerHook(EVERY, output_dir=tempfile.mkdtemp(dir=scratch))],
        "timelines": lambda: [ProfilerHook(EVERY, output_dir=tempfile.mkdtemp(dir=scratch))],
        "all formats": lambda: [TraceHook(tempfile.mkdtemp(dir=scratch), f"every:{EVERY}")],
    }
    losses: Dict[str, List[float]] = {name: [] for name in hooks}
    walls = measure.interleaved(
        {name: functools.partial(_train, graph, step, make, losses[name]) for name, make in hooks.items()}, 5
    )
    lost = {name: measure.beyond(losses[name], losses["none"]) for name in hooks}
    measure.ratio("training thread, per traced step, ProfilerHook", lost["timelines"], lost["peer"], 1 / 10)
    measure.ratio("training thread, per traced step, TraceHook", lost["all formats"], lost["peer"], 1 / 10)
    extra = {name: measure.beyond(walls[name], walls["none"]) for name in hooks}
    measure.ratio("whole run, a timeline every 10th step", extra["timelines"], extra["peer"], 1 / 2)
