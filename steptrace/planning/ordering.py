"""Makes one op wait for another, where that is safe and has an effect; and checks from a trace that it did."""

import re
from dataclasses import dataclass
from typing import Dict, List, Optional, Sequence, Tuple

from steptrace.errors import InputError, unknown
from steptrace.model import protos
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph
from steptrace.model.protos import Message
from steptrace.planning import control_flow

Edge = Tuple[str, str]  # The second op waits for the first.
_NEVER_FOLDED = re.compile(
    r"Placeholder\w*|Var\w+|.*(Random|Truncated|Iterator|Queue|PyFunc|Read|Assign|Print|Call|Table|NoOp).*"
)
_MOST_SLACK_US = 50
_SHAPE_ONLY = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_OPTIMIZERS_OFF = "Run with the optimizers off and pass optimizers_off, or choose another op."


def parse_edge(edge: object) -> Edge:
    """From "A:B", or a pair of ops, tensors or names."""
    text = edge if isinstance(edge, str) else ":".join(getattr(end, "name", end) for end in edge)  # type: ignore[attr-defined]
    match = re.fullmatch(r"([^:]+)(?::\d+)?:([^:]+)(?::\d+)?", text.strip())
    if not match:
        raise InputError(f"{text!r} is not an edge like first_op:second_op.")
    return match[1], match[2]


def _path(graph: Graph, start: str, goal: str) -> Optional[List[str]]:
    """The shortest chain of users from `start` to `goal` within one iteration."""
    came_from: Dict[str, str] = {start: start}
    reached = [start]
    for name in reached:
        for user in () if graph.nodes[name].op.endswith("NextIteration") else graph.users[name]:
            if user not in came_from:
                came_from[user] = name
                reached.append(user)
    if goal not in came_from:
        return None
    path = [goal]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def _objection(graph: Graph, first: str, second: str, optimizers_off: bool) -> Optional[str]:
    cycle = _path(graph, second, first)
    if cycle:
        return f"it would close the cycle {' -> '.join([*cycle, second])}."
    scopes = control_flow.scopes(graph)
    if scopes[first].loops != scopes[second].loops:
        return "it crosses the boundary of a while loop, which fails when the graph runs."
    if scopes[first].branches != scopes[second].branches:
        return (
            "it crosses the boundary of a cond branch or loop body. If that is not taken, "
            "the waiting op fails or is skipped in silence."
        )
    if control_flow.primitive(graph.nodes[first].op) or control_flow.primitive(graph.nodes[second].op):
        return "one end is itself the boundary of a loop or cond. Choose an op before or after it."
    for name in (first, second):
        if graph.nodes[name].op == "Placeholder":
            return f"it would do nothing: {name} is a placeholder, and a fed op never runs. Order an op that uses it."
    if _path(graph, first, second):
        return f"it would do nothing: {second} already depends on {first}."
    if not optimizers_off:
        if not any(_NEVER_FOLDED.fullmatch(graph.nodes[name].op) for name in graph.upstream([second])):
            return (
                f"it could do nothing: {second} depends only on constants, "
                f"and would be folded into one. {_OPTIMIZERS_OFF}"
            )
        if graph.users[first] and all(graph.nodes[user].op in _SHAPE_ONLY for user in graph.users[first]):
            return (
                f"it could do nothing: only the shape of {first} is used, "
                f"so it would be optimized away. {_OPTIMIZERS_OFF}"
            )
    return None


def ordered(meta: Message, edges: Sequence[Edge], optimizers_off: bool = False) -> Message:
    """A copy of the `MetaGraphDef` with the edges added: all of them, or none and an InputError."""
    graph = Graph(protos.convert(meta, protos.MetaGraphDef))
    for first, second in edges:
        for name in (first, second):
            if name not in graph.nodes:
                raise unknown("op", name, graph.nodes)
        objection = _objection(graph, first, second, optimizers_off)
        if objection:
            raise InputError(f"cannot make {second} wait for {first}: {objection}")
        graph.nodes[second].input.append(f"^{first}")
        graph.inputs[second].append((first, -1))
        graph.users[first].append(second)
    return graph.meta


@dataclass
class Held:
    step: Optional[int]
    first: str
    second: str
    held: Optional[bool]  # None: one of the two did not run.
    gap_us: Optional[float]  # From the first's end to the second's start.


def check(runs: Executions, edges: Sequence[Edge]) -> List[Held]:
    """In a loop, each execution of the second op is compared with the same one of the first."""
    spans: Dict[str, List[Tuple[float, float]]] = {name: [] for edge in edges for name in edge}
    kernel_starts = dict(zip(runs.kernel_owner.tolist()[::-1], runs.kernel_start.tolist()[::-1]))
    for index, op in enumerate(runs.op.tolist()):
        if runs.ops[op].name in spans:
            spans[runs.ops[op].name].append(
                (kernel_starts.get(index, float(runs.start[index])), float(runs.end[index]))
            )
    results = []
    for first, second in edges:
        gap = min((start - end for (_, end), (start, _) in zip(spans[first], spans[second])), default=None)
        # The executor stamps an op's end after it has released its users, so they can seem to start a little early.
        slack = min([_MOST_SLACK_US, *((end - start) / 10 for start, end in spans[first])])
        results.append(Held(runs.trace.info.step, first, second, None if gap is None else gap >= -max(slack, 1), gap))
    return results
