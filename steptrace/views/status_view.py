"""Lays out what a job is doing now."""

from steptrace.analysis.status import Status
from steptrace.model.job import JobState
from steptrace.units import duration, size
from steptrace.views import job_view, loop_view
from steptrace.views.page import Line, Page, Style, table

_ENDED = {
    JobState.FINISHED: "finished",
    JobState.STOPPED: "was stopped",
    JobState.FAILED: "failed",
    JobState.KILLED: "was killed",
}
_LONG_AGO_US = 2e6  # The record is a second behind at most.


def page(status: Status) -> Page:
    is_running = status.state == JobState.RUNNING
    verb = ("is stuck" if status.stuck else "is running") if is_running else _ENDED[status.state]
    step = "before its first step" if status.step is None else f"at step {status.step:,}"
    subject = f"The job{f' of {status.task}' if status.task else ''}"
    facts = [f"Its recent rate is {status.steps_per_sec:,.1f} steps a second."] if status.steps_per_sec else []
    if is_running and (status.since_step_us or 0) > _LONG_AGO_US:
        facts.append(f"That step ended {duration(status.since_step_us)} ago.")
    facts += [f"It {'holds' if is_running else 'held'} {size(status.resident_bytes)}."] if status.resident_bytes else []
    facts += [f"It was last seen at {status.source}."] if status.source and status.state != JobState.FINISHED else []
    blocks: Page = [Line(f"{subject} {verb} {step}.", Style.HEADLINE), *([Line(" ".join(facts))] if facts else [])]
    blocks += [*job_view.notes(status.job), Line(job_view.headline(status.job))] if status.job else []
    blocks += job_view.children_table(status.job) if status.job else []
    blocks += [Line(loop_view.headline(status.recent)), *loop_view.parts_table(status.recent)] if status.recent else []
    blocks += loop_view.gpu_lines(status.recent) if status.recent else []
    rows = [
        (each.task, "stuck" if each.stuck else each.state, each.step, each.steps_per_sec, each.resident_bytes)
        for each in status.other_tasks
    ]
    headings = ("Other task", "State", ">Step", ">Steps a second", ">Memory")
    return blocks + table(headings, rows, (str, str, "{:,}".format, "{:,.1f}".format, size))
