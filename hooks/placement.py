"""Applies a plan from `steptrace place` to a graph that is being built."""

from typing import Any, Callable

from steptrace.errors import InputError
from steptrace.store.reader import open_path


def placed_as(path: Any) -> Callable[[Any], str]:
    """A device function, for `tf.device` or `RunConfig(device_fn=...)`, that follows a placed graph.

    Args:
        path: a file from `steptrace place`, or its `MetaGraphDef`. Ops that it does not name keep their own device.
    """
    meta = path if hasattr(path, "graph_def") else open_path(path).context.graph
    devices = {node.name: node.device for node in meta.graph_def.node if node.device} if meta is not None else {}
    if not devices:
        raise InputError(f"{path if meta is not path else 'the graph'}: is not a placed graph.")
    return lambda op: str(devices.get(op.name) or op.device)
