"""How many ops can one run of a graph execute, with every pass of its loops?"""

import math
from typing import Any, Dict, Iterable, Iterator, List

from steptrace.hooks.graph.walks import function_nodes
from steptrace.hooks.runtime.compat import tf
from steptrace.model import names

_ONCE = ("Enter", "RefEnter", "Exit", "RefExit", "Const")  # However often their loop goes round.
_UNSTACKED = {"TensorArrayScatterV3": 2, "TensorListFromTensor": 0}  # The input that a loop takes its rows from.


def most_ops(ops: Iterable[Any], open_length: int = 0, steps_per_call: int = 1) -> float:
    """It is infinite if a loop's length cannot be told.

    Args:
        open_length: the longest sequence that was given where the graph leaves the length open, or 0.
    """
    ops = list(ops)
    once, repeated, loops = len(ops), len(_in_frames(ops)), [op for op in ops if op.type == "LoopCond"]
    lengths = [_rows(op.inputs[_UNSTACKED[op.type]], 0) for op in ops if op.type in _UNSTACKED and _is_forward(op)]
    for op in (op for op in ops if op.type in names.CALL_TYPES):
        types = [node.op for node in function_nodes(op)]
        inner_loops = sum(each in names.LOOP_TYPES for each in types)
        if not inner_loops or (inner_loops == 1 and any(each.startswith("IteratorGetNext") for each in types)):
            once += len(types) * (steps_per_call if inner_loops else 1)
            continue
        repeated += sum(each not in _ONCE for each in types)
        loops.append(op)
        lengths += _sequences(op) if _is_forward(op) else ()
    if not loops:
        return once
    limits = [_limit(op) for op in loops if _is_forward(op)]
    lengths += limits if all(limits) else []
    lengths = [each or open_length for each in lengths]
    return once + repeated * max(lengths) * steps_per_call if lengths and all(lengths) else math.inf


def _is_forward(op: Any) -> bool:
    """A gradient's loop makes as many passes as its forward loop."""
    return not names.GRADIENT_SCOPE.search(op.name) and "_backward_" not in op.node_def.attr["f"].func.name


def _limit(loop: Any) -> int:
    """The constant that a loop counts up to, or 0."""
    if loop.type == "LoopCond":
        return _limit_in(loop.inputs[0].op, {})
    function = loop.graph._get_function(loop.get_attr("cond").name) if loop.type in names.LOOP_TYPES else None
    inside: Any = getattr(function, "graph", None)
    given = {inner.op: outer.op for inner, outer in zip(inside.inputs, loop.inputs)} if inside else {}
    return _limit_in(inside.outputs[0].op, given) if inside else 0


def _limit_in(condition: Any, given: Dict[Any, Any]) -> int:
    condition = _origin(condition, given)
    if condition.type == "LogicalAnd":
        return min(filter(None, (_limit_in(each.op, given) for each in condition.inputs)), default=0)
    limit = _origin(condition.inputs[1].op, given) if condition.type in ("Less", "LessEqual") else None
    if limit is None or limit.type != "Const" or not limit.outputs[0].dtype.is_integer:
        return 0
    # `tf.get_static_value` would forbid the program to feed it.
    return int(tf.make_ndarray(limit.get_attr("value")).max(initial=0))


def _origin(op: Any, given: Dict[Any, Any]) -> Any:
    while op in given or op.type in ("Enter", "Identity"):
        op = given[op] if op in given else op.inputs[0].op
    return op


def _rows(tensor: Any, axis: int) -> int:
    """0 if it is not known."""
    return (tensor.shape.as_list()[axis] or 0) if (tensor.shape.ndims or 0) > axis else 0


def _sequences(call: Any) -> Iterator[int]:
    """Keras gives a recurrent layer's function its sequences with the batch first."""
    is_loop = call.type in names.LOOP_TYPES
    return (_rows(each, 1) for each in call.inputs if not is_loop and each.shape.ndims == 3)


def _in_frames(ops: List[Any]) -> List[Any]:
    """Those inside TensorFlow 1's loops."""
    wanted, found = set(ops), [op for op in ops if op.type in ("Enter", "RefEnter")]
    seen = set(found)
    for op in found:
        users = (
            {user for output in op.outputs for user in output.consumers()} if not op.type.endswith("Exit") else set()
        )
        found += (users & wanted) - seen
        seen |= users
    return [op for op in found if op.type not in _ONCE]
