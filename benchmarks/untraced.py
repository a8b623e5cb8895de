"""Extra time on an untraced step of a trivial graph, over as many empty hooks."""

import contextlib
import functools
from typing import Any

from benchmarks import measure
from steptrace.hooks import CostModelHook, ProfilerHook, TraceHook
from steptrace.hooks.runtime.compat import tf

FAR = 10**9
BATCH, ROUNDS = 20, 1500


def run(scratch: str) -> None:
    hooks = {
        "empty": lambda: [tf.train.SessionRunHook()],
        "three empty": lambda: [tf.train.SessionRunHook() for _ in range(3)],
        "peer": lambda: [tf.train.ProfilerHook(FAR, output_dir=f"{scratch}/peer")],
        "one": lambda: [TraceHook(f"{scratch}/one", [FAR])],
        "three": lambda: [
            TraceHook(scratch, [FAR]),
            CostModelHook(scratch, [FAR]),
            ProfilerHook(FAR, output_dir=scratch),
        ],
    }

    def per_step(session: Any, step: Any) -> float:
        return measure.seconds(lambda: [session.run(step) for _ in range(BATCH)]) / BATCH

    with contextlib.ExitStack() as stack:
        contenders = {}
        for name, make in hooks.items():
            stack.enter_context(tf.Graph().as_default())
            step = tf.assign_add(tf.train.get_or_create_global_step(), 1).op
            session = stack.enter_context(tf.train.MonitoredSession(hooks=make()))
            if name in (
                "empty",
                "three empty",
                "peer",
            ):  # They come first, and so escape what steptrace does to the class.
                inner = session._tf_sess()
                inner._call_tf_sessionrun = inner._call_tf_sessionrun
            contenders[name] = functools.partial(per_step, session, step)
        samples = measure.interleaved(contenders, ROUNDS)
    peer = measure.beyond(samples["peer"], samples["empty"])
    measure.ratio("untraced step, one hook", measure.beyond(samples["one"], samples["empty"]), peer, 1 / 5, 1e6, "us")
    measure.ratio(
        "untraced step, three hooks", measure.beyond(samples["three"], samples["three empty"]), peer, 1 / 2, 1e6, "us"
    )
