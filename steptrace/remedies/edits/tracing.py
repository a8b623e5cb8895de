"""What the edits share that put some of the user's code into a tf.function."""

import ast
from typing import Dict, List, NamedTuple, Optional, Sequence

from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import Calls, Function, Trait
from steptrace.remedies.remedy import Change
from steptrace.remedies.source import splices
from steptrace.remedies.source.changes import Later, loads, locals_of, owner_of
from steptrace.remedies.source.effects import Code
from steptrace.remedies.source.files import (
    Node,
    covers,
    is_marked,
    last_name,
    loops_around,
    scope_of,
    statement_of,
    walk,
)

_ONLY_NAMES = (ast.Name, ast.Attribute, ast.BinOp, ast.Add, ast.List, ast.Load)


class Definition(NamedTuple):
    splice: splices.Splice
    callee: str
    arguments: List[str]  # Its parameters, less a method's `self`.


class Callee(NamedTuple):
    """What one call runs."""

    code: Code
    later: Later
    passed: List[Node]  # The names that a function around it would have to be given.


def code_of(program: Program, own: Sequence[Node], others: Sequence[Function] = ()) -> Code:
    step = program.seen.step
    ran = [function for function in step if any(covers(node, place) for node in own for place in function.callers)]
    return Code(program.project, own, [*ran, *others], step)


def decorator(program: Program, node: Node, code: Code) -> str:
    """AutoGraph can take a second to rewrite a model, which a short job notices."""
    return f"@{node.file.tensorflow}.function" + "(autograph=False)" * (program.is_whole and not code.needs_autograph)


def has_a_home(statement: Node) -> bool:
    home = _home(statement)
    if isinstance(home, (ast.Module, ast.Lambda)) or not splices.has_own_lines(home):
        return False
    return not _is_a_method(home) or (not home.decorator_list and "self" in locals_of(home))


def define(
    program: Program, code: Code, caller: Node, wanted: str, parameters: Sequence[str], body: Sequence[str]
) -> Definition:
    """A new function, to be called from there."""
    home, name = _home(caller), caller.file.new_name(wanted, caller)
    is_a_method, indent = _is_a_method(home), splices.one_indent(home.body[0])
    arguments = [parameter for parameter in parameters if not (is_a_method and parameter == "self")]
    header = f"def {name}({', '.join(['self'] * is_a_method + arguments)}):"
    gap = [""] * (1 if splices.indent_of(home) else 2)
    lines = [decorator(program, caller, code), header, *(line and indent + line for line in body), *gap]
    return Definition(splices.put_before(home, lines), "self." * is_a_method + name, arguments)


def judged(program: Program, edit: Edit, own: Sequence[Node], doubt: str, varying: List[Node]) -> Edit:
    """Each new argument that is no tensor has the function traced again. Only a whole job shows what comes of that."""
    if varying and not (doubt or program.is_whole):
        doubt = (
            f"it is given {last_name(varying[0])}, which is no tensor, and would be traced again whenever that changes"
        )
    # A script's seed gives a function's random ops other numbers than it gives eager ones.
    draws = any(covers(node, place) for node in own for place in program.seen.seeded_draws)
    changes = Change.NUMBERS if draws and not doubt else Change.NOTHING
    return edit._replace(doubt=doubt or edit.doubt, changes=changes, period=None if varying else edit.period)


def of_a_call(program: Program, calls: Calls, call: Node, kept: Sequence[Node]) -> Optional[Callee]:
    """None unless those expressions, which are to move into a function, are made of names of lasting objects."""
    statement = statement_of(call)
    is_plain = all(isinstance(node, _ONLY_NAMES) for node in walk(*kept)) and is_marked(call)
    if not (is_plain and Trait.WATCHED in calls.ever and call.file.tensorflow and has_a_home(statement)):
        return None
    names = loads(*kept)
    own = [name for name in names if owner_of(name.id, name) is scope_of(statement)]
    if scope_of(call) is not scope_of(statement) or any(_is_of_a_comprehension(name) for name in names):
        return None
    code = code_of(program, kept, [ran for ran in program.seen.step if calls.place in ran.callers])
    later = Later(program.project, calls.stack)
    return Callee(code, later, [name for name in own if later.rebinds(name) or not loops_around(statement)])


def called(
    program: Program,
    edit: Edit,
    callee: Callee,
    call: Node,
    wanted: str,
    given: Dict[str, Node],
    body: str,
    attributes: Sequence[str],
) -> Edit:
    """The call gives way to that of a new function of one line, whose last parameters stand for what is `given`."""
    parameters = [*dict.fromkeys(name.id for name in callee.passed), *given]
    definition = define(program, callee.code, call, wanted, parameters, [body])
    leading = "".join(f"{name}, " for name in definition.arguments if name not in given)
    texts = [f"{definition.callee}({leading}", *[", "] * (len(given) - 1), ")"]
    made = [definition.splice, *splices.replace_around(call, list(given.values()), texts)]
    doubt = callee.code.why_not_traceable(callee.later, attributes, parameters)
    varying = [name for name in callee.passed if name.id in definition.arguments]
    return judged(program, edit._replace(splices=made), [call], doubt, varying)


def free_name(wanted: str, *kept: Node) -> str:
    """For a parameter that must hide none of those expressions' names."""
    return free_name(f"{wanted}_", *kept) if wanted in map(last_name, loads(*kept)) else wanted


def _is_of_a_comprehension(name: Node) -> bool:
    return hasattr(owner_of(name.id, name), "generators")


def _home(statement: Node) -> Node:
    """What the new function goes before: the outermost loop around it, or else its function."""
    return [scope_of(statement), *loops_around(statement)][-1]


def _is_a_method(home: Node) -> bool:
    return isinstance(home.parent, ast.ClassDef) and isinstance(home, ast.FunctionDef)
