"""What is the loop doing, when its thread is at this stack?"""

import re
from typing import Dict, List, Optional

from steptrace.analysis import awaited
from steptrace.analysis.awaited import AwaitedWork
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.parts import Label
from steptrace.model import stacks, waits
from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Stack, users_frames
from steptrace.model.loop import EVALUATION, LoopStyle, Purpose, RunKind
from steptrace.model.stacks import place_of

_HOOK_METHOD = re.compile(r"(\w+)\.(before_run|after_run|on_\w+)")
_SESSION_FILE = re.compile(r"session\.py$|steptrace.interception\.py$|steptrace.(hooks|probe).")
_TAKES_VALUE = ("numpy", "_numpy", "__array__", "get_weights", "convert_to_numpy")
_MAY_EVALUATE = (Purpose.OTHER, Purpose.SUMMARY, Purpose.OTHER_LOOP)
_MANY_FIRST_RUNS = 3  # From one line. It then makes new ops each time, which is the greater trouble.
SESSION_OVERHEAD = Label(Activity.OVERHEAD, "the session's own work")
CALLING = Label(Activity.OVERHEAD, "calling functions and iterators")
TO_TENSOR = Label(Activity.FEED, "arguments made into tensors", detail=Detail.TO_TENSOR)
WAITING_FOR_THE_DEVICE = Label(Activity.COMPUTE, "waiting for the device")
NEW_OPS = Label(Activity.GRAPH_CHANGE, "new ops", detail=Detail.NEW_OPS)
BETWEEN_RUNS = Label(Activity.UNEXPLAINED, "between runs", detail=Detail.BETWEEN_RUNS)


class CallSites:
    def __init__(self, measured: MeasuredSteps) -> None:
        self._measured, self._loop = measured, measured.loop
        loop = measured.loop
        self.awaited: Dict[Stack, Optional[AwaitedWork]] = {}  # By the stack that waits.
        self._saving = "Saver.save" if loop.style == LoopStyle.SESSION else "saving"
        self._around_loop = stacks.functions_around(loop)
        self._own_calls = set(stacks.calls_in(stacks.of_steps(loop)))
        # On TensorFlow 2 an evaluation may call the model eagerly, which only the samples see.
        evaluations = [loop.stacks[kind.stack] for key, kind in loop.kinds.items() if self.evaluates(key)]
        self._rare = {loop.stacks[stack] for stack in _sampled_only_now_and_then(measured)}
        evaluations += filter(stacks.calls_model, self._rare)
        self.evaluators = {(f.file, f.function) for call in evaluations for f in users_frames(call)}
        self.evaluators -= self._around_loop

    def evaluates(self, key: str) -> bool:
        """It runs the model without training it, and most steps go by without it."""
        kind = self._loop.kinds[key]
        is_forward = kind.runs_model and not kind.trains and kind.purpose in _MAY_EVALUATE
        is_unusual = kind.is_new and self._measured.runs(key) >= _MANY_FIRST_RUNS
        is_anothers = kind.threads and not self._measured.runs(key)  # Other threads' runs are not counted.
        is_rare = self._measured.is_rare(key) and not is_anothers
        return is_forward and not is_unusual and is_rare and not self._is_frequent_later(kind)

    def _is_frequent_later(self, kind: RunKind) -> bool:
        """A first run is rare by itself, so it goes by the later ones from its line."""
        later = [key for key, other in self._loop.kinds.items() if other.name == kind.name and not other.is_new]
        return kind.is_new and not all(map(self._measured.is_rare, later))

    def place(self, stack: int) -> Optional[str]:
        return place_of(self._loop.stacks[stack])

    def hook_line(self, hook: str) -> Optional[str]:
        return self.place(self._loop.hook_lines.get(hook, 0))

    def of_run(self, key: str) -> Label:
        """For a run that does not train."""
        kind = self._loop.kinds[key]
        label, place = self._by_callers(self._loop.stacks[kind.stack]), self.place(kind.stack)
        if label:
            return label
        if kind.purpose == Purpose.CHECKPOINT:
            return Label(Activity.CHECKPOINT, self._saving, place)
        if self.evaluates(key):
            return Label(Activity.EVALUATION, kind.name, place)
        if kind.purpose == Purpose.SUMMARY:
            places = {self.place(other.stack) for other in self._loop.kinds.values() if other.has_summaries}
            own = place if place and len(places) > 1 else ""  # Each line has its own period.
            return Label(Activity.SUMMARY, "summaries", place, subject=own)
        detail = Detail.OTHER_INPUT if kind.purpose == Purpose.INPUT else Detail.NONE
        return Label(Activity.OTHER_RUN, kind.name or "an empty run", place, detail)

    def of_sample(self, stack: Stack) -> Label:
        """For a moment between runs."""
        if self._loop.worker:
            return Label(Activity.OVERHEAD, "waiting for the coordinator")
        if self._loop.runs_ahead and stack not in self._rare and _reads_a_result(stack):
            return WAITING_FOR_THE_DEVICE
        label, own, inside = self._by_callers(stack), users_frames(stack), stacks.below_the_users(stack)
        if label:
            return label
        if any(frame.is_framework and re.search("/summary/|summary_ops_v2", frame.file) for frame in inside):
            return Label(Activity.SUMMARY, "summaries", place_of(stack))
        is_keras_queue = any(frame.is_framework and frame.function == "_get_next_batch" for frame in inside)
        work = self.follow(stack) if waits.is_for_others(stack) else None
        if work:
            return Label(Activity.INPUT if is_keras_queue else Activity.PYTHON, work.name, work.source, Detail.AWAITED)
        if is_keras_queue:
            return Label(Activity.INPUT, "the generator", place_of(stack))
        if self._loop.style != LoopStyle.SESSION and own and inside and inside[0].is_framework:
            return _inside_tensorflow(inside, own[-1].place, stack in self._rare)
        if any(frame.is_framework and _SESSION_FILE.search(frame.file) for frame in inside):
            return SESSION_OVERHEAD
        if own and stacks.calls_in(inside):  # Such as cutting arrays into batches.
            return Label(Activity.OVERHEAD, f"{stacks.calls_in(inside)[0].name}'s own work", own[-1].place)
        if not own:
            return Label(Activity.PYTHON, stack[-1].function) if stack else BETWEEN_RUNS
        return Label(Activity.PYTHON, stacks.python_name(own, self._around_loop), own[-1].place)

    def follow(self, wait: Stack) -> Optional[AwaitedWork]:
        if wait not in self.awaited:
            self.awaited[wait] = awaited.behind(self._measured.job, wait, self._measured.during_us)
        return self.awaited[wait]

    def of_eager_sample(self, stack: Stack) -> Optional[Label]:
        """For a moment inside an eager step. None if it is TensorFlow's."""
        own = users_frames(stack)
        if not own or any(frame.is_framework for frame in stacks.below_the_users(stack)):
            return None
        return Label(Activity.PYTHON, stacks.python_name(own, self._around_loop), own[-1].place, Detail.IN_A_STEP)

    def _by_callers(self, stack: Stack) -> Optional[Label]:
        calls = {call.activity for call in stacks.calls_in(stack) if call not in self._own_calls}
        if Activity.EVALUATION in calls:
            return Label(Activity.EVALUATION, "evaluate", self.hook_line(EVALUATION) or place_of(stack))
        activity = stacks.activity_at(stack)
        if activity in stacks.BUILDING and Activity.PREDICTION not in calls:
            return NEW_OPS._replace(source=place_of(stack))
        saves = activity in stacks.SAVING
        for depth, frame in enumerate(stack):
            hook = _HOOK_METHOD.fullmatch(frame.function)
            if hook and (frame.file, frame.function) not in self._around_loop:
                saver = saves or "CheckpointSaver" in hook[1] or hook[1] == "ModelCheckpoint"
                summaries = "SummarySaver" in hook[1] or hook[1] == "TensorBoard"
                kind = Activity.CHECKPOINT if saver else Activity.SUMMARY if summaries else Activity.HOOK
                place = place_of(stack[depth:]) or self.hook_line(hook[1]) or place_of(stack)
                return Label(kind, hook[1], place, subject=hook[1])
        if saves:
            return Label(Activity.CHECKPOINT, self._saving, place_of(stack))
        if Activity.PREDICTION in calls:
            return Label(Activity.OTHER_RUN, "model.predict", place_of(stack), Detail.PREDICT)
        own = users_frames(stack)
        for caller, frame in zip(own, own[1:]):
            if (frame.file, frame.function) in self.evaluators:
                return Label(Activity.EVALUATION, frame.function, caller.place)
        return None


def _reads_a_result(stack: Stack) -> bool:
    return bool(stack) and stack[-1].is_framework and stack[-1].function in (*_TAKES_VALUE, "wait")


def _sampled_only_now_and_then(measured: MeasuredSteps) -> List[int]:
    """The stacks that were seen only in gaps far longer than most steps have."""
    sizes = sorted(min(group.gaps) for group in measured.groups if group.gaps)
    usual = sizes[len(sizes) // 2] if sizes else 0
    gaps = [(size, gap) for group in measured.sampled for size, gap in group.gaps.items() if gap.samples_us]
    often = {stack for size, gap in gaps if size <= usual + 1 for stack in gap.samples_us}
    return [stack for _, gap in gaps for stack in gap.samples_us if stack not in often]


def _inside_tensorflow(frames: Stack, place: str, is_rare: bool) -> Label:
    """For the frames below the program's own, on TensorFlow 2."""
    functions, files = {frame.function for frame in frames}, " ".join(frame.file for frame in frames)
    if "_on_one_batch" in functions:  # steptrace's frame around those methods of Keras 2.
        return Label(Activity.OVERHEAD, "Keras's work around one batch", place, Detail.ONE_BATCH)
    # Dropping an iterator waits for its threads, in no function of its own.
    is_pipelines = re.search(r"python.data.ops", files) and not any(
        function.endswith("_on_batch") for function in functions
    )
    if is_pipelines or (is_rare and "fit" in functions and functions <= {"fit", "error_handler"}):
        return Label(Activity.OVERHEAD, "starting and ending epochs", place, Detail.EPOCHS)
    if functions & {"fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch"}:
        return Label(Activity.OVERHEAD, "Keras's own work")
    if "convert_to_eager_tensor" in functions:
        return TO_TENSOR._replace(source=place)
    if re.search(
        r"polymorphic_function|eager.(def_)?function|steptrace.(hooks|capture|record|probe|interception)", files
    ):
        return CALLING
    if stacks.calls_model(frames):
        return Label(Activity.OTHER_RUN, stacks.EAGER_CALLS, place, Detail.EAGER_MODEL)
    if functions.intersection(_TAKES_VALUE):
        return Label(Activity.FETCH, ".numpy()", place, Detail.TO_NUMPY)
    return Label(Activity.OTHER_RUN, "eager ops", place, Detail.EAGER_OPS)
