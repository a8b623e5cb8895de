"""Builds the HTML report."""

from typing import Dict, Iterator, List, Optional, Set, Tuple

import numpy as np

from steptrace import garbage, units
from steptrace.analysis.advice import of_summary
from steptrace.analysis.cluster.watcher import starts_us
from steptrace.analysis.digest.step_summary import StepSummary
from steptrace.analysis.job.account import Accountant
from steptrace.analysis.loop.step_times import step_times
from steptrace.analysis.step.critical_path import critical_path
from steptrace.analysis.summary import Summarizer, Summary, readable
from steptrace.model.executions import Executions
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import StepInfo, Trace
from steptrace.tuning.saved_results import Result
from steptrace.views import advice_view, cluster_view, summary_view, web
from steptrace.views.report import answer, step_views
from steptrace.views.report.bands import band_of
from steptrace.views.report.job_charts import charts_of
from steptrace.views.report.loop_data import loop_data
from steptrace.views.report.payload import JobData, Report, TaskTime, TimesByStep
from steptrace.views.report.proof import proof_of
from steptrace.views.report.sources import Sources
from steptrace.views.report.step_payload import View
from steptrace.views.web.content import Float64, blocks
from steptrace.views.wording import advice as wording

MOST_VIEWS = 20  # And the step in focus. The figures about the run are of every step given.
_CLUSTER_ROWS = 50


def render(recording: Recording, steps: List[Step], result: Optional[Result] = None) -> Iterator[str]:
    with units.for_a_page(), garbage.collection_paused():
        report = _report(recording, steps)
        report.proof = proof_of(result) if result else None
        return web.page("report", report, has_charts=True)


def render_alone(path: str, result: Result) -> Iterator[str]:
    with units.for_a_page():
        proof = proof_of(result)
    report = Report(web.title_of(path), proof.said.pop(0).text, Sources(()).table(), proof)
    return web.page("report", report, has_charts=True)


class _Reader:
    """Summarizes the steps, and makes views of some while their traces are in memory."""

    def __init__(self, recording: Recording, steps: List[Step], sources: Sources) -> None:
        self.summarizer, wanted = Summarizer(recording), _spread(steps)
        self.views: List[Tuple[StepSummary, View]] = []
        by_step: Dict[Optional[int], Dict[str, Trace]] = {}
        latest: Dict[str, Trace] = {}
        for step, trace in readable(recording, steps):
            summary, runs, path = self.summarizer.add(step, trace)
            if id(step) in wanted:
                self.views.append((summary, step_views.of_step(recording, step, runs, path, summary, sources)))
                if trace.info.task and trace.info.timed:
                    latest[trace.info.task] = by_step.setdefault(trace.info.step, {})[trace.info.task] = trace
        self.summary = self.summarizer.result()
        self.focus_runs: Optional[Executions] = None
        focus = self.summary.focus
        if focus:
            step, self.focus_runs = self.summarizer.source_of(focus)
            if not any(summary is focus for summary, _ in self.views):
                path = critical_path(self.focus_runs)
                view = step_views.of_step(recording, step, self.focus_runs, path, focus, sources)
                self.views = sorted([*self.views, (focus, view)], key=lambda pair: (pair[0].step or 0, pair[0].task))
        common = [tasks for tasks in by_step.values() if len(tasks) == len(latest)] or [latest]
        self.all_tasks = (
            [step_views.of_all_tasks(recording, list(common[-1].values()), sources)] if len(latest) > 1 else []
        )


def _spread(steps: List[Step]) -> Set[int]:
    """The ids of some from each task and each part of the run."""
    ordered = sorted(steps, key=lambda step: (step.info.task, step.info.step or 0))
    places = np.linspace(0, len(ordered) - 1, min(MOST_VIEWS, len(ordered))).round().astype(int)
    return {id(ordered[place]) for place in places.tolist()}


def _report(recording: Recording, steps: List[Step]) -> Report:
    sources = Sources(recording.jobs.values())
    read = _Reader(recording, steps, sources)
    summary, advice = read.summary, wording.of(of_summary(read.summary, steps, read.focus_runs))
    origins_us = _origins_us(recording, summary)
    findings = advice_view.of_the_program(advice)
    stretches = [answer.stretches_of(finding, summary, origins_us) for finding in findings]
    job = _job(summary, read.summarizer.accountants, origins_us, [one for own in stretches for one in own], sources)
    origin_us = origins_us[job.task] if job else 0
    loop = loop_data(summary.loop, origin_us, sources, has_job=bool(job)) if summary.loop else None
    said = answer.opening(summary, advice)
    for step, view in read.views:
        step_views.describe(view, step, summary)
        view.at_us, view.notes = _when_traced(recording, step.info, origins_us), answer.unsaid(view.notes, said)
    for each in filter(None, [loop, *(one for band in (job.bands if job else ()) for one in band.loops)]):
        each.notes = answer.unsaid(each.notes, said)
    cluster = summary.cluster
    return Report(
        title=web.title_of(recording.path),
        failures=answer.failures(summary, recording.context, sources),
        headline=said[0].text,
        notes=said[1:],
        findings=[answer.card(*pair, summary, recording.context, sources) for pair in zip(findings, stretches)],
        without_findings=advice_view.without_findings(advice),
        job=job,
        loop=loop,
        times=[] if job else _times_by_step(recording),
        cluster=blocks(cluster_view.findings(cluster) + cluster_view.tables(cluster, _CLUSTER_ROWS)) if cluster else [],
        overall=blocks([summary_view.overall_line(summary.overall)] if summary.overall else []),
        views=[view for _, view in read.views] + read.all_tasks,
        focus=next((place for place, (step, _) in enumerate(read.views) if step is summary.focus), None),
        sources=sources.table(),
    )


def _origins_us(recording: Recording, summary: Summary) -> Dict[str, float]:
    """When each job that was recorded whole began, on the page's clock."""
    starts = starts_us(recording, summary.cluster.clock_offsets_us if summary.cluster else {})
    first_us = min(starts.values(), default=0)
    return {task: start_us - first_us for task, start_us in sorted(starts.items()) if recording.jobs[task].state}


def _job(
    summary: Summary,
    accountants: Dict[str, Accountant],
    origins_us: Dict[str, float],
    stretches: List[TaskTime],
    sources: Sources,
) -> Optional[JobData]:
    if not (summary.shown_job and summary.accountant):
        return None
    whole = {task: accountants[task] for task in origins_us}
    cuts_us = [time for each in stretches for time in (each.start_us, each.end_us)]
    bands = [band_of(each, origins_us[task], cuts_us, len(whole), sources) for task, each in whole.items()]
    end_us = max(origins_us[task] + each.job.wall_us for task, each in whole.items())
    return JobData(end_us, summary.accountant.task, bands, charts_of(whole, origins_us))


def _when_traced(recording: Recording, info: StepInfo, origins_us: Dict[str, float]) -> Optional[float]:
    loop = recording.loop_of(info)
    if loop is None or info.task not in origins_us or not loop.first_step <= (info.step or 0) <= loop.last_step:
        return None
    group = next((each for each in loop.groups if each.last_step >= (info.step or 0)), None)
    return origins_us[info.task] + (group.start_us + group.end_us) / 2 if group else None


def _times_by_step(recording: Recording) -> List[TimesByStep]:
    by_task = {task: step_times(recording, task) for task in recording.loops}
    return [
        TimesByStep(task, Float64([each.step for each in times]), Float64([each.run_us for each in times]))
        for task, times in by_task.items()
        if times
    ]
