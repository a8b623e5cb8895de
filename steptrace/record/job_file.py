"""A job's record as a file: lines of JSON, each of which adds to its streams.

The first line says whose it is. The last, which has `seen_us`, holds what is still open, and is replaced each time.
"""

import dataclasses
import json
import re
import struct
from dataclasses import dataclass, field
from typing import Dict, Iterable, List, Optional, Tuple

from steptrace.errors import InputError
from steptrace.formats.files import json_text, typed_json
from steptrace.formats.files.json_text import Json, JsonObject
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Frame, Origin
from steptrace.model.job import (
    BlockedRun,
    Gauge,
    GpuGauge,
    Hang,
    Job,
    JobState,
    Load,
    Machine,
    Runs,
    Sample,
    Span,
    Wait,
)
from steptrace.model.loop import ChangedInput, Gap, Loop, Purpose, RunTally, Stay, StepGroup, Watch
from steptrace.model.redaction import without_quoted

_EXIT_TIME = struct.Struct("qH6x")  # Seconds and milliseconds.
_END_BYTES = 64
_RECORDED_APART = ("groups", "stretches", "stacks")
_CHANGED_ARGUMENT = re.compile(r"Its argument (.+?) changed(?: from (.+) to (.+)|, and is (.+))\.")
_NEW_SHAPES = re.compile(r"XLA has compiled it for ([\d,]+) sets of shapes, such as (.+) and (.+)\.")
_LONGEST_US = 1e15  # Thirty years.
# How the file spells a span's kind, where that is not its activity's name.
_SPAN_WORDS = {
    "unseen imports": (Activity.IMPORTS, Detail.NONE),
    "launch": (Activity.STEPTRACE, Detail.LAUNCH),
    "writing": (Activity.STEPTRACE, Detail.WRITING),
    "paused": (Activity.STUCK, Detail.NONE),
    "graph build": (Activity.GRAPH_BUILD, Detail.NONE),
    "tracing": (Activity.COMPILE, Detail.NONE),
    "lead-in": (Activity.TRAINING, Detail.LEAD_IN),
    "set-up": (Activity.RESTORE, Detail.SET_UP),
    "other run": (Activity.OTHER_RUN, Detail.NONE),
    "exit": (Activity.PYTHON, Detail.NONE),
}
_WORD_OF = {kind: word for word, kind in _SPAN_WORDS.items()}


@dataclass
class Header:
    name: str
    started: float
    output: int
    process: str  # This and the next are for telling whether it still runs.
    neighbourhood: str
    machine: Machine
    scribe: str = ""  # The process that writes this.


@dataclass
class Entries:
    """What one line adds. A loop replaces any earlier one of its number."""

    stacks: List[Tuple[int, Frame]] = field(default_factory=list)
    loops: List[JsonObject] = field(default_factory=list)
    groups: List[Tuple[int, StepGroup]] = field(default_factory=list)  # With their loop's number.
    stretches: List[Tuple[int, int, List[Stay]]] = field(default_factory=list)  # The loop, and the traced step.
    spans: List[Span] = field(default_factory=list)
    runs: List[Runs] = field(default_factory=list)
    samples: List[Sample] = field(default_factory=list)
    gauges: List[Gauge] = field(default_factory=list)
    gpus: List[GpuGauge] = field(default_factory=list)
    loads: List[Load] = field(default_factory=list)
    hangs: List[Hang] = field(default_factory=list)


def header_line(header: Header) -> bytes:
    return _line(dataclasses.asdict(header))


def description(loop: Loop) -> JsonObject:
    """A copy, so the loop may go on."""
    copy = dataclasses.replace(loop, kinds=dict(loop.kinds), python_ops=dict(loop.python_ops), groups=[], stretches={})
    copy.eager_samples_us, copy.grown_bytes = dict(loop.eager_samples_us), dict(loop.grown_bytes)
    return {key: value for key, value in typed_json.unstructure(copy).items() if key not in _RECORDED_APART}


def line(entries: Entries, seen: Optional[Tuple[float, JobState]] = None) -> bytes:
    """Empty if there is nothing to add."""
    content: JsonObject = {
        "stacks": [[caller, *frame] for caller, frame in entries.stacks],
        "loops": entries.loops,
        "groups": [[loop, *_group_row(group)] for loop, group in entries.groups],
        "stretches": [[*key, [[*vars(each).values()] for each in own]] for *key, own in entries.stretches],
        "spans": [_rounded([_WORD_OF.get(span.kind, span.activity), *span[1:-1]]) for span in entries.spans],
        "runs": list(map(_rounded, entries.runs)),
        "samples": [_rounded(each[:4] if each[4:] == ("", True) else each) for each in entries.samples],
        "gauges": list(map(_rounded, entries.gauges)),
        "gpus": list(map(_rounded, entries.gpus)),
        "loads": list(map(_rounded, entries.loads)),
        "hangs": [[*_rounded(each[:4]), typed_json.unstructure(each.run)] for each in entries.hangs],
    }
    content = {key: rows for key, rows in content.items() if rows}
    content.update({"seen_us": round(seen[0]), "state": seen[1]} if seen else {})
    return _line(content) if content else b""


def _line(content: JsonObject) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode() + b"\n"


def _rounded(row: Iterable[Json]) -> List[Json]:
    return [round(each) if type(each) is float else each for each in row]


def _group_row(group: StepGroup) -> List[Json]:
    return [
        *_rounded((group.first, group.watch, group.start_us, group.end_us, group.last_step, group.steps)),
        *_rounded((group.min_us, group.max_us, group.steptrace_us)),
        [[kind, each.count, round(each.us, 1), each.steps] for kind, each in group.runs.items()],
        [[size, round(gap.us, 1), list(map(_rounded, gap.samples_us.items()))] for size, gap in group.gaps.items()],
    ]


def read_header(line: bytes) -> Header:
    with json_text.expecting("a job's record"):
        return typed_json.structure(json.loads(line), Header)


def read(data: bytes) -> Tuple[Header, Job]:
    """If the last line is not whole, the job's state is None, and it has only what the whole lines hold."""
    first, *lines = data.split(b"\n")
    with json_text.expecting("a job's record"):
        header = read_header(first)
        job = Job(header.name, header.started, output=header.output, machine=header.machine)
        loops: Dict[int, JsonObject] = {}
        entries = Entries()
        for text in lines:
            try:
                content = json.loads(text)
            except ValueError:
                break
            _add(content, job, entries)
            loops.update({each.get("number", 0): each for each in content.get("loops", ())})
            if "seen_us" in content:
                job.wall_us, job.state = _time(content["seen_us"]), JobState(content["state"])
                break
        _assemble(job, {number: loop_of(loops[number]) for number in sorted(loops)}, entries)
    return header, job


def loop_of(content: JsonObject) -> Loop:
    """Formats 1 and 2 said in a sentence what had brought a retrace."""
    loop = typed_json.structure(content, Loop)
    for key, kind in loop.kinds.items():
        sentence = without_quoted(content["kinds"][key].get("cause", ""))
        argument, shapes = _CHANGED_ARGUMENT.match(sentence), _NEW_SHAPES.match(sentence)
        if argument:
            kind.changed = ChangedInput(argument[1], argument[2] or argument[4], argument[3] or argument[4])
        elif shapes:
            kind.changed = ChangedInput("", shapes[2], shapes[3], int(shapes[1].replace(",", "")))
    return loop


def _time(value: Json) -> float:
    if not 0 <= value < _LONGEST_US:
        raise ValueError(f"{value} is not a time")
    return float(value)


def _load(row: Json) -> Load:
    times = [None if each is None else _time(each) for each in row]
    load = Load._make([*times, *[0, 0] * (len(times) == len(Load._fields) - 2)])  # Format 2 lacks those.
    if None in (*load[:3], *load[-5:]):
        raise ValueError("a load lacks its times")
    return load._replace(thread=int(load.thread))


def _add(content: JsonObject, job: Job, entries: Entries) -> None:
    for caller, file, number, function, text, origin, name in content.get("stacks", ()):
        frame = Frame(str(file), int(number), str(function), str(text), Origin(origin), str(name))
        job.stacks.add(range(len(job.stacks)).index(caller), frame)
    for loop, first, watch, start, end, last_step, steps, least, most, own, runs, gaps in content.get("groups", ()):
        group = StepGroup(int(first), Watch(watch), _time(start), _time(end), int(last_step), max(int(steps), 1))
        group.min_us, group.max_us, group.steptrace_us = _time(least), _time(most), _time(own)
        group.runs = {kind: RunTally(int(count), _time(us), int(had)) for kind, count, us, had in runs}
        group.gaps = {int(size): Gap(_time(us), {int(s): _time(t) for s, t in seen}) for size, us, seen in gaps}
        entries.groups.append((loop, group))
    for loop, step, rows in content.get("stretches", ()):
        entries.stretches.append((loop, int(step), [Stay(float(a), _time(b), int(stack)) for a, b, stack in rows]))
    job.spans += map(_span, content.get("spans", ()))
    job.runs += map(_runs, content.get("runs", ()))
    job.samples += [
        Sample(_time(start), _time(end), int(thread), int(stack), str(kernel), bool(has_run))
        for start, end, thread, stack, kernel, has_run in ([*row, "", True][:6] for row in content.get("samples", ()))
    ]
    job.gauges += [Gauge(_time(time), _time(cpu), *map(int, rest)) for time, cpu, *rest in content.get("gauges", ())]
    job.gpus += [GpuGauge(_time(time), *map(int, rest)) for time, *rest in content.get("gpus", ())]
    job.loads += map(_load, content.get("loads", ()))
    job.hangs += [_hang(*row) for row in content.get("hangs", ())]


def _span(row: List[Json]) -> Span:
    word, name, stack, start, end, times, us = row
    activity, detail = _SPAN_WORDS.get(word) or (Activity(word), Detail.NONE)
    return Span(activity, str(name), int(stack), _time(start), _time(end), int(times), _time(us), detail)


def _runs(row: List[Json]) -> Runs:
    name, stack, purpose, *flags, start, end, times, us, before, examples = row
    kind = [str(name), int(stack), Purpose(purpose), *map(bool, flags)]
    return Runs._make([*kind, _time(start), _time(end), max(int(times), 1), _time(us), _time(before), int(examples)])


def _hang(start: Json, end: Json, stack: Json, *rest: Json) -> Hang:
    if len(rest) == 3:  # Format 2.
        return Hang(_time(start), _time(end), int(stack), bool(rest[2]), judged=(Wait(rest[0]), str(rest[1])))
    is_over, run = rest
    return Hang(
        _time(start),
        _time(end),
        int(stack),
        bool(is_over),
        None if run is None else typed_json.structure(run, BlockedRun),
    )


def _assemble(job: Job, loops: Dict[int, Loop], entries: Entries) -> None:
    """Without the last line, a loop's description may be older than some of its steps."""
    for number, group in entries.groups:
        if number in loops and group.runs.keys() <= loops[number].kinds.keys():
            loop = loops[number]
            loop.groups.append(group)
            loop.end_us, loop.steps = max(loop.end_us, group.end_us), max(loop.steps, group.first + group.steps - 1)
    for number, step, stretches in entries.stretches:
        loops.get(number, Loop()).stretches[step] = stretches
    job.loops = list(loops.values())
    for loop in job.loops:
        loop.stacks = job.stacks
        loop.groups.sort(key=lambda group: group.first)
    ends = [
        *(each.end_us for each in job.loops),
        *(each.end_us for each in job.spans),
        *(each.end_us for each in job.runs),
    ]
    job.wall_us = max([job.wall_us, *ends, *(each.end_us for each in job.samples)])
    check(job)


def check(job: Job) -> None:
    """That every number which points into a table is within it."""
    stacks = [*(each.stack for each in job.spans), *(each.stack for each in job.samples)]
    stacks += [*(each.stack for each in job.hangs), *(each.stack for each in job.runs)]
    stacks += [number for loop in job.loops for number in loop.stack_numbers()]
    is_sound = all(0 <= number < len(job.stacks) for number in stacks) and all(
        min(loop.steps, loop.steps_per_iteration, loop.steps_per_execution) > 0
        and 0 <= loop.start_us <= loop.end_us
        and all(group.runs.keys() <= loop.kinds.keys() for group in loop.groups)
        and all(0 <= each < place for place, stage in enumerate(loop.stages) for each in stage.inputs)
        for loop in job.loops
    )
    if not is_sound:
        raise InputError("is malformed: it points at stacks or runs that it does not hold.")


def end_text(seen_us: float, state: JobState) -> bytes:
    """It always has the same length, so it can be written over on a disk that has filled."""
    return _line({"seen_us": round(seen_us), "state": state}).ljust(_END_BYTES)


def read_end(text: bytes) -> Tuple[float, JobState]:
    with json_text.expecting("the end of a job"):
        content = json.loads(text)
        return _time(content["seen_us"]), JobState(content["state"])


def add_exit(job: Job, exit_time: bytes) -> None:
    """Format 2 noted apart when Python had shut down."""
    seconds, milliseconds = _EXIT_TIME.unpack(exit_time) if len(exit_time) == _EXIT_TIME.size else (0, 0)
    end_us = (seconds + milliseconds / 1e3 - job.started) * 1e6
    if job.wall_us < end_us < _LONGEST_US:
        job.spans.append(Span(Activity.PYTHON, "", 0, job.wall_us, end_us, 1, end_us - job.wall_us))
        job.wall_us = end_us
