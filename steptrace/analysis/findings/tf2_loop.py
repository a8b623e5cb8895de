"""The parts of a loop that only TensorFlow 2 has, or for which it has another remedy."""

import re
from typing import Optional

from steptrace.analysis.findings.part_advice import PartAdvice, how_often, less_often
from steptrace.analysis.loop.account import OP_BY_OP, LoopAccount
from steptrace.analysis.loop.call_sites import EAGER_OPS, PREDICT
from steptrace.analysis.loop.parts import Part, PartKind
from steptrace.model.loop_times import MADE_ANEW, LoopStyle

_CALL_US = 400  # Of a tf.function, around its ops.
_GRAPH_SHARE = 0.05  # Of what dispatching ops from Python takes, about this much is left in a graph.
_ON_A_GPU = "On a GPU it also waits for the step's kernels, which would still have to run."


def advice_on(part: Part, loop: LoopAccount) -> Optional[PartAdvice]:
    """None where the advice for a session holds here too."""
    if part.name == OP_BY_OP:
        return _eager_step(part, loop)
    if part.kind == PartKind.GRAPH_CHANGE and part.name.startswith("retracing"):
        return _retracing(part, loop.retracing.get(part.name, ""))
    if part.kind == PartKind.FETCH:
        fix = "Reduce it with TensorFlow's ops, add it up in a tf.keras metric or variable, and read that seldom."
        return PartAdvice("numpy", "Tensors are copied to NumPy in the loop", _ON_A_GPU, fix)
    if part.kind == PartKind.FEED:
        fix = "Pass a few tensors and not lists or large arrays, or deliver them through tf.data with prefetch."
        return PartAdvice("feed", "Data is converted to tensors on every step", "", fix)
    if part.kind == PartKind.OTHER_RUN:
        return _other_work(part)
    if part.kind == PartKind.HOOK:
        return _callback(part)
    if part.kind == PartKind.CHECKPOINT and part.name == "ModelCheckpoint":
        return less_often(part, loop, "checkpoints", "Checkpoints are saved too often", "Save", ", with save_freq")
    if part.kind == PartKind.SUMMARY and part.name == "TensorBoard":
        fix = "Raise its update_freq and histogram_freq."
        return PartAdvice("summaries", "The TensorBoard callback writes too often", "", fix)
    if part.kind == PartKind.EVALUATION and loop.style == LoopStyle.KERAS:
        fix = "Validate less often, with validation_freq, or on fewer batches, with validation_steps."
        return PartAdvice("evaluation", "Validation takes much of the loop", "", fix)
    return None


def _eager_step(part: Part, loop: LoopAccount) -> PartAdvice:
    fix = (
        "Remove run_eagerly=True, or tf.config.run_functions_eagerly(True), once you have finished debugging."
        if loop.style == LoopStyle.KERAS
        else "Put the tape and the update in one function with @tf.function, and leave run_functions_eagerly off."
    )
    detail = "Python hands TensorFlow one op at a time, and nothing runs in between."
    return PartAdvice(
        "eager", "The train step runs eagerly", detail, fix, min(_CALL_US + _GRAPH_SHARE * part.us, part.us)
    )


def _retracing(part: Part, cause: str) -> PartAdvice:
    if cause == MADE_ANEW:
        fix = "Make the tf.function once, before the loop."
    elif re.search("Python (value|object)", cause):
        fix = "Pass a tensor in its place, with tf.constant, or keep the value in a tf.Variable."
    elif "shape" in cause:
        fix = "Give the function an input_signature with None for the sizes that vary, or reduce_retracing=True."
    else:
        fix = "Pass tensors of the same structure and dtype each time, and keep other objects out of its arguments."
    name = part.name.partition(" ")[2]
    return PartAdvice("retracing", f"{name} is traced again and again", f"{cause} {how_often(part)}".strip(), fix)


def _other_work(part: Part) -> PartAdvice:
    if part.name == PREDICT:
        fix = "For one batch, call the model itself inside a tf.function."
        return PartAdvice("predict", "model.predict is called in the loop", "It sets up a pipeline each time.", fix)
    if part.name == EAGER_OPS:
        fix = "Move them into the train function, or run them less often."
        return PartAdvice("eager_ops", "Ops run eagerly between the steps", "", fix)
    if part.name.startswith("IteratorGetNext"):
        fix = "Cache that dataset, or read it less often."
        return PartAdvice("other_input", "The loop waits for a second dataset", how_often(part), fix)
    fix = "Compute it in the train function, which then shares its ops, or call it less often."
    return PartAdvice("other_run", f"{part.name} is a separate call", how_often(part), fix)


def _callback(part: Part) -> PartAdvice:
    fix = "Let it act only every Nth batch or at the end of an epoch, or hand its work to a thread."
    if part.name == "ProgbarLogger":
        fix = "Pass verbose=2, which prints once an epoch."
    return PartAdvice("hook", f"{part.name} holds up the loop", how_often(part), fix)
