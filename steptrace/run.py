"""`Run`: traced steps, with a method for each command.

A hook's `on_trace` is given one. Readers, analysis and views are loaded only by the method that needs them, so a
training process whose hooks only write files never loads them.
"""

import html
import sys
from typing import TYPE_CHECKING, List, Optional, Tuple

from steptrace.capture.schedule import Steps
from steptrace.formats import csv_table
from steptrace.formats.files.json_text import JsonObject
from steptrace.model.protos import Message
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Trace
from steptrace.record import choosing
from steptrace.record.results import save

if TYPE_CHECKING:
    from steptrace.analysis.diff import Diff
    from steptrace.analysis.footprint.account import MemoryAccount
    from steptrace.analysis.summary import Summary
    from steptrace.planning.prediction import Prediction, WhatIf
    from steptrace.record.sources import Source
    from steptrace.views.wording.advice import Advice


class Run:
    """Traced steps. A notebook shows its report, and a terminal its summary."""

    def __init__(self, recording: Recording, steps: List[Step]) -> None:
        self._recording, self._steps = recording, steps
        self._summary: Optional["Summary"] = None

    @property
    def steps(self) -> List[Optional[int]]:
        return [step.info.step for step in self._steps]

    def trace(self, step: Optional[int] = None) -> Trace:
        """One step's events; by default the last step's."""
        return next(self._recording.read(self._chosen(step)))[1]

    def run_metadata(self, step: Optional[int] = None) -> Optional[Message]:
        """One step's `RunMetadata`, in steptrace's own class for it. None where the source is only a timeline."""
        return next((each.metadata() for each in self._chosen(step)), None)

    def summary(self) -> "Summary":
        """The fields are those of `steptrace summary --json`."""
        from steptrace.analysis.summary import summarize

        if self._summary is None:
            self._summary = summarize(self._recording, self._steps, with_layers=True)
        return self._summary

    def to_dict(self) -> JsonObject:
        from steptrace.views import json_view

        return dict(json_view.plain(self.summary()))

    def ops(self) -> List[JsonObject]:
        """One record for each execution of an op, ready for `pandas.DataFrame`."""
        traces = (trace for _, trace in self._recording.read(self._steps))
        return [dict(zip(csv_table.COLUMNS, row)) for trace in traces for row in csv_table.rows(trace)]

    def to_csv(self, path: str) -> None:
        from steptrace.formats import table

        save(path, table.render(list(self._recording.read(self._steps)), "csv", str(path)), [self._recording.path])

    def report(self, path: str) -> None:
        from steptrace.views import report

        save(path, report.render(self._recording, self._steps), [self._recording.path])

    def advise(self) -> "Advice":
        """The fields are those of `steptrace advise --json`, and it prints as that command does."""
        from steptrace.analysis.advice import diagnose
        from steptrace.views.wording import advice

        return advice.of(diagnose(self._recording, self._steps))

    def memory(self, batch_size: Optional[int] = None, fit_bytes: Optional[int] = None) -> "MemoryAccount":
        """The fields are those of `steptrace memory --json`."""
        from steptrace.analysis.footprint.account import measure

        return measure(self._recording, self._steps, batch_size, fit_bytes)

    def diff(self, later: "Run", threshold: float = 0.1) -> "Diff":
        from steptrace.analysis.diff import compare

        return compare(self._recording, self._steps, later._recording, later._steps, threshold)

    def simulate(self, what_if: Optional["WhatIf"] = None) -> Tuple["Prediction", "Run"]:
        """The prediction, and the simulated step as a run of its own."""
        from steptrace.planning import prediction

        result, trace = prediction.predict(self._recording, self._steps, what_if or prediction.WhatIf())
        steps = [Step(trace.info, lambda: trace, context=self._recording.context)]
        return result, Run(Recording("simulation", steps), steps)

    def _chosen(self, step: Optional[int]) -> List[Step]:
        return self._steps[-1:] if step is None else choosing.steps(self._recording, step)

    def __repr__(self) -> str:
        from steptrace.views import summary_view, terminal

        return terminal.text_of(summary_view.brief(self.summary()))

    def _repr_html_(self) -> str:
        """The sandbox keeps the page's scripts and style apart from the notebook's."""
        from steptrace.views import report

        page = html.escape("".join(report.render(self._recording, self._steps)))
        style = "width:100%;height:860px;border:0"
        return f'<iframe title="steptrace report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def load(source: "Source", steps: Optional[Steps] = None, job: Optional[int] = None, loop: Optional[int] = None) -> Run:
    """Opens a run folder, a trace file, a `RunMetadata`, or a dict of those by step.

    Args:
        source: what to open.
        steps: a schedule that picks among its steps. None: the latest 200.
        job: which of a folder's jobs, from 1 or back from -1. None: the latest.
        loop: which of that job's loops, counted likewise. None: the longest that trains.
    """
    from steptrace.record.sources import open_source

    owner = sys.modules.get("steptrace.probe.owner")  # Only a process that is being profiled has loaded it.
    if owner and owner.running():
        owner.running().wait()  # So that the folder has all that this process has done so far.
    recording = open_source(source, job, loop)
    if not (recording.steps or recording.failures or recording.jobs):
        raise recording.nothing_traced()
    return Run(recording, choosing.steps(recording, steps))
