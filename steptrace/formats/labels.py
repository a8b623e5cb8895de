"""Reads an op's name, type and inputs out of the strings that step stats carry."""

import re

from steptrace import names
from steptrace.trace import Op

_KERNEL = re.compile(r"([^:#@]*)(?::([^:#@]*))?(?:#.*?#)?(?:::|@@)?(.*)", re.DOTALL)


def parse_op(row: str, node_name: str, label: str) -> Op:
    """The op behind one node stat. Its name is the one that TensorFlow's own timeline would show."""
    if names.row_kind(row) == names.EXECUTOR:
        return executor_op(node_name, label)
    annotated = label.partition("@@")[2]
    match = _KERNEL.match(annotated if "#" in annotated else node_name)
    assert match  # Every part of the pattern is optional.
    node, op_type, kernel = match[1], match[2], match[3]
    if names.row_kind(row) == names.HOST:
        return Op(node_name, op_type or (node_name if "::" in node_name else "unknown"))
    if not op_type and kernel.lower().startswith("memcpy"):
        op_type = kernel
    shortened = "/stream:" in row or "/memcpy" in row
    return Op(node if shortened else node_name, op_type or "unknown", (), f"{kernel} {label}".strip())


def executor_op(node_name: str, label: str) -> Op:
    """From a label like "[cpu 4B] name = Type(a, b:1)". A fused node's label holds its real type."""
    if node_name == "RecvTensor":
        return Op(node_name, node_name, (), label)
    call = label.partition(node_name + " = ")[2] or label.partition(" = ")[2]
    op_type, bracket, inputs = call.partition("(")
    if not bracket:
        return Op(node_name, "unknown")
    inputs = inputs.rpartition(")")[0]
    return Op(node_name, op_type, tuple(inputs.split(", ")) if inputs else ())
