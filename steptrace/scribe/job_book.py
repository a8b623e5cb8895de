"""Keeps the streams of a job's record. Each thins out as it grows, so its size rises only with the log of the job's."""

from typing import Any, Dict, List, Optional, Tuple, TypeVar

from steptrace.model.activity import Activity, Detail
from steptrace.model.frames import Frame, Stacks
from steptrace.model.job import Hang, JobState, Runs, Sample, Span
from steptrace.model.trace import Numbering
from steptrace.record import job_file
from steptrace.record.channel import JobStart
from steptrace.record.job_file import Entries
from steptrace.scribe.loop_book import LoopBook, merged

_ROWS_OF_A_WIDTH, _CHILDRENS_ROWS_OF_A_WIDTH = 1024, 8192
_MOST_OPEN_ROWS = 256
Row = TypeVar("Row", Span, Runs)


class JobBook:
    """Its methods take times from the trainer's `perf_counter`."""

    def __init__(self, start: JobStart) -> None:
        self.state = JobState.RUNNING
        self.stacks, self.entries = Stacks(), Entries()
        self.loops: Dict[int, LoopBook] = {}  # Those that have not finished.
        self.loop_count = self.group_count = self.steps_with_stretches = 0
        self.lines: List[bytes] = []  # Of the record, but for its first and last.
        self.samples: Dict[int, Sample] = {}  # The latest of each thread.
        self.hang: Optional[Hang] = None  # That is not over.
        self._childrens_threads: Numbering[object] = Numbering()
        self._childrens_messages = self._childrens_rows = 0
        self._spans: Dict[object, Span] = {}
        self._runs: Dict[object, Runs] = {}
        self._row_count = 0
        self.begin(start)

    def begin(self, start: JobStart) -> None:
        self.start = start
        self.threads: Numbering[int] = Numbering()
        self.threads.number(start.main_thread)

    def us(self, seconds: float) -> float:
        return max(seconds - self.start.origin, 0) * 1e6

    def add_stacks(self, links: List[Tuple[int, Frame]]) -> None:
        for link in links:
            self.stacks.add(*link)
        self.entries.stacks += links

    def add_loop(self, number: int) -> LoopBook:
        return self.loops.setdefault(number, LoopBook(self))

    def add_sample(self, thread: int, since: float, now: float, stack: int, *facts: Any) -> None:
        sample = Sample(self.us(since), self.us(now), self.threads.number(thread), stack, *facts)
        latest = self.samples.get(sample.thread)
        if latest and (latest.end_us, latest[3:]) == (sample.start_us, sample[3:]):
            sample = latest._replace(end_us=sample.end_us)
        elif latest:
            self.entries.samples.append(latest)
        self.samples[sample.thread] = sample

    def add_childs_samples(self, rows: List[Tuple[object, float, float, int, str, bool]]) -> None:
        """Each begins with what tells its thread apart. As they grow many, ever more messages are passed over."""
        self._childrens_messages += 1
        if self._childrens_messages % (1 << (self._childrens_rows // _CHILDRENS_ROWS_OF_A_WIDTH)) == 0:
            self._childrens_rows += len(rows)
            self.entries.samples += [
                Sample(self.us(since), self.us(now), ~self._childrens_threads.number(thread), stack, kernel, has_run)
                for thread, since, now, stack, kernel, has_run in rows
            ]

    def add_span(
        self, activity: Activity, name: str, stack: int, started: float, ended: float, detail: Detail = Detail.NONE
    ) -> None:
        start_us, end_us = self.us(started), self.us(ended)
        self.keep_span(Span(activity, name, stack, start_us, end_us, 1, end_us - start_us, detail))

    def keep_span(self, span: Span) -> None:
        self._keep(span, (*span[:3], span.detail), self._spans, self.entries.spans)

    def keep_runs(self, runs: Runs) -> None:
        self._keep(runs, runs[:7], self._runs, self.entries.runs)

    def last_line(self, seen_us: float) -> bytes:
        """It first adds what is complete to `lines`."""
        still_open = Entries(spans=[*self._spans.values()], runs=[*self._runs.values()])
        still_open.samples, still_open.hangs = [*self.samples.values()], [*filter(None, [self.hang])]
        for loop in self.loops.values():
            loop.hand_over(still_open)
        done, self.entries = self.entries, Entries()
        self.lines += filter(None, [job_file.line(done)])
        return job_file.line(still_open, (seen_us, self.state))

    def _keep(self, row: Row, key: object, still_open: Dict[object, Row], done: List[Row]) -> None:
        earlier = still_open.pop(key, None)
        row = merged(earlier, row) if earlier else row
        if row.times < 1 << (self._row_count // _ROWS_OF_A_WIDTH) and len(still_open) < _MOST_OPEN_ROWS:
            still_open[key] = row
        else:
            done.append(row)
            self._row_count += 1
