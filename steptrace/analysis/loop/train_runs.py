"""Books the runs of one train op."""

from typing import Dict, List, Optional

from steptrace.analysis.loop import device_wait, run_split
from steptrace.analysis.loop.call_sites import SESSION_OVERHEAD
from steptrace.analysis.loop.ledger import LARGE_BYTES, Ledger
from steptrace.analysis.loop.parts import Basis, Label
from steptrace.analysis.loop.run_split import RunSplit
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import EAGERLY, LoopStyle, Retrace, RunKind
from steptrace.units import share

_USUAL_SHARE = 0.05  # A kind of run that is rarer than this, beside the commonest, has too few times to go by.
_UNEVEN = 3  # A mean so many times the lower quartile is made of a few long runs.
_SLOWEST_COPY = 0.5  # Of the machine's measured rate. It bounds the time that a copy can explain.
_MAIN_WAIT = 0.1  # Of the run. Where several train ops read input, one that waits less does not name the pipeline.
_DISAGREEMENT = 0.25  # Of the run, by which a timeline would mislead about the wait.


def add_all(ledger: Ledger, train_ops: List[List[str]]) -> None:
    """Each train op is given as its kinds of run. All else in the loop has been booked."""
    traced = [_traced_us(ledger, keys) if ledger.loop.runs_ahead else 0 for keys in train_ops]
    calls_us = sum(ledger.measured.mean_us(key) * ledger.rates[key] for keys in train_ops for key in keys)
    behind_us = device_wait.take(ledger, calls_us, sum(traced)) if any(traced) else 0
    for keys, micros in zip(train_ops, traced):
        _add_train_op(ledger, keys, behind_us and behind_us * micros / sum(traced))


def _traced_us(ledger: Ledger, keys: List[str]) -> float:
    """For a step. Tracing adds to the gaps between ops, so those are left out."""
    split = _split_of(ledger, ledger.loop.kinds[_usual(ledger, keys)])
    return (split.total_us - split.us[Activity.OVERHEAD]) * sum(map(ledger.rates.__getitem__, keys)) if split else 0


def _usual(ledger: Ledger, keys: List[str]) -> str:
    rates = ledger.rates
    regular = [key for key in keys if not ledger.loop.kinds[key].is_new or ledger.grows(key)] or keys
    most = max(rates[key] for key in regular)
    return min((key for key in regular if rates[key] >= _USUAL_SHARE * most), key=ledger.measured.mean_us)


def _add_train_op(ledger: Ledger, keys: List[str], behind_us: float) -> None:
    """The plainest is divided by the traces. Any other is that, plus whatever else it fetched.

    In each step, the device works on for `behind_us` after these runs have returned.
    """
    kinds, measured, rates, usual_key = ledger.loop.kinds, ledger.measured, ledger.rates, _usual(ledger, keys)
    usual, usual_us = kinds[usual_key], measured.mean_us(usual_key)
    rate = total_us = 0.0
    for key in keys:
        extra = max(measured.mean_us(key) - usual_us, 0)
        ledger.parts.add(_extra_label(ledger, kinds[key], usual), extra * rates[key], rates[key], Basis.INFERRED)
        rate, total_us = rate + rates[key], total_us + (measured.mean_us(key) - extra) * rates[key]
    micros, split, place = (total_us + behind_us) / rate, _split_of(ledger, usual), ledger.sites.place(usual.stack)
    runtime_us = ledger.take_python_around(usual, micros, rate, SESSION_OVERHEAD)
    if usual.retrace == Retrace.COMPILED_SHAPE:  # Its traces hold the compiling too, inside one op.
        ledger.parts.add(ledger.retracing(usual), runtime_us * rate, rate)
        return
    if split is None:
        why = "which cannot be traced from here" if ledger.loop.worker else "which was not traced"
        ledger.parts.add(Label(Activity.UNEXPLAINED, f"{usual.name}, {why}", place, Detail.UNTRACED), runtime_us * rate)
        return
    quick_us = measured.quick_us(usual_key)
    if usual.is_compiled and 0 < _UNEVEN * quick_us < runtime_us and _reads_varying_shapes(ledger):
        label = Label(Activity.GRAPH_CHANGE, "compiling for new shapes", place, Detail.UNSEEN_SHAPES, usual.name)
        ledger.parts.add(label, (runtime_us - quick_us) * rate, basis=Basis.INFERRED)
        runtime_us = micros = quick_us
    spare = max(runtime_us - split.total_us, 0)
    if usual.is_new:
        ledger.parts.add(ledger.new_ops(usual), spare * rate, rate, Basis.INFERRED)
        runtime_us -= spare
    else:
        runtime_us -= _take_copies(ledger, usual, spare, rate)
    refilled_us = None if behind_us else measured.refilled_us(usual_key)
    _add_ops(ledger, usual, split, runtime_us, rate, refilled_us and max(refilled_us - (micros - runtime_us), 1))


def _reads_varying_shapes(ledger: Ledger) -> bool:
    """The graph takes its own batches, as in tf.keras 2, so nothing outside it has seen their shapes."""
    graph = ledger.traces.context.indexed_graph
    if graph is None:
        return False
    reads = [name for name, node in graph.nodes.items() if node.op == "IteratorGetNext"]
    return any(shape and -1 in shape[1:] for name in reads for shape in graph.output_shapes(name))


def _split_of(ledger: Ledger, kind: RunKind) -> Optional[RunSplit]:
    groups = ledger.measured.groups
    traced = ledger.traces.steady(groups[0].last_step - groups[0].steps, groups[-1].last_step)
    splits = [run.split for run in traced if run.train_op == kind.train_op]
    splits = splits or [run.split for run in traced if not run.train_op and kind.is_step]
    if not splits:
        return None
    return run_split.typical(splits) if kind.has_summaries else run_split.typical(splits).without_summaries()


def _take_eager_python(ledger: Ledger, divided: Dict[Activity, float], rate: float) -> None:
    """The program's own share of the time between an eager step's ops, which no tf.function would save."""
    samples, between = ledger.loop.eager_samples_us, (Activity.UNEXPLAINED, Activity.OVERHEAD)
    labels = {stack: ledger.sites.of_eager_sample(ledger.loop.stacks[int(stack)]) for stack in samples}
    own = [(label, samples[stack]) for stack, label in labels.items() if label and samples[stack]]
    sampled_us = sum(micros for _, micros in own)
    python_us = sum(divided.values()) * sampled_us / (sum(samples.values()) or 1)
    left_us = python_us = min(python_us, sum(divided.get(kind, 0) for kind in between))
    for label, micros in own:
        ledger.parts.add(label, python_us * micros / sampled_us * rate, basis=Basis.SAMPLED)
    for kind in filter(divided.__contains__, between):
        divided[kind], left_us = max(divided[kind] - left_us, 0), max(left_us - divided[kind], 0)


def _take_copies(ledger: Ledger, kind: RunKind, spare_us: float, rate: float) -> float:
    """Large arrays are copied into and out of the runtime, in time that no op accounts for."""
    fed, fetched = sum(feed.bytes for feed in kind.feeds), sum(kind.fetched_bytes.values())
    if fed + fetched < LARGE_BYTES:
        return 0
    micros = min(spare_us, (fed + fetched) / (_SLOWEST_COPY * ledger.machine.copy_bytes_per_us))
    place, byte_us = ledger.sites.place(kind.stack), micros / (fed + fetched) * rate
    if fed:
        largest = max(kind.feeds, key=lambda feed: feed.bytes)
        label = Label(Activity.FEED, largest.name, place)
        if largest.is_converted:  # The copy stays when a conversion is done away with, so it is no part of that saving.
            label = Label(Activity.FEED, f"the converted {largest.name}", place, Detail.COPY_OF_CONVERTED, largest.name)
        ledger.parts.add(label, fed * byte_us, basis=Basis.INFERRED)
    if fetched:
        label = Label(Activity.FETCH, next(iter(kind.fetched_bytes)), place)
        ledger.parts.add(label, fetched * byte_us, basis=Basis.INFERRED)
    return micros


def _add_ops(
    ledger: Ledger, kind: RunKind, split: RunSplit, micros: float, rate: float, refilled_us: Optional[float]
) -> None:
    waiting_op, sites = split.costliest.get(Activity.INPUT), ledger.sites
    signs = run_split.UntracedSigns(
        is_buffered=ledger.input.is_buffered(waiting_op) if waiting_op else False,
        refilled_us=refilled_us,
        input_python_us=ledger.input.serial_python_us(waiting_op) / rate if waiting_op else 0,
        step_us=ledger.loop.sampled.mean_us * ledger.scale / rate,
        input_stage_us=ledger.input.busiest_stage_us(waiting_op) / rate if waiting_op else 0,
    )
    divided = run_split.divide(split, micros, signs)
    if signs.is_buffered:
        runs = sum(rate for key, rate in ledger.rates.items() if ledger.loop.kinds[key].trains)
        hidden_us = ledger.hidden_wait_us(divided[Activity.INPUT], runs)
        divided[Activity.INPUT], micros = divided[Activity.INPUT] + hidden_us, micros + hidden_us
    if kind.is_eager:
        _take_eager_python(ledger, divided, rate)
    names = {
        Activity.COMPUTE: f"ops of {kind.train_op or kind.name}",
        Activity.OVERHEAD: "dispatch and tiny ops",
        Activity.TRANSFER: "transfers",
        Activity.INPUT: waiting_op or "input",
        Activity.UNEXPLAINED: f"inside {kind.name}, but not in its traces",
    }
    for part, us in divided.items():
        op = split.costliest.get(part)
        label = Label(part, names.get(part, ""), ledger.traces.context.tracebacks.place(op) if op else None)
        if part == Activity.SUMMARY:
            label = _summary_label(ledger, kind)
        elif part == Activity.UNEXPLAINED:
            label = label._replace(source=sites.place(kind.stack))
        elif part == Activity.OVERHEAD and kind.is_eager:
            label = Label(
                part, "running op by op", sites.hook_line(EAGERLY) or sites.place(kind.stack), Detail.OP_BY_OP
            )
        elif part == Activity.OVERHEAD:
            label = label._replace(detail=Detail.DISPATCH)
        is_as_traced = run_split.agree(us, split.us.get(part, us))
        ledger.parts.add(label, us * rate, basis=Basis.MEASURED if is_as_traced else Basis.INFERRED)
    traced_wait, wait = split.us[Activity.INPUT], divided[Activity.INPUT]
    if waiting_op and (ledger.waiting_op is None or wait > _MAIN_WAIT * micros):
        ledger.waiting_op = waiting_op
    if micros and split.total_us and wait / micros - traced_wait / split.total_us > _DISAGREEMENT:
        ledger.warnings.append(
            "The traces disagree with the untraced steps: a traced run waits for input "
            f"{share(traced_wait, split.total_us)} of its time, and an untraced one {share(wait, micros)}. "
            "Input buffers refill behind a traced step, which is slower. The parts follow the untraced steps."
        )


def _summary_label(ledger: Ledger, kind: RunKind) -> Label:
    hook = next((hook for hook in kind.hooks if "Summary" in hook), None)
    place = (hook and ledger.sites.hook_line(hook)) or ledger.sites.place(kind.stack)
    return Label(Activity.SUMMARY, hook or "summaries", place, subject=hook or "")


def _extra_label(ledger: Ledger, kind: RunKind, usual: RunKind) -> Label:
    place, hooks = ledger.sites.place(kind.stack), [hook for hook in kind.hooks if hook not in usual.hooks]
    if kind.has_summaries and not usual.has_summaries:
        return _summary_label(ledger, kind)
    if ledger.loop.style != LoopStyle.SESSION:
        return ledger.retracing(kind) if kind.is_new else Label(Activity.COMPUTE, f"ops of {kind.name}", place)
    if kind.is_new:
        return Label(Activity.GRAPH_CHANGE, "first runs of new fetches", place, Detail.NEW_FETCHES)
    if hooks:
        return Label(Activity.HOOK, hooks[0], ledger.sites.hook_line(hooks[0]) or place, subject=hooks[0])
    return Label(Activity.FETCH, kind.name, place)
