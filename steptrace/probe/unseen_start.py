"""What did a program do before it made its first hook? Its source can tell, if that was next to nothing."""

import ast
import linecache
import sys
from time import perf_counter
from typing import List, Optional, Tuple

from steptrace.formats.source_files import locate
from steptrace.model.frames import Origin
from steptrace.probe.stacks import RawStack, stack_at

_SETTINGS = ("os", "sys", "warnings", "logging")  # Scripts set these up among their imports.
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


Moment = Tuple[float, RawStack]
_imported: List[Moment] = []


def note_import() -> None:
    """That of the hooks, and so of TensorFlow, has ended."""
    _imported[:] = [(perf_counter(), stack_at(sys._getframe()))]


def end_of_imports() -> Optional[float]:
    """The latest moment up to which the program is known to have done nothing else."""
    moments = [(perf_counter(), stack_at(sys._getframe())), *_imported]
    return next((time for time, stack in moments if _was_only_imports(stack)), None)


def _was_only_imports(stack: RawStack) -> bool:
    frames = [(code, line) for code, line in stack if locate(code.co_filename)[1] == Origin.USER]
    if not frames or frames[-1][0].co_name != "<module>":
        return False
    for code, line in frames:
        try:
            source = linecache.getlines(code.co_filename)
            body = _body_at(ast.parse("".join(source)), code.co_name, line)
        except (SyntaxError, ValueError):
            return False
        if code.co_filename.startswith("<") or not source or not all(_is_quick(each, line) for each in body):
            return False
    return True


def _body_at(module: ast.Module, function: str, line: int) -> List[ast.stmt]:
    named = [each for each in ast.walk(module) if isinstance(each, _DEFINITIONS) and each.name == function]
    before = [each for each in named if each.lineno <= line]
    return max(before, key=lambda each: each.lineno).body if before else module.body


def _is_quick(node: ast.AST, line: int) -> bool:
    """What comes at that line or later has not run yet."""
    if isinstance(node, _DEFINITIONS) or getattr(node, "lineno", 0) >= line:
        return True
    if isinstance(node, ast.Call):
        owner = node.func
        while isinstance(owner, ast.Attribute):
            owner = owner.value
        if not (isinstance(owner, ast.Name) and owner.id in _SETTINGS):
            return False
    is_loop = isinstance(node, (ast.For, ast.While, ast.comprehension))
    return not is_loop and all(_is_quick(child, line) for child in ast.iter_child_nodes(node))
