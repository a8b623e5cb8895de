"""Books all that a loop does beside its train ops: other runs, the Python between them, and new sessions."""

import collections
from typing import Counter, Dict

from steptrace.analysis.coverage import Coverage
from steptrace.analysis.loop.call_sites import BETWEEN_RUNS, CALLING, TO_TENSOR
from steptrace.analysis.loop.ledger import Ledger
from steptrace.analysis.loop.parts import Basis, Label, totals_by_kind
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import LoopStyle, Purpose, RunKind

# TensorFlow's own Python, with nothing to convert or wait for, in calls of an empty function on the job's machine.
_BARE_BATCH_CALLS = 4200  # For an eager iterator to hand over a batch that is ready.
_BARE_FUNCTION_CALLS = 7000  # For a tf.function to choose its graph, when its arguments are tensors.
BARE_STEP_CALLS = 14_000  # For all such work in one step.
BUSY_INTERPRETER = 0.35  # Of a step. From about there on, the loop's thread mostly finds the lock taken.
_LEAST_RESTARTS = 2  # One is a recovery, and no habit of the loop's.


def add_other_run(ledger: Ledger, key: str) -> None:
    kind, rate, micros = ledger.loop.kinds[key], ledger.rates[key], ledger.measured.mean_us(key)
    if kind.purpose == Purpose.INPUT and kind.leads_to_steps:
        _add_wait(ledger, kind, micros, rate)
        return
    label = ledger.sites.of_run(key)
    if label.detail == Detail.PREDICT:
        pass  # It traces a pipeline of its own each time.
    elif kind.purpose == Purpose.ARGUMENTS and label.kind == Activity.OTHER_RUN:
        bare_us = _BARE_FUNCTION_CALLS * ledger.machine.call_us
        ledger.parts.add(CALLING, min(micros, bare_us) * rate)
        label, micros = TO_TENSOR._replace(source=label.source), micros - bare_us
    elif ledger.grows(key) or kind.retrace:
        label = ledger.new_ops(kind)
    elif label.kind == Activity.OTHER_RUN:
        micros = ledger.take_python_around(kind, micros, rate, bare_label=label)
    ledger.parts.add(label, micros * rate, rate, in_a_row=ledger.measured.in_a_row(key))


def _add_wait(ledger: Ledger, kind: RunKind, micros: float, rate: float) -> None:
    """An eager iterator is timed in every step, so nothing need be inferred."""
    ledger.waiting_op, bare_us = kind.name, min(micros, _BARE_BATCH_CALLS * ledger.machine.call_us)
    ledger.parts.add(Label(Activity.OVERHEAD, "taking a batch that is ready"), bare_us * rate)
    label = Label(Activity.INPUT, kind.name, ledger.sites.place(kind.stack))
    ledger.parts.add(label, (micros - bare_us + ledger.hidden_wait_us(micros, rate)) * rate)


def add_gaps(ledger: Ledger) -> None:
    """Gaps of like length are divided by their own samples, so that rare long ones keep their weight."""
    totals: Dict[int, float] = collections.defaultdict(float)
    samples: Dict[int, Counter[int]] = collections.defaultdict(collections.Counter)
    for group in ledger.measured.groups:
        for size, gap in group.gaps.items():
            totals[size] += gap.us / ledger.measured.count * ledger.scale
    for group in ledger.measured.sampled:
        for size, gap in group.gaps.items():
            if gap.samples_us:
                samples[size].update(gap.samples_us)
    for size, total_us in totals.items():
        nearest = samples[size] or samples[size - 1] or samples[size + 1]
        sampled_us = sum(nearest.values())
        if not sampled_us:
            ledger.parts.add(BETWEEN_RUNS, total_us)
        for stack, micros in nearest.items() if sampled_us else ():
            label = ledger.sites.of_sample(ledger.loop.stacks[stack])
            ledger.parts.add(label, total_us * micros / sampled_us, basis=Basis.SAMPLED)


def charge_interpreter_to_input(ledger: Ledger, op: str) -> None:
    """Python in a pipeline holds the interpreter, so the loop waits for it everywhere and not just at its batch."""
    parts = ledger.parts.largest_first()
    python_us, input_us = ledger.input.python_cpu_us(op), totals_by_kind(parts).get(Activity.INPUT, 0)
    overhead = [part for part in parts if part.kind == Activity.OVERHEAD and part.detail != Detail.OP_BY_OP]
    overhead_us = sum(part.us for part in overhead)
    moved_us = min(python_us - input_us, overhead_us - BARE_STEP_CALLS * ledger.machine.call_us)
    if python_us > BUSY_INTERPRETER * ledger.loop.sampled.mean_us and moved_us > 0:
        for part in overhead:
            ledger.parts.shrink(part, moved_us / overhead_us)
        label = Label(Activity.INPUT, "the interpreter, which the input holds")
        ledger.parts.add(label, moved_us, basis=Basis.INFERRED)


def add_new_sessions(ledger: Ledger) -> None:
    """From each session's last step to the end of the next one's first."""
    job, loop = ledger.measured.job, ledger.loop
    chain = job.chain_of(loop) if loop.style == LoopStyle.SESSION and loop.activity == Activity.TRAINING else []
    pairs = [(before, after) for before, after in zip(chain, chain[1:]) if after.groups]
    if len(pairs) >= _LEAST_RESTARTS:
        starts, ends = [before.end_us for before, _ in pairs], [after.groups[0].end_us for _, after in pairs]
        lost_us = sum(ends) - sum(starts) - float(Coverage.of(job, Activity.STEPTRACE).us(starts, ends).sum())
        rate = len(pairs) / sum(before.steps for before, _ in pairs) * ledger.scale
        label = Label(Activity.GRAPH_CHANGE, "new sessions", ledger.sites.place(loop.stack), Detail.NEW_SESSIONS)
        ledger.parts.add(label, lost_us / len(pairs) * rate, rate)
