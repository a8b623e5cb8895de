"""The closer timing of `py_func`s and of a session's runs, which is in place only during a window."""

import collections
import threading
import time
from time import perf_counter
from typing import Any, Dict, Optional, Set, Tuple

import numpy as np

from steptrace import internals
from steptrace.hooks.graph.feeds import FeedWatcher, fed_tensors
from steptrace.hooks.graph.fetches import leaves
from steptrace.interception import Patches
from steptrace.internals import Feature
from steptrace.model.loop import RunKind
from steptrace.probe.loop_log import LoopLog
from steptrace.probe.threads import get_ident

_DESCRIBED_RUNS = 3
_LARGEST = 30


class _LatestCall(threading.local):
    started = ended = extending_secs = 0.0
    cpu_at_entry = cpu_before = 0.0


def time_python_ops(log: LoopLog) -> Patches:
    def call_python(call: Any, registry: Any, token: Any, *args: Any, **kwargs: Any) -> Any:
        name = token.decode() if isinstance(token, bytes) else token
        log.inside_python_ops[get_ident()] = name
        wall, cpu = perf_counter(), _thread_time()
        try:
            return call(registry, token, *args, **kwargs)
        finally:
            log.inside_python_ops.pop(get_ident(), None)
            op = log.python_op(name)
            op.calls.add(1, (perf_counter() - wall) * 1e6)
            op.cpu_us += (_thread_time() - cpu) * 1e6

    patches = log.probe.patches()
    if internals.has(Feature.PYTHON_OPS):
        patches.at("py_func", call_python)
    return patches


class SessionProbes:
    def __init__(self, session: Any, log: LoopLog) -> None:
        self._graph, self._latest = session.graph, _LatestCall()
        self._watchers: Dict[int, FeedWatcher] = collections.defaultdict(FeedWatcher)  # By kind of run.
        self._previous: Tuple[Optional[RunKind], Set[int]] = (None, set())  # The latest run, and the ids of its feeds.
        self._patches = time_python_ops(log)
        if internals.has(Feature.FEEDS) and hasattr(session, "_run"):
            self._patches.on(session, "_run", self._enter)
            self._patches.on(session, "_do_call", self._call_runtime)
            self._patches.on(session, "_extend_graph", self._extend_graph)

    def remove(self) -> None:
        self._patches.undo()

    def note(self, kind: RunKind, started: float, ended: float, fetches: Any, feed_dict: Any, results: Any) -> None:
        """Divides an untraced run that this thread has just made."""
        latest = self._latest
        if latest.started < started:  # A callable, which goes straight to the runtime.
            return
        kind.probed.add(1, (ended - started) * 1e6)
        # By the thread's own clock, as it may also have waited for the interpreter.
        kind.before_us += min(latest.started - started, latest.cpu_before) * 1e6
        kind.extending_us += latest.extending_secs * 1e6
        kind.after_us += (ended - latest.ended) * 1e6
        if kind.probed.count <= _DESCRIBED_RUNS:
            fed = list(fed_tensors(self._graph, feed_dict))
            kind.feeds = self._watchers[id(kind)].describe(fed)
            kind.fetched_bytes = _fetched_bytes(fetches, results)
            self._compare_batches(kind, {id(value) for _, value in fed})

    def _compare_batches(self, kind: RunKind, given: Set[int]) -> None:
        """With the run before, if one of the two trains."""
        (earlier, before), self._previous = self._previous, (kind, given)
        if earlier and earlier.trains != kind.trains:
            other, own, trained = (earlier, before, given) if kind.trains else (kind, given, before)
            other.shares_batch = bool(other.shares_batch) or own <= trained

    def _enter(self, run: Any, *args: Any, **kwargs: Any) -> Any:
        self._latest.cpu_at_entry = _thread_time()
        return run(*args, **kwargs)

    def _call_runtime(self, call: Any, *args: Any, **kwargs: Any) -> Any:
        self._latest.started, self._latest.extending_secs = perf_counter(), 0.0
        self._latest.cpu_before = _thread_time() - self._latest.cpu_at_entry
        try:
            return call(*args, **kwargs)
        finally:
            self._latest.ended = perf_counter()

    def _extend_graph(self, extend: Any) -> None:
        started = perf_counter()
        extend()
        self._latest.extending_secs = perf_counter() - started


def _thread_time() -> float:
    return time.thread_time() if hasattr(time, "thread_time") else perf_counter()


def _fetched_bytes(fetches: Any, results: Any) -> Dict[str, int]:
    asked, got = list(leaves(fetches)), list(leaves(results))
    names = [str(getattr(each, "name", each)) for each in asked] if len(asked) == len(got) else ["a fetch"] * len(got)
    sizes = {name: int(result.nbytes) for name, result in zip(names, got) if isinstance(result, np.ndarray)}
    return dict(sorted(sizes.items(), key=lambda item: -item[1])[:_LARGEST])
