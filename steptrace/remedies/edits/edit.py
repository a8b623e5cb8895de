"""What an edit is, and what it has to go by."""

import itertools
from dataclasses import dataclass
from typing import Iterator, List, NamedTuple, Optional, Sequence, Tuple

from steptrace.analysis.findings.finding import MINOR
from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.summary import Summary
from steptrace.model.activity import Activity
from steptrace.remedies.inspection import Calls, Inspection, Pipeline, Place
from steptrace.remedies.remedy import Change
from steptrace.remedies.source.files import Node, Project, covers, place_of
from steptrace.remedies.source.patch import Patch
from steptrace.remedies.source.splices import Splice

_MAY_RUN_AGAIN = "that line may run again with other arguments, later in the job than the profile got"


class Edit(NamedTuple):
    what: str
    place: Place
    secs: float  # The most that it could save of the job as far as it was seen.
    splices: Sequence[Splice] = ()
    changes: Change = Change.NOTHING
    period: Optional[int] = 0  # The steps between the costs that it saves. None: only a whole job shows them.
    is_after_training: bool = False
    precedes_tensorflow: bool = False  # So it can change how long that takes to load.
    excludes: str = ""  # Any other edit whose `what` has this.
    doubt: str = ""  # Why it cannot be shown safe, and so stays advice.


class Stage(NamedTuple):
    calls: Calls
    node: Node


@dataclass
class Program:
    seen: Inspection
    project: Project
    summary: Summary
    patch: Patch  # That the profile ran with. `seen` and `project` are of the source without it.
    secs: float
    steps: int
    is_whole: bool  # The profile saw the job to its end.
    cores: int = 1
    memory_bytes: Optional[int] = None

    @property
    def loops(self) -> List[LoopAccount]:
        return self.summary.job.loops if self.summary.job else []

    def matters(self, secs: float) -> bool:
        return secs >= MINOR * self.secs

    def spent(self, *kinds: Activity) -> float:
        """Seconds, in all loops."""
        return sum(loop.wall_us * sum(map(loop.us, kinds)) / loop.step_us for loop in self.loops if loop.step_us) / 1e6

    def in_loops(self, kind: Activity) -> float:
        """Seconds, in all the loops of that kind."""
        return sum(loop.wall_us for loop in self.loops if loop.kind == kind) / 1e6

    @property
    def input_secs(self) -> float:
        """A trace can miss the wait, and a pipeline that is never waited for still takes the ops' cores."""
        reports = [(loop, loop.input) for loop in self.loops if loop.input and loop.step_us]
        busy = (loop.wall_us * (stage.us or 0) / loop.step_us for loop, report in reports for stage in report.stages)
        return max(self.spent(Activity.INPUT, Activity.UNEXPLAINED), sum(busy) / 1e6)

    def calls(self, *methods: str) -> Iterator[Tuple[Calls, Node]]:
        found = ((calls, self.project.call(calls)) for calls in self.seen.calls if calls.method in methods)
        return ((calls, node) for calls, node in found if node)

    def stages(self, pipeline: Pipeline) -> List[Optional[Stage]]:
        """None for one that is not written in the user's source."""
        made = [None if index is None else self.seen.calls[index] for index in pipeline.stages]
        nodes = [calls and self.project.call(calls) for calls in made]
        return [Stage(calls, node) if calls and node else None for calls, node in zip(made, nodes)]

    def has_seen_all(self, calls: Calls, node: Node) -> bool:
        return self.is_whole or calls.ways >= self.project.ways_to(node)

    def period(self, steps: List[int]) -> Optional[int]:
        """Of something that happened after those numbers of steps."""
        during = [step for step in steps if 0 < step < self.steps or (step and not self.is_whole)]
        if during:
            return during[-1] - [0, *during][-2]
        return None if any(steps) else 0

    def of_calls(self, what: str, calls: Calls, node: Node, *made: Splice) -> Edit:
        doubt = "" if self.has_seen_all(calls, node) else _MAY_RUN_AGAIN
        is_after = self.is_whole and calls.steps == [self.steps]
        return Edit(
            what,
            place_of(node),
            calls.secs,
            made,
            period=self.period(calls.steps),
            is_after_training=is_after,
            doubt=doubt,
        )

    def to_a_pipeline(self, edit: Edit, *stages: Stage) -> Edit:
        """With what holds for any edit of those stages."""
        if not all(self.has_seen_all(*stage) for stage in stages):
            return edit._replace(doubt=edit.doubt or _MAY_RUN_AGAIN)
        # Before TensorFlow 2, an op's seed is its number in the graph.
        return edit._replace(changes=Change.NUMBERS) if self.seen.seeds_count_ops else edit

    def autotune(self, node: Node) -> str:
        tf = node.file.tensorflow
        return f"{tf}.data.{'experimental.' * (self.seen.version < [2, 4])}AUTOTUNE" if tf else str(self.cores)

    def together(self, edits: List[Edit]) -> Iterator[Edit]:
        """Like edits at several places are tried as one. The costliest says how far that trial must run."""
        edits = sorted(edits, key=lambda edit: -edit.secs)
        joined = []
        for changes in dict.fromkeys(edit.changes for edit in edits if not edit.doubt):
            safe = [edit for edit in edits if not edit.doubt and edit.changes == changes]
            made, secs = [splice for edit in safe for splice in edit.splices], sum(edit.secs for edit in safe)
            is_after = all(edit.is_after_training for edit in safe)
            joined.append(safe[0]._replace(secs=secs, splices=made, is_after_training=is_after))
        return (edit for edit in [*joined, *(edit for edit in edits if edit.doubt)] if self.matters(edit.secs))

    def places(self, *sources: Optional[str]) -> List[Place]:
        """A profile names a file by the end of its path."""
        named = [source.rpartition(":") for source in sources if source]
        return [
            place
            for name, _, line in named
            for path in self.project.files
            for place in [f"/{path}".endswith(f"/{name}") and self.patch.before(Place(path, int(line)))]
            if place
        ]

    def inside(self, node: Node) -> List[Calls]:
        return [calls for calls in self.seen.calls if any(covers(node, place) for place in calls.stack)]

    def stack_at(self, node: Node) -> List[Place]:
        """Down to that statement, as far as it is known."""
        stack = next((calls.stack for calls in self.inside(node)), [])
        return [*itertools.takewhile(lambda place: not covers(node, place), stack), place_of(node)]

    def longest_period(self, node: Node) -> Optional[int]:
        periods = [self.period(calls.steps) for calls in self.inside(node) if calls.count > 1]
        return max(filter(None, periods), default=None if None in periods or not periods else 0)
