"""Joins a TensorFlow 2 program: it steps in front of functions, iterators, tapes and optimizers."""

import logging
import os
import sys
import threading
import weakref
from time import perf_counter
from types import MethodType
from typing import Any, Callable, Dict, List, Optional

from steptrace import internals
from steptrace.capture import keras_backend, marks
from steptrace.errors import SteptraceError, describe_exception
from steptrace.hooks.adapters.loose_runs import LooseCalls
from steptrace.hooks.attaching import coordinator
from steptrace.hooks.attaching.eager_loop import counter_of
from steptrace.hooks.attaching.step_finder import ONE_STEP, Mark, StepFinder
from steptrace.hooks.base import StepHook
from steptrace.hooks.graph import datasets, feeds, padding
from steptrace.hooks.graph.functions import FunctionTraits, traits_of
from steptrace.hooks.graph.retracing import Compilations, Retraces
from steptrace.hooks.runtime.compat import tf
from steptrace.hooks.runtime.hook_state import probe_for
from steptrace.model.activity import Activity
from steptrace.probe.sampler import programs_threads
from steptrace.probe.stacks import RawStack, stack_at
from steptrace.probe.threads import get_ident
from steptrace.record.manifest import LoopState

_log = logging.getLogger("steptrace")
_SITE = "_steptrace_site"
_NO_EXAMPLES = -1
_MARKED = "the marked step"


def _on_one_batch(method: Any, *args: Any, **kwargs: Any) -> Any:
    """Keras 2 drops an iterator once its own frame has gone. Without this one, the wait would seem the user's."""
    return method(*args, **kwargs)


class _ThreadState(threading.local):
    finder: Optional[StepFinder] = None
    is_met = False
    depth = 0  # Of marked blocks.


class EagerWatcher(marks.MarkListener):
    """No fault of its own reaches training: after one, it says so and only passes calls on.

    Args:
        infers: False: only Keras and `steptrace.step` say what a step is.
    """

    def __init__(self, hooks: List[StepHook], infers: bool = True) -> None:
        self.hooks, self._infers, self._pid = hooks, infers, os.getpid()
        self._is_on = True
        self._local = _ThreadState()
        self._finders: List[StepFinder] = []
        self._traits: "weakref.WeakKeyDictionary[Any, FunctionTraits]" = weakref.WeakKeyDictionary()
        self._sites: Dict[RawStack, RawStack] = {}
        self.probe = probe_for(hooks)[0]
        self.probe.hold(self, lambda: self.finish(LoopState.FINISHED))
        self.probe.shared(self.probe.keras_lines.watch)
        self.patches, self._workers = self.probe.patches(), coordinator.CoordinatedWorkers(hooks)
        function_class, _ = internals.home("Function.choose") or (object, "")
        self._loose = LooseCalls(self.probe)
        self._retraces, self._compilations = Retraces(function_class), Compilations()
        self.patches.at("ConcreteFunction.call", self._call_function)
        self.patches.at("Function.trace", self._trace_function)
        self.patches.at("Tape.__enter__", self._enter_tape)
        self.patches.at("Dataset.__init__", self._make_dataset)
        self.patches.at("Iterator.create", self._make_iterator)
        for name in ("Iterator.next", "Iterator.next_optional", "DeviceIterator.next", "DeviceIterator.next_optional"):
            self.patches.at(name, self._next_batch)
        self.patches.when_imported("Coordinator.schedule", self._schedule)
        self.patches.when_imported("Worker.run", self._run_on_a_worker)
        for stage in ("train", "test", "predict") if internals.version() >= (2, 4) else ():
            self.patches.when_imported(f"Model.{stage}_on_batch", _on_one_batch)
        if infers:
            self.patches.at("Function.choose", self._choose_function)
            self.patches.when_imported("Optimizer.apply", self._apply)
            for name in ("assign", "assign_add", "assign_sub"):
                self.patches.at(f"Variable.{name}", self._assign)
            marks.listeners.append(self)

    @property
    def only_times(self) -> Optional[str]:
        """Why, if its steps could not be traced."""
        return coordinator.WHY_UNTRACED if self._workers.has_begun else None

    def finish(self, state: LoopState) -> None:
        self._is_on = False
        self.patches.undo()
        if self in marks.listeners:
            marks.listeners.remove(self)
        self._workers.finish(state)
        self._loose.flush()
        while self._finders:
            self._finders.pop().finish(state)
        self.probe.release(self)

    def finder(self) -> Optional[StepFinder]:
        """This thread's, unless it is building a graph or is inside something that is timed as a whole."""
        local = self._local
        finder = local.finder
        if not (finder or local.is_met):
            # Asking for a thread of TensorFlow's own would add it to those that the program may wait for.
            local.is_met, thread = True, threading.get_ident() in programs_threads() and threading.current_thread()
            is_programs = thread and not (
                type(thread).__name__ == "_MirroredReplicaThread" or coordinator.is_coordinating(thread)
            )
            finder = local.finder = StepFinder(self.probe, self.hooks, self._infers) if is_programs else None
            self._finders = [each for each in self._finders if each.thread.is_alive() or each.is_tracing]
            self._finders += [finder] if finder else []
        is_free = finder and self._is_on and not finder.is_busy
        return finder if is_free and tf.executing_eagerly() and os.getpid() == self._pid else None

    def safely(self, action: Callable[..., Any], *args: Any) -> Any:
        try:
            return action(*args)
        except Exception as error:
            cause = str(error) if isinstance(error, SteptraceError) else describe_exception(error)
            _log.warning("steptrace: cannot trace this loop (%s). Training goes on.", cause)
            self.finish(LoopState.STOPPED)
            return None

    def begin_marked_step(self) -> None:
        finder = self.finder()
        self._local.depth += 1
        if finder and self._local.depth == 1 and not (finder.mark and finder.mark.is_tight):
            self.safely(lambda: finder.begin_mark(_users_mark(finder)))

    def end_marked_step(self, error: Optional[BaseException]) -> None:
        finder = self.finder()
        self._local.depth -= 1
        if finder and not self._local.depth and finder.mark and not finder.mark.is_tight:
            self.safely(finder.end_mark, error)

    def mark_boundary(self) -> None:
        finder = self.finder()
        if finder and not (finder.mark and finder.mark.is_tight):
            self.safely(_cross_boundary, finder)

    def _choose_function(self, call: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        finder = self._local.finder
        if finder and finder.fast_step:  # Keras calls it in every step, which from now on does not pass this way.
            finder.fast_step.loop.bypasses.set(function, "_call", MethodType(call, function))
        if finder is None or finder.is_busy or finder.mark:
            return call(function, *args, **kwargs)
        finder.called_at = perf_counter()
        try:
            return call(function, *args, **kwargs)
        finally:
            finder.called_at = None

    def _call_function(self, call: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        finder = self._local.finder
        loop = finder.fast_step.loop if finder and finder.fast_step else None
        if loop and not loop.is_compiled and loop.loop.functions.function is function:  # Likewise.
            loop.bypasses.set(function, "_call_flat", MethodType(call, function))
        may_compile = loop and loop.is_compiled and args
        if finder and may_compile and self.safely(self._compilations.are_new, function.graph, args[0]):
            self.safely(finder.leave_fast_path)
        finder = None if finder and finder.is_busy else self.finder()
        if finder is None:
            return call(function, *args, **kwargs)
        known = self.safely(self._begin_function, finder, function, args)
        finder.is_busy, started = True, perf_counter()
        try:
            results = call(function, *args, **kwargs)
        except BaseException as error:
            if known and known.kind.is_step:
                self.safely(finder.fail, error)
            raise
        finally:
            finder.is_busy = False
        if known:
            self.safely(finder.end_function, known, started, perf_counter())
        elif finder.loop is None:
            self.safely(self._loose.note, function.graph.name, started, args[0] if args else ())
        return results

    def _begin_function(self, finder: StepFinder, function: Any, args: Any) -> Any:
        traits = self._traits.get(function.graph)
        is_new = traits is None
        if traits is None:
            traits = self._traits[function.graph] = traits_of(function)
        new_shapes = self._compilations.cause(function.graph, args[0]) if traits.is_compiled and args else None
        known = finder.begin_function(function, traits, is_new or bool(new_shapes), new_shapes)
        graph = finder.loop and finder.loop.loop.functions
        if is_new and args and graph and graph.function is function:
            graph.open_length = feeds.open_length(zip(function.graph.inputs, args[0]))
        if args and finder.loop and graph and graph.function is function and finder.loop.log.loop.padding is None:
            finder.loop.log.loop.padding = None if traits.reads_input else padding.of(_sequences(args[0]))
        lacks_batch = graph and graph.function is function and not graph.batch_size
        if args and (lacks_batch or (known and known.kind.examples == 0)):
            shapes = [each._shape_tuple() for each in args[0] if hasattr(each, "_numpy")]
            examples = feeds.examples_in(shapes)
            if graph and lacks_batch:
                graph.batch_size = examples
            if known:
                known.kind.examples = examples or _NO_EXAMPLES
        return known

    def _trace_function(self, trace: Any, *args: Any, **kwargs: Any) -> Any:
        if self._local.finder and self._local.finder.fast_step:
            self.safely(self._local.finder.leave_fast_path)
        finder = self.finder()
        if finder is None:
            return trace(*args, **kwargs)
        finder.is_busy, started = True, perf_counter()
        try:
            function = trace(*args, **kwargs)
        finally:
            finder.is_busy = False
        self.safely(self._note_tracing, finder, function, started, perf_counter())
        return function

    def _note_tracing(self, finder: StepFinder, function: Any, started: float, ended: float) -> None:
        graph, stack = function.graph, self.probe.stacks.number(stack_at(sys._getframe()))
        self.probe.tell("add_span", Activity.COMPILE, graph.name, stack, started, ended)
        finder.traced_function(graph.name, self._retraces.cause(graph), started, ended)

    def _schedule(self, schedule: Any, *args: Any, **kwargs: Any) -> Any:
        self.safely(self._workers.note_scheduling)
        return schedule(*args, **kwargs)

    def _run_on_a_worker(self, process: Any, worker: Any, closure: Any) -> None:
        started = perf_counter()
        process(worker, closure)
        if self._is_on:
            self.safely(self._workers.note, worker.worker_index, closure, started)

    def _enter_tape(self, enter: Any, tape: Any) -> Any:
        finder = self.finder()
        if finder:
            self.safely(finder.begin_tape)
        return enter(tape)

    def _apply(self, apply: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        finder = self.finder()
        # Inside a tf.function too, if it adds up batches: its counter thereby learns how many make a step.
        is_wanted = finder or (self._is_on and getattr(optimizer, "gradient_accumulation_steps", None))
        counter = self.safely(counter_of, optimizer) if is_wanted and keras_backend.is_tensorflow(optimizer) else None
        if finder is None or counter is None:
            return apply(optimizer, *args, **kwargs)
        known = self.safely(finder.begin_update, counter)
        finder.is_busy = True
        try:
            result = apply(optimizer, *args, **kwargs)
        except BaseException as error:
            self.safely(finder.fail, error)
            raise
        finally:
            finder.is_busy = False
        if known:
            self.safely(finder.end_update, known)
        return result

    def _assign(self, assign: Any, variable: Any, *args: Any, **kwargs: Any) -> Any:
        result = assign(variable, *args, **kwargs)
        finder = self.finder() if variable.trainable else None
        if finder:
            self.safely(finder.assigned, variable)
        return result

    def _make_dataset(self, init: Any, dataset: Any, *args: Any, **kwargs: Any) -> None:
        init(dataset, *args, **kwargs)
        vars(dataset)[datasets.MADE_AT] = stack_at(sys._getframe())

    def _make_iterator(self, create: Any, iterator: Any, dataset: Any) -> None:
        create(iterator, dataset)
        finder = self.finder()
        if finder:
            finder.latest_iterator = weakref.ref(iterator)

    def _next_batch(self, take: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        finder = self._local.finder
        if finder and finder.fast_step and finder.fast_step.loop.input:
            loop, known, started = finder.fast_step.loop, finder.fast_step.loop.input, perf_counter()
            batch = take(iterator, *args, **kwargs)
            finder.fast_step_began = ended = perf_counter()
            loop.log.events.append((known, started, ended, get_ident()))
            return batch
        finder = self.finder()
        if finder is None:
            return take(iterator, *args, **kwargs)
        site = vars(iterator).get(_SITE)
        if site is None:  # Each epoch has a new iterator, and they are all one kind of run.
            site = stack_at(sys._getframe())
            site = vars(iterator)[_SITE] = self._sites.setdefault(site, site)
        self.safely(finder.expect, id(site))
        finder.is_busy, started = True, perf_counter()
        try:
            batch = take(iterator, *args, **kwargs)
        except BaseException:
            self.safely(finder.fail, StopIteration())
            raise
        finally:
            finder.is_busy = False
        self.safely(finder.got_batch, iterator, site, started, perf_counter())
        if finder.loop is None:
            self.safely(self._loose.note, "IteratorGetNext", started, batch)
        return batch


def _sequences(tensors: Any) -> List[Any]:
    """The values of those that could be padded. A variable is passed as its handle, which has no axes."""
    return [
        each.numpy()
        for each in tensors
        if hasattr(each, "_numpy") and each.dtype.is_numpy_compatible and padding.may_be_padded(each._shape_tuple())
    ]


def _users_mark(finder: StepFinder) -> Mark:
    """From the first one on, steps are counted by the marks alone."""
    loop = finder.training or finder.loop_of(None)
    if finder.infers:
        finder.infers, loop.loop.counter = False, lambda: None
    return Mark(loop, _MARKED, ONE_STEP, is_tight=False)


def _cross_boundary(finder: StepFinder) -> None:
    if finder.mark is None and not (finder.infers and finder.training):  # Or else it has been counted.
        finder.adopt_work(_users_mark(finder))
    finder.end_mark()
    finder.begin_mark(_users_mark(finder))
