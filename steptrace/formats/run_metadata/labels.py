"""Reads an op's name, type and inputs out of the strings that step stats carry."""

import functools
import re
from typing import Callable, List, Mapping, Sequence, Tuple

from steptrace.model import names
from steptrace.model.names import RowKind
from steptrace.model.trace import Op

_KERNEL = re.compile(r"([^:#@]*)(?::([^:#@]*))?(?:#.*?#)?(?:::|@@)?(.*)", re.DOTALL)
_op: Callable[[Tuple[str, str, Tuple[str, ...], str]], Op] = functools.partial(
    tuple.__new__, Op
)  # Half the time of `Op(...)`.


def parser_for(row: str) -> Callable[[str, str], Op]:
    """It gives the op behind a node's name and label, named as TensorFlow's own timeline would show it."""
    on_a_gpu = functools.partial(kernel_op, "/stream:" in row or "/memcpy" in row)
    return {RowKind.EXECUTOR: _executor_op, RowKind.HOST: _host_op}.get(names.row_kind(row), on_a_gpu)


def kernel_op(is_shortened: bool, node_name: str, label: str) -> Op:
    annotated = label.partition("@@")[2]
    match = _KERNEL.match(annotated if "#" in annotated else node_name)
    assert match  # Every part of the pattern is optional.
    node, op_type, kernel = match[1], match[2], match[3]
    if not op_type and kernel.lower().startswith("memcpy"):
        op_type = kernel
    return Op(node if is_shortened else node_name, op_type or "unknown", (), f"{kernel} {label}".strip())


def stage_threads(titles: Sequence[str], numbers: Sequence[int], names_by_number: Mapping[int, str]) -> List[str]:
    """The thread of each event of a host row, if a tf.data stage ran on it. Other threads only repeat the ops.

    A name is like "tf_data_iterator #7", since the threads of a pool share one.
    """
    used = {number for title, number in zip(titles, numbers) if title.startswith(names.STAGE_PREFIX)} - {0}
    threads = {number: f"{names_by_number.get(number, '')} #{number}".lstrip() for number in used}
    return [threads.get(number, "") for number in numbers]


def thread_parts(thread: str, default_number: int) -> Tuple[int, str]:
    """The number and name in one of `stage_threads`' names."""
    match = re.fullmatch(r"(?:(.*) )?#(\d{1,10})", thread, re.DOTALL)
    return (int(match[2]) % (1 << 32), match[1] or "") if match else (default_number, thread)


def _host_op(node_name: str, label: str) -> Op:
    """From "name:Type", or the title of some other activity, like "Iterator::Batch"."""
    op_type = node_name if "::" in node_name else node_name.partition(":")[2].partition("#")[0]
    return _op((node_name, op_type or "unknown", (), ""))


def _executor_op(node_name: str, label: str) -> Op:
    """From a label like "[cpu 4B] name = Type(a, b:1)". A fused node's label holds its real type."""
    if node_name == "RecvTensor":
        return Op(node_name, node_name, (), label)
    call = label.partition(node_name + " = ")[2] or label.partition(" = ")[2]
    op_type, bracket, inputs = call.partition("(")
    if not bracket:
        return Op(node_name, "unknown")
    inputs = inputs.rpartition(")")[0]
    return _op((node_name, op_type, tuple(inputs.split(", ")) if inputs else (), ""))
