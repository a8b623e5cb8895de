"""Applies a plan from `steptrace place` to a graph that is being built, or to one that is finished."""

from typing import Any, Callable

from steptrace.hooks.graph.placing import Placing
from steptrace.hooks.runtime.compat import tf


def placed_as(path: Any) -> Callable[[Any], str]:
    """A device function, for `tf.device` or `RunConfig(device_fn=...)`, that follows a placed graph.

    Args:
        path: a file from `steptrace place`, or its `MetaGraphDef`. Ops that it does not name keep their own device.
    """
    nodes = Placing(path).nodes
    return lambda op: str(nodes[op.name].device if op.name in nodes else op.device)


class PlacementHook(tf.train.SessionRunHook):
    """Moves the graph's ops to the plan's devices just before the session is made.

    Args:
        path: a file from `steptrace place`, or its `MetaGraphDef`.
    """

    def __init__(self, path: Any) -> None:
        self._placing = Placing(path)

    def begin(self) -> None:
        self._placing.start(tf.get_default_graph())

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._placing.stop()
