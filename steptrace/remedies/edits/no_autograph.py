"""Turns AutoGraph off, where rewriting the program's functions takes long and the job does not need it.

Without it, a branch or a loop on a tensor raises as it is traced, and all else builds the same graph. So a job that has
been run to its end has shown that it is safe.
"""

import ast
import re
from typing import Iterator, List

from steptrace.model.job import MAIN_THREAD
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.source import splices
from steptrace.remedies.source.files import Node, dotted, first_argument, is_open, keyword, place_of, text_of
from steptrace.remedies.source.splices import Splice

_WHAT = "trace without AutoGraph"
_REWRITING = re.compile(r"autograph/(pyct|converters|impl/conversion)")
_TAKES_A_FUNCTION = {"map": "map_func", "filter": "predicate", "interleave": "map_func", "flat_map": "map_func"}


def edits(program: Program) -> Iterator[Edit]:
    job = program.summary.job and program.summary.job.record
    if not (job and program.is_whole):
        return
    samples = (sample for sample in job.samples if sample.thread == MAIN_THREAD)
    rewriting = (sample for sample in samples if any(_REWRITING.search(at.file) for at in job.stacks[sample.stack]))
    secs = sum(sample.end_us - sample.start_us for sample in rewriting) / 1e6
    functions = [node for node in program.project.nodes if dotted(node) == f"{node.file.tensorflow}.function"]
    stages = [
        first_argument(node, _TAKES_A_FUNCTION[calls.method])
        for calls, node in program.calls(*_TAKES_A_FUNCTION)
        if node.file.tensorflow and not is_open(node)
    ]
    made = {node: _switched_off(node) for node in functions}
    for node in stages:
        wrapper = f"{node.file.tensorflow}.autograph.experimental.do_not_convert"
        made[node] = [splices.replace(node, f"{wrapper}({text_of(node)})")]
    edited = [node for node in made if made[node]]
    if edited and program.matters(secs):
        yield Edit(_WHAT, place_of(edited[0]), secs, [own for node in edited for own in made[node]], period=None)


def _switched_off(function: Node) -> List[Splice]:
    call = function.parent
    if isinstance(call, ast.Call) and call.func is function:
        return [] if keyword(call, "autograph") or is_open(call) else [splices.set_keyword(call, "autograph", "False")]
    is_a_decorator = function in getattr(call, "decorator_list", ())
    return [splices.replace(function, f"{text_of(function)}(autograph=False)")] * is_a_decorator
