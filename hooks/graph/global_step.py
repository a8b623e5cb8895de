"""Finds the global step, and the ops that move it."""

from typing import Any, Iterator, Optional, Set, Tuple

from steptrace.capture.role import RunRole
from steptrace.hooks.graph.walks import ASSIGNS, downstream, function_nodes
from steptrace.hooks.runtime.compat import tf
from steptrace.model import names

_ADDS = ("AssignAdd", "AssignAddVariableOp")
_CARRIERS = ("Identity", "RefIdentity", "Switch", "RefSwitch", "Enter", "RefEnter")


def find_global_step(graph: Any) -> Any:
    found = graph.get_collection(tf.GraphKeys.GLOBAL_STEP)
    found = found or [v for v in graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES) if v.name == "global_step:0"]
    # A mirrored variable's copies move together, so the first speaks for all.
    return getattr(found[0], "_values", found)[0] if found else None


def writers_of(variable: Any) -> Iterator[Tuple[Any, RunRole]]:
    root = variable.op
    handles = [(root.outputs[0], True)]
    seen: Set[str] = set()
    readers: Optional[Set[str]] = None
    while handles:
        handle, unconditional = handles.pop()
        for op in handle.consumers():
            if op.name in seen:
                continue
            seen.add(op.name)
            if op.type in _CARRIERS:
                handles += [(output, unconditional and "Identity" in op.type) for output in op.outputs]
            elif op.type in _ADDS and op.inputs[0] is handle:
                stride = tf.get_static_value(op.inputs[1]) if unconditional else 1
                yield op, RunRole(True, None if stride is None else int(stride), unconditional and stride is not None)
            elif op.type in ASSIGNS and op.inputs[0] is handle:
                readers = readers if readers is not None else downstream([root], control=False)
                if op.inputs[1].op.name in readers:
                    stride = _added_constant(op.inputs[1].op)
                    yield op, RunRole(True, stride, unconditional and stride is not None)
                else:
                    yield op, RunRole(False, resets=True)
            elif op.type in names.CALL_TYPES and any(_writes_integer(node) for node in function_nodes(op)):
                yield op, RunRole(True, regular=False)


def _added_constant(op: Any) -> Optional[int]:
    constants = [tf.get_static_value(term) for term in op.inputs] if op.type in ("Add", "AddV2") else []
    return next((int(value) for value in constants if value is not None), None)


def _writes_integer(node: Any) -> bool:
    integers = (tf.int32.as_datatype_enum, tf.int64.as_datatype_enum)
    return node.op in _ADDS + ASSIGNS and node.attr["dtype"].type in integers
