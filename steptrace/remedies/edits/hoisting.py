"""Computes before a loop what is the same in each of its trips: arrays, and a graph's ops."""

import ast
import collections
from typing import Dict, Iterator, List, Tuple

from steptrace.model.activity import Activity
from steptrace.model.loop import LoopStyle
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import Kind, Place
from steptrace.remedies.source import changes, files, splices
from steptrace.remedies.source.changes import Later, loads, owner_of, stores
from steptrace.remedies.source.effects import Code
from steptrace.remedies.source.files import Node, dotted, last_name, loops_around, walk

_OF_TENSORFLOW = set(
    "argmax equal cast reduce_mean reduce_sum reduce_max softmax sigmoid round greater square sqrt abs in_top_k top_k "
    "reshape transpose matmul one_hot concat merge_all confusion_matrix log exp subtract multiply add "
    "assign assign_add".split()
)
_INERT = {Kind.ARRAY, Kind.CAST_ARRAY, Kind.IMMUTABLE, Kind.TENSOR, Kind.TENSORS, Kind.PURE}
_PLAIN = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.List, ast.Subscript, ast.Slice, ast.keyword)
_COSTS = (Activity.PYTHON, Activity.GRAPH_CHANGE, Activity.OTHER_RUN, Activity.FEED)


def edits(program: Program) -> Iterator[Edit]:
    by_loop: Dict[Node, List[Tuple[Node, float, bool]]] = collections.defaultdict(list)
    for place, secs, builds_ops in _costs(program):
        own = program.project.statement(place)
        is_called = own and isinstance(files.scope_of(own), ast.FunctionDef) and not loops_around(own)
        for statement in map(files.statement_of, program.project.mentions(files.scope_of(own))) if is_called else [own]:
            if statement and loops_around(statement):
                by_loop[loops_around(statement)[-1]].append((statement, secs, builds_ops))
    for loop, costs in by_loop.items():
        secs, builds_ops = sum(secs for _, secs, _ in costs), any(builds for _, _, builds in costs)
        builds_ops &= all(account.style == LoopStyle.SESSION for account in program.loops)
        if program.matters(secs) and splices.has_own_lines(loop):
            later = Later(program.project, program.stack_at(loop), has_callers=bool(program.inside(loop)))
            # New ops cost their time at the next run, and not where they are made.
            code = Code(program.project, [], [], program.seen.step)
            made = list(
                _hoisted(loop, later, code, loop.body if builds_ops else [cost[0] for cost in costs], builds_ops)
            )
            if made and not later.reflects:
                place = Place(loop.file.path, loop.file.text.count("\n", 0, made[1].end - 1) + 1)
                period = program.longest_period(loop)
                yield Edit(
                    f"{'build' if builds_ops else 'compute'} it once, before the loop", place, secs, made, period=period
                )


def _costs(program: Program) -> Iterator[Tuple[Place, float, bool]]:
    for loop in program.loops:
        for part in (part for part in loop.parts if part.kind in _COSTS and loop.step_us):
            for place in program.places(part.source, *part.other_sources):
                yield (
                    place,
                    part.us / loop.step_us * loop.wall_us / 1e6,
                    loop.grows or part.kind == Activity.GRAPH_CHANGE,
                )
    for job_part in program.summary.job.parts if program.summary.job else ():
        if job_part.kind in (Activity.PYTHON, Activity.GRAPH_BUILD):
            for place in program.places(job_part.source):
                yield place, job_part.us / 1e6, job_part.kind == Activity.GRAPH_BUILD


def _hoisted(
    loop: Node, later: Later, code: Code, statements: List[Node], builds_ops: bool
) -> Iterator[splices.Splice]:
    moved: List[str] = []
    names: Dict[str, str] = {}
    inert = _INERT | (
        {Kind.TENSORFLOW, Kind.CONTAINER} if builds_ops else set()
    )  # A graph's variable is only its name.

    def is_steady(node: Node) -> bool:
        if isinstance(node, (ast.Name, ast.Attribute)):
            is_fixed = last_name(node) in moved or not later.rebinds(node)
            is_a_holder = dotted(node) in ("self", loop.file.tensorflow, loop.file.name_for("numpy"))
            is_held = is_a_holder or not later.alters(last_name(node))
            # An eager variable, or a library's object, changes with no sign of it in the source.
            is_outermost = not isinstance(vars(node)["parent"], ast.Attribute) and last_name(node) not in moved
            is_inert = not is_outermost or bool(code.kinds(node) and code.kinds(node) <= inert)
            return is_fixed and is_held and is_inert and is_steady(getattr(node, "value", None) or ast.Pass())
        if isinstance(node, ast.Call):
            holder = getattr(node.func, "value", None)
            methods = changes.ARRAY_METHODS | ({"assign", "assign_add"} if builds_ops else set())
            is_a_method = files.method_of(node) in methods and is_steady(node.func if dotted(holder) else holder)
            own = changes.computing_function(node)
            is_own = own and all(is_steady(name) for name in loads(own) if owner_of(name.id, name) is own.file.tree)
            is_known = is_a_method or is_own or changes.is_of_numpy(node) or (builds_ops and _is_an_op(node))
            return is_known and not files.keyword(node, "out") and all(map(is_steady, [*node.args, *node.keywords]))
        is_plain = isinstance(node, _PLAIN) or not hasattr(node, "lineno") or files.literal(node) is not None
        return (is_plain or files.text_of(node) == "None") and all(map(is_steady, ast.iter_child_nodes(node)))

    def visit(node: Node) -> Iterator[splices.Splice]:
        works = any(isinstance(inner, (ast.Call, ast.BinOp)) for inner in walk(node)) and bool(loads(node))
        value = isinstance(node, ast.Assign) and _is_the_only_binding(node, loop) and node.value
        if value and works and is_steady(value) and not later.alters(node.targets[0].id):
            moved.append(node.targets[0].id)
            yield splices.put_before(loop, splices.with_comments(node), rank=node.lineno)
            yield splices.remove(node)
        elif isinstance(node, ast.Call) and works and _is_only_read(node) and is_steady(node):
            text = files.text_of(node)
            if text not in names:
                stem = f"{loads(*node.args)[-1].id}_{last_name(node.func)}" if loads(*node.args) else "fixed"
                names[text] = loop.file.new_name(stem, (loop, text))
                yield splices.put_before(loop, [f"{names[text]} = {text}"], rank=node.lineno)
            yield splices.replace(node, names[text])
        elif not isinstance(node, (*files.FUNCTIONS, ast.JoinedStr, ast.Try)) and not hasattr(node, "generators"):
            for child in ast.iter_child_nodes(node):
                yield from visit(child)

    for statement in sorted(set(statements), key=lambda statement: statement.lineno):
        if not any(outer in statements for outer in files.around(statement)):
            yield from visit(statement)


def _is_an_op(call: Node) -> bool:
    *modules, name = dotted(call.func).split(".")
    return modules[:1] == [call.file.tensorflow] and name in _OF_TENSORFLOW


def _is_the_only_binding(statement: Node, loop: Node) -> bool:
    target = statement.targets[0]
    if len(statement.targets) > 1 or not isinstance(target, ast.Name) or len(files.block_of(statement)) == 1:
        return False
    owner = owner_of(target.id, target)
    return splices.has_own_lines(statement) and [name for name in stores(owner) if name.id == target.id] == [target]


def _is_only_read(node: Node) -> bool:
    """Nothing can keep it, or change it in place."""
    outer = node.parent
    if isinstance(outer, (ast.List, ast.Tuple, ast.Dict, ast.keyword, ast.Subscript)) and not isinstance(
        getattr(outer, "ctx", 0), ast.Store
    ):
        return _is_only_read(outer)
    if isinstance(outer, ast.Attribute):
        return outer.attr == "eval"
    return isinstance(outer, (ast.BinOp, ast.Compare)) or last_name(getattr(outer, "func", None)) in ("run", "eval")
