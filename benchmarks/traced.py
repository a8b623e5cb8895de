"""What a traced step costs the training thread, and a whole run."""

import functools
import json
import pathlib
import tempfile
import time
from typing import Any, Callable, List

from benchmarks import measure
from steptrace.hooks import ProfilerHook, TraceHook, session_config
from steptrace.hooks.runtime.compat import tf
from steptrace.models import inception


class _OnlyTraces(tf.train.SessionRunHook):
    """TensorFlow's own share of the cost."""

    def __init__(self, partition_graphs: bool) -> None:
        self._options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=partition_graphs)

    def before_run(self, context: Any) -> Any:
        return tf.train.SessionRunArgs(None, options=self._options)


def _counted(op: Any, scratch: str) -> Any:
    tf.train.get_or_create_global_step()
    tf.train.ProfilerHook(1, output_dir=scratch).begin()  # It adds ops, which it cannot do once the graph is final.
    with tf.control_dependencies([op]):
        return tf.assign_add(tf.train.get_global_step(), 1).op


def _outside_tensorflow(step: Any, hook: Any) -> List[float]:
    """For each of some traced steps, the time that the training thread spent outside TensorFlow's own run."""
    inside, samples = [0.0], []
    with step.graph.as_default(), tf.train.SingularMonitoredSession([hook]) as session:
        execute = session.raw_session()._do_call

        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = execute(*arguments)
            inside[0] = max(inside[0], time.perf_counter() - started)
            return result

        session.raw_session()._do_call = timed
        for _ in range(9):
            inside[0] = 0
            samples.append(measure.seconds(lambda: session.run(step)) - inside[0])
    return samples[2:]


def _whole_run(step: Any, make_hooks: Callable[[], List[Any]]) -> float:
    """From making the hooks to the end of the flush."""
    started = time.perf_counter()
    config = session_config(cost_model=False, optimizers=False)
    with step.graph.as_default(), tf.train.MonitoredSession(
        tf.train.ChiefSessionCreator(config=config), make_hooks()
    ) as session:
        for _ in range(400):
            session.run(step)
    return time.perf_counter() - started


def run(scratch: str) -> None:
    folder = functools.partial(tempfile.mkdtemp, dir=scratch)
    with tf.Graph().as_default():
        step = _counted(inception.build("training", 1), scratch)
        bare, bare_with_graphs = (_outside_tensorflow(step, _OnlyTraces(graphs)) for graphs in (False, True))
        peer = measure.beyond(_outside_tensorflow(step, tf.train.ProfilerHook(1, output_dir=folder())), bare)
        for hook, baseline in (
            (ProfilerHook(1, output_dir=folder()), bare),
            (TraceHook(folder(), "every:1"), bare_with_graphs),
        ):
            lost = measure.beyond(_outside_tensorflow(step, hook), baseline)
            measure.ratio(f"training thread's loss to a traced step, {type(hook).__name__}", lost, peer, 1 / 10)
    with tf.Graph().as_default():
        values = tf.Variable(tf.ones([64, 64]))
        for _ in range(1000):
            values = tf.tanh(values) + values
        step = _counted(values, scratch)
    hooks = {
        "none": list,
        "peer": lambda: [tf.train.ProfilerHook(10, output_dir=folder())],
        "ours": lambda: [ProfilerHook(10, output_dir=folder())],
    }
    walls = measure.interleaved({name: functools.partial(_whole_run, step, make) for name, make in hooks.items()}, 3)
    extra = [measure.beyond(walls[name], walls["none"]) for name in ("ours", "peer")]
    # A hook that fails is fast, and says so only in its manifest.
    manifests = [json.loads(path.read_text()) for path in pathlib.Path(scratch).glob("*/manifest.json")]
    assert sorted(len(manifest["steps"]) for manifest in manifests) == [9, 9, 40, 40, 40], (
        "some traces were not written"
    )
    measure.ratio("whole run, a timeline every 10th step", *extra, 1 / 2, 1, "s")
