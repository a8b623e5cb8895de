"""Has Keras run many steps in each call, if no callback looks at batches."""

import ast
import functools
import math
import re
from typing import Iterator

from steptrace.model.activity import Activity
from steptrace.remedies.edits.edit import Edit, Program
from steptrace.remedies.inspection import Trait
from steptrace.remedies.source import splices
from steptrace.remedies.source.files import is_open, last_name, place_of

_MOST = 32
_PER_BATCH = re.compile(r"on_(\w+_)?batch_(begin|end)|(save|update)_freq")
_LIMITS = ("steps", "steps_per_epoch", "validation_steps")


def edits(program: Program) -> Iterator[Edit]:
    uses = [calls for calls in program.seen.calls if calls.method in ("fit", "evaluate", "predict")]
    fits = [calls for calls in uses if calls.method == "fit"]
    secs = sum(calls.secs for calls in fits) - program.spent(Activity.COMPUTE, Activity.INPUT)
    # Keras 3 takes a whole number of calls, and so would overshoot any other limit.
    common = functools.reduce(math.gcd, (limit for calls in uses for limit in calls.limits), 0)
    steps = max(count for count in range(1, _MOST + 1) if common % count == 0)
    if program.seen.version < [2, 4] or not fits or steps == 1 or not program.matters(secs):
        return
    nodes = [
        node for calls, node in program.calls("compile") if Trait.SINGLE_STEPS in calls.always and not is_open(node)
    ]
    if nodes:
        made = [splices.set_keyword(node, "steps_per_execution", str(steps)) for node in nodes]
        # Keras 2 would try to take that many steps from the one batch.
        excludes = "" if program.seen.is_keras_3 else "_on_batch"
        yield Edit(
            f"run {steps} steps in each call",
            place_of(nodes[0]),
            secs,
            made,
            period=3 * steps,
            excludes=excludes,
            doubt=_doubt(program),
        )


def _doubt(program: Program) -> str:
    for calls in program.seen.calls:
        if Trait.BATCH_CALLBACK in calls.ever:
            return f"a callback at {calls.place} acts on each batch"
        if Trait.UNKNOWN_LENGTH in calls.ever and calls.method != "adapt" and not program.seen.is_keras_3:
            return f"Keras 2 would need to be told how many batches the data at {calls.place} has"
    seen = [node for _, node in program.calls("fit", "evaluate", "predict")]
    for node in program.project.nodes:
        name = node.name if isinstance(node, ast.FunctionDef) else node.arg if isinstance(node, ast.keyword) else ""
        if last_name(node).endswith("_on_batch"):
            return f"{place_of(node)} runs single batches"
        if (
            name
            and not program.is_whole
            and (_PER_BATCH.fullmatch(name) or (name in _LIMITS and node.parent not in seen))
        ):
            return f"{name} at {place_of(getattr(node, 'value', node))} may come into use later than the profile got"
    return ""
