"""Reads an op's name, type and inputs out of the strings that step stats carry."""

import functools
import re
from typing import Any, Callable

from steptrace import names
from steptrace.trace import Op

_KERNEL = re.compile(r"([^:#@]*)(?::([^:#@]*))?(?:#.*?#)?(?:::|@@)?(.*)", re.DOTALL)
_op: Callable[[Any], Op] = functools.partial(tuple.__new__, Op)  # Half the time of `Op(...)`.


def parse_op(row: str, node_name: str, label: str) -> Op:
    """The op behind one node stat. Its name is the one that TensorFlow's own timeline would show."""
    if names.row_kind(row) == names.EXECUTOR:
        return executor_op(node_name, label)
    if names.row_kind(row) == names.HOST:
        return host_op(node_name)
    annotated = label.partition("@@")[2]
    match = _KERNEL.match(annotated if "#" in annotated else node_name)
    assert match  # Every part of the pattern is optional.
    node, op_type, kernel = match[1], match[2], match[3]
    if not op_type and kernel.lower().startswith("memcpy"):
        op_type = kernel
    shortened = "/stream:" in row or "/memcpy" in row
    return Op(node if shortened else node_name, op_type or "unknown", (), f"{kernel} {label}".strip())


def host_op(node_name: str) -> Op:
    """From "name:Type", or the title of some other activity, like "Iterator::Batch"."""
    op_type = node_name if "::" in node_name else node_name.partition(":")[2].partition("#")[0]
    return _op((node_name, op_type or "unknown", (), ""))


def executor_op(node_name: str, label: str) -> Op:
    """From a label like "[cpu 4B] name = Type(a, b:1)". A fused node's label holds its real type."""
    if node_name == "RecvTensor":
        return Op(node_name, node_name, (), label)
    call = label.partition(node_name + " = ")[2] or label.partition(" = ")[2]
    op_type, bracket, inputs = call.partition("(")
    if not bracket:
        return Op(node_name, "unknown")
    inputs = inputs.rpartition(")")[0]
    return _op((node_name, op_type, tuple(inputs.split(", ")) if inputs else (), ""))
