"""Remedies for what a loop does around its ops."""

import math
from typing import Dict, Optional

from steptrace.analysis.awaited import AwaitedWork, Doing
from steptrace.analysis.findings.finding import LARGE, Finding
from steptrace.analysis.findings.short_steps import ShortSteps
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import Part
from steptrace.analysis.loop.slowdown import Slowdown
from steptrace.analysis.loop.stalls import Stalls
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import LoopStyle, Retrace
from steptrace.remedies.remedy import Change, Remedy, for_facts

CONVERT_ONCE = Remedy(
    "Convert the data once, before the loop, and feed contiguous arrays of those types, or slices of them."
)
IN_A_FUNCTION = Remedy("Call the model inside a tf.function that is made once, on batches as large as fit.").tunable()
_FAIR_SHARE = 0.01  # Of the loop, for work that can simply be done less often.
_AT_ONCE = "or use more workers, so that they wait at once."
_BY_DOING = {
    Doing.COMPUTING: "Use whole-array operations there, or do that work once, ahead of time.",
    Doing.INTERPRETER: "Use whole-array operations there, or processes in place of threads.",
    Doing.DISK: f"Read fewer and larger files from a faster disk, {_AT_ONCE}",
    Doing.NETWORK: f"Keep a local copy of what it fetches, {_AT_ONCE}",
    Doing.WAITING: f"Make it wait less, {_AT_ONCE}",
    None: "Make that line cheaper, or do its work once, ahead of time.",
}
_BY_RETRACE = {
    Retrace.NEW_FUNCTION: "Make the tf.function once, before the loop.",
    Retrace.PYTHON_VALUE: "Pass a tensor in its place, with tf.constant, or keep the value in a tf.Variable.",
    Retrace.SHAPE: "Give the function an input_signature with None for the sizes that vary.",
    Retrace.COMPILED_SHAPE: "Set jit_compile=False, or pad the inputs to a few lengths and mask the padding.",
    Retrace.OTHER: "Pass tensors of the same structure and dtype each time, and no other objects.",
}
# These need no more than that the part exists.
_BY_DETAIL: Dict[Detail, Remedy] = {
    Detail.ONE_BATCH: Remedy(
        "Call the model itself with training=False, or its train_step or test_step, inside a tf.function that is made "
        "before the loop. Those steps add up the metrics until you call reset_metrics.",
        Change.OUTPUTS,
    ),
    Detail.TO_TENSOR: Remedy(
        "Pass a few tensors and not lists or large arrays, or deliver them through tf.data with prefetch."
    ),
    Detail.TO_NUMPY: Remedy(
        "Reduce it with TensorFlow's ops, add it up in a variable, and read that seldom.", Change.OUTPUTS
    ),
    Detail.NEW_OPS: Remedy(
        "Build every op before the loop, and feed it new values. graph.finalize() will catch any others."
    ).tunable(),
    Detail.NEW_SESSIONS: Remedy(
        "Train for more steps in each call, and evaluate from a hook or with train_and_evaluate. "
        "Each call now starts its input again.",
        Change.ORDER,
    ),
    Detail.UNSEEN_SHAPES: Remedy(_BY_RETRACE[Retrace.COMPILED_SHAPE]),
    Detail.EAGER_OPS: Remedy("Put them into one tf.function that is made before the loop, or into the train function."),
    Detail.EAGER_MODEL: IN_A_FUNCTION,
    Detail.PREDICT: Remedy(
        "Call the model itself with training=False, inside a tf.function that is made before the loop."
    ).tunable(),
    Detail.OTHER_INPUT: Remedy("Read that dataset less often. If it is the same each time, cache it.", Change.OUTPUTS),
    Detail.IN_A_STEP: Remedy(
        "Use whole-array operations there. A tf.function would not speed it up, and may well break it."
    ),
}


def for_a_worker(work: AwaitedWork) -> Remedy:
    return Remedy(_BY_DOING[work.doing])


@for_facts.register
def _part(part: Part, finding: Finding) -> Optional[Remedy]:
    loop = finding.evidence.loop
    assert loop
    work = loop.awaited_for(part)
    if work or part.detail in _BY_DETAIL:
        return for_a_worker(work) if work else _BY_DETAIL[part.detail]
    by_kind = {
        Activity.OVERHEAD: _overhead,
        Activity.FEED: _feed,
        Activity.GRAPH_CHANGE: _graph_change,
        Activity.OTHER_RUN: _other_run,
        Activity.PYTHON: _python,
    }
    return by_kind.get(part.kind, _report)(part, loop)


def _overhead(part: Part, loop: LoopAccount) -> Remedy:
    if part.detail == Detail.EPOCHS:
        changes = (
            Change.ORDER if loop.input and any(stage.is_keras_own for stage in loop.input.stages) else Change.NOTHING
        )
        how = "give fit steps_per_epoch" if loop.style == LoopStyle.KERAS else "take every batch from one iterator"
        return Remedy(f"Build one tf.data.Dataset before the loop, end it with .repeat(), and {how}.", changes).tunable(
            changes == Change.NOTHING
        )
    if loop.style == LoopStyle.KERAS:
        text = "Remove run_eagerly=True, or tf.config.run_functions_eagerly(True), once you have finished debugging."
    else:
        text = (
            "Put the tape and the update in one function with @tf.function, and leave run_functions_eagerly off. "
            "Pass it any number that changes as a tensor, and give it an input_signature if the shapes vary."
        )
    has_python = sum(other.us for other in loop.parts if other.detail == Detail.IN_A_STEP) >= LARGE * loop.step_us
    return Remedy(
        text + " Your own Python inside the step must first move out of it, or into tf.numpy_function." * has_python
    ).tunable(not has_python)


def _feed(part: Part, loop: LoopAccount) -> Remedy:
    if any(feed.name == part.subject and feed.is_constant for feed in loop.feeds):
        return Remedy("Convert what never changes once, and keep it in the graph as a variable.")
    copied = Remedy(
        "Keep data that does not change in a variable, or deliver it through a tf.data pipeline with prefetch."
    )
    return CONVERT_ONCE if part.detail == Detail.CONVERSION else copied


def _graph_change(part: Part, loop: LoopAccount) -> Remedy:
    if part.detail == Detail.NEW_FETCHES:
        return _BY_DETAIL[Detail.NEW_OPS] if loop.grows else Remedy("Fetch the same few sets of tensors throughout.")
    kind = loop.retraced(part)
    return Remedy(_BY_RETRACE[(kind and kind.retrace) or Retrace.OTHER])


def _other_run(part: Part, loop: LoopAccount) -> Remedy:
    """Only a run that is fed what the train op is can join it. An agent's actions cannot."""
    if any(kind.name == part.name and kind.shares_batch for kind in loop.kinds):
        text = (
            "Fetch it in the train op's own run, which computes shared ops only once. "
            "It then has the weights from before the update."
        )
        return Remedy(text, Change.OUTPUTS).tunable()
    return _less_often(part, loop, "If it only reports progress, run it")


def _python(part: Part, loop: LoopAccount) -> Remedy:
    if loop.mostly_waits_in(part):
        return Remedy("Wait less often, ask for many things at once, or let another thread do the waiting.")
    computing = "whole-array operations there, and do whatever is the same in every step once, before the loop."
    if loop.contention is None:  # The loop was too short to tell.
        return Remedy(f"If it waits, wait less often. If it computes, use {computing}")
    return Remedy(f"Use {computing}")


def _report(part: Part, loop: LoopAccount) -> Remedy:
    """For work that only reports or saves."""
    is_keras = loop.style == LoopStyle.KERAS
    by_subject = {
        "TensorBoard": "Raise its update_freq and histogram_freq.",
        "ProgbarLogger": "Pass verbose=2, which prints once an epoch.",
    }
    if part.subject in by_subject:
        return Remedy(by_subject[part.subject], Change.OUTPUTS).tunable(part.subject == "TensorBoard")
    if part.kind == Activity.CHECKPOINT:
        how = {
            "ModelCheckpoint": ", with save_freq",
            "CheckpointSaverHook": ", with save_steps or save_checkpoints_steps",
        }
        return _less_often(part, loop, "Save", how.get(part.subject, ""))
    if part.kind == Activity.SUMMARY:
        return _less_often(part, loop, "Fetch them", ", histograms above all")
    if part.kind == Activity.EVALUATION:
        text = "Evaluate less often or on fewer examples, or leave it to another process that reads the checkpoints."
        text = (
            "Validate less often, with validation_freq, or on fewer batches, with validation_steps."
            if is_keras
            else text
        )
        check = "Check that it reads its data only once: its steps count batches, not examples. " * (
            (part.runs_per_step or 0) > 1
        )
        return Remedy(
            f"{check}{text} Anything that stops or adjusts training by its results must allow for that.", Change.OUTPUTS
        ).tunable(is_keras)
    when = "batch or at the end of an epoch" if is_keras else "step"
    hook = f"If it only reports, let it act every Nth {when}, or hand its work to a thread."
    return Remedy(
        hook if part.kind == Activity.HOOK else "Reduce it in the graph and fetch the result, or fetch it less often.",
        Change.OUTPUTS,
    )


def _less_often(part: Part, loop: LoopAccount, verb: str, how: str = "") -> Remedy:
    """At the round interval that brings it under its fair share."""
    rate = (part.runs_per_step or 0) / part.in_a_row
    if not rate or round(rate, 1) > 1:
        return Remedy(f"{verb} less often{how}.", Change.OUTPUTS)
    least = part.us / rate / (_FAIR_SHARE * max(loop.step_us - part.us, 1))
    power = 10 ** math.floor(math.log10(max(least, 1)))
    steps = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return Remedy(f"{verb} every {steps:,} steps or less often{how}.", Change.OUTPUTS).tunable()


@for_facts.register
def _short_steps(facts: ShortSteps, finding: Finding) -> Remedy:
    loop = finding.evidence.loop
    assert loop
    if finding.checker == "small_batches":
        return Remedy(
            "Make the batches ten times larger if they fit, with batch_size or fit's validation_batch_size."
        ).tunable()
    if finding.checker == "tiny_batch":
        return Remedy("Use larger batches and fewer steps, and tune the learning rate again.", Change.NUMBERS)
    text = (
        "Pass steps_per_execution=32 to compile, or a number near it that divides any steps_per_epoch and "
        "validation_steps that you give. Keras 2 needs those for data of unknown length. "
        "Callbacks then see only every 32nd batch"
    )
    if loop.batch_callbacks:
        return Remedy(f"{text}, and that includes {', '.join(loop.batch_callbacks)}.", Change.NUMBERS)
    return Remedy(f"{text}, and none of yours looks at batches.").tunable()


@for_facts.register
def _slowdown(change: Slowdown, finding: Finding) -> Remedy:
    if change.feed or (change.ops and change.ops.is_reshaped):
        return Remedy("Cap or bucket the size of the inputs, or make that line cheaper for large ones.", Change.NUMBERS)
    if change.ops:
        return Remedy(
            "Look at what that op is given in each phase: its sizes, and values that are denormal or not finite."
        )
    if change.part.kind == Activity.INPUT:
        return Remedy("Prepare the input ahead of the job, so that its first epoch finds it ready.")
    return Remedy("Look there for work that grows with the steps so far, or that only this phase does.")


@for_facts.register
def _stalls(stalls: Stalls, finding: Finding) -> Remedy:
    loop = finding.evidence.loop
    assert loop
    if stalls.period and loop.input and any(stage.type == "Shuffle" for stage in loop.input.stages):
        text = (
            "If that is an epoch, the shuffle buffer is refilling. Shuffle before the costly stages, or after repeat."
        )
        return Remedy(text, Change.ORDER)
    compiling = f"If the shapes vary, XLA is compiling for each new one. {_BY_RETRACE[Retrace.COMPILED_SHAPE]} "
    flight = "To see why, run it with --steps=auto,flight:3x, which keeps the traces of slow steps."
    return Remedy(compiling * any(kind.is_compiled for kind in loop.kinds) + flight)
