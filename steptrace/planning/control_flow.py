"""Which loop and which `cond` branches each node of a graph is in."""

from typing import Dict, FrozenSet, NamedTuple, Tuple

from steptrace.model.graph import Graph, attribute_of

PRIMITIVES = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")


class Scope(NamedTuple):
    loops: Tuple[str, ...] = ()  # Outermost first.
    branches: FrozenSet[Tuple[str, int]] = frozenset()  # Each a predicate, and the side of its switch.


def primitive(op_type: str) -> str:
    """Like "Switch" for Switch and RefSwitch; "" for any op that is not control flow."""
    plain = op_type[3:] if op_type.startswith("Ref") else op_type
    return plain if plain in PRIMITIVES else ""


def scopes(graph: Graph) -> Dict[str, Scope]:
    """The scope that each node's outputs are in, apart from the branch that a switch itself adds."""
    found: Dict[str, Scope] = {}
    for name in graph.in_order():
        kind = primitive(graph.nodes[name].op)
        inputs = [(found[p], _branch(graph, p, slot)) for p, slot in graph.inputs[name] if p in found]
        loops = max((scope.loops for scope, _ in inputs), key=len, default=())
        sets = [scope.branches | branch for scope, branch in inputs] or [frozenset()]
        branches = frozenset.intersection(*sets) if kind == "Merge" else frozenset.union(*sets)
        if kind == "Enter":
            frame = attribute_of(graph.nodes[name])("frame_name")
            loops += (frame.s.decode(errors="replace") if frame else name,)
        found[name] = Scope(loops[:-1] if kind == "Exit" else loops, branches)
    return found


def _branch(graph: Graph, producer: str, slot: int) -> FrozenSet[Tuple[str, int]]:
    if primitive(graph.nodes[producer].op) != "Switch" or slot < 0 or len(graph.inputs[producer]) < 2:
        return frozenset()
    predicate = graph.inputs[producer][1][0]
    while predicate in graph.nodes and graph.nodes[predicate].op == "Identity":
        predicate = graph.inputs[predicate][0][0]
    leaves_loop = predicate in graph.nodes and graph.nodes[predicate].op == "LoopCond" and slot == 0
    return frozenset() if leaves_loop else frozenset([(predicate, slot)])
