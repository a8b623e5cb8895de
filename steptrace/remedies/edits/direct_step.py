"""Trains on a single batch directly. `fit` builds a pipeline and its callbacks for each call.

A later call may have more examples than one batch takes, so the edited line asks each time.
"""

import ast
from typing import Iterator, Optional

from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import USUAL_BATCH, Calls, Trait
from steptrace.remedies.remedy import Change
from steptrace.remedies.source import splices
from steptrace.remedies.source.changes import is_of_numpy
from steptrace.remedies.source.files import Node, dotted, is_open, last_name, literal, place_of, text_of, walk

_WHAT = "call train_on_batch in place of fit"
_OPTIONS = {"x", "y", "batch_size", "epochs", "shuffle", "verbose"}


def edits(program: Program) -> Iterator[Edit]:
    found = (_edit(program, calls, node) for calls, node in program.calls("fit") if calls.count > 1)
    yield from program.together(list(filter(None, found)))


def _edit(program: Program, calls: Calls, node: Node) -> Optional[Edit]:
    statement = node.parent
    given = {**dict(zip("xy", node.args)), **{named.arg: named.value for named in node.keywords}}
    is_alone = isinstance(statement, ast.Expr) and splices.has_own_lines(statement) and dotted(node.func)
    is_plain = not is_open(node) and len(node.args) <= 2 and {"x", "y"} <= given.keys() <= _OPTIONS
    if not (is_alone and is_plain and Trait.ONE_STEP in calls.ever and Trait.ONE_ARRAY in calls.always):
        return None
    twice = walk(*(given[name] for name in ("x", "batch_size") if name in given))
    asked = [inner for inner in twice if isinstance(inner, ast.Call)]
    if ("epochs" in given and literal(given["epochs"]) != 1) or not all(map(_only_computes, asked)):
        return None
    size = text_of(given["batch_size"]) if "batch_size" in given else USUAL_BATCH
    indent, (x, y) = splices.one_indent(statement), (text_of(given[name]) for name in "xy")
    lines = [f"if len({x}) <= {size}:", f"{indent}{text_of(node.func.value)}.train_on_batch({x}, {y})", "else:"]
    lines += [line and indent + line for line in splices.lines_of(statement, statement)]
    edit = program.of_calls(_WHAT, calls, node, splices.replace_lines(statement, statement, lines))
    for read in (read for read in program.project.nodes if isinstance(read, ast.Attribute)):
        if last_name(read) == "history" and last_name(read.value) == last_name(node.func.value):
            return edit._replace(doubt=f"{place_of(read)} reads the history that fit leaves")
    is_silent = literal(given.get("verbose")) == 0
    return edit._replace(changes=Change.NOTHING if is_silent else Change.OUTPUTS)


def _only_computes(call: Node) -> bool:
    return is_of_numpy(call) or dotted(call.func) == "len"
