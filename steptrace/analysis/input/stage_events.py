"""Matches the events that TF 1.15 records for tf.data's stages to the stages of the graph."""

import collections
import re
from typing import Dict, Iterable, List, Optional

from steptrace.analysis.input.stages import Stage
from steptrace.model import names
from steptrace.model.loop import Tally
from steptrace.model.op_table import OpTable
from steptrace.model.trace import Trace

_TOKEN = re.compile(r"(\w+)(?:\[(\d+)\])?")
_EPOCH = re.compile(r"(?<=Repeat)\[\d+\]")  # Any other stage's number is that of an input, or of an inner pipeline.
_VARIANT = re.compile(r"Parallel|Forever|Finite|Empty|FixedSeed|Reshuffling|Memory|File(?=Cache)|Padded|Impl|V\d$")
_FUSED = {"MapAndBatch": "Map", "ShuffleAndRepeat": "Shuffle", "Generator": "FlatMap"}
_LOOK_AHEAD = 3  # The runtime fuses stages, and drops those that do nothing.


def own_times(trace: Trace, totals: Dict[str, Tally]) -> None:
    """Adds each stage's time, less that of the stages it called, under its path."""
    if not any(names.row_kind(row) == names.RowKind.HOST for row in trace.rows.values):
        return
    is_stage = OpTable.of(trace.ops.values).by_form_of_name(lambda name: name.startswith(names.STAGE_PREFIX)).tolist()
    if not any(is_stage):
        return
    parents = trace.parents()
    for event in (event for event, op in enumerate(trace.op_ids) if is_stage[op]):
        totals.setdefault(_path(trace, event), Tally()).add(1, trace.durations[event])
        caller = parents[event]
        while caller is not None and not is_stage[trace.op_ids[caller]]:
            caller = parents[caller]
        if caller is not None:
            totals.setdefault(_path(trace, caller), Tally()).add(0, -trace.durations[event])


def _path(trace: Trace, event: int) -> str:
    return _EPOCH.sub("", trace[event].op.name[len(names.STAGE_PREFIX) :].partition("#")[0])


def by_stage(last: Stage, totals: Dict[str, Tally]) -> Dict[str, Tally]:
    """By the stage's op. What runs inside a flat map or an interleave counts as that stage's own."""
    found: Dict[str, Tally] = collections.defaultdict(Tally)
    counted = set()
    for path in sorted(totals, key=len):
        stage = _stage_at(last, path.split("::"))
        if stage:
            found[stage.op].add(0 if stage.op in counted else totals[path].count, totals[path].us)
            counted.add(stage.op)
    return dict(found)


def mark_fused(last: Stage, paths: Iterable[str]) -> Stage:
    for path in filter(lambda name: name.endswith("MapAndBatch"), paths):
        stage = _stage_at(last, path.split("::"))
        if stage and stage.type == "Map":
            stage.is_fused = True
    return last


def _stage_at(last: Stage, path: List[str]) -> Optional[Stage]:
    following: Optional[Stage] = last
    stage = None
    for token in filter(None, map(_TOKEN.fullmatch, path)):
        stage = _nearest(following, token[1])
        if stage is None:
            continue  # One that only the runtime has.
        branch = int(token[2] or 0)
        if token[2] and len(stage.inputs) < 2:
            return stage
        following = stage.inputs[branch] if branch < len(stage.inputs) else None
    return stage


def _nearest(stage: Optional[Stage], name: str) -> Optional[Stage]:
    for _ in range(_LOOK_AHEAD):
        if stage is None or _plain(stage.type) == _plain(name):
            return stage
        stage = stage.inputs[0] if len(stage.inputs) == 1 else None
    return None


def _plain(name: str) -> str:
    name = _VARIANT.sub("", name)
    return _FUSED.get(name, name)
