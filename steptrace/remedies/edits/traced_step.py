"""Puts an eager step into a tf.function, if its Python only builds ops and reads nothing that changes."""

import ast
from typing import Iterator, List, Optional

from steptrace.model.activity import Activity
from steptrace.remedies.edits import tracing
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import TAPE, UPDATES, Calls, Function, Kind, Trait
from steptrace.remedies.source import files, splices
from steptrace.remedies.source.changes import Later, loads, owner_of, stores
from steptrace.remedies.source.effects import Code, is_set_before
from steptrace.remedies.source.files import Node, keyword, last_name, loops_around, place_of, scope_of, walk

WHAT = "run the step as a tf.function"
_TENSORS = {Kind.TENSOR, Kind.TENSORS, Kind.ARRAY, Kind.CAST_ARRAY}
_UPDATES = (*UPDATES, "minimize", "assign", "assign_add", "assign_sub")
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_SHOW = ("print", "float", "int", "str", "round")
_IN_A_REPORT = (ast.Expr, ast.If, ast.With)


def edits(program: Program) -> Iterator[Edit]:
    secs = program.in_loops(Activity.TRAINING)
    for calls in program.seen.calls:
        tape = calls.method == TAPE and program.project.statement(calls.place)
        if isinstance(tape, ast.With) and vars(tape)["file"].tensorflow and calls.count > 1:
            yield from _of_a_tape(program, calls, tape, Edit(WHAT, calls.place, secs))
    yield from _switches(program, secs)


def _switches(program: Program, secs: float) -> Iterator[Edit]:
    """Those that were left on after debugging."""
    loops = [calls for calls in program.seen.calls if calls.method in ("fit", TAPE)]
    found = [
        keyword(node, "run_eagerly") for calls, node in program.calls("compile") if Trait.RUNS_EAGERLY in calls.always
    ]
    for node in program.project.nodes:
        if files.method_of(node).endswith("run_functions_eagerly") and list(map(files.literal, node.args)) == [True]:
            found.append(node.args[0])
    for switch in [node for node in found if node and loops]:
        ran = (node for function in program.seen.step for node in program.project.functions(function.place))
        own = [node for node in ran if _is_traced(node)]
        in_keras = [function for function in program.seen.step if function.is_in_a_keras_step]
        doubt = tracing.code_of(program, own, in_keras).why_not_traceable(
            Later(program.project, loops[0].stack), program.seen.attributes
        )
        yield Edit(WHAT, place_of(switch), secs, [splices.replace(switch, "False")], doubt=doubt)


def _is_traced(function: Node) -> bool:
    return "function" in map(last_name, walk(*getattr(function, "decorator_list", ())))


def _of_a_tape(program: Program, calls: Calls, tape: Node, edit: Edit) -> Iterator[Edit]:
    """The largest piece that is safe: a function around it, or else the statements from it to the update."""
    later = Later(program.project, calls.stack)
    frames: List[Node] = list(filter(None, map(program.project.statement, calls.stack)))
    in_a_loop = max((at for at, statement in enumerate(frames) if loops_around(statement)), default=-1)
    is_keras = any(function.is_in_a_keras_step for function in _functions(program, tape))
    if is_keras or any(_is_traced(scope_of(statement)) for statement in frames):
        return  # A switch has it run eagerly.
    functions = [scope_of(statement) for statement in frames[in_a_loop + 1 :]]
    found = [
        _decorated(program, later, function, edit) for function in functions if isinstance(function, ast.FunctionDef)
    ]
    options = list(filter(None, [*found, _extracted(program, later, tape, edit)]))
    yield from ([option for option in options if not option.doubt] or options[-1:])[:1]


def _functions(program: Program, tape: Node) -> List[Function]:
    return [function for function in program.seen.step if scope_of(tape) in program.project.functions(function.place)]


def _decorated(program: Program, later: Later, function: Node, edit: Edit) -> Optional[Edit]:
    if function.decorator_list or not function.file.tensorflow:
        return None
    code, parameters = tracing.code_of(program, [function]), [parameter.arg for parameter in function.args.args]
    is_a_method = isinstance(function.parent, ast.ClassDef)
    kinds = {name.id: code.kinds(name) for name in loads(function)}
    varying = []
    for call in (mention.parent for mention in program.project.mentions(function)):
        if isinstance(call, ast.Call):
            given = [*zip(parameters[is_a_method:], call.args), *((named.arg, named.value) for named in call.keywords)]
            others = [value for name, value in given if kinds.get(name or "", set()) - _TENSORS]
            varying += [name for name in walk(*others) if last_name(name) and not later.is_one_for_the_job(name)]
    start = splices.line_start(function.file, files.span(function)[0])
    text = splices.indent_of(function) + tracing.decorator(program, function, code) + function.file.newline
    edit = edit._replace(place=place_of(function), splices=[splices.Splice(function.file, start, start, text, 1)])
    return tracing.judged(program, edit, [function], code.why_not_traceable(later, program.seen.attributes), varying)


def _extracted(program: Program, later: Later, tape: Node, edit: Edit) -> Optional[Edit]:
    block, scope, loops = files.block_of(tape), scope_of(tape), loops_around(tape)
    rest = block[block.index(tape) :]
    updates = [at for at, node in enumerate(rest) if any(files.method_of(inner) in _UPDATES for inner in walk(node))]
    own = rest[: updates[0] + 1] if updates else []
    if not (own and tracing.has_a_home(tape) and all(map(splices.has_own_lines, own))):
        return None
    if any(isinstance(node, _JUMPS) for node in walk(*own)) or any('"""' in files.text_of(node) for node in own):
        return None
    code = tracing.code_of(program, own)
    reports = [node for node in [*tape.body[1:], *own[1:-1]] if _can_wait(node, own, code)]
    code.leave_out(reports)
    reported = loads(*reports)
    read = [name for name in loads(*own) if owner_of(name.id, name) is scope and not is_set_before(name, own)]
    read = [name for name in read if name not in reported]
    passed = [name for name in read if later.rebinds(name) or not loops]
    parameters = list(dict.fromkeys(name.id for name in passed))
    outside = [name for name in loads(scope) if owner_of(name.id, name) is scope and name not in loads(*own)]
    outside = [name for name in outside if not is_set_before(name, _beside(name, own))]
    needed = {name.id for name in [*outside, *reported]} | set(parameters)
    results = ", ".join(dict.fromkeys(name.id for name in stores(*own) if name.id in needed))
    body = [*splices.lines_of(own[0], own[-1], reports), *[f"return {results}"] * bool(results)]
    definition, callee, arguments = tracing.define(program, code, tape, "train_step", parameters, body)
    tf = tape.file.tensorflow
    cast = {name.id for name in passed if Kind.CAST_ARRAY in code.kinds(name) and _meets_a_tensor(name)}
    given = [f"{tf}.cast({argument}, {tf}.float32)" if argument in cast else argument for argument in arguments]
    call = f"{results and results + ' = '}{callee}({', '.join(given)})"
    calling = [call, *(line for report in reports for line in splices.with_comments(report))]
    made = [definition, splices.replace_lines(own[0], own[-1], calling)]
    varying = [name for name in passed if name.id in arguments and code.kinds(name) - _TENSORS]
    doubt = code.why_not_traceable(later, program.seen.attributes, parameters)
    return tracing.judged(program, edit._replace(splices=made), own, doubt, varying)


def _can_wait(statement: Node, step: List[Node], code: Code) -> bool:
    """It only prints or logs values that are the same after the step, so it can stay outside the function."""
    calls = [node for node in walk(statement) if isinstance(node, ast.Call)]
    if stores(statement) or not (splices.has_own_lines(statement) and all(map(_only_shows, calls))):
        return False
    set_at = {name.id: name.lineno for name in stores(*step)}

    def stays(name: Node) -> bool:
        if name.id in set_at:  # A function would return any other value as a tensor.
            return set_at[name.id] < statement.lineno and code.kinds(name) == {Kind.TENSOR}
        is_a_means = name.id in (*_SHOW, name.file.tensorflow) or last_name(name.parent) == "as_default"
        return is_a_means or bool(code.kinds(name) and code.kinds(name) <= {Kind.TENSOR, Kind.IMMUTABLE})

    are_plain = all(isinstance(node, _IN_A_REPORT) for node in walk(statement) if isinstance(node, ast.stmt))
    return bool(calls) and are_plain and all(map(stays, loads(statement)))


def _only_shows(call: Node) -> bool:
    if files.dotted(call.func).startswith(f"{call.file.tensorflow}.summary."):
        return len(call.args) > 2 or bool(keyword(call, "step"))  # The default one may be the optimizer's count.
    return files.dotted(call.func) in _SHOW or files.method_of(call) in ("numpy", "format", "as_default")


def _meets_a_tensor(name: Node) -> bool:
    """In eager arithmetic an array takes the dtype of the tensor that it meets. An argument keeps its own."""
    return isinstance(name.parent, ast.BinOp)


def _beside(name: Node, own: List[Node]) -> List[Node]:
    """The statements of the step's scope that are on the same side of it as that name."""
    around_it = {*walk(*own), *files.around(own[0])}
    statements = [node for node in walk(scope_of(own[0])) if isinstance(node, ast.stmt) and node not in around_it]
    return [node for node in statements if (node.lineno > own[0].lineno) == (name.lineno > own[0].lineno)]
