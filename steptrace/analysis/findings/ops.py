"""Ops that are too costly, too small or of a slow kind."""

import re
from typing import Iterator

import numpy as np

from steptrace.analysis import breakdown
from steptrace.analysis.findings.evidence import NOTICEABLE, WORTH_IT, Evidence, Finding
from steptrace.model import executions
from steptrace.model.names import OpKind
from steptrace.units import duration, plural, share

_MANY_TINY_OPS = 500
_DOMINANT_US = 5000
_UNFUSED_BATCH_NORM = re.compile(r"(^|/)(batchnorm|moments)(_\d+)?/")


def expensive_ops(evidence: Evidence) -> Iterator[Finding]:
    computes = [op for op in evidence.step.ops if op.kind == OpKind.COMPUTE]
    total = sum(each.total_us for each in evidence.step.op_types if each.kind == OpKind.COMPUTE)
    if computes and computes[0].total_us >= max(0.6 * total, 0.5 * evidence.wall_us, _DOMINANT_US):
        op = computes[0]
        fix = "Make its inputs smaller, use a cheaper dtype, or run it less often."
        yield Finding(
            "expensive_ops",
            f"One {op.type} dominates the step",
            f"{op.name} takes {duration(op.total_us)}, {share(op.total_us, total)} of all op time.",
            "It runs Python under the interpreter lock: rewrite it with TensorFlow's ops."
            if "PyFunc" in op.type
            else fix,
            op.name,
            saves_us=evidence.busy_us(evidence.where(op.name.__eq__)),
        )


def tiny_ops(evidence: Evidence) -> Iterator[Finding]:
    lost = evidence.time.tiny_us + evidence.time.idle_us
    if evidence.time.tiny_ops >= _MANY_TINY_OPS and evidence.matters(lost, 2 * WORTH_IT):
        tiny = (evidence.runs.kind == executions.COMPUTE) & (evidence.runs.cost_us < breakdown.TINY_US)
        commonest = max(
            (each for each in evidence.step.op_types if each.type not in ("Const", "NoOp")), key=lambda each: each.count
        )
        examples = tiny & np.array([op.type == commonest.type for op in evidence.runs.ops])[evidence.runs.op]
        yield Finding(
            "tiny_ops",
            "The step is spent dispatching tiny ops",
            f"{plural(evidence.time.tiny_ops, 'op')} take under {breakdown.TINY_US} us each, "
            f"and {commonest.type} alone runs "
            f"{commonest.count:,} times. They and the gaps between them fill {evidence.part(lost)}.",
            "Stack small tensors and work on them at once, use a larger batch, or compile with XLA.",
            # Tracing slows such a step most of all, so the untraced time is the honest bound.
            evidence.costliest(examples),
            saves_us=min(lost, evidence.step.untraced_us or lost),
        )


def operations(evidence: Evidence) -> Iterator[Finding]:
    for chosen, title, fix in (
        (
            evidence.where(_UNFUSED_BATCH_NORM.search),
            "Batch normalization is not fused",
            "Pass fused=True, or use tf.nn.fused_batch_norm.",
        ),
        (
            evidence.where(lambda name: "LayoutOptimizer" in name),
            "Images are transposed for the GPU",
            "Build the model in NCHW (channels_first).",
        ),
    ):
        if evidence.matters(evidence.busy_us(chosen), WORTH_IT if "Batch" in title else NOTICEABLE):
            sentence = f"{plural(int(chosen.sum()), 'op')} ran for {evidence.part(evidence.busy_us(chosen))}."
            yield Finding(
                "operations", title, sentence, fix, evidence.costliest(chosen), saves_us=evidence.busy_us(chosen)
            )
