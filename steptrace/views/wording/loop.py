"""Words for the parts of a loop, its input and its pace."""

from typing import Dict, Optional, Sequence

from steptrace.analysis.awaited import AwaitedWork, Doing
from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.findings.short_steps import ShortSteps
from steptrace.analysis.findings.starved import Starved
from steptrace.analysis.input.stages import AUTOTUNE
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.input_report import PythonWork, QueueTime, StageTime
from steptrace.analysis.loop.parts import Part
from steptrace.analysis.loop.slowdown import Slowdown
from steptrace.analysis.loop.stalls import Stalls
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import Feed, LoopStyle, Retrace
from steptrace.units import duration, plural, size
from steptrace.views.wording.words import Topic, Words, cost, made_at, of_facts, sentences

_DOING: Dict[Optional[Doing], str] = {
    Doing.COMPUTING: "computing",
    Doing.INTERPRETER: "queueing for the interpreter's lock",
    Doing.DISK: "waiting for a disk",
    Doing.NETWORK: "waiting for the network",
    Doing.WAITING: "waiting",
}
# A title and a remark. {name} and {subject} are the part's.
_BY_DETAIL = {
    Detail.OP_BY_OP: (
        "The train step runs eagerly",
        "Python hands TensorFlow one op at a time, and nothing runs in between.",
    ),
    Detail.EPOCHS: (
        "Starting and ending epochs takes long",
        "Each makes an iterator, and then waits for its threads to stop.",
    ),
    Detail.ONE_BATCH: (
        "Keras sets up a pipeline for each single batch",
        "Each call makes a dataset and an iterator, and then waits for its threads to stop.",
    ),
    Detail.CONVERSION: ("A feed is converted on every step", ""),
    Detail.TO_TENSOR: ("Data is converted to tensors on every step", ""),
    Detail.TO_NUMPY: (
        "Tensors are copied to NumPy in the loop",
        "On a GPU it also waits for the step's kernels, which would still have to run.",
    ),
    Detail.NEW_OPS: ("The graph grows as training runs", ""),
    Detail.NEW_FETCHES: ("The session keeps meeting new sets of fetches", "Each needs an executor."),
    Detail.NEW_SESSIONS: ("Training stops and starts again in a new session", ""),
    Detail.RETRACING: ("{subject} is traced again and again", ""),
    Detail.UNSEEN_SHAPES: (
        "{subject} seems to be compiled again and again",
        "The batches' shapes vary, and some steps take far longer than the rest.",
    ),
    Detail.EAGER_OPS: ("Ops run eagerly between the steps", ""),
    Detail.EAGER_MODEL: ("The model is called eagerly between the steps", ""),
    Detail.PREDICT: ("model.predict is called in the loop", "It sets up a pipeline each time."),
    Detail.OTHER_INPUT: ("The loop waits for a second dataset", ""),
    Detail.IN_A_STEP: ("The step waits for Python: {name}", "It runs between the step's ops."),
    Detail.AWAITED: ("The loop waits for {name}", ""),
}
_BY_KIND = {
    Activity.FEED: ("{name} is copied in on every step", ""),
    Activity.FETCH: ("Fetching {name} is costly", ""),
    Activity.OTHER_RUN: ("{name} is a run of its own", ""),
    Activity.HOOK: ("{subject} holds up the loop", ""),
    Activity.CHECKPOINT: ("Checkpoints take much of the loop", ""),
    Activity.SUMMARY: ("Summaries take much of the loop", ""),
    Activity.EVALUATION: ("Evaluation takes much of the loop", ""),
    Activity.PYTHON: ("The loop waits for Python: {name}", "TensorFlow is idle meanwhile."),
}
_SMALLER = 20  # A feed so many times smaller than the largest is not worth naming.


def of_a_worker(work: AwaitedWork) -> str:
    where, doing = "a child process" if work.in_a_process else "another thread", _DOING.get(work.doing)
    return (
        f"The work is done in {where}, {work.share:.0%} of it at {work.source}{f', mostly {doing}' if doing else ''}."
    )


def conversions(feeds: Sequence[Feed], finding: Finding) -> str:
    return " ".join(
        f"{made_at(feed.name, finding)} is given {'an' if feed.given[0] in 'aeio' else 'a'} {feed.given}, "
        f"and needs a contiguous {feed.wanted} array.{' It gets the same array in every step.' * feed.is_constant}"
        for feed in feeds[:3]
        if feed.is_converted
    )


@of_facts.register
def _part(part: Part, finding: Finding) -> Words:
    loop = finding.evidence.loop
    assert loop
    if finding.is_pooled:
        return Words(
            Topic.LOOP, "Small pieces of Python add up", f"They take {cost(finding)}. The largest is {part.name}."
        )
    detail = Detail.NEW_OPS if part.detail == Detail.NEW_FETCHES and loop.grows else part.detail
    title, remark = _BY_DETAIL.get(detail) or _BY_KIND[part.kind]
    kind = loop.retraced(part)
    title = title.replace("traced", "compiled") if kind and kind.retrace == Retrace.COMPILED_SHAPE else title
    said = sentences(f"It takes {cost(finding)}.", remark, _measured(part, loop, finding), _how_often(part))
    return Words(Topic.LOOP, title.format(name=part.name, subject=part.subject or part.name), said)


def _measured(part: Part, loop: LoopAccount, finding: Finding) -> str:
    work, kind, trace = loop.awaited_for(part), loop.retraced(part), finding.evidence.trace
    if work:
        return of_a_worker(work)
    if kind and kind.changed and kind.changed.compilations:
        return (
            f"XLA has compiled it for {kind.changed.compilations:,} sets of shapes, "
            f"such as {kind.changed.before} and {kind.changed.after}."
        )
    if kind and kind.changed:
        how = f" from {kind.changed.before} to" if kind.changed.before != kind.changed.after else ", and is"
        return f"Its argument {kind.changed.name} changed{how} {kind.changed.after}."
    if kind:
        return (
            "A new tf.function is made each time."
            if kind.retrace == Retrace.NEW_FUNCTION
            else "It is given other objects each time."
        )
    if part.detail in (Detail.NEW_OPS, Detail.NEW_FETCHES) and loop.grows:
        return f"The graph gains {loop.new_ops_per_step:.2g} ops a step, and the session must take in each change."
    if part.detail == Detail.CONVERSION:
        feeds = sorted(loop.feeds, key=lambda feed: feed.name != part.subject)
        return conversions([feed for feed in feeds if feed.bytes * _SMALLER >= feeds[0].bytes], finding)
    if part.kind == Activity.FETCH and loop.largest_fetch and not part.runs_per_step:
        return f"The run returns {size(loop.fetched_bytes)}, most of all {loop.largest_fetch}."
    if part.kind == Activity.PYTHON and loop.contention and loop.mostly_waits_in(part):
        return f"It mostly waits, as the whole process uses only {loop.contention.own_cores:.2f} cores."
    op = trace and part.kind == Activity.SUMMARY and trace.costliest(trace.runs.of_type(lambda name: "Summary" in name))
    return f"The costliest is {made_at(op, finding)}." if op else ""


def _how_often(part: Part) -> str:
    rate = part.runs_per_step
    if not rate:
        return ""
    if part.in_a_row > 1:
        return f"It makes {part.in_a_row:,} runs in a row, which take {duration(part.us / rate * part.in_a_row)}."
    often = f"every {1 / rate:.0f} steps" if rate < 1 else f"{rate:.3g} times a step"
    return f"It runs {'on every step' if 0.9 < rate < 1.1 else often}, for {duration(part.us / rate)} each time."


@of_facts.register
def _short_steps(facts: ShortSteps, finding: Finding) -> Words:
    loop = finding.evidence.loop
    assert loop
    title = {
        "small_batches": f"{loop.name} works in {loop.steps_run:,} small batches",
        "tiny_batch": f"With {plural(facts.examples, 'example')} in a batch, dispatch is the step",
        "short_steps": "Calling each step costs more than its ops",
    }[finding.checker]
    whose = "Keras's own work" if loop.style == LoopStyle.KERAS else "the call"
    said = (
        f"A step takes {duration(loop.step_us)}, of which {duration(facts.calling_us)} are {whose} and the "
        "dispatch of small ops."
    )
    return Words(Topic.LOOP, title, said)


@of_facts.register
def _starved(facts: Starved, finding: Finding) -> Words:
    report, python = facts.report, facts.python
    said, title = f"The wait at {facts.op} takes {cost(finding)}.", "The devices wait for input"
    if python and facts.takes_the_cores:
        said = f"Its Python computes for {cost(finding)}, on cores that the ops need too."
    if report and report.queue:
        said, title = sentences(said, _queue(report.queue)), f"The queue {report.queue.name} is starved"
    elif report and report.limiting:
        said, title = sentences(said, _stage(report.limiting)), f"The input waits for its {report.limiting.type} stage"
    elif report:
        said += " Nothing that was recorded tells its stages apart."
    if python:
        said, title = sentences(said, _python(python)), f"The input waits for {python.function or 'Python'}"
    return Words(Topic.INPUT, title, said)


def _stage(stage: StageTime) -> str:
    at_once = "autotuned parallelism" if stage.parallelism == AUTOTUNE else f"a parallelism of {stage.parallelism}"
    each = f"{duration(stage.element_us)} an element" if stage.element_us else f"{duration(stage.us)} a step"
    holds = [size(stage.element_bytes)] * bool(stage.element_bytes) + [plural(stage.components, "tensor")] * bool(
        stage.components
    )
    is_wasted = stage.is_filtered_later and stage.elements and stage.elements > stage.elements_used
    return sentences(
        f"The {stage.type} stage{f' added at {stage.source}' if stage.source else ''} limits the pipeline:",
        f"it takes {'about ' * stage.is_inferred}{each}, with {at_once}.",
        stage.is_a_librarys and f"It is part of {stage.added_by}.",
        holds and f"An element has {' in '.join(holds)}.",
        stage.elements
        and f"It makes {stage.elements:,.0f} a "
        f"step{f', of which {stage.elements_used:,.0f} are used' if is_wasted else ''}.",
        stage.is_deterministic
        and stage.is_repeated
        and not stage.is_cached
        and "It does the same work in every epoch.",
    )


def _queue(queue: QueueTime) -> str:
    threads = plural(queue.threads, "thread") if queue.threads else "its producers"
    through = f" through {', '.join(queue.producers[:2])}" if queue.producers else ""
    return f"The queue {queue.name} is filled by {threads}{through}{f' ({queue.source})' if queue.source else ''}."


def _python(python: PythonWork) -> str:
    if python.awaited and python.awaited.is_elsewhere:
        return of_a_worker(python.awaited)
    doing = _DOING[python.awaited.doing] if python.awaited else "computing" if python.computes else "waiting"
    name = f"Its Python, {python.function}," if python.function else "Its Python"
    return (
        f"{name} takes {duration(python.call_us)} a call, mostly "
        f"{doing}{f' at {python.source}' if python.source else ''}."
    )


@of_facts.register
def _slowdown(change: Slowdown, finding: Finding) -> Words:
    quick, slow, ops, feed = change.quick, change.slow, change.ops, change.feed
    title = f"The step becomes {slow.step_us / quick.step_us:.1f} times slower at step {slow.first_step:,}"
    if change.is_creeping:
        title = "The step keeps getting slower"
    elif slow.first_step < quick.first_step:
        title = f"Until step {slow.last_step:,}, the step is {slow.step_us / quick.step_us:.1f} times slower"
    why = (
        f"The difference is in {change.part.name}, which takes {duration(change.part.us)} against "
        f"{duration(change.part_before_us)}."
    )
    if ops:
        shapes = (
            f"gives {list(ops.after_shape or ())} in place of {list(ops.before_shape or ())}"
            if ops.is_reshaped
            else "grows most"
        )
        why = (
            f"In the traces this line's ops go from {duration(ops.before_us)} to {duration(ops.after_us)}, "
            f"and {ops.op} [{ops.type}] {shapes}."
        )
    return Words(
        Topic.STEP_TIMES,
        title,
        sentences(
            f"It takes {duration(slow.step_us)} in steps {slow.first_step:,} to {slow.last_step:,},",
            f"and {duration(quick.step_us)} in steps {quick.first_step:,} to {quick.last_step:,}.",
            feed and f"{feed.name} is then fed {feed.after} in place of {feed.before}.",
            change.part.kind != Activity.UNEXPLAINED and why,
            slow.first_step < quick.first_step and "It would matter less in a longer job.",
        ),
    )


@of_facts.register
def _stalls(stalls: Stalls, finding: Finding) -> Words:
    title = f"The loop stalls every {stalls.period:,} steps" if stalls.period else "The loop stalls now and then"
    said = (
        f"From step {stalls.first_step:,} on, {stalls.count:,} steps take about {duration(stalls.each_us)} more "
        "than the others."
    )
    return Words(Topic.STEP_TIMES, title, f"{said} That comes to {cost(finding)}.")
