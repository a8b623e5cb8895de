"""Time that the loop spends around its train op."""

import re
from typing import Callable, Dict, Iterator

from steptrace.analysis.findings import tf2_loop
from steptrace.analysis.findings.evidence import Finding
from steptrace.analysis.findings.part_advice import PartAdvice, how_often, less_often
from steptrace.analysis.loop.account import CONVERTED, LoopAccount
from steptrace.analysis.loop.parts import Part, PartKind
from steptrace.model.loop_times import Feed, LoopStyle
from steptrace.units import duration, share, size

_CACHE_BYTES = 32 << 20


def around_the_train_op(loop: LoopAccount) -> Iterator[Finding]:
    for part in loop.parts:
        advice = None if loop.style == LoopStyle.SESSION else tf2_loop.advice_on(part, loop)
        if advice is None and part.kind in _ADVISERS:
            advice = _ADVISERS[part.kind](part, loop)
        if advice:
            cost = f"It takes {duration(part.us)} a step, {share(part.us, loop.step_us)} of the loop."
            yield Finding(
                advice.checker,
                advice.title,
                f"{cost} {advice.detail}".strip(),
                advice.fix,
                source=part.source,
                saves_us=part.us,
                saving_us=part.us - advice.remains_us,
                kind=part.kind,
            )


def _checkpoint(part: Part, loop: LoopAccount) -> PartAdvice:
    how = ", with save_steps or save_checkpoints_steps" if part.name.endswith("Hook") else ""
    return less_often(part, loop, "checkpoints", "Checkpoints are saved too often", "Save", how)


def _summary(part: Part, loop: LoopAccount) -> PartAdvice:
    return less_often(
        part, loop, "summaries", "Summaries are computed too often", "Fetch them", ", histograms above all"
    )


def _evaluation(part: Part, loop: LoopAccount) -> PartAdvice:
    fix = "Evaluate less often or on fewer examples, or leave it to another process that reads the checkpoints."
    return PartAdvice("evaluation", "Evaluation takes much of the loop", "", fix)


def _hook(part: Part, loop: LoopAccount) -> PartAdvice:
    fix = "Let it act only every Nth step, or hand its work to a thread."
    return PartAdvice("hook", f"{part.name} holds up the loop", how_often(part), fix)


def _python(part: Part, loop: LoopAccount) -> PartAdvice:
    fix = "Use whole-array operations, do it once before the loop, or move it into a tf.data pipeline with prefetch."
    return PartAdvice("python", f"The loop waits for Python: {part.name}", "TensorFlow is idle meanwhile.", fix)


def _other_run(part: Part, loop: LoopAccount) -> PartAdvice:
    fix = "Fetch it in the train op's own run, which computes shared ops only once, or run it less often."
    return PartAdvice("other_run", f"A separate run fetches {part.name}", how_often(part), fix)


def _feed(part: Part, loop: LoopAccount) -> PartAdvice:
    feed = next((each for each in loop.feeds if each.name == part.name), None)
    if feed is None:
        fix = "Keep data that does not change in a variable, or deliver it through a tf.data pipeline with prefetch."
        return PartAdvice("feed_copy", f"{part.name} is copied in on every step", "", fix)
    detail = f"{feed.name} is given a {feed.given}, and needs a contiguous {feed.wanted} array."
    fix = f"Feed an array that is already contiguous {feed.wanted}: convert the data once, before the loop."
    return PartAdvice("feed", "A feed is converted on every step", detail, fix, _colder_copy_us(feed, part, loop))


def _colder_copy_us(feed: Feed, conversion: Part, loop: LoopAccount) -> float:
    """TensorFlow copies a converted array from the cache. One that needs no conversion must come from memory."""
    bits = [int(each) for each in re.findall(r"\d+", f"{feed.given} {feed.wanted}")]
    copy_us = sum(part.us for part in loop.parts if part.name == f"{CONVERTED} {feed.name}")
    if not copy_us or feed.bytes < _CACHE_BYTES or len(bits) != 2 or bits[0] < bits[1]:
        return 0
    return max(conversion.us * 2 * bits[1] / sum(bits) - copy_us, 0)  # Both go by the bytes read and written.


def _fetch(part: Part, loop: LoopAccount) -> PartAdvice:
    is_copy = part.runs_per_step is None
    detail = (
        f"The run returns {size(loop.fetched_bytes)}, most of all {loop.largest_fetch}." if is_copy else how_often(part)
    )
    return PartAdvice(
        "fetch",
        f"Fetching {part.name} is costly",
        detail,
        "Reduce it in the graph and fetch the result, or fetch it less often.",
    )


def _graph_change(part: Part, loop: LoopAccount) -> PartAdvice:
    if part.name == "new sessions":
        fix = "Train for more steps in each call, and evaluate from a hook or with train_and_evaluate."
        return PartAdvice("new_sessions", "Training stops and starts again in a new session", how_often(part), fix)
    if loop.new_ops_per_step * loop.steps < 3:
        fix = "Fetch the same few sets of tensors throughout."
        return PartAdvice(
            "graph_growth", "The session keeps meeting new sets of fetches", "Each needs an executor.", fix
        )
    detail = f"The graph gains {loop.new_ops_per_step:.2g} ops a step, and the session must take in each change."
    fix = "Build every op before the loop, and feed it new values. graph.finalize() will catch any others."
    return PartAdvice("graph_growth", "The graph grows as training runs", detail, fix)


_ADVISERS: Dict[PartKind, Callable[[Part, LoopAccount], PartAdvice]] = {
    PartKind.CHECKPOINT: _checkpoint,
    PartKind.SUMMARY: _summary,
    PartKind.EVALUATION: _evaluation,
    PartKind.HOOK: _hook,
    PartKind.PYTHON: _python,
    PartKind.OTHER_RUN: _other_run,
    PartKind.FEED: _feed,
    PartKind.FETCH: _fetch,
    PartKind.GRAPH_CHANGE: _graph_change,
}
