"""Has XLA compile the step, if its shapes are fixed. That rounds differently, and draws other random numbers."""

import ast
from typing import Iterator

from steptrace.model.activity import Activity
from steptrace.model.loop import LoopStyle
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import TRACED_TAPE, Trait
from steptrace.remedies.source import splices
from steptrace.remedies.source.files import is_open, keyword, last_name, place_of, scope_of, text_of

_WHAT = "compile the step with XLA"
_VARYING = "its shapes may vary, and XLA would compile it again for each new one"


def edits(program: Program) -> Iterator[Edit]:
    """It claims no seconds, as XLA is as often slower on a CPU, and so it comes after the other edits."""
    loop = program.summary.training
    if not loop or any(kind.is_compiled for kind in loop.kinds):
        return
    if not program.matters(program.spent(Activity.COMPUTE, Activity.OVERHEAD) / 4):
        return
    period = program.seen.epoch_steps  # Validation is compiled too.
    fits = [calls for calls, _ in program.calls("fit")]
    if loop.style == LoopStyle.KERAS and program.seen.version >= [2, 8]:
        nodes = [node for _, node in program.calls("compile") if not (keyword(node, "jit_compile") or is_open(node))]
        doubt = _VARYING * any(Trait.VARYING_SHAPES in calls.ever for calls in fits)
        for node in nodes[:1] if fits else ():
            made = [splices.set_keyword(node, "jit_compile", "True") for node in nodes]
            yield Edit(_WHAT, place_of(node), 0, made, period=period, doubt=doubt)
    for calls in program.seen.calls if program.seen.version >= [2, 5] else ():
        statement = calls.method == TRACED_TAPE and program.project.statement(calls.place)
        for decorator in getattr(statement and scope_of(statement), "decorator_list", ()):
            if last_name(decorator) == "function":
                made = [splices.replace(decorator, f"{text_of(decorator)}(jit_compile=True)")]
                # A function's shapes are known only as they come.
                doubt = _VARYING * (not program.is_whole and calls.count > 3)
                yield Edit(_WHAT, place_of(decorator), 0, made, doubt=doubt)
            elif isinstance(decorator, ast.Call) and last_name(decorator.func) == "function" and not decorator.keywords:
                yield Edit(_WHAT, place_of(decorator), 0, [splices.set_keyword(decorator, "jit_compile", "True")])
