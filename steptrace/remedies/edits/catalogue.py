"""Every edit that applies to a program, the one that could save the most first."""

from typing import List

from steptrace.remedies.edits import (
    batch_first,
    cache,
    dense_gradients,
    direct_call,
    direct_step,
    fewer_reports,
    hoisting,
    jit_compile,
    larger_batches,
    loader_workers,
    no_autograph,
    one_iterator,
    one_run,
    parallel_input,
    paused_collector,
    select_first,
    steps_per_execution,
    traced_model,
    traced_step,
    traced_update,
)
from steptrace.remedies.edits.edit import Edit, Program

# Among edits that claim the same seconds, those that do less work come before those that only overlap it.
_REMEDIES = (
    *(traced_step, direct_call, direct_step, hoisting, one_run, select_first, cache, batch_first, steps_per_execution),
    *(
        traced_update,
        traced_model,
        dense_gradients,
        larger_batches,
        parallel_input,
        loader_workers,
        one_iterator,
        fewer_reports,
        paused_collector,
        no_autograph,
        jit_compile,
    ),
)
_OUTSIDE = "that file is outside the folder in which tune ran, where a patch cannot reach"


def edits_for(program: Program) -> List[Edit]:
    found = {(edit.what, edit.place): edit for remedy in _REMEDIES for edit in remedy.edits(program)}
    edits = [
        edit if all(splice.file.is_editable for splice in edit.splices) else edit._replace(doubt=edit.doubt or _OUTSIDE)
        for edit in found.values()
    ]
    return sorted(edits, key=lambda edit: -edit.secs)
