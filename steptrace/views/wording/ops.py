"""Words for a step's ops, and for its devices."""

from typing import Tuple

from steptrace.analysis.findings.devices import Idle, Launches, Precision, Transfers
from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.findings.ops.costly_ops import Ops
from steptrace.analysis.findings.ops.needless import Picked
from steptrace.analysis.findings.ops.sizes import Lookups, Swelling
from steptrace.analysis.findings.ops.tiny_ops import TinyOps
from steptrace.analysis.roofline import lines
from steptrace.analysis.step.breakdown import TINY_US
from steptrace.model import names
from steptrace.model.loop import Padding
from steptrace.units import duration, plural, share, size
from steptrace.views.line_view import over_bound
from steptrace.views.wording.words import Topic, Words, cost, made_at, of_facts, sentences

_BY_CHECKER = {
    "unneeded_work": ("The step computes what no weight needs", "The update does not depend on it."),
    "same_every_step": (
        "The same result is computed in every step",
        "It depends on nothing that the step is given or changes.",
    ),
    "same_every_pass": (
        "A loop computes the same result in every pass",
        "It depends on nothing that the loop changes.",
    ),
    "computed_twice": (
        "The step computes the same thing twice",
        "Other ops have the same inputs and the same results.",
    ),
    "cpu_fallback": ("Ops run on the CPU in a GPU step", ""),
    "operations": ("Images are transposed for the GPU", ""),
}


@of_facts.register
def _ops(facts: Ops, finding: Finding) -> Words:
    line, measured = facts.line, facts.measured
    led_by = lines.total("", facts.members).op_type if facts.members else None
    title, remark = _measured(facts, finding, led_by or "ops")
    if isinstance(measured, TinyOps):
        return Words(
            Topic.OPS,
            title,
            f"{remark} With the gaps between them, and their line's other ops, they take {cost(finding)}.",
        )
    ops = (
        f"{plural(facts.count, 'op')}{f', led by {led_by},' if led_by else ''} take{'s' * (facts.count == 1)} "
        f"{cost(finding)}."
    )
    bound = line and line.bound_us and f"The line takes {over_bound(line)} its bound, which is set by {line.limit}."
    topic = Topic.DEVICES if finding.checker == "cpu_fallback" else Topic.LINES if line else Topic.OPS
    return Words(topic, title, sentences(remark, ops, bound))


def _measured(facts: Ops, finding: Finding, led_by: str) -> Tuple[str, str]:
    """A title, and what was measured."""
    found = facts.measured
    if isinstance(found, Swelling):
        op, leaves = found.maker.op, f", and {found.leaves:,} are left of it" if found.leaves else ""
        said = (
            f"{op.name} [{op.type}] makes a tensor of shape {list(found.maker.work.outputs[0] or ())} from "
            f"{found.enters:,} elements{leaves}."
        )
        return f"A tensor is made {found.size // found.enters:,} times larger", said
    if isinstance(found, Lookups):
        said = (
            f"A step looks up {found.rows:,} of its {found.table[0]:,} rows, "
            f"and {found.cause.name} [{found.cause.type}] takes all."
        )
        return "A whole table is worked on for a few of its rows", said
    if isinstance(found, Picked):
        said = (
            f"{found.whole} has {found.made:,} elements, of which {made_at(found.picker, finding)} keeps "
            f"{found.kept:,}."
        )
        return "Most of a result is thrown away", said
    if isinstance(found, Padding):
        said = (
            f"In one of the first batches the rows are {found.length:,} long, "
            f"and the longest fills {found.longest:,} of that."
        )
        return f"{found.share:.0%} of a batch is padding", said
    if isinstance(found, TinyOps):
        said = "TensorFlow leaves the ops of this loop out of its trace, as each takes only a few microseconds."
        if found.commonest:
            said = (
                f"{plural(facts.count, 'op')} take under {duration(TINY_US)} each, "
                f"and {found.commonest.type} alone runs {found.commonest.count:,} times."
            )
        return "The step is spent dispatching tiny ops", said + " They are the body of a loop." * bool(
            found.commonest and found.is_in_a_loop
        )
    if isinstance(found, str):
        return "The model computes in double precision", f"It begins at {made_at(found, finding)}."
    return _BY_CHECKER.get(finding.checker) or (f"{led_by} takes much of the step", "")


@of_facts.register
def _transfers(facts: Transfers, finding: Finding) -> Words:
    slowest = facts.slowest
    what = "transfers" if slowest else "collectives"
    how = f"{f' ({size(slowest.bytes)})' if slowest.bytes else ''} at {duration(slowest.total_us)}" if slowest else ""
    return Words(
        Topic.TRANSFERS,
        f"The devices wait for {what}",
        f"Nothing but {what} runs for {cost(finding)}. The slowest is {finding.op}{how}.",
    )


@of_facts.register
def _launches(facts: Launches, finding: Finding) -> Words:
    said = (
        f"It is idle for {cost(finding)}, and a kernel takes "
        f"{duration(facts.gpu.kernel_us / facts.gpu.kernel_count)} on average."
    )
    stall = (
        facts.stall and f"One gap of {duration(facts.stall.us)} comes before {made_at(facts.stall.before, finding)}."
    )
    return Words(Topic.KERNELS, "The GPU waits for its kernels to be launched", sentences(said, stall))


@of_facts.register
def _precision(facts: Precision, finding: Finding) -> Words:
    said = f"They take {duration(facts.us)}, {share(facts.us, facts.gpu.kernel_us)} of the kernels' time."
    if finding.checker == "tensor_cores":
        return Words(Topic.KERNELS, "16-bit products miss the Tensor Cores", said)
    gain = f"In 16 bits its arithmetic is up to {facts.faster:g} times faster, and other ops move half the bytes."
    return Words(Topic.KERNELS, "The products run in 32 bits, on a GPU that has Tensor Cores", f"{said} {gain}")


@of_facts.register
def _idle(facts: Idle, finding: Finding) -> Words:
    trace, device = finding.evidence.trace, facts.device
    if not (trace and device):
        return Words(Topic.DEVICES, "GPU use cannot be judged", "The trace has no kernel times.")
    said = f"It ran kernels for {duration(device.busy_us)}, {share(device.busy_us, trace.wall_us)} of the traced step."
    return Words(Topic.DEVICES, f"{names.short_device(device.name)} is mostly idle", said)
