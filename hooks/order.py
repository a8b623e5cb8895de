"""Makes one op wait for another, in a graph that is being built in this process."""

import contextlib
import gc
from typing import Any, Iterable, Iterator

from steptrace.errors import InputError
from steptrace.hooks.runtime.compat import tf
from steptrace.model import protos
from steptrace.planning import ordering


def _as_meta(graph: Any) -> Any:
    return protos.MetaGraphDef(graph_def=protos.convert(graph.as_graph_def(), protos.GraphDef))


def order(edges: Iterable[Any], graph: Any = None, optimizers_off: bool = False) -> None:
    """Adds edges to a finished graph: all of them, or none and an InputError.

    Args:
        edges: each "A:B" or a pair of ops, tensors or names. B will wait for A.
        graph: the graph. None: that of the ops given, else the default one.
        optimizers_off: the session will run without constant folding, so edges that it would drop are safe.
    """
    edges = list(edges)
    graph = graph or next(
        (end.graph for edge in edges for end in edge if hasattr(end, "graph")), tf.get_default_graph()
    )
    pairs = [ordering.parse_edge(edge) for edge in edges]
    ordering.ordered(_as_meta(graph), pairs, optimizers_off)
    # TensorFlow keeps no list of a graph's sessions.
    sessions = [each for each in gc.get_objects() if issubclass(type(each), (tf.Session, tf.InteractiveSession))]
    if any(vars(session).get("_graph") is graph and not session._closed for session in sessions):
        raise InputError(
            "cannot add an edge while a session is open on the graph: it would ignore the edge in silence."
        )
    for first, second in pairs:
        graph.get_operation_by_name(second)._add_control_input(graph.get_operation_by_name(first))


@contextlib.contextmanager
def after(*firsts: Any, optimizers_off: bool = False) -> Iterator[None]:
    """Ops built in the block wait for `firsts`. Unlike `tf.control_dependencies`, it refuses edges that cannot hold."""
    graph = firsts[0].graph if firsts else tf.get_default_graph()
    known = len(graph.get_operations())
    yield
    built = graph.get_operations()[known:]
    starts = [op for op in built if op.inputs and op._control_flow_context is graph._get_control_flow_context()]
    # The rest of the block follows from its first ops.
    starts = [op for op in starts if not any(tensor.op in starts for tensor in op.inputs)]
    if not starts:
        raise InputError("the block built no op that could wait: a placeholder or constant does not run.")
    order([(first, op) for first in firsts for op in starts], graph, optimizers_off)


class OrderHook(tf.train.SessionRunHook):
    """Adds control edges just before the session is made.

    Args:
        edges: each "A:B" or a pair of names. B will wait for A.
        optimizers_off: as for `order`.
    """

    def __init__(self, edges: Iterable[Any], optimizers_off: bool = False) -> None:
        self._edges = [ordering.parse_edge(edge) for edge in ([edges] if isinstance(edges, str) else edges)]
        self._optimizers_off = optimizers_off

    def begin(self) -> None:
        graph = tf.get_default_graph()
        present = {(source.name, op.name) for op in graph.get_operations() for source in op.control_inputs}
        order([edge for edge in self._edges if edge not in present], graph, self._optimizers_off)
