"""Input that keeps the loop waiting. Each remedy is tried on paper, and the one that saves most is advised."""

from typing import Dict, Iterator, List, NamedTuple, Optional

from steptrace.analysis.awaited import Doing
from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.analysis.findings.loop.awaited_work import described, fix_for
from steptrace.analysis.input.report import InputReport, PythonWork, QueueTime, StageTime
from steptrace.analysis.input.stages import AUTOTUNE
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.between_steps import BUSY_INTERPRETER
from steptrace.analysis.loop.parts import PartKind
from steptrace.model.loop import LoopStyle
from steptrace.units import duration, plural, share

_CHECKER = "input_starvation"
# Below this, calling a stage's function costs more than what it does. In calls of an empty Python function.
_SMALL_ELEMENT_CALLS = 2900
_COMPUTING = 0.6  # A Python function with more of its time on the CPU than this is taken to need the interpreter.
_WORTH_TRYING = 0.3  # Of the wait. A setting that saves less leaves the same finding behind.
_OF_A_SEQUENCE, _TO_KERAS = "__getitem__", "to its __init__ (in tf.keras 2, to fit)"  # Or of a PyDataset.
_KERAS_OWN = "the pipeline is Keras's own, so give it a batched and cached tf.data.Dataset instead."
_DOING: Dict[Optional[Doing], str] = {
    Doing.INTERPRETER: "queueing for the interpreter's lock",
    Doing.DISK: "waiting for a disk",
    Doing.NETWORK: "waiting for the network",
}


class _Remedy(NamedTuple):
    title: str
    fix: str
    saving_us: float  # At most.
    source: Optional[str]


def find(evidence: Evidence) -> Iterator[Finding]:
    loop, cores = evidence.loop, evidence.machine.cores or 1
    if not (loop and loop.input and loop.us(PartKind.INPUT)):
        return
    if loop.steps_run == 1:  # The wait is for the pipeline to start, whatever its stages are.
        return
    report, wait_us = loop.input, loop.us(PartKind.INPUT)
    said = f"Each step waits {duration(wait_us)} ({share(wait_us, loop.step_us)}) at {report.op}."
    # No overlap can make a step shorter than its CPU time spread over all the cores.
    spare_us = loop.step_us * max(1 - (loop.busy_cores or 0) / cores, 0)
    stage, remedies = report.limiting, []
    python = stage.python if stage else report.queue.python if report.queue else None
    if python and python.awaited and python.awaited.is_elsewhere:  # No setting of the pipeline's reaches it.
        work, op = python.awaited, stage.op if stage else report.op
        title, said, fix = f"The input waits for {work.name}", f"{said} {described(work)}", fix_for(work)
        yield Finding(_CHECKER, title, said, fix, op, work.source, wait_us, kind=PartKind.INPUT)
        return
    if stage and stage.python and spare_us * cores < loop.step_us:  # No core is free for it.
        cpu_us = stage.python.us * stage.python.cpu_share
        if cpu_us > max(wait_us, BUSY_INTERPRETER * loop.step_us):
            said += f" Its Python computes for {duration(cpu_us)} a step, on cores that the ops need too."
            title, fix, _, source = _computing(stage.python, cpu_us)
            yield Finding(_CHECKER, title, said, fix, stage.op, source, cpu_us, kind=PartKind.INPUT)
            return
    if report.queue:
        said += _queue_evidence(report.queue)
        remedies = _queue_remedies(report, report.queue, loop, spare_us)
    elif stage:
        said += _stage_evidence(stage)
        remedies = _stage_remedies(report, stage, loop, spare_us, _SMALL_ELEMENT_CALLS * evidence.machine.call_us)
    if report.stages and not (stage.is_prefetched if stage else any(each.type == "Prefetch" for each in report.stages)):
        saving_us = min(wait_us, loop.step_us - wait_us, spare_us)
        fix = "End the pipeline with .prefetch(1), so that it works while the model does."
        remedies.append(_Remedy("The input is not made ahead", fix, saving_us, report.stages[-1].source))
    best = max(remedies, key=lambda remedy: remedy.saving_us, default=None)
    if best is None or best.saving_us < _WORTH_TRYING * wait_us:
        best = _rewrite(report, stage, wait_us)
    if loop.style == LoopStyle.KERAS and stage and stage.source == loop.source and not stage.python:
        best = best._replace(fix=f"If this call is given arrays, {_KERAS_OWN} Otherwise: {best.fix}")
    saves_us = min(best.saving_us, wait_us)
    op = stage.op if stage else report.op
    yield Finding(_CHECKER, best.title, said, best.fix, op, best.source, saves_us, kind=PartKind.INPUT)


def _python_evidence(python: Optional[PythonWork]) -> str:
    if python is None:
        return ""
    doing = "computing" if _computes(python) else "waiting"
    doing = _DOING.get(python.awaited.doing, doing) if python.awaited else doing
    where = f" at {python.source}" if python.source else ""
    name = f"Its Python, {python.function}," if python.function else "Its Python"
    return f" {name} takes {duration(python.call_us)} a call, mostly {doing}{where}."


def _stage_evidence(stage: StageTime) -> str:
    at_once = "autotuned parallelism" if stage.parallelism == AUTOTUNE else f"a parallelism of {stage.parallelism}"
    cost = (
        f"{'about ' if stage.is_inferred else ''}{duration(stage.element_us)} an element"
        if stage.element_us
        else duration(stage.us)
    )
    count = f" for {stage.elements:,.0f} a step" if stage.element_us and stage.elements else ""
    where = f" added at {stage.source}" if stage.source else ""
    limit = f" The {stage.type} stage{where} limits the pipeline: it takes {cost}{count}, with {at_once}."
    return limit + _python_evidence(stage.python)


def _queue_evidence(queue: QueueTime) -> str:
    threads = plural(queue.threads, "thread") if queue.threads else "its producers"
    through = f" through {', '.join(queue.producers[:2])}" if queue.producers else ""
    where = f" ({queue.source})" if queue.source else ""
    return f" The queue {queue.name} is filled by {threads}{through}{where}.{_python_evidence(queue.python)}"


def _computes(python: Optional[PythonWork]) -> bool:
    is_queueing = python and python.awaited and python.awaited.doing == Doing.INTERPRETER
    return python is not None and (python.cpu_share > _COMPUTING or bool(is_queueing))


def _more_op_threads(wanted: int, report: InputReport, busy_us: float, spare_us: float, loop: LoopAccount) -> _Remedy:
    source, owner = loop.session_source, "the session's"
    how = f"Set inter_op_parallelism_threads={wanted} in its ConfigProto."
    if loop.style != LoopStyle.SESSION:
        owner, how = (
            "TensorFlow's",
            f"First of all, call tf.config.threading.set_inter_op_parallelism_threads({wanted}).",
        )
    fix = f"Each call holds one of {owner} {report.op_threads} inter-op threads while it waits. {how}"
    return _Remedy(
        "Too few threads run the input's Python", fix, min(busy_us * (1 - report.op_threads / wanted), spare_us), source
    )


def _stage_remedies(
    report: InputReport, stage: StageTime, loop: LoopAccount, spare_us: float, small_us: float
) -> List[_Remedy]:
    stage_us, remedies = stage.us or 0, []
    title = f"The input waits for its {stage.type} stage"
    on_a_core = 1 - ((loop.contention and loop.contention.crowded_share) or 0)  # The rest is other processes' doing.
    is_small = bool(stage.element_us and stage.element_us * on_a_core < small_us * (2 if stage.python else 1))
    if is_small and stage.is_batched_later and ("Map" in stage.type or stage.type == "Generator"):
        how = "Yield whole batches from the generator" if stage.type == "Generator" else "Batch before this map"
        fix = f"{how}, so that its function is called once a batch and not once an element."
        return [
            _Remedy(
                f"The {stage.type} stage works on one small element at a time",
                fix,
                stage_us,
                stage.source,
            )
        ]
    if (
        stage.type in ("Map", "Interleave", "FlatMap", "MapAndBatch")
        and stage.parallelism == 1
        and not _computes(stage.python)
    ):
        call = "Use interleave with" if stage.type == "FlatMap" else f"Give this {stage.type.lower()}"
        pipeline_us = loop.step_us if report.is_buffered else stage_us
        saving_us = min(pipeline_us * (1 - 1 / report.op_threads), spare_us)
        remedies.append(
            _Remedy(title, f"{call} num_parallel_calls={max(report.op_threads, 4)} or more.", saving_us, stage.source)
        )
    if stage.python and not _computes(stage.python) and stage.parallelism > report.op_threads:
        remedies.append(_more_op_threads(stage.parallelism, report, stage_us, spare_us, loop))
    return remedies


def _queue_remedies(report: InputReport, queue: QueueTime, loop: LoopAccount, spare_us: float) -> List[_Remedy]:
    threads, title = queue.threads or 1, f"The queue {queue.name} is starved"
    if _computes(queue.python):
        return []
    if threads >= report.op_threads and queue.python:
        return [_more_op_threads(max(threads, 2 * report.op_threads), report, loop.step_us, spare_us, loop)]
    fix = f"Fill it from more threads, such as num_threads={max(4 * threads, report.op_threads)}."
    speedup = report.op_threads / threads if queue.python else 4
    return [_Remedy(title, fix, min(loop.step_us * (1 - 1 / speedup), spare_us), queue.source)]


def _computing(python: PythonWork, saving_us: float) -> _Remedy:
    fix = "Use whole-array or TensorFlow ops there. More threads would only queue for the interpreter."
    if python.function == _OF_A_SEQUENCE:
        fix = f"Use whole-array operations there, or pass workers and use_multiprocessing=True {_TO_KERAS}."
    return _Remedy(f"The input waits for {python.function or 'Python'}", fix, saving_us, python.source)


def _rewrite(report: InputReport, stage: Optional[StageTime], wait_us: float) -> _Remedy:
    """No setting will do, so the work itself must shrink."""
    python = stage.python if stage else report.queue.python if report.queue else None
    saving_us = min(wait_us, stage.us or wait_us) if stage else wait_us
    if python and python.source:
        if _computes(python):
            return _computing(python, saving_us)
        if python.function == _OF_A_SEQUENCE:
            fix = f"It makes one batch at a time. Pass workers=8 {_TO_KERAS}, so that it waits for several at once."
        elif stage and stage.type == "Generator":
            fix = "A generator has one thread. Yield only keys, and do this in a map with num_parallel_calls."
        else:
            fix = "Make it wait less, by caching or by asking for many elements at once."
        return _Remedy(f"The input waits for {python.function or 'Python'}", fix, saving_us, python.source)
    if stage:
        can_cache = stage.is_deterministic and stage.is_repeated and not stage.is_cached
        fix = "Put .cache() after it and before .repeat(), if it fits in memory, or do" if can_cache else "Do"
        return _Remedy(
            f"The input waits for its {stage.type} stage",
            f"{fix} its work once, ahead of training.",
            saving_us,
            stage.source,
        )
    if report.queue:
        fix = "The cores are busy, so more threads would not help. Enqueue whole batches, or make each element cheaper."
        return _Remedy(f"The queue {report.queue.name} is starved", fix, saving_us, report.queue.source)
    fix = "Nothing that was recorded tells its stages apart. Time the pipeline alone, leaving out one stage at a time."
    return _Remedy("The devices wait for input", fix, saving_us, report.source)
