"""What is the job doing, in this span, in this loop, or when its main thread is at this stack?"""

import enum
import re
from typing import Optional, Tuple

from steptrace.analysis.loop.parts import Label
from steptrace.model import stacks, waits
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import FRAMEWORKS, IMPORTER, Frame, Origin, Stack, users_frames
from steptrace.model.job import Job, Span
from steptrace.model.loop import Loop, LoopStyle
from steptrace.model.stacks import place_of

_BUILDS_MODEL = ("__init__", "add", "compile", "build", "_maybe_build", "_symbolic_build", "symbolic_call")
_GRAPH_API = re.compile(
    r"tensorflow\w*/(python/(?!client|lib|platform|keras/(datasets|utils|preproc))|contrib/(?!learn))"
)
_OWN_WORK = re.compile(
    r"steptrace/(record/(?!live/exits)|probe/(folder|link)|hooks/runtime/tracer|launch/verdict|analysis/|views/)"
)
_STARTS_SESSION = ("create_session", "ensure_initialized")


class Rank(enum.Enum):
    """Which loops a sample's time is taken out of."""

    ANY = enum.auto()
    TRAINING = enum.auto()  # It is inside an `evaluate` or a `predict`.
    NONE = enum.auto()  # In a loop, it is the loop's own account that says more.


OWN = Label(Activity.STEPTRACE, "attaching, writing and reporting", detail=Detail.OWN_WORK)
_BETWEEN_CELLS = Label(Activity.PYTHON, "between cells", detail=Detail.BETWEEN_CELLS)
SETTING_UP = Label(Activity.RESTORE, "initializing variables")
_OF_SPANS = {
    (label.kind, detail): label
    for label, detail in [
        (Label(Activity.IMPORTS, "starting Python and importing"), Detail.NONE),
        (Label(Activity.STEPTRACE, "starting the script"), Detail.LAUNCH),
        (OWN, Detail.NONE),
        (Label(Activity.GRAPH_BUILD, "building the graph"), Detail.NONE),
        (Label(Activity.RESTORE, "restoring"), Detail.NONE),
        (Label(Activity.CHECKPOINT, "saving"), Detail.NONE),
        (SETTING_UP, Detail.SET_UP),
        (Label(Activity.STUCK, "stopped from outside"), Detail.NONE),
        (Label(Activity.PYTHON, "Python's exit"), Detail.NONE),
    ]
}
_SESSION = Label(Activity.RESTORE, "starting a session")


class Labels:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._too_wide = {function for loop in job.loops for function in stacks.functions_around(loop)}
        self._by_place = {label.source: label for label in map(self.of_loop, job.loops)}
        self._is_eager = any(loop.style != LoopStyle.SESSION for loop in job.loops)

    @staticmethod
    def of_loop(loop: Loop) -> Label:
        return Label(loop.activity, stacks.name_of(loop), place_of(stacks.of_steps(loop)))

    def of_span(self, span: Span) -> Optional[Label]:
        """None for one that takes none of the job's time, or that is only a detail of what the samples show."""
        stack = self._job.stacks[span.stack]
        place, calls = place_of(stack), stacks.calls_in(stack)
        if span.kind in _OF_SPANS:
            return _OF_SPANS[span.kind]._replace(source=place)
        if span.detail == Detail.WRITING:
            return None
        if span.activity == Activity.COMPILE:
            return None if _in_a_pipeline(stack) else Label(Activity.COMPILE, f"tracing {span.name}", place)
        if calls and (span.activity == Activity.OTHER_RUN or span.detail == Detail.LEAD_IN):
            return Label(calls[-1].activity, calls[-1].name, place)
        if span.activity == Activity.OTHER_RUN:
            return Label(Activity.PYTHON, span.name, place)
        if span.detail == Detail.LEAD_IN:
            return self._by_place.get(place, Label(Activity.TRAINING, span.name, place))
        own = [frame for frame in users_frames(stack)[-1:] if frame.function[:1] != "<"]
        helper = next((f.function for f in own if (f.file, f.function) not in self._too_wide), None)
        return Label(span.activity, calls[-1].name if calls else helper or span.name, place)

    def of_sample(self, stack: Stack) -> Tuple[Label, Rank]:
        place, calls, inside = place_of(stack), stacks.calls_in(stack), stacks.below_the_users(stack)
        library = [frame for frame in inside if frame.is_framework]
        functions = {frame.function for frame in library}
        package = _package_being_imported(stack)
        if package not in FRAMEWORKS and any(_OWN_WORK.match(frame.file) for frame in stack):
            return OWN, Rank.NONE
        if stacks.awaits_a_cell(stack):
            return _BETWEEN_CELLS, Rank.ANY
        if package:
            detail = Detail.FRAMEWORK if package in FRAMEWORKS else Detail.NONE
            return Label(Activity.IMPORTS, package, place, detail), Rank.ANY
        is_forward = bool(calls) and calls[-1].activity != Activity.TRAINING
        rank, call = (
            Rank.TRAINING if is_forward else Rank.NONE,
            calls and Label(calls[-1].activity, calls[-1].name, place),
        )
        if call and self._is_eager and _in_a_pipeline(stack):
            return call, rank
        activity = stacks.activity_at(stack)
        if activity == Activity.COMPILE and not _in_a_pipeline(stack):
            return Label(Activity.COMPILE, "tracing", place), Rank.ANY
        if activity and activity in stacks.SAVING:
            return _OF_SPANS[activity, Detail.NONE]._replace(source=place), Rank.ANY
        building = Label(Activity.GRAPH_BUILD, "building models" if self._is_eager else "building the graph", place)
        if activity in stacks.BUILDING and not self._is_eager:
            return building, Rank.ANY
        in_session = [frame.function for frame in library if frame.file.endswith("client/session.py")]
        if functions.intersection(_STARTS_SESSION) or {"__init__", "close"}.intersection(in_session):
            return _SESSION._replace(source=place), rank
        if self._builds(inside, stack) and not (in_session or waits.is_for_tensorflow(stack)):
            return building._replace(name="building pipelines") if self._is_eager and _in_a_pipeline(
                stack
            ) else building, rank
        # After `fit` has returned, its wrapper may wait seconds for tf.data's tuning thread to end.
        if call or (library and place in self._by_place):
            return call or self._by_place[place], rank
        if self._is_eager and stacks.calls_model(inside):
            return Label(Activity.PREDICTION, stacks.EAGER_CALLS, place, Detail.EAGER_MODEL), rank
        if in_session:
            return Label(Activity.UNEXPLAINED, "runs of a session that steptrace had not joined", place), rank
        own = users_frames(stack)
        if own:
            return Label(Activity.PYTHON, stacks.python_name(own, self._too_wide), place), rank
        return Label(Activity.PYTHON, "Python's own start and end"), rank

    def _builds(self, inside: Stack, stack: Stack) -> bool:
        """In graph mode, all that TensorFlow's Python does outside a session is to build."""
        if self._is_eager:
            is_keras = [frame for frame in stack if frame.is_framework and "keras/" in frame.file]
            return _in_a_pipeline(stack) or any(frame.function in _BUILDS_MODEL for frame in is_keras)
        is_hook = any(frame.function.endswith(("_run", ".end")) for frame in inside)
        return not is_hook and any(frame.is_framework and _GRAPH_API.match(frame.file) for frame in inside[-8:])


def _in_a_pipeline(stack: Stack) -> bool:
    return any(frame.is_framework and "python/data/ops/" in frame.file for frame in stack)


def _loads_module(frame: Frame) -> bool:
    """An import statement for a module that is loaded already passes through the same files."""
    return frame.file.startswith(IMPORTER) and frame.function == "_find_and_load"


def _package_being_imported(stack: Stack) -> Optional[str]:
    """What one of the user's own modules does while it is imported is the user's Python."""
    users = [depth for depth, frame in enumerate(stack) if frame.origin == Origin.USER]
    inside = stack[users[-1] + 1 :] if users else stack
    start = next((depth for depth, frame in enumerate(inside) if _loads_module(frame)), None)
    if start is None:
        return None
    files = [frame.file for frame in inside[start:] if frame.function == "<module>"]
    return re.split(r"[/.]", files[0])[0] if files else "finding modules"
