"""Pairs the ops that a GradientTape made with the forward ops that they differentiate, as TensorFlow does not."""

import collections
import re
from typing import Any, Dict, List, Optional, Tuple

from steptrace import internals
from steptrace.internals import Feature
from steptrace.model import names
from steptrace.model.frames import Stack
from steptrace.model.tracebacks import Tracebacks

_TAPE = "gradient_tape/"


def with_forward_ops(tracebacks: Tracebacks, graph: Any) -> Tracebacks:
    """An op that the tape makes outside its own scope, such as a sum of gradients, goes with its first input."""
    ops, forward = graph.get_operations(), tracebacks.forward
    by_scope: Dict[str, List[Any]] = collections.defaultdict(list)
    for op in (op for op in ops if not op.name.startswith(_TAPE)):
        by_scope[op.name.rpartition("/")[0]].append(op)
    by_function = _ByGradientFunction(by_scope)
    for op in (op for op in ops if op.name not in forward and not _is_vectorized(tracebacks.stacks.get(op.name, ()))):
        inherited = next((forward[each.op.name] for each in op.inputs if each.op.name in forward), None)
        if op.name.startswith(_TAPE):
            scope = op.name[len(_TAPE) :].rpartition("/")[0]
            found = scope if scope in tracebacks.stacks else by_function.find(op, scope, tracebacks.stacks[op.name])
            found = found or _by_tensors(op, scope) or _in_scope(by_scope, scope)
            forward.update({op.name: found or inherited} if found or inherited else {})
        elif op.type in names.CALL_TYPES and "f" in op.node_def.attr and "_backward_" in op.get_attr("f").name:
            calls = [each.op.name for each in op.inputs if each.op.type in names.CALL_TYPES]
            forward.update({op.name: forward.get(calls[-1], calls[-1])} if calls else {})
        elif op.type == "AddN" and inherited:
            forward[op.name] = inherited
    return tracebacks


def _is_vectorized(stack: Stack) -> bool:
    """A Jacobian repeats each gradient op for every output. That is its own line's doing, and not the forward op's."""
    return any(frame.function == "_pfor_impl" for frame in stack)


class _ByGradientFunction:
    """The function that made a gradient op is registered for its forward op's type. The tape takes those last first."""

    def __init__(self, by_scope: Dict[str, List[Any]]) -> None:
        self._types: Dict[str, List[str]] = collections.defaultdict(list)
        registry: Any = internals.has(Feature.GRADIENTS) and internals.get("gradients")
        for op_type in registry.list() if registry else ():
            self._types[getattr(registry.lookup(op_type), "__name__", "")].append(op_type)
        self._by_scope, self._latest = by_scope, ("", "", "")
        self._candidates: Dict[Tuple[str, str], Dict[str, Any]] = {}
        self._untaken: Dict[Tuple[str, str], Dict[str, Any]] = {}

    def find(self, op: Any, scope: str, stack: Stack) -> Optional[str]:
        called = [frame.function for caller, frame in zip(stack, stack[1:]) if caller.function == "_gradient_function"]
        key = scope, called[-1] if called else ""
        if key not in self._candidates:
            types = self._types.get(key[1], ()) if called else ()
            self._candidates[key] = {
                each.name: each for each in self._by_scope.get(scope, [])[::-1] if each.type in types
            }
            self._untaken[key] = dict(self._candidates[key])
        candidates, untaken = self._candidates[key], self._untaken[key]
        read = [each for each in op.inputs if not each.op.name.startswith(_TAPE)] if len(candidates) > 1 else []
        near = [other.name for each in read for other in (*each.consumers(), each.op) if other.name in candidates]
        current = self._latest[2] if self._latest[:2] == key else None
        fresh = [name for name in near if name in untaken]
        if near and current not in near:
            current = (fresh or near)[0]
        found = current or next(iter(untaken or candidates), None)
        untaken.pop(found or "", None)
        self._latest = (*key, found or "")
        return found


def _by_tensors(op: Any, scope: str) -> Optional[str]:
    """A gradient reads its forward op's inputs or its result."""
    read = [each for each in op.inputs if not each.op.name.startswith(_TAPE) and each.op.type not in ("Const", "AddN")]
    near = [other for each in read for other in (*each.consumers(), each.op) if other.name.startswith(scope)]
    near = [other for other in near if not other.name.startswith(_TAPE)]
    related = [other for other in near if op.type.startswith(re.sub(r"V\d$", "", other.type))]
    return next((str(other.name) for other in (*related, *(each.op for each in read if each.op in near))), None)


def _in_scope(by_scope: Dict[str, List[Any]], scope: str) -> Optional[str]:
    return str(by_scope[scope][-1].name) if scope and by_scope.get(scope) else None
