"""The parts of a loop that are not its ops or its input. Each is a finding if it is large."""

from typing import Iterator, List

from steptrace.analysis.findings.finding import ALWAYS_LARGE_US, SETTING_UP, Evidence, Finding
from steptrace.analysis.loop.parts import Basis, Part
from steptrace.model.activity import Activity, Detail

_BY_DETAIL = {
    Detail.OP_BY_OP: "eager",
    Detail.ONE_BATCH: "one_batch",
    Detail.EPOCHS: "epochs",
    Detail.CONVERSION: "feed",
    Detail.TO_TENSOR: "feed",
    Detail.TO_NUMPY: "numpy",
    Detail.NEW_OPS: "graph_growth",
    Detail.NEW_FETCHES: "graph_growth",
    Detail.NEW_SESSIONS: "new_sessions",
    Detail.RETRACING: "retracing",
    Detail.UNSEEN_SHAPES: "retracing",
    Detail.EAGER_OPS: "eager_ops",
    Detail.EAGER_MODEL: "eager_ops",
    Detail.PREDICT: "predict",
    Detail.OTHER_INPUT: "other_input",
}
_BY_KIND = {
    Activity.FEED: "feed_copy",
    Activity.FETCH: "fetch",
    Activity.OTHER_RUN: "other_run",
    Activity.HOOK: "hook",
    Activity.CHECKPOINT: "checkpoints",
    Activity.SUMMARY: "summaries",
    Activity.EVALUATION: "evaluation",
    Activity.PYTHON: "python",
}
# Where the job's account has the same time.
_IN_THE_JOB = {
    Activity.GRAPH_CHANGE: SETTING_UP,
    Activity.EVALUATION: (Activity.EVALUATION,),
    Activity.CHECKPOINT: (Activity.CHECKPOINT,),
    Activity.OTHER_RUN: (Activity.PREDICTION,),
}
_AGAIN_AND_AGAIN = 1.5  # Times after the warm-up. Once is for the last, smaller batch.


def graph_changes(evidence: Evidence) -> Iterator[Finding]:
    """They also explain why some steps are slower than others."""
    steps = evidence.loop.steps if evidence.loop else 0
    for part in evidence.parts(Activity.GRAPH_CHANGE):
        if part.detail != Detail.RETRACING or (part.runs_per_step or 0) * steps >= _AGAIN_AND_AGAIN:
            for finding in _of(evidence, [part]):
                finding.claims.update(evidence.of_pace(part.us))
                yield finding


def others(evidence: Evidence) -> Iterator[Finding]:
    kinds = {*_BY_KIND, Activity.OVERHEAD} - {Activity.EVALUATION}
    own_share = 1 - min(evidence.loop.crowded_share if evidence.loop else 0, 0.9)

    def may_be_the_crowds(part: Part) -> bool:
        """A copy's time is what the ops leave over, and so is a wait for a core."""
        is_a_copy = part.kind in (Activity.FEED, Activity.FETCH) and part.basis == Basis.INFERRED
        return is_a_copy and own_share < 1 and own_share * part.us < ALWAYS_LARGE_US

    return _of(evidence, [part for part in evidence.parts(*kinds) if not may_be_the_crowds(part)])


def evaluations(evidence: Evidence) -> Iterator[Finding]:
    """To evaluate less often is the last resort, so these come after whatever is slow inside one.

    One that follows a loop's last step is in none of its steps, so the job's account says what they cost in all.
    """
    for finding in _of(evidence, evidence.parts(Activity.EVALUATION)):
        whole = [part for part in evidence.job_parts(Activity.EVALUATION) if part.source == finding.source]
        in_steps_us = sum(
            part.us * loop.steps_run / loop.steps_per_iteration
            for loop in (evidence.job.loops if evidence.job else ())
            for part in loop.parts
            if (part.kind, part.source) == (Activity.EVALUATION, finding.source)
        )
        if whole and in_steps_us:
            finding.job_us = sum(part.us for part in whole) * min(finding.job_us / in_steps_us, 1)
            finding.claims.update(evidence.of_job(whole, finding.job_us))
        yield finding


def _of(evidence: Evidence, parts: List[Part]) -> Iterator[Finding]:
    for part in parts:
        checker = _BY_DETAIL.get(part.detail) or _BY_KIND.get(part.kind)
        if checker:
            finding = evidence.per_step(checker, part, part.source, part.us, evidence.of_loop([part]))
            in_the_job = evidence.job_parts(*_IN_THE_JOB.get(part.kind, ()))
            at_its_line = None if part.kind == Activity.GRAPH_CHANGE else part.source
            finding.claims.update(evidence.of_job(in_the_job, finding.job_us, at_its_line))
            finding.kind, finding.also_at = part.kind, part.other_sources
            yield finding
