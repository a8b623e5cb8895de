"""Reads all epochs from one iterator, so that the pipeline does not start afresh for each."""

import ast
from typing import Iterator

from steptrace.model.activity import Detail
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import Trait
from steptrace.remedies.source import splices
from steptrace.remedies.source.changes import Later
from steptrace.remedies.source.files import Node, first_argument, is_open, loops_around, place_of, walk

_WHAT = "read all epochs from one iterator"


def edits(program: Program) -> Iterator[Edit]:
    starts = [(loop, part) for loop in program.loops for part in loop.parts if part.detail == Detail.EPOCHS]
    secs = sum(loop.wall_us * part.us / loop.step_us for loop, part in starts) / 1e6
    for calls, node in program.calls("fit") if program.matters(secs) else ():
        data = first_argument(node, "x")
        if Trait.REPEATABLE in calls.always and isinstance(data, ast.Name) and len(node.args) < 3 and not is_open(node):
            made = [splices.append(data, ".repeat()"), splices.set_keyword(node, "steps_per_epoch", f"len({data.id})")]
            yield Edit(_WHAT, place_of(node), secs, made, period=program.seen.epoch_steps or None)
    for calls in program.seen.calls if program.matters(secs) else ():
        loop = (
            calls.method == "__iter__" and Trait.REPEATABLE in calls.always and program.project.statement(calls.place)
        )
        if isinstance(loop, ast.For) and calls.count > 1 and _reads_whole_epochs(loop):
            data, outermost = _dataset(loop), loops_around(loop)[-1]
            if data and splices.has_own_lines(outermost) and not Later(program.project, calls.stack).rebinds(data):
                name = data.file.new_name(f"{data.id}_batches", loop)
                made = [
                    splices.put_before(outermost, [f"{name} = iter({data.id}.repeat())"]),
                    splices.replace(data, f"(next({name}) for _ in range(len({data.id})))"),
                ]
                yield Edit(_WHAT, calls.place, secs, made, period=program.period(calls.steps))


def _reads_whole_epochs(loop: Node) -> bool:
    return bool(loops_around(loop)) and not any(isinstance(node, (ast.Break, ast.Return)) for node in walk(loop))


def _dataset(loop: Node) -> Node:
    is_numbered = isinstance(loop.iter, ast.Call) and getattr(loop.iter.func, "id", "") == "enumerate"
    data = loop.iter.args[0] if is_numbered else loop.iter
    return data if isinstance(data, ast.Name) else None
