"""What the report opens on: any failure, the headline, the warnings and the findings."""

import dataclasses
from typing import Dict, List, Optional

from steptrace.analysis.advice import Advice
from steptrace.analysis.findings.evidence import Finding, Topic
from steptrace.analysis.summary import Summary
from steptrace.model.recording import Context
from steptrace.model.trace import Shape
from steptrace.views import advice_view, job_view, summary_view
from steptrace.views.page import Line, Page, Style, warnings
from steptrace.views.report.op_index import shape_text
from steptrace.views.report.payload import FailureCard, FindingCard, Stretch
from steptrace.views.report.sources import Sources
from steptrace.views.web.content import Block, blocks


def opening(summary: Summary, advice: Advice) -> List[Block]:
    """The headline, and then what the reader must know. Each thing is said once."""
    job, shown, loop, focus = summary.job, summary.shown_job, summary.loop, summary.focus
    page: Page = [Line(job_view.headline(job)), *job_view.notes(job), *job_view.children_table(job)] if job else []
    if shown and shown is not job:
        page.append(Line(job_view.headline(shown, "The rest of this page is about one child, which")))
    page += summary_view.loop_verdict(summary) or ([Line(summary_view.headline(focus))] if focus and not job else [])
    page += [] if loop else [Line(summary.why_no_loop or "", Style.NOTE)]
    if (job or loop) and summary.accountant and summary.accountant.task:
        page.append(Line(f"These figures are those of {summary.accountant.task}.", Style.NOTE))
    page += summary_view.run_notes(dataclasses.replace(summary, failures=[])) + warnings(advice.warnings)
    said = blocks(page)
    return [each for place, each in enumerate(said) if each in unsaid([each], said[:place])]


def unsaid(content: List[Block], said: List[Block]) -> List[Block]:
    texts = {each.text for each in said}
    return [each for each in content if each.headings or each.text not in texts]


def without_findings(summary: Summary, advice: Advice) -> str:
    was_checked = summary.shown_job or summary.loop or (summary.focus and summary.focus.verdict)
    return f"No findings. {advice_view.without_findings(advice)}" if was_checked else "Nothing here could be checked."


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


def card(finding: Finding, stretches: List[Stretch], context: Context, sources: Sources) -> FindingCard:
    texts = finding.title, advice_view.saving(finding).strip(" ()"), finding.evidence, finding.fix
    stack = _stack(finding.op, finding.source, context, sources)
    return FindingCard(*texts, finding.kind, finding.source, stack, finding.op, finding.topic, stretches)


def stretches_of(finding: Finding, summary: Summary, origins_us: Dict[str, float]) -> List[Stretch]:
    """Those that show it. A straggler's are a peer's and its own."""
    if not (summary.shown_job and summary.accountant):
        return []
    task, during = summary.accountant.task, list(finding.during_us)
    if finding.task:
        workers = summary.cluster.workers if summary.cluster else []
        peers = [each.task for each in workers if not each.straggler and each.task in origins_us]
        is_straggler = any(each.task == finding.task and each.straggler for each in workers)
        own = [finding.task] if finding.task in origins_us else []
        return [Stretch(each, *during[0]) for each in (peers[:1] if own and is_straggler else []) + own]
    is_of_another_loop = finding.loop and finding.loop != (summary.loop and summary.loop.number)
    if not during and finding.loop and is_of_another_loop and finding.topic in (Topic.LOOP, Topic.INPUT):
        loop = summary.shown_job.record.loops[finding.loop - 1]
        during = [(loop.start_us, loop.end_us)]
    return [Stretch(task, origins_us[task] + start, origins_us[task] + end) for start, end in during]


def _stack(op: Optional[str], place: Optional[str], context: Context, sources: Sources) -> int:
    own = context.user_stack(op) if op else ()
    return sources.number(own) if any(frame.place == place for frame in own) else sources.leading_to(place)


def _shape(sizes: Optional[List[Optional[int]]]) -> Shape:
    return None if sizes is None else tuple(-1 if size is None else size for size in sizes)
