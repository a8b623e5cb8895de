"""Gives TensorFlow 1's Adam its sparse gradients as dense ones.

Adam moves every row in each step, whether it has a gradient or not, so the update is the same. For a dense gradient it
is one kernel, and for a sparse one a dozen passes over the table.
"""

import ast
from typing import Iterator, List

from steptrace.model import names
from steptrace.model.activity import Activity
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import GRAPH_UPDATES, Trait
from steptrace.remedies.remedy import Change
from steptrace.remedies.source import splices
from steptrace.remedies.source.files import Node, dotted, first_argument, is_open, method_of, text_of
from steptrace.remedies.source.splices import Splice

_WHAT = "give Adam dense gradients"
_FOR_THE_UPDATE = ("global_step", "name")  # Of `minimize`'s arguments.


def edits(program: Program) -> Iterator[Edit]:
    types = program.summary.focus.op_types if program.summary.focus else []
    products = sum(kind.total_us for kind in types if names.is_product(kind.type))
    secs = program.spent(Activity.COMPUTE) * (1 - products / (sum(kind.total_us for kind in types) or 1))
    found = []
    for calls, node in program.calls(*GRAPH_UPDATES):
        applies = Trait.PLAIN_ADAM in calls.always and Trait.SPARSE in calls.ever
        made = _splices(node) if applies and node.file.tensorflow and not is_open(node) else []
        # Before TensorFlow 2, an op's seed is its number in the graph.
        reseeds = program.seen.seeds_count_ops and (Trait.PRECEDES_DRAWS in calls.ever or not program.is_whole)
        changes = Change.NUMBERS if reseeds else Change.NOTHING
        found += [program.of_calls(_WHAT, calls, node, *made)._replace(changes=changes, period=0)] * bool(made)
    yield from program.together([edit._replace(secs=secs / len(found)) for edit in found])


def _splices(call: Node) -> List[Splice]:
    file, statement = call.file, call.parent
    gradient, weight, pairs, adam = (file.new_name(name, name) for name in ("gradient", "weight", "pairs", "adam"))

    def dense(source: str) -> str:
        pair = f"({file.tensorflow}.convert_to_tensor({gradient}), {weight})"
        return f"[{pair} for {gradient}, {weight} in {source} if {gradient} is not None]"

    if method_of(call) == "apply_gradients":
        first = first_argument(call, "grads_and_vars")
        is_plain = isinstance(first, (ast.Name, ast.Attribute, ast.Call, ast.List, ast.ListComp))
        return [splices.replace(first, dense(text_of(first)))] * is_plain
    is_whole = isinstance(statement, (ast.Assign, ast.Return)) and splices.has_own_lines(statement)
    if not (is_whole and 0 < len(call.args) <= 2):
        return []
    optimizer = dotted(call.func.value) or adam
    named = {given.arg: f"{given.arg}={text_of(given.value)}" for given in call.keywords}
    computing = [text_of(call.args[0]), *(text for name, text in named.items() if name not in _FOR_THE_UPDATE)]
    applying = [pairs, *map(text_of, call.args[1:]), *(text for name, text in named.items() if name in _FOR_THE_UPDATE)]
    lines = [
        *([] if dotted(call.func.value) else [f"{optimizer} = {text_of(call.func.value)}"]),
        f"{pairs} = {optimizer}.compute_gradients({', '.join(computing)})",
        f"{pairs} = {dense(pairs)}",
    ]
    made = splices.replace(call, f"{optimizer}.apply_gradients({', '.join(applying)})")
    return [splices.put_before(statement, lines), made]
