"""The user's call stacks, which all the parts of a report share."""

from typing import Dict, Iterable, Optional

from steptrace.model.frames import Frame, Stack, users_frames
from steptrace.model.job import Job
from steptrace.model.trace import Numbering
from steptrace.views.report.payload import SourceFrame, SourceTable


class Sources:
    """Only the stacks that have been given a number reach the page."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._stacks: Numbering[Stack] = Numbering()
        self._by_place: Dict[str, Stack] = {}
        self._stacks.number(())
        for job in jobs:
            numbers = {number for loop in job.loops for number in loop.stack_numbers()}
            numbers.update([s.stack for s in job.samples], [s.stack for s in job.spans], [h.stack for h in job.hangs])
            numbers.update(each.stack for each in job.runs)
            for number in sorted(numbers):
                self._note(users_frames(job.stacks[number]))

    def number(self, stack: Stack) -> int:
        known = len(self._stacks.values)
        number = self._stacks.number(stack)
        if number == known:
            self._note(stack)
        return number

    def leading_to(self, place: Optional[str]) -> int:
        """The number of a stack that ends at that line."""
        return self.number(self._by_place.get(place or "", ()))

    def _note(self, stack: Stack) -> None:
        for depth, frame in enumerate(stack, 1):
            self._by_place.setdefault(frame.place, stack[:depth])

    def table(self) -> SourceTable:
        frames: Numbering[Frame] = Numbering()
        stacks = [list(frames.numbers(stack)) for stack in self._stacks.values]
        return SourceTable(stacks, [SourceFrame(each.place, each.function, each.text) for each in frames.values])
