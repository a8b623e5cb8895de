"""Reads what only earlier formats have. Format 1 had no clock, so its steps are laid end to end."""

import collections
import contextlib
import json
import os
import re
from typing import Counter, Dict, List, Optional

from steptrace.formats.files import json_text, storage
from steptrace.formats.files.json_text import JsonObject
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Frame, Origin, from_paths_alone
from steptrace.model.job import Gauge, Job, Span
from steptrace.model.loop import Gap, Loop, Purpose, Retrace, RunKind, RunTally, Stay, StepGroup, Watch
from steptrace.record import job_file, layout

_SAME_KEYS = (
    "session", "style", "steps", "steps_per_iteration", "steps_per_execution", "threads_share_steps",
    "graph_ops_at_start", "graph_ops_at_end", "queue_threads",
)  # fmt: skip
_START_UP = {"imports": Activity.IMPORTS, "building the graph": Activity.GRAPH_BUILD}
_RETRACES = {"is made each time": Retrace.NEW_FUNCTION, "Python ": Retrace.PYTHON_VALUE, "shape": Retrace.SHAPE}
_CONTENDED = "contended"
LOST = "it was traced, but the job was killed before writing it"


def lost_steps(folder: str) -> List[int]:
    """From format 2's list of the traces that waited in memory."""
    waiting: Counter[int] = collections.Counter()
    with contextlib.suppress(OSError):
        text = storage.read(os.path.join(folder, layout.JOURNAL))
        for step, change in re.findall(rb"^(\d{1,18}) ([+-]1)$", text, re.MULTILINE):
            waiting[int(step)] += int(change)
    return sorted(step for step, count in waiting.items() if count > 0)


def step_times(text: bytes) -> Loop:
    """From step_times.json, which has the untraced steps of every session."""
    kind = RunKind("the step", Purpose.TRAIN, 0, is_step=True)
    loop = Loop(outputs=[0], has_only_step_times=True, kinds={"0": kind}, session="?", model="?")
    with json_text.expecting("a table of step times"):
        for _, last, steps, mean_us, least, most, between_us in json.loads(text)["spans"]:
            steps = max(int(steps), 1)
            group = StepGroup(loop.steps + 1, Watch.NONE, 0, 0, int(last), steps, least + between_us, most + between_us)
            group.runs, group.gaps = {"0": RunTally(steps, float(mean_us) * steps, steps)}, {0: Gap(between_us * steps)}
            _append(loop, group)
            loop.steps += steps
    return loop


def job_of(times: Optional[Loop], text: Optional[bytes]) -> Job:
    """`text` is that of loop.json, which has the latest session alone."""
    job = Job(loops=[times] if times and times.steps else [])
    if text is not None:
        with json_text.expecting("the record of a loop"):
            _add_loop(job, json.loads(text), times.last_step if times else 0)
    for number, loop in enumerate(job.loops):
        loop.number, loop.stacks = number, job.stacks
    with json_text.expecting("the record of a loop"):
        job_file.check(job)
    return job


def _append(loop: Loop, group: StepGroup) -> None:
    group.start_us = loop.end_us
    group.end_us = loop.end_us = group.start_us + group.us + group.steptrace_us
    loop.first_step, loop.last_step = loop.first_step or group.last_step - group.steps + 1, group.last_step
    loop.groups.append(group)


def _add_loop(job: Job, old: JsonObject, last_step: int) -> None:
    lines = _frames([*old.get("lines", ()), *old.get("hook_lines", {}).values()])
    stacks = [job.stacks.add_all(lines[line] for line in stack) for stack in old.get("stacks", [[]])]
    loop = _description(old, stacks)
    hook_lines = zip(old.get("hook_lines", ()), lines[len(old.get("lines", ())) :])
    loop.hook_lines = {hook: job.stacks.add(0, line) for hook, line in hook_lines}
    loop.stretches = {
        int(step): [Stay(float(each["start_us"]), float(each["duration_us"]), stacks[each["stack"]]) for each in own]
        for step, own in old.get("stretches", {}).items()
    }
    start_up = {phase: float(micros) for phase, micros in old.get("startup_us", {}).items()}
    first_us, offset = start_up.pop("first run", 0), max(last_step - loop.steps, 0)
    if offset and job.loops:  # Only the earlier sessions need their step times.
        job.loops[0].groups = [each for each in job.loops[0].groups if each.last_step <= offset]
    job.loops = job.loops if offset else []
    for phase, micros in start_up.items():
        job.spans.append(
            Span(_START_UP.get(phase, Activity.RESTORE), phase, 0, job.wall_us, job.wall_us + micros, 1, micros)
        )
        job.wall_us += micros
    _add_restarts(job, old, first_us)
    loop.start_us = loop.end_us = job.wall_us
    _append(loop, StepGroup(1, Watch.NONE, 0, 0, offset + 1, 1, gaps={0: Gap(first_us)}))
    _add_groups(job, loop, old, stacks, offset)
    for size in old.get("resident", ()):
        time_us = next((each.start_us for each in loop.groups if each.first > size["steps"]), loop.end_us)
        counters = int(size["bytes"]), int(size["peak_bytes"]), len(job.loops), int(size["steps"])
        job.gauges.append(Gauge(time_us, time_us * float(old.get("busy_cores") or 0), *counters))
    job.loops.append(loop)
    job.wall_us = loop.end_us


def _frames(lines: List[JsonObject]) -> List[Frame]:
    rows = [(str(each["file"]), int(each["line"]), str(each["function"]), str(each["text"])) for each in lines]
    return [
        Frame(*row, Origin(line["origin"]), str(line.get("name", ""))) if line.get("origin") else frame
        for line, row, frame in zip(lines, rows, from_paths_alone(rows))
    ]


def _description(old: JsonObject, stacks: List[int]) -> Loop:
    content = {key: old[key] for key in (*_SAME_KEYS, "kinds", "stages", "python_ops") if key in old}
    for kind in content.get("kinds", {}).values():
        kind["purpose"] = Purpose.OTHER_LOOP if kind["purpose"] == "evaluation" else kind["purpose"]
    loop = job_file.loop_of({**content, "sampled": old.get("window", {}), "plan": old.get("promise")})
    loop.outputs, loop.stack = [0], stacks[old.get("session_stack", 0)]
    for stage in loop.stages:
        stage.stack = stacks[stage.stack]
    for key, kind in loop.kinds.items():
        kind.stack, sentence = stacks[kind.stack], content["kinds"][key].get("cause", "")
        found = (retrace for words, retrace in _RETRACES.items() if words in sentence)
        kind.retrace = next(found, Retrace.OTHER) if sentence else None
    for op in loop.python_ops.values():
        op.samples_us = {str(stacks[int(stack)]): micros for stack, micros in op.samples_us.items()}
    return loop


def _add_restarts(job: Job, old: JsonObject, first_us: float) -> None:
    """Of the process's earlier sessions, only their number, their steps and the time between them were kept."""
    count, lost_us = (old.get("restarts", {}).get(key, 0) for key in ("count", "us"))
    for left in range(min(count, 10_000), 0, -1):
        steps = max(round(old["steps_before_restarts"] / count), 1)
        job.loops.append(Loop(outputs=[0], start_us=job.wall_us, end_us=job.wall_us, steps=steps, first_step=1))
        job.loops[-1].groups = [StepGroup(1, Watch.NONE, job.wall_us, job.wall_us, steps=1)]
        job.wall_us += max(lost_us / count - (first_us if left == 1 else 0), 0)


def _add_groups(job: Job, loop: Loop, old: JsonObject, stacks: List[int], offset: int) -> None:
    """The sizes of the gaps, and their samples, were kept only for the whole loop."""
    sizes: Dict[int, JsonObject] = {int(size): gaps for size, gaps in old.get("gaps", {}).items()}
    totals = {size: float(gaps.get("total", {}).get("us", 0)) for size, gaps in sizes.items()}
    shares = {size: us / sum(totals.values()) for size, us in totals.items()} if any(totals.values()) else {0: 1.0}
    calm = None
    for span in old.get("spans", ()):
        first, steps, is_contended = int(span["first"]), int(span["steps"]), span["disturbance"] == _CONTENDED
        group = StepGroup(first, Watch.NONE if is_contended else Watch(span["disturbance"]), 0, steps=max(steps, 1))
        for key, each in span.get("runs", {}).items():
            count = int(each["count"])
            group.runs[key] = RunTally(count, float(each.get("us", 0)), min(count, steps))
        group.gaps = {size: Gap(float(span.get("gap_us", 0)) * share) for size, share in shares.items()}
        group.steptrace_us, group.last_step = float(span.get("steptrace_us", 0)), offset + first + steps - 1
        group.min_us = group.max_us = group.us / group.steps
        _append(loop, group)
        if is_contended:
            times = group.start_us, group.end_us, 1, group.end_us - group.start_us
            job.spans.append(Span(Activity.STEPTRACE, "", 0, *times, Detail.WRITING))
        calm = calm if is_contended else group
    for size, gaps in sizes.items() if calm else ():
        samples = {stacks[int(stack)]: float(micros) for stack, micros in gaps.get("samples_us", {}).items()}
        (calm or group).gaps.setdefault(size, Gap()).samples_us = samples
