"""Lays out the job's account."""

import collections
from typing import Dict, List, Optional, Tuple

from steptrace.analysis.job.account import JobAccount
from steptrace.analysis.loop.account import LoopAccount
from steptrace.model.activity import Activity
from steptrace.model.job import JobState
from steptrace.units import duration, plural, share
from steptrace.views import loop_view
from steptrace.views.page import Line, Page, Style, table

_KIND_NAMES = {
    Activity.PYTHON: "Python",
    Activity.GRAPH_BUILD: "building",
    Activity.COMPILE: "tracing and compiling",
    Activity.RESTORE: "setting up and restoring",
    Activity.CHECKPOINT: "checkpoints",
}
_VERBS = {
    JobState.RUNNING: "has run for",
    JobState.FINISHED: "took",
    JobState.STOPPED: "was stopped after",
    JobState.FAILED: "failed after",
    JobState.KILLED: "was killed after",
}
_MOST_ROWS = 12


def kind_name(kind: Activity) -> str:
    return _KIND_NAMES.get(kind, kind.value)


def totals(job: JobAccount) -> Dict[Activity, float]:
    """Largest first."""
    return {kind: job.us(kind) for kind in sorted({part.kind for part in job.parts}, key=lambda kind: -job.us(kind))}


def headline(job: JobAccount, subject: str = "The job") -> str:
    split = loop_view.split({kind_name(kind): micros for kind, micros in totals(job).items()})
    return f"{subject} {_VERBS[job.state]} {duration(job.wall_us)}: {split}."


def parts_table(job: JobAccount, most: int = _MOST_ROWS) -> Page:
    listed = [part for part in job.parts if part.us >= loop_view.LISTED_SHARE * job.wall_us][:most]
    rows: List[Tuple[object, ...]] = [
        (kind_name(part.kind), part.name, part.us, part.us, part.count, part.source, part.basis) for part in listed
    ]
    if len(listed) < len(job.parts):
        rest = job.wall_us - sum(part.us for part in listed)
        rows.append(("the rest", plural(len(job.parts) - len(listed), "smaller part"), rest, rest, None, None, None))
    formats = (str, str, duration, lambda micros: share(micros, job.wall_us), "{:,}".format, str, str)
    return table(("Part", "What", ">Time", ">Share", ">Times", "Line", "Basis"), rows, formats)


def loops_table(job: JobAccount) -> Page:
    """Loops that one line ran fold into a row, which has the number of the longest."""
    alike: Dict[Tuple[Activity, Optional[str]], List[LoopAccount]] = collections.defaultdict(list)
    for loop in sorted(job.loops, key=lambda each: -each.wall_us):
        alike[loop.kind, loop.source].append(loop)
    rows = [
        (
            loops[0].number,
            f"{kind}: {loops[0].name}",
            len(loops),
            sum(each.steps_run for each in loops),
            sum(each.wall_us for each in loops),
            _step_times([each for each in loops if each.steps]),
            source,
        )
        for (kind, source), loops in list(alike.items())[:_MOST_ROWS]
    ]
    headings = (">Loop", "What", ">Times", ">Steps", ">Time", ">A step", "Line")
    formats = (str, str, "{:,}".format, "{:,}".format, duration, str, str)
    return table(headings, rows, formats) if len(job.loops) > 1 else []


def children_table(job: JobAccount) -> Page:
    rows = [(e.source, e.count, e.wall_us, e.training_us, e.steps, e.folder) for e in job.like_children[:_MOST_ROWS]]
    headings = ("Children that train at", ">Count", ">Time in all", ">Training", ">Steps", "The longest is in")
    states = collections.Counter(each.state for each in job.children if each.state != JobState.FINISHED)
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
    said: Page = [Line(f"Of its {len(job.children):,} that trained: {counts}.", Style.NOTE)] if states else []
    return table(headings, rows, (str, "{:,}".format, duration, duration, "{:,}".format, str)) + said


def tree(
    job: JobAccount, shown: Optional[JobAccount], subject: str, most: int = _MOST_ROWS, with_loops: bool = True
) -> Page:
    """The whole job first. `shown` is the one that the loop and the steps are from."""
    page: Page = [
        Line(headline(job, subject), Style.HEADLINE),
        *(notes(job) if with_loops else []),
        *parts_table(job, most),
    ]
    page += children_table(job)
    if shown and shown is not job:
        page += [Line(headline(shown, "The child that is shown"), Style.HEADLINE), *parts_table(shown, most)]
    return page + (loops_table(shown) if shown and with_loops else [])


def _step_times(loops: List[LoopAccount]) -> Optional[str]:
    times = sorted(each.step_us for each in loops)
    return " to ".join(dict.fromkeys(map(duration, [*times[:1], *times[-1:]]))) or None


def notes(job: JobAccount) -> Page:
    page: Page = []
    if job.stuck:
        verb, where = "has stood" if job.state == JobState.RUNNING else "had stood", job.stuck.source
        since = f"It {verb} still for {duration(job.stuck.seconds * 1e6)}{f' at {where}' if where else ''}"
        page.append(Line(f"{since}, waiting for {job.stuck.waits_for}.", Style.WARNING))
    restart = job.restart
    if restart:
        again = f", and {duration(restart.again_us)} for {plural(restart.steps_again, 'step')} taken again"
        page.append(
            Line(
                f"It resumed at step {restart.first_step:,}. The restart lost {duration(restart.us)}: "
                f"{duration(restart.down_us)} from the last job's last step to this one's start, "
                f"{duration(restart.start_us)} to its own first step{again if restart.steps_again else ''}."
            )
        )
    if job.jobs_in_folder > 1:
        others = "--job chooses another, and `steptrace diff` of the folder compares the last two."
        page.append(Line(f"This is job {job.number} of {job.jobs_in_folder} in its folder. {others}", Style.NOTE))
    return page
