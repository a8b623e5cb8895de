"""What every stage of a loop's account works with."""

import collections
from typing import Dict, List, Optional

from steptrace.analysis.loop.call_sites import NEW_OPS, CallSites
from steptrace.analysis.loop.input_report import InputReporter
from steptrace.analysis.loop.measured_steps import MeasuredSteps
from steptrace.analysis.loop.parts import Basis, Label, PartList
from steptrace.analysis.loop.traces import LoopTraces
from steptrace.model.activity import Activity, Detail
from steptrace.model.loop import LoopStyle, Purpose, Retrace, RunKind
from steptrace.model.stacks import place_of

_GROWTH_RUNS = 3  # Fewer first runs from one line are just its first uses.
_LATE_OPS_READ = 2000
LARGE_BYTES = 1 << 18  # Copying less takes no longer than a run varies by.
_SMALL_FEED_BYTES = 1 << 10  # Converting less takes no longer than looking the feed up does.
# TensorFlow's own Python, with nothing to convert or wait for, in calls of an empty function on the job's machine.
_BARE_RUN_CALLS = 2100  # On either side of `Session.run`'s call of the runtime.


class Ledger:
    def __init__(self, measured: MeasuredSteps, traces: LoopTraces) -> None:
        self.measured, self.loop, self.machine, self.traces = measured, measured.loop, measured.job.machine, traces
        self.sites, self.parts, self.input = CallSites(measured), PartList(), InputReporter(measured, traces)
        self.scale, self.busy_cores = self.loop.steps_per_iteration, measured.busy_cores()
        rates = {key: measured.per_step(key) * self.scale for key in self.loop.kinds}
        self.rates: Dict[str, float] = {key: rate for key, rate in rates.items() if rate}  # Runs in an iteration.
        self.warnings: List[str] = []
        self.waiting_op: Optional[str] = None

    def grows(self, key: str) -> bool:
        return self.loop.kinds[key].is_new and self.rates[key] * self.measured.count / self.scale >= _GROWTH_RUNS

    def hidden_wait_us(self, wait_us: float, rate: float) -> float:
        """Input is made while steptrace works too, so a loop that mostly waits would otherwise wait that much more."""
        measured = self.measured
        step_us = sum(group.us for group in measured.untraced) / measured.untraced_count
        return measured.hidden_us * self.scale / rate if wait_us * rate > step_us * self.scale / 2 else 0

    def new_ops(self, kind: RunKind) -> Label:
        """At the line that made most of the ops that came late."""
        if self.loop.style != LoopStyle.SESSION:
            return self.retracing(kind)
        made_at = self.traces.context.tracebacks.stacks
        late = list(made_at)[self.loop.graph_ops_at_start : self.loop.graph_ops_at_end or None]
        places = collections.Counter(place_of(made_at[name]) for name in late[:_LATE_OPS_READ])
        place = places.most_common(1)[0][0] if len(late) >= _GROWTH_RUNS else None
        return NEW_OPS._replace(source=place or self.sites.place(kind.stack))

    def retracing(self, kind: RunKind) -> Label:
        """For the building of a graph, or for its first run. Keras calls its function from one of another name."""
        kinds = self.loop.kinds
        if kind.retrace == Retrace.COMPILED_SHAPE:
            name, place = f"compiling and running {kind.name} for a new shape", self.sites.place(kind.stack)
            return Label(Activity.GRAPH_CHANGE, name, place, Detail.RETRACING, kind.name)
        tracing = [key for key in self.rates if kinds[key].purpose == Purpose.TRACING]
        key = max(tracing, key=lambda other: (kinds[other].name == kind.name, self.rates[other]), default=None)
        traced = kind if key is None else kinds[key]
        place = self.sites.place(traced.stack)
        return Label(Activity.GRAPH_CHANGE, f"retracing {traced.name}", place, Detail.RETRACING, traced.name)

    def take_python_around(self, kind: RunKind, micros: float, rate: float, bare_label: Label) -> float:
        """Books what a run spends before and after TensorFlow's runtime, and returns the rest."""
        if not kind.probed.count:
            return micros
        before, extending, after = (us / kind.probed.count for us in (kind.before_us, kind.extending_us, kind.after_us))
        shrink = min(micros / kind.probed.mean_us, 1) if before + extending + after > micros / 2 else 1
        place, bare_us = self.sites.place(kind.stack), _BARE_RUN_CALLS * self.machine.call_us
        feed = next((feed for feed in kind.feeds if feed.is_converted and feed.bytes >= _SMALL_FEED_BYTES), None)
        feed = feed or next((feed for feed in kind.feeds if feed.bytes >= LARGE_BYTES), None)
        feeding = max(before - bare_us, 0) if feed else 0
        fetching = max(after - bare_us, 0) if kind.fetched_bytes else 0
        # Every run looks for new ops, and one that lost its core just then would seem to have found some.
        has_grown = self.loop.graph_ops_at_end != self.loop.graph_ops_at_start
        extending = extending if has_grown and extending > bare_us else 0
        if feed and feeding:
            detail = Detail.CONVERSION if feed.is_converted else Detail.NONE
            self.parts.add(Label(Activity.FEED, feed.name, place, detail, feed.name), feeding * shrink * rate)
        if fetching:
            self.parts.add(Label(Activity.FETCH, next(iter(kind.fetched_bytes)), place), fetching * shrink * rate)
        if extending:
            self.parts.add(self.new_ops(kind), extending * shrink * rate)
        rest_us = (before + after - feeding - fetching) * shrink
        if (
            bare_label.kind == Activity.OVERHEAD and self.loop.changed_feeds
        ):  # The feeds that were described are not all.
            name = next(iter(self.loop.changed_feeds.values())).name
            self.parts.add(Label(Activity.FEED, name, place), (rest_us - 2 * bare_us) * rate, basis=Basis.INFERRED)
            rest_us = min(rest_us, 2 * bare_us)
        self.parts.add(bare_label, rest_us * rate)
        return max(micros - (before + after + extending) * shrink, 0)
