"""Puts an optimizer's update into a tf.function, where the rest of the step must stay eager.

An eager update runs a dozen small ops for each weight. It draws no random number, and its shapes never change.
"""

import ast
from typing import Iterator, Optional, Tuple

from steptrace.remedies.edits import traced_step, tracing
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import UPDATES, Calls
from steptrace.remedies.source import files
from steptrace.remedies.source.changes import loads, stores
from steptrace.remedies.source.files import Node, dotted, text_of

_WHAT = "run the optimizer's update as a tf.function"


def edits(program: Program) -> Iterator[Edit]:
    found = (_edit(program, calls, node) for calls, node in program.calls(*UPDATES))
    yield from program.together(list(filter(None, found)))


def _edit(program: Program, calls: Calls, node: Node) -> Optional[Edit]:
    statement, given = node.parent, _gradients_and_weights(node)
    if not (given and isinstance(statement, ast.Expr)):
        return None
    gradients, weights = given[0], _written_out(given[1], statement)
    callee = tracing.of_a_call(program, calls, node, [node.func.value, weights])
    # A function that is given other weights of the same shapes would go on with the first ones' momentum.
    if not (callee and all(isinstance(name.parent, ast.Attribute) for name in callee.passed)):
        return None
    name = tracing.free_name("gradients", node.func, weights)
    pair = f"{name}, {text_of(weights)}"
    body = f"{text_of(node.func)}({pair if calls.method == 'apply' else f'zip({pair})'})"
    edit = program.of_calls(_WHAT, calls, node)._replace(excludes=traced_step.WHAT)
    attributes = [*program.seen.optimizer_attributes, "trainable"]
    return tracing.called(program, edit, callee, node, "update_weights", {name: gradients}, body, attributes)


def _gradients_and_weights(call: Node) -> Optional[Tuple[Node, Node]]:
    """Of `apply_gradients(zip(gradients, weights))`, or of `apply(gradients, weights)`."""
    pairs = [*(named.value for named in call.keywords), *call.args]
    is_zipped = len(pairs) == 1 and dotted(getattr(pairs[0], "func", None)) == "zip"
    inner = call if files.method_of(call) == "apply" else pairs[0] if is_zipped else None
    is_plain = inner and len(inner.args) == 2 and not (inner.keywords or files.is_open(inner))
    return (inner.args[0], inner.args[1]) if inner and is_plain else None


def _written_out(weights: Node, statement: Node) -> Node:
    """What a name was given earlier in the same block, as by `weights = model.trainable_variables`."""
    block = files.block_of(statement)
    before = block[: block.index(statement)]
    bound = [name for name in stores(*before) if name.id == dotted(weights)]
    setter = bound[-1].parent if bound else None
    if not (isinstance(setter, ast.Assign) and setter in before):
        return weights
    reads = {name.id for name in loads(setter.value)}
    since = before[before.index(setter) :]
    is_handled = any(name.id == weights.id and not _is_read(name) for name in loads(*since))
    return weights if is_handled or any(name.id in reads for name in stores(*since)) else setter.value


def _is_read(name: Node) -> bool:
    return files.method_of(name.parent) == "gradient" or dotted(getattr(name.parent, "func", None)) == "zip"
