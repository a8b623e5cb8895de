"""Remedies for what a job does outside its training steps."""

from typing import Optional

from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.findings.job_parts import Calls, StoodStill
from steptrace.analysis.findings.set_up import Again, LargeConstants, SlowStart, Unrolled
from steptrace.analysis.job.forward_work import ForwardWork
from steptrace.model.activity import Activity, Detail
from steptrace.model.job import Wait
from steptrace.model.loop import LoopStyle
from steptrace.remedies import loop
from steptrace.remedies.remedy import Change, Remedy, for_facts

_BY_WAIT = {
    Wait.UNSTARTED_QUEUE: "Call tf.train.start_queue_runners(session) before the loop, or use a MonitoredSession.",
    Wait.QUEUE: "Check that the other end of it is running, and has neither ended nor raised.",
    Wait.INPUT: "Look for a generator or py_func that blocks, and for a source that does not answer.",
    Wait.WORKER: "Check that every task has started, is alive, and takes the same steps.",
    Wait.PYTHON: "Find what should end that wait, and give the wait a timeout.",
    Wait.OTHER: "Look at the other threads, which the job listed on standard error.",
}
_FORKED = (
    "A process that is forked after TensorFlow has run an op has none of its threads, and hangs at its own first op. "
    'If the workers use TensorFlow, start them with multiprocessing.get_context("spawn").'
)
_SLOW_START = {
    Activity.IMPORTS: "Import what only some runs need where it is used, and install on a local disk.",
    Activity.GRAPH_BUILD: "Put loops into the graph and not around ops, and feed large arrays as data.",
    Activity.COMPILE: "Make the graph smaller: loop with tf.range, and feed large arrays.",
    Activity.RESTORE: "Keep checkpoints on a local disk, and large arrays out of the graph.",
}
_GATHER = "Gather the examples, and pass them in one call or in large batches."
_MANY_CALLS, _SMALL_BATCH = 50, 256


@for_facts.register
def _hang(facts: StoodStill, finding: Finding) -> Remedy:
    return Remedy(_FORKED if facts.is_for_a_process else _BY_WAIT[facts.awaited.wait])


@for_facts.register
def _calls(calls: Calls, finding: Finding) -> Optional[Remedy]:
    part = calls.part
    if part.kind == Activity.CHECKPOINT:
        return Remedy("Save less often.", Change.OUTPUTS)
    if part.detail == Detail.EAGER_MODEL:
        return loop.IN_A_FUNCTION
    if part.kind == Activity.TRAINING:
        return Remedy("Call train_on_batch in its place.").tunable()
    if finding.checker == "small_calls":
        return Remedy(
            _GATHER + " If they must come one by one, call the model inside a tf.function." * calls.is_keras
        ).tunable(calls.is_keras)
    if part.awaited:
        return loop.for_a_worker(part.awaited)
    if calls.count >= _MANY_CALLS and calls.examples <= _SMALL_BATCH:
        return Remedy(
            "Give it much larger batches, by its batch_size or by the dataset's, so that it makes fewer calls."
        ).tunable()
    if part.mostly_waits:
        return Remedy("Keep a local copy of what it waits for, or ask for many things at once.")
    once = "it is the same in every run, do it once and load the saved result from then on."
    return Remedy(f"If {once}" if part.callee else f"Use whole-array operations there. Or if {once}")


@for_facts.register
def _inside_an_evaluation(work: ForwardWork, finding: Finding) -> Remedy:
    python = Remedy("Use whole-array operations there, and prepare what does not change only once.")
    return {Detail.CONVERSION: loop.CONVERT_ONCE, Detail.EAGER_MODEL: loop.IN_A_FUNCTION}.get(work.detail, python)


@for_facts.register
def _again(facts: Again, finding: Finding) -> Remedy:
    if not facts.parts:
        return Remedy("Open one session before the loop, and use it for every run.")
    if facts.is_one_model and facts.loops[0].activity == Activity.PREDICTION:
        return Remedy(
            "Keep the model loaded: give one predict call a generator of all the requests, or export and load it once."
        )
    if facts.is_one_model:
        return Remedy(
            "Do more steps in each call, or keep one session. Each call now starts its input again.", Change.ORDER
        )
    return Remedy(
        "Where the shapes are the same, build and compile once. Then reset the weights and the optimizer's state for "
        "each trial, and assign each setting to a variable. Where they differ, train in several processes.",
        Change.NUMBERS,
    )


@for_facts.register
def _constants(facts: LargeConstants, finding: Finding) -> Remedy:
    return Remedy(
        "Give the array to a placeholder when you initialize the variable or the iterator, or read it from files."
    )


@for_facts.register
def _unrolled(facts: Unrolled, finding: Finding) -> Remedy:
    if not facts.is_recurrent:
        return Remedy("Stack the inputs, and apply the layer once to all of them.")
    how = (
        "Use tf.nn.dynamic_rnn"
        if finding.evidence.style == LoopStyle.SESSION
        else "Leave out unroll=True or loop over tf.range"
    )
    return Remedy(f"{how}, unless the real job is much longer: its steps are then somewhat slower.")


@for_facts.register
def _slow_start(facts: SlowStart, finding: Finding) -> Remedy:
    return Remedy(_SLOW_START[facts.parts[0].kind])
