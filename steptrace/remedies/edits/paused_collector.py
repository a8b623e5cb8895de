"""Pauses Python's garbage collector while the script imports, and keeps it off those objects from then on."""

import ast
import itertools
from typing import Iterator

from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.source import splices
from steptrace.remedies.source.files import Node, last_name, place_of, span

_WHAT = "keep the garbage collector off the libraries"
_BEFORE = ["import gc", "", "gc.disable()  # Importing makes many objects, and hardly any garbage."]
_AFTER = ["", "", "gc.freeze()  # Later collections need not look at them either.", "gc.enable()"]
_IMPORTS = (ast.Import, ast.ImportFrom)


def edits(program: Program) -> Iterator[Edit]:
    """It saves about a second, which only a job that was seen whole can be said to notice."""
    file, secs = program.project.files.get(program.seen.script), program.seen.collecting_secs
    if not (file and program.is_whole and program.matters(secs)) or any(map(_uses_gc, program.project.nodes)):
        return
    opening = list(itertools.takewhile(lambda node: _is_plain(node) and not program.inside(node), file.tree.body))
    imports = [node for node in opening if isinstance(node, _IMPORTS) and getattr(node, "module", "") != "__future__"]
    if imports and all(map(splices.has_own_lines, imports)):
        end = splices.line_end(file, span(imports[-1])[1])
        made = [splices.put_before(imports[0], _BEFORE), splices.Splice(file, end, end, file.newline.join(_AFTER))]
        yield Edit(_WHAT, place_of(imports[0]), secs, made, precedes_tensorflow=True)


def _is_plain(statement: Node) -> bool:
    """An import, a docstring, or a setting such as a variable of the environment. No work lies between those."""
    return isinstance(statement, (*_IMPORTS, ast.Expr, ast.Assign))


def _uses_gc(node: Node) -> bool:
    """For anything but a collection, which it can still have."""
    return isinstance(node, ast.Name) and node.id == "gc" and last_name(vars(node)["parent"]) != "collect"
