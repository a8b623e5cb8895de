"""Remedies for ops of which something was measured. For the others there is only the table of hints."""

import re
from typing import List, Optional

from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.findings.ops.costly_ops import Ops
from steptrace.analysis.findings.ops.flow import is_forward
from steptrace.analysis.findings.ops.needless import Picked
from steptrace.analysis.findings.ops.sizes import Lookups, Swelling
from steptrace.analysis.findings.ops.tiny_ops import TinyOps
from steptrace.analysis.flops.formulas import elements
from steptrace.analysis.roofline.bounds import Bounded
from steptrace.model import names
from steptrace.model.loop import LoopStyle, Padding
from steptrace.remedies import hints, replacements
from steptrace.remedies.remedy import Change, Remedy, for_facts

_BY_CHECKER = {
    "same_every_step": Remedy(
        "Compute it once, before the loop, and keep it in a variable. If another run changes its inputs, do it there."
    ),
    "same_every_pass": Remedy("Compute it once, before the loop or the recurrent cell, and pass it in."),
    "computed_twice": Remedy("Call it once, and use that result in both places."),
    "cpu_fallback": Remedy("Move them into the input pipeline, or use an op or dtype that has a GPU kernel."),
}
_UNNEEDED = {
    LoopStyle.SESSION: "Run the train op alone in most steps, with nothing grouped into it, and add these every Nth.",
    LoopStyle.KERAS: "Take costly metrics out of compile and checks out of the model, and compute them in a callback.",
    LoopStyle.CUSTOM: "Move them out of the train function, into one that is called every Nth step.",
}
_MANY_CLASSES = 5000
# Grappler gives the transpose before an op one number, and the one that leads back from it two.
_INTO_A_LAYOUT = re.compile(r"(?<!-\d)-\d+-Transpose\w+To([A-Z]+)-LayoutOptimizer")
_LAZY = (
    "an optimizer that touches only those rows: SGD without momentum or, before Keras 3, LazyAdam or a legacy Adagrad"
)


@for_facts.register
def _ops(facts: Ops, finding: Finding) -> Optional[Remedy]:
    if finding.checker == "unneeded_work":
        return Remedy(_UNNEEDED[finding.evidence.style or LoopStyle.SESSION], Change.OUTPUTS)
    if finding.checker == "double_precision":
        text = "Use float32 for the inputs and the weights, which keeps about seven digits. NumPy's default is float64."
        return Remedy(text, Change.NUMBERS, replacement=_in_single_precision(facts.members))
    ways = [_INTO_A_LAYOUT.search(ran.op.name) for ran in facts.members] if finding.checker == "operations" else []
    for layout in [way[1] for way in ways if way][:1]:
        return Remedy(f"Build the model in {layout}, which is the layout that TensorFlow converts it to.")
    measured = for_facts(facts.measured, finding) if facts.measured else _BY_CHECKER.get(finding.checker)
    remedy = (
        (hints.for_a_cell(finding, facts) or measured)
        if isinstance(facts.measured, TinyOps)
        else measured or hints.for_a_line(finding, facts)
    )
    return remedy._replace(changes=Change.NUMBERS) if remedy and _draws_random(finding) else remedy


def _draws_random(finding: Finding) -> bool:
    """Another way to write that line would draw other numbers."""
    trace = finding.evidence.trace
    drawing = [ran.op.name for ran in trace.bounded() if names.DRAWS_RANDOM.fullmatch(ran.op.type)] if trace else []
    return bool(trace and finding.source and finding.source in map(trace.source.context.tracebacks.place, drawing))


@for_facts.register
def _tiny_ops(facts: TinyOps, finding: Finding) -> Remedy:
    if facts.is_in_a_loop:
        return Remedy(
            "If that loop goes over examples, as tf.map_fn does, use the ops' own batch dimension or tf.vectorized_map."
        )
    return Remedy("Stack the small tensors, and work on all of them at once.")


@for_facts.register
def _picked(facts: Picked, finding: Finding) -> Remedy:
    if facts.is_diagonal:
        return Remedy("Compute only the diagonal. For a product, multiply element by element and sum.")
    return Remedy("Pick the rows or columns that you need first, and compute only those.")


@for_facts.register
def _padding(padding: Padding, finding: Finding) -> Remedy:
    masked = "A model that masks the padding everywhere learns the same."
    if 3 * padding.longest <= 2 * padding.length:
        return Remedy(
            f"Cut each batch to its own longest row, or use padded_batch, and leave the model's length open. {masked}",
            Change.NUMBERS,
        )
    return Remedy(
        "Batch rows of like length together, with bucket_by_sequence_length, and leave the model's length open.",
        Change.NUMBERS,
    )


@for_facts.register
def _lookups(facts: Lookups, finding: Finding) -> Remedy:
    """A sparse gradient gains nothing unless the optimizer keeps it sparse, so the two changes go together."""
    assert isinstance(finding.facts, Ops)
    ran = [member.op for member in finding.facts.members]
    trace = finding.evidence.trace
    scatters = trace and any("ScatterAdd" in member.op.type for member in trace.bounded())
    # Adam's sparse update adds to a few rows of its moments, and then takes the root of all.
    if finding.evidence.style == LoopStyle.SESSION and scatters and any(op.type == "Sqrt" for op in ran):
        return Remedy(
            "Adam moves every row anyway, and does so in one kernel if the gradient is dense. So pass each gradient "
            "through tf.convert_to_tensor before apply_gradients."
        ).tunable()
    if facts.is_differentiated:
        text = f"Apply it only to the rows that were looked up, and also use {_LAZY}. Either alone gains nothing."
    elif any("MovingAv" in op.name for op in ran):
        return Remedy(
            "A moving average rewrites every row in each step. Leave the table out of it, or apply it less often.",
            Change.OUTPUTS,
        )
    elif any(op.type == "UnsortedSegmentSum" for op in ran):
        text = f"Keep the gradient as IndexedSlices, by changing only its .values, and use {_LAZY}."
    else:
        text = f"This optimizer works on every row in each step. Use {_LAZY}."
    return Remedy(text, Change.NUMBERS)


@for_facts.register
def _swelling(facts: Swelling, finding: Finding) -> Optional[Remedy]:
    assert isinstance(finding.facts, Ops)
    maker, shape = re.sub(r"^_Mkl(Native)?|V\d$", "", facts.maker.op.type), facts.maker.work.outputs[0] or (1,)
    products = [ran for ran in finding.facts.members if names.is_product(ran.op.type) and is_forward(ran)]
    if not is_forward(facts.maker):  # No line of the user's has that op.
        return None
    if maker == "OneHot":
        results = filter(None, (ran.work.outputs[0] for ran in products))
        lookup = next((replacements.lookup(facts.size // shape[-1], shape[-1], result[-1]) for result in results), None)
        text = "Pick by the indices themselves, with tf.gather, tf.nn.embedding_lookup or a sparse cross entropy."
        text += " To count them, use tf.math.unsorted_segment_sum." * facts.is_only_reduced
        return Remedy(text, checker="dense_on_sparse", replacement=lookup)
    if maker in ("SparseToDense", "SparseTensorDenseAdd", "ScatterNd", "Diag", "MatrixDiag"):
        text = "Work out what the result comes to for zeros, and compute the other terms only at its indices."
        text = (
            "Keep it sparse, and use tf.sparse.sparse_dense_matmul or tf.nn.embedding_lookup_sparse."
            if products
            else text
        )
        return Remedy(
            "Multiply by the diagonal's vector, element by element." if "Diag" in maker else text,
            checker="dense_on_sparse",
        )
    if shape[-1] >= _MANY_CLASSES and any("Softmax" in ran.op.type for ran in finding.facts.members):
        text = (
            "If only some positions count, gather those before the last layer, which learns the same. "
            "Otherwise train with tf.nn.sampled_softmax_loss, and evaluate with the whole softmax."
        )
        return Remedy(text, Change.NUMBERS, "wide_softmax")
    if names.is_product(maker) and facts.is_only_reduced:
        return Remedy(
            "Change the order: a @ (b @ c) for (a @ b) @ c, or sum before you multiply.", checker="product_order"
        )
    if maker in ("Tile", "BroadcastTo"):
        if any("BatchMatMul" in ran.op.type for ran in products):
            return Remedy(
                "Multiply by the one matrix, with tf.tensordot or tf.einsum.",
                replacement=_as_one_product(products, facts),
            )
        return Remedy("Leave out the copies: work on the original first, and let the last op broadcast it.")
    is_summed = any(ran.op.type in ("Sum", "Mean") and is_forward(ran) for ran in finding.facts.members)
    if maker in ("Mul", "Sub", "SquaredDifference") and is_summed:
        return Remedy(
            "If it is a sum of products or of squares, use tf.matmul or tf.einsum. "
            "A squared distance is a*a - 2*a*b + b*b."
        )
    return None


def _as_one_product(products: List[Bounded], tiled: Swelling) -> Optional[replacements.Replacement]:
    for left, right in (
        [given and given.shape for given in ran.work.inputs[:2]] for ran in products if len(ran.work.inputs) > 1
    ):
        if (
            left
            and right
            and right == tiled.maker.work.outputs[0]
            and elements(right[-2:]) == tiled.enters
            and left[-1] == right[-2]
        ):
            return replacements.shared_product(elements(right[:-2]) or 1, left[-2:], right[-2:])
    return None


def _in_single_precision(members: List[Bounded]) -> Optional[replacements.Replacement]:
    """Its largest product stands for them all."""
    products = [ran for ran in members if "MatMul" in ran.op.type and ran.work.float_ops and ran.work.outputs[0]]
    if not products:
        return None
    work = max(products, key=lambda ran: ran.us).work
    size, columns = elements(work.outputs[0]) or 1, (work.outputs[0] or (1,))[-1]
    return replacements.single_precision(size // columns, max((work.float_ops or 0) // (2 * size), 1), columns)
