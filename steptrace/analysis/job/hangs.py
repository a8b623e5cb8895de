"""What does a job wait for when it stands still, and what is it doing when it is only slow?"""

from typing import NamedTuple, Optional, Tuple, Union

from steptrace.model import stacks, waits
from steptrace.model.activity import Activity
from steptrace.model.frames import Stack, users_frames
from steptrace.model.job import BlockedRun, Hang, Wait

_Beginnings = Union[str, Tuple[str, ...]]
_BY_OP: Tuple[Tuple[_Beginnings, Wait, str], ...] = (  # The likeliest first.
    ("QueueDequeue", Wait.QUEUE, "elements"),
    ("QueueEnqueue", Wait.QUEUE, "room"),
    (("Unstage", "MapUnstage", "OrderedMapUnstage", "BarrierTakeMany"), Wait.QUEUE, "a value that nobody has put in"),
    (("Collective", "Horovod", "Nccl", "AccumulatorTakeGradient"), Wait.WORKER, "the other workers"),
    (("IteratorGetNext", "MultiDeviceIteratorGetNext"), Wait.INPUT, "its iterator's next batch"),
    (("PyFunc", "EagerPyFunc"), Wait.PYTHON, "a Python function to return"),
    ("MutexLock", Wait.OTHER, "a critical section"),
)
_BY_FUNCTION = {
    "_next_internal": (Wait.INPUT, "the next batch of a tf.data iterator"),
    "wait_for_session": (Wait.WORKER, "the chief to initialize the variables"),
    "quick_execute": (Wait.OTHER, "a tf.function to return"),
    "_do_run": (Wait.OTHER, "a run of the session"),
}
_BY_FILE: Tuple[Tuple[_Beginnings, str, str], ...] = (  # And the function.
    ("queue.py", "get", "an item from an empty Python queue"),
    ("queue.py", "put", "room in a full Python queue"),
    ("threading.py", "join", "another thread to end"),
    ("threading.py", "wait", "a condition or an event"),
    ("threading.py", "acquire", "a lock or a semaphore"),
    (("multiprocessing/", "concurrent/"), "", "a worker process or thread"),
    ("subprocess.py", "", "a child process"),
    (("socket.py", "ssl.py", "http/", "urllib", "requests/"), "", "the network"),
)
# A server waits for ever, and an evaluator for the next checkpoint.
_BY_DESIGN = ("training/server_lib.py", "training/checkpoint_utils.py", "estimator/training.py")


class Awaited(NamedTuple):
    wait: Wait
    what: str  # As a part of the job is named.


def is_meant(stack: Stack) -> bool:
    if stack and not users_frames(stack) and waits.is_for_others(stack):  # A pool's worker, between tasks.
        return True
    return not stack or (stack[-1].is_framework and stack[-1].file.endswith(_BY_DESIGN)) or stacks.awaits_a_cell(stack)


def awaited_by(hang: Hang, stack: Stack) -> Awaited:
    known = [_BY_FUNCTION[frame.function] for frame in stack if frame.is_framework and frame.function in _BY_FUNCTION]
    in_python = (
        what
        for frame in stacks.below_the_users(stack)
        for files, function, what in _BY_FILE
        if frame.file.startswith(files) and function in ("", frame.function)
    )
    found = hang.judged or (hang.run and _in_a_run(hang.run)) or (known and known[-1])
    return Awaited(*found or (Wait.PYTHON, next(in_python, "a lock, a sleep or another call into C")))


def _in_a_run(run: BlockedRun) -> Optional[Tuple[Wait, str]]:
    for beginning, wait, what in _BY_OP:
        ops = [op for op in run.blockers if op.type.startswith(beginning)]
        if ops:
            op = next((op for op in ops if op.runner_threads == 0), ops[0])
            what += f" in the queue {op.queue}" if op.queue else ""
            what += f", at {op.name} [{op.type}]" + (f" ({op.place})" if op.place else "")
            if op.runner_threads == 0 and beginning == "QueueDequeue":
                return Wait.UNSTARTED_QUEUE, f"{what}. No thread runs that queue's runner"
            return wait, what + (f" or one of {len(ops) - 1} more like it" if ops[1:] else "")
    return (Wait.WORKER, "another task of the cluster") if run.is_remote else None


def work_at(stack: Stack, has_stepped: bool) -> str:
    activity = stacks.activity_at(stack)
    if activity in stacks.BUILDING:
        return "building a graph"
    if activity in stacks.SAVING:
        return "saving or restoring a checkpoint"
    if activity == Activity.COMPUTE:
        return "in one long run" if has_stepped else "in a first run, which optimizes and compiles the graph"
    return "in Python"
