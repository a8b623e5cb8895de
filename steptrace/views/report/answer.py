"""What the report opens on: any failure, the headline, the warnings and the findings."""

import dataclasses
from typing import Dict, List, Optional

from steptrace.analysis.findings.devices import Transfers
from steptrace.analysis.summary import Summary
from steptrace.model.recording import Context
from steptrace.model.trace import Shape
from steptrace.views import advice_view, cluster_view, job_view, summary_view
from steptrace.views.page import Line, Style, warnings
from steptrace.views.report.op_index import shape_text
from steptrace.views.report.payload import FailureCard, FindingCard, TaskTime
from steptrace.views.report.sources import Sources
from steptrace.views.web.content import Block, blocks
from steptrace.views.wording.advice import Advice, WordedFinding
from steptrace.views.wording.words import Topic


def opening(summary: Summary, advice: Advice) -> List[Block]:
    """The headline, and then what the reader must know. Each thing is said once."""
    job, shown, loop, focus = summary.job, summary.shown_job, summary.loop, summary.focus
    page = cluster_view.headline(summary)
    if job:
        page += [Line(job_view.headline(job, summary_view.subject(summary))), *job_view.notes(job)]
        page += job_view.children_table(job)
    if shown and shown is not job:
        page.append(Line(job_view.headline(shown, "The rest of this page is about one child, which")))
    page += summary_view.loop_verdict(summary) or ([Line(summary_view.headline(focus))] if focus and not job else [])
    page += [] if loop else [Line(summary.why_no_loop or "", Style.NOTE)]
    page += (
        summary_view.run_notes(dataclasses.replace(summary, failures=[]))
        + advice_view.machine_note(advice)
        + warnings(advice.warnings)
    )
    said = blocks(page)
    return [each for place, each in enumerate(said) if each in unsaid([each], said[:place])]


def unsaid(content: List[Block], said: List[Block]) -> List[Block]:
    texts = {each.text for each in said}
    return [each for each in content if each.headings or each.text not in texts]


def failures(summary: Summary, context: Context, sources: Sources) -> List[FailureCard]:
    return [
        FailureCard(
            summary_view.failure_line(each, with_message=False).text,
            [shape_text(_shape(shape)) for shape in each["input_shapes"] or ()],
            each["source"],
            _stack(each["op"], each["source"], context, sources),
        )
        for each in summary.failures[-3:]
    ]


def card(
    finding: WordedFinding, stretches: List[TaskTime], summary: Summary, context: Context, sources: Sources
) -> FindingCard:
    texts = finding.title, advice_view.saving(finding).strip(" ()"), finding.evidence, finding.fix
    job = finding.finding.evidence.job
    is_anothers = job is not None and summary.shown_job is not None and job.record is not summary.shown_job.record
    # The page has only one child's record.
    op, topic = (None, Topic.JOB) if is_anothers else (finding.op, finding.topic)
    stack, facts = _stack(op, finding.source, context, sources), finding.finding.facts
    if op and isinstance(facts, Transfers) and facts.slowest:  # Its tensor's name is that of the op that made it.
        op = summary_view.transfer_name(facts.slowest.tensor, facts.slowest.source, facts.slowest.destination)
    return FindingCard(*texts, finding.kind, finding.source, stack, op, topic, stretches)


def stretches_of(worded: WordedFinding, summary: Summary, origins_us: Dict[str, float]) -> List[TaskTime]:
    """Those that show it. A straggler's are a peer's and its own."""
    finding, job = worded.finding, worded.finding.evidence.job
    if not (summary.shown_job and summary.accountant and job and job.record is summary.shown_job.record):
        return []
    task, during = summary.accountant.task, list(finding.during_us)
    if finding.task:
        workers = summary.cluster.workers if summary.cluster else []
        peers = [each.task for each in workers if not each.straggler and each.task in origins_us]
        is_straggler = any(each.task == finding.task and each.straggler for each in workers)
        own = [finding.task] if finding.task in origins_us else []
        return [TaskTime(each, *during[0]) for each in (peers[:1] if own and is_straggler else []) + own]
    is_of_another_loop = worded.loop and worded.loop != (summary.loop and summary.loop.number)
    if not during and worded.loop and is_of_another_loop and worded.topic in (Topic.LOOP, Topic.INPUT):
        loop = summary.shown_job.record.loops[worded.loop - 1]
        during = [(loop.start_us, loop.end_us)]
    return [TaskTime(task, origins_us[task] + start, origins_us[task] + end) for start, end in during]


def _stack(op: Optional[str], place: Optional[str], context: Context, sources: Sources) -> int:
    own = context.user_stack(op) if op else ()
    return sources.number(own) if any(frame.place == place for frame in own) else sources.leading_to(place)


def _shape(sizes: Optional[List[Optional[int]]]) -> Shape:
    return None if sizes is None else tuple(-1 if size is None else size for size in sizes)
