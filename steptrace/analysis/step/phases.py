"""Is an op part of the forward pass, of the backward pass or of the update? What ran says so, and no scope's name."""

import itertools
import re
from typing import Iterator, Set, Tuple

import numpy as np

from steptrace.model import names
from steptrace.model.names import OpKind
from steptrace.model.op_table import Column, OpTable

PHASES = ("forward", "update", "backward", OpKind.INPUT, OpKind.TRANSFER)  # Where two fit an op, the later holds.
FORWARD, UPDATE, BACKWARD = range(3)
_GRADIENT_SUFFIX = re.compile(r"_grad(_\d+)?/.*")
_DESCENDS = re.compile(r"AssignSub(VariableOp)?|(Resource)?Scatter(Nd)?Sub")  # As an optimizer without a kernel does.
_MOVING_AVERAGE = re.compile(r".*?AssignMovingAvg(_\d+)?")  # TensorFlow's own name for the ops that keep one.


def phases(ops: OpTable) -> Column:
    """For each op, its place in PHASES."""
    backward, update = _scopes(ops)

    def by_name(form: str) -> int:
        return BACKWARD if form.startswith(backward) else UPDATE if f"{form}/".startswith(update) else FORWARD

    def by_type(op_type: str) -> int:
        kind = names.op_kind(op_type)
        is_update = names.OPTIMIZER_TYPES.fullmatch(op_type) or (backward and _DESCENDS.fullmatch(op_type))
        return PHASES.index(kind) if kind in PHASES else UPDATE if is_update else FORWARD

    return np.maximum(ops.by_form_of_name(by_name), ops.by_type(by_type)).astype(np.int64)


def forward_scope(scope: str) -> str:
    """For the scope of a gradient op, that of its forward op."""
    gradient = names.GRADIENT_SCOPE.search(scope + "/") if "gradient" in scope else None
    if not gradient:
        return scope
    rest = scope[gradient.end() :]
    if "_grad" in rest:
        return _GRADIENT_SUFFIX.sub("", rest + "/").rpartition("/")[0]
    return rest if "tape" in gradient[0] and rest else scope


def _scopes(ops: OpTable) -> Tuple[Tuple[str, ...], Tuple[str, ...]]:
    """Those that hold gradients; and the widest that hold an update, but no gradient and nothing that has one."""
    backward: Set[str] = set()
    trained: Set[str] = set()
    for form in ops.forms(ops.by_form_of_name(lambda name: "gradient" in name)):
        root = names.GRADIENT_SCOPE.search(form)
        if root and ("tape" in root[0] or "_grad" in form[root.end() :]):
            backward.add(form[: root.end()])
            trained.update(
                _outer_scopes(form[: root.end()]), _outer_scopes(forward_scope(form.rpartition("/")[0]) + "/")
            )
    updates = ops.by_type(
        lambda kind: bool(names.OPTIMIZER_TYPES.fullmatch(kind) or (backward and _DESCENDS.fullmatch(kind)))
    )
    update: Set[str] = set()
    for form in ops.forms(updates):
        average = _MOVING_AVERAGE.match(form)
        scopes = [f"{average[0]}/"] if average else _outer_scopes(form)
        update.update(itertools.islice((scope for scope in scopes if scope not in trained), 1))
    return tuple(backward), tuple(update)


def _outer_scopes(name: str) -> Iterator[str]:
    """The outermost first, each with its final slash."""
    return (name[: match.end()] for match in re.finditer("/", name))
