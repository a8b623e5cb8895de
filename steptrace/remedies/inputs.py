"""Remedies for input. Each is tried on paper, and the one that could save the most is given."""

from typing import Iterator, List, Optional, Tuple

from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.findings.starved import Starved
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.input_report import InputReport, QueueTime, StageTime
from steptrace.model import names
from steptrace.model.activity import Detail
from steptrace.model.loop import LoopStyle
from steptrace.remedies.loop import for_a_worker
from steptrace.remedies.remedy import Change, Remedy, for_facts

Options = Iterator[Tuple[float, Remedy]]  # With the most that each could save.
# Below this, calling a stage's function costs more than what it does. In calls of an empty Python function.
_SMALL_ELEMENT_CALLS = 2900
_MANY_COMPONENTS = 20
_WORTH_TRYING = 0.3  # Of the wait. A setting that saves less leaves the same finding behind.
_OF_A_SEQUENCE, _TO_KERAS = "__getitem__", "to its __init__ (in tf.keras 2, to fit)"  # Or of a PyDataset.


@for_facts.register
def _starved(facts: Starved, finding: Finding) -> Optional[Remedy]:
    loop, report, python = finding.evidence.loop, facts.report, facts.python
    if loop is None or report is None:
        return (
            Remedy("Pass workers to fit, so that it waits for several batches at once.", Change.ORDER)
            if loop
            else _of_a_trace(facts, finding)
        )
    if python and python.awaited and python.awaited.is_elsewhere:  # No setting of the pipeline's reaches it.
        return for_a_worker(python.awaited)
    stage = report.limiting
    if stage and stage.is_keras_own and not python:
        text = (
            "The pipeline is the one that Keras makes of arrays. Give it a tf.data.Dataset that is shuffled, "
            "batched and prefetched."
        )
        return Remedy(text, Change.ORDER)
    options: List[Tuple[float, Remedy]] = []
    if not facts.takes_the_cores:
        small_us = _SMALL_ELEMENT_CALLS * finding.evidence.machine.call_us / (1 - min(loop.crowded_share, 0.9))
        options += _of_a_queue(facts, report, report.queue, loop) if report.queue else []
        options += _of_a_stage(facts, report, stage, loop, small_us) if stage else []
        if report.stages and not (
            stage.is_prefetched if stage else any(other.type == "Prefetch" for other in report.stages)
        ):
            ahead = Remedy(
                "End the pipeline with .prefetch(1), so that it works while the model does.",
                source=report.stages[-1].source,
            ).tunable()
            options.append((min(loop.step_us - facts.wait_us, facts.spare_us), ahead))
    saves_us, best = max(options, key=lambda option: min(option[0], facts.wait_us), default=(0, None))
    return best if saves_us >= _WORTH_TRYING * facts.wait_us else _rewrite(facts, report, loop)


def _of_a_stage(facts: Starved, report: InputReport, stage: StageTime, loop: LoopAccount, small_us: float) -> Options:
    stage_us, computes = stage.us or 0, bool(stage.python and stage.python.computes)
    if stage.components >= _MANY_COMPONENTS and stage.is_batched_later:
        yield (
            facts.wait_us,
            Remedy("Join those tensors into one array for each dtype, and let the model take its columns from that."),
        )
        return
    if stage.is_a_librarys:
        return
    if stage.is_filtered_later and (stage.elements or 0) > 2 * stage.elements_used:
        yield (
            stage_us,
            Remedy("Filter before this stage, by what is known then, so that it works only on what is kept.").tunable(),
        )
    is_small = bool(stage.element_us and stage.element_us < small_us * (2 if stage.python else 1))
    if is_small and stage.is_batched_later and stage.type in ("Map", "ParallelMap", "MapAndBatch", "Generator"):
        how = (
            "Yield whole batches from the generator"
            if stage.type == "Generator"
            else "Batch before this map, and make its function take a batch"
        )
        own_numbers = " Draw a random number for each example, and not one for the batch." * stage.draws_random
        text = f"{how}, so that it is called once a batch and not once an element.{own_numbers}"
        yield (
            stage_us,
            Remedy(text, Change.NUMBERS if stage.draws_random else Change.NOTHING, source=stage.source).tunable(
                not (stage.python or stage.draws_random)
            ),
        )
        return
    if stage.type in ("Map", "Interleave", "FlatMap", "MapAndBatch") and stage.parallelism == 1 and not computes:
        call = "Use interleave with cycle_length and" if stage.type == "FlatMap" else f"Give this {stage.type.lower()}"
        changes = Change.NUMBERS if stage.draws_random else Change.ORDER if stage.type == "FlatMap" else Change.NOTHING
        safe = " Its Python must then be safe on several threads." * bool(stage.python)
        saves_us = min((loop.step_us if report.is_buffered else stage_us) * (1 - 1 / report.op_threads), facts.spare_us)
        yield (
            saves_us,
            Remedy(
                f"{call} num_parallel_calls={max(report.op_threads, 4)} or more.{safe}", changes, source=stage.source
            ).tunable(stage.type != "FlatMap"),
        )
    if stage.python and not computes and stage.parallelism > report.op_threads:
        yield _more_op_threads(stage.parallelism, report, min(stage_us, facts.spare_us), loop)
    if _can_cache(stage, loop):
        yield min(stage_us, facts.wait_us) * _WORTH_TRYING, _cache(stage)


def _of_a_queue(facts: Starved, report: InputReport, queue: QueueTime, loop: LoopAccount) -> Options:
    threads = queue.threads or 1
    if queue.python and queue.python.computes:
        return
    if threads >= report.op_threads and queue.python:
        yield _more_op_threads(max(threads, 2 * report.op_threads), report, min(loop.step_us, facts.spare_us), loop)
        return
    speedup, text = (
        report.op_threads / threads if queue.python else 4,
        f"Fill it from more threads, such as num_threads={max(4 * threads, report.op_threads)}.",
    )
    yield min(loop.step_us * (1 - 1 / speedup), facts.spare_us), Remedy(text, Change.ORDER, source=queue.source)


def _more_op_threads(wanted: int, report: InputReport, busy_us: float, loop: LoopAccount) -> Tuple[float, Remedy]:
    how = f"First of all, call tf.config.threading.set_inter_op_parallelism_threads({wanted})."
    if loop.style == LoopStyle.SESSION:
        how = f"Set inter_op_parallelism_threads={wanted} in the session's ConfigProto."
    text = f"Each call holds one of the {report.op_threads} inter-op threads while it waits. {how}"
    return busy_us * (1 - report.op_threads / wanted), Remedy(text, source=loop.session_source).tunable()


def _can_cache(stage: StageTime, loop: LoopAccount) -> bool:
    """It does the same work in every epoch, and more than to hand out what is in memory already."""
    is_repeated = stage.is_repeated or any(part.detail == Detail.EPOCHS for part in loop.parts)
    is_followed = stage.is_a_librarys and stage.is_filtered_later  # By more of that call, so nothing can go between.
    has_no_gain = stage.is_cached or stage.type.startswith("Tensor")
    return stage.is_deterministic and is_repeated and not (has_no_gain or is_followed)


def _cache(stage: StageTime) -> Remedy:
    text = "Put .cache() after it, if its elements fit in memory. Any .repeat()"
    if stage.follows_shuffle:
        return Remedy(
            f"{text} and the shuffle must come after the cache, or every epoch has one order.", Change.ORDER
        ).tunable()
    return Remedy(f"{text} must come after the cache.").tunable()


def _rewrite(facts: Starved, report: InputReport, loop: LoopAccount) -> Optional[Remedy]:
    """No setting will do, so the work itself must shrink."""
    stage, python = report.limiting, facts.python
    if python and python.function == _OF_A_SEQUENCE:
        if python.computes:
            return Remedy(
                f"Use whole-array operations there, or pass workers and use_multiprocessing=True {_TO_KERAS}."
            )
        return Remedy(
            f"It makes one batch at a time. Pass workers=8 {_TO_KERAS}, so that it waits for several at once."
        ).tunable()
    if python and (python.computes or facts.takes_the_cores):
        return Remedy("Use whole-array or TensorFlow ops there. More threads would only queue for the interpreter.")
    if python and stage and stage.type == "Generator":
        return Remedy("A generator has one thread. Yield only keys, and do this in a map with num_parallel_calls.")
    if python:
        return Remedy("Make it wait less, by keeping what it fetches or by asking for many elements at once.")
    if report.queue:
        return Remedy(
            "The cores are busy, so more threads would not help. Enqueue whole batches, or make each element cheaper."
        )
    return _cache(stage) if stage and _can_cache(stage, loop) else None


def _of_a_trace(facts: Starved, finding: Finding) -> Optional[Remedy]:
    assert finding.evidence.trace
    runs = finding.evidence.trace.runs
    if any("Queue" in runs.ops[runs.op[index]].type for index in runs.named([facts.op or ""])[:1]):
        return Remedy("Give the queue more producer threads, or make each producer faster.", Change.ORDER)
    stages = " ".join(name for name in runs.ops.names.values if name.startswith(names.STAGE_PREFIX))
    fixes = {"Prefetch": "End the pipeline with prefetch.", "ParallelMap": "Give map num_parallel_calls."}
    untried = [fix for stage, fix in fixes.items() if stage not in stages]
    return Remedy(" ".join([*untried, "`steptrace run` can name the slow stage."]))
