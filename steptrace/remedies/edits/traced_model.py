"""Puts eager calls of a model into tf.functions: those that act or evaluate, and those of a step that stays eager."""

from typing import Dict, Iterator, List, Optional

from steptrace.remedies.edits import traced_step, tracing
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import MODEL_CALL, TAPE, Calls, Trait
from steptrace.remedies.source.files import Node, covers, is_open, last_name, literal, text_of

_APART, _TAPED = "call the model as a tf.function", "run the step's models as tf.functions"
_LOSES_LOGITS = "Keras's cross-entropy would no longer find the logits behind the model's probabilities"


def edits(program: Program) -> Iterator[Edit]:
    tapes = [program.project.statement(calls.place) for calls in program.seen.calls if calls.method == TAPE]
    found: Dict[str, List[Edit]] = {_APART: [], _TAPED: []}
    for calls in (calls for calls in program.seen.calls if calls.method == MODEL_CALL):
        what = _TAPED if any(covers(tape, place) for tape in tapes if tape for place in calls.stack) else _APART
        edit = _edit(program, calls, what)
        found[what] += [edit._replace(excludes=traced_step.WHAT * (what == _TAPED))] if edit else []
    for alike in found.values():
        yield from program.together(alike)


def _edit(program: Program, calls: Calls, what: str) -> Optional[Edit]:
    here = [function for function in program.seen.step if function.place.path == calls.place.path]
    node = program.project.call(calls, {name for function in here for name in function.models})
    is_steady = Trait.PLAIN_TENSORS in calls.always and Trait.VARYING_SHAPES not in calls.ever
    callee = tracing.of_a_call(program, calls, node, [node.func]) if node and is_steady and not is_open(node) else None
    if callee is None:
        return None
    given, texts = {}, []
    arguments = [*(("", value) for value in node.args), *((named.arg, named.value) for named in node.keywords)]
    for at, (keyword, value) in enumerate(arguments):
        name = tracing.free_name(keyword or f"inputs{at + 1 if at else ''}", node.func)
        given.update({name: value} if literal(value) is None else {})
        texts.append(f"{keyword}=" * bool(keyword) + (name if name in given else text_of(value)))
    if not given:
        return None
    body, wanted = f"return {text_of(node.func)}({', '.join(texts)})", f"call_{last_name(node.func).strip('_')}"
    edit = program.of_calls(what, calls, node)
    if Trait.KEEPS_LOGITS in calls.ever and any(map(_is_a_cross_entropy, program.project.nodes)):
        edit = edit._replace(doubt=_LOSES_LOGITS)
    return tracing.called(program, edit, callee, node, wanted, given, body, program.seen.attributes)


def _is_a_cross_entropy(node: Node) -> bool:
    """By a name, an import or a string."""
    return any(isinstance(value, str) and "crossentropy" in value.lower() for value in vars(node).values())
