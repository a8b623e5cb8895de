"""Gives the ops inside a graph's calls, branches and loops their own lines, under the names that they run by."""

import re
from typing import Any, Dict, Iterator, Tuple

from steptrace.formats.graphs.op_stacks import tracebacks_of
from steptrace.hooks.graph.tape_ops import with_forward_ops
from steptrace.model import names
from steptrace.model.frames import Stack
from steptrace.model.tracebacks import Tracebacks

_SCOPES = {"f": "", "body": "body/", "cond": "cond/", "then_branch": "then/", "else_branch": "else/"}  # By attribute.
_AFTER_FORWARD_NAME = re.compile(r"_grad(_\d+)?/")
_MOST_OPS = 200_000  # Further ones keep the line of their call.


def with_bodies(tracebacks: Tracebacks, graph: Any) -> Tracebacks:
    if graph._functions:
        _Walk(tracebacks, graph).add_calls(graph, "")
    return tracebacks


class _Walk:
    def __init__(self, tracebacks: Tracebacks, top: Any) -> None:
        self._all, self._top = tracebacks, top
        self._of_body: Dict[Any, Tracebacks] = {}
        self._joined: Dict[Tuple[int, int], Stack] = {}

    def add_calls(self, graph: Any, prefix: str) -> None:
        for op in (each for each in graph.get_operations() if each.type in names.CALL_TYPES):
            call = prefix + op.name
            for scope, function in _functions_of(op):
                body = getattr(graph._get_function(function) or self._top._get_function(function), "graph", None)
                if body is not None and len(self._all.stacks) < _MOST_OPS:
                    self._add_body(body, call, scope)
                    self.add_calls(body, f"{call}/{scope}")

    def _add_body(self, body: Any, call: str, scope: str) -> None:
        stacks, forward, prefix = self._all.stacks, self._all.forward, f"{call}/{scope}"
        if body not in self._of_body:
            self._of_body[body] = with_forward_ops(tracebacks_of(body), body)
        own = self._of_body[body]
        for name, stack in own.stacks.items():
            key = id(stacks[call]), id(stack)
            if key not in self._joined:
                self._joined[key] = stacks[call] + _inside_function(stack)
            stacks[prefix + name] = self._joined[key]
        if call not in forward:
            forward.update({prefix + name: prefix + other for name, other in own.forward.items()})
            return
        for op in body.get_operations():  # It is the gradient of another body.
            own_op = self._differentiated(op.name, f"{forward[call]}/{scope}")
            found = [own_op, *(forward.get(prefix + each.op.name) for each in op.inputs)]
            forward[prefix + op.name] = next((each for each in found if each and each != forward[call]), forward[call])

    def _differentiated(self, name: str, prefix: str) -> str:
        """The longest name that fits, as that op may be a gradient's too."""
        starts = [each.end() for each in re.finditer(r"gradients(_\d+)?/", name)]
        fitting = (prefix + name[start : end.start()] for start in starts for end in _AFTER_FORWARD_NAME.finditer(name))
        return max(filter(self._all.stacks.__contains__, fitting), key=len, default="")


def _functions_of(op: Any) -> Iterator[Tuple[str, str]]:
    for attribute, value in op.node_def.attr.items():
        if attribute in _SCOPES:
            yield _SCOPES[attribute], value.func.name
        elif attribute == "branches":
            yield from ((f"branch{number}/", each.name) for number, each in enumerate(value.list.func))


def _inside_function(stack: Stack) -> Stack:
    """The frames above are those of whichever call first had the function traced."""
    starts = [depth for depth, frame in enumerate(stack) if frame.function == "func_graph_from_py_func"]
    return stack[starts[-1] :] if starts else stack
