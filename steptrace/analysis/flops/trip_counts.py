"""How often does a loop's body run, going by the shapes alone? Once for each row of the tensors that it unstacks."""

from typing import Dict, List, Optional

from steptrace.analysis.flops.executed_shapes import static_float_ops
from steptrace.model import names
from steptrace.model.graph import Graph, attribute_of

_DEEPEST = 10


def of_loop_op(graph: Graph, name: str, depth: int = 0) -> Optional[int]:
    """The FLOPs of all of a TensorFlow 2 loop. None if it is no loop, or its trips or anything in it are unknown."""
    times = trips(graph, name) if graph.nodes[name].op in names.LOOP_TYPES and depth < _DEEPEST else None
    body = graph.body(name, "body") if times else None
    if not (times and body):
        return None
    counts = [
        of_loop_op(body, member, depth + 1) if node.op in names.CALL_TYPES else static_float_ops(body, member)
        for member, node in body.nodes.items()
    ]
    return None if None in counts else times * sum(filter(None, counts))


def trips(graph: Graph, name: str) -> Optional[int]:
    """A gradient's loop makes those of its forward loop. Its own lists have one row if only the last output is used."""
    if names.GRADIENT_SCOPE.search(name):
        forward = _loop_before(graph, name)
        return trips(graph, forward) if forward else None
    lists = [producer for producer in _producers(graph, name) if graph.nodes[producer].op == "TensorListFromTensor"]
    rows = {shape[0] if shape else -1 for shape in (graph.input_shapes(made)[0] for made in lists)}
    return rows.pop() if len(rows) == 1 and -1 not in rows else None


def _producers(graph: Graph, name: str) -> List[str]:
    return [producer for producer, slot in graph.inputs[name] if slot >= 0 and producer in graph.nodes]


def _loop_before(graph: Graph, name: str) -> Optional[str]:
    """The nearest whose results it takes as they are. An inlined call leaves identities between the two."""
    reached = _producers(graph, name)
    for found in reached:
        if graph.nodes[found].op in names.LOOP_TYPES and not names.GRADIENT_SCOPE.search(found):
            return found
        if graph.nodes[found].op in ("Identity", "IdentityN"):
            reached += [producer for producer in _producers(graph, found) if producer not in reached]
    return None


def by_node(graph: Graph) -> Dict[str, int]:
    """For the nodes of TensorFlow 1's loops, unless one lies inside another, or has a branch."""
    entries: Dict[str, List[str]] = {}
    for name, node in graph.nodes.items():
        frame = attribute_of(node)("frame_name") if node.op in ("Enter", "RefEnter") else None
        if frame:
            entries.setdefault(frame.s.decode(), []).append(name)
    rows = {frame: _rows_read(graph, own) for frame, own in entries.items()}
    bodies = {frame: graph.downstream(own, ("Exit", "RefExit")) for frame, own in entries.items()}
    found: Dict[str, int] = {}
    for frame, body in bodies.items():
        times = rows.get(names.GRADIENT_SCOPE.split(frame)[-1])
        is_nested = any(not body.isdisjoint(other) for known, other in bodies.items() if known != frame)
        switches = (member for member in body if graph.nodes[member].op == "Switch")
        branches = any(graph.nodes[graph.inputs[switch][1][0]].op != "LoopCond" for switch in switches)
        found.update(dict.fromkeys(body, times) if times and not (is_nested or branches) else {})
    return found


def _rows_read(graph: Graph, entries: List[str]) -> Optional[int]:
    producers = [graph.inputs[entry][0][0] for entry in entries]
    scattered = [
        graph.input_shapes(producer)[2] for producer in producers if "TensorArrayScatter" in graph.nodes[producer].op
    ]
    rows = {shape[0] if shape else -1 for shape in scattered}
    return rows.pop() if len(rows) == 1 and -1 not in rows else None
