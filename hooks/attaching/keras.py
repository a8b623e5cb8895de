"""Joins `Model.fit`, `evaluate` and `predict`, in Keras 3 and in tf.keras 2.

A step is one call of the model's train function. The batch callbacks would not do: they enclose other callbacks, and
overriding them makes Keras wait for each step's results.
"""

import functools
import inspect
import sys
import weakref
from time import perf_counter
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence

import numpy as np
import wrapt

from steptrace.capture import keras_backend
from steptrace.capture.role import RunRole
from steptrace.hooks.attaching.callbacks import acts_on_batches
from steptrace.hooks.attaching.eager_loop import NOT_A_STEP, TracedLoop, counter_of
from steptrace.hooks.attaching.step_finder import ONE_STEP, Mark, StepFinder
from steptrace.hooks.attaching.tf_function import EagerWatcher
from steptrace.hooks.graph import padding
from steptrace.hooks.runtime.compat import tf
from steptrace.model.loop import Purpose, RunKind
from steptrace.probe.threads import get_ident
from steptrace.record.layout import EVAL, PREDICT, TRAIN
from steptrace.record.manifest import LoopState

_KERAS_WORDS = {TRAIN: "train", EVAL: "test", PREDICT: "predict"}
_METHODS = {TRAIN: "fit", EVAL: "evaluate", PREDICT: "predict"}
_KERAS_OWN = ("keras.", "tf_keras.", "tensorflow.")
_MOST_INPUTS = 20
_MOST_MODELS = 4  # Whose evaluations or predictions may take turns, and still be numbered on.


class _Forward(NamedTuple):
    model: Callable[[], Any]
    stage: str
    loop: TracedLoop


class KerasAdapter:
    """Each call is a loop. One optimizer's steps are numbered on from call to call, and so are a model's others."""

    def __init__(self, watcher: EagerWatcher, on_error: Callable[[], None] = lambda: None) -> None:
        self._watcher, self._on_error = watcher, on_error
        self._forward: List[_Forward] = []
        self._ends: Dict[Any, Callable[[], None]] = {}

    def join_every_model(self) -> None:
        def begin(stage: str, original: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
            original(callbacks, *args, **kwargs)
            self.begin(stage, getattr(callbacks, "model", None), callbacks.callbacks)

        def end(stage: str, original: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
            original(callbacks, *args, **kwargs)
            self.end(stage, getattr(callbacks, "model", None))

        for stage, word in _KERAS_WORDS.items():
            for action in (begin, end):
                self._watcher.patches.when_imported(f"on_{word}_{action.__name__}", functools.partial(action, stage))

    def begin(self, stage: str, model: Any, callbacks: Sequence[Any]) -> None:
        finder, has_function = self._watcher.finder(), getattr(model, _function_of(stage), None) is not None
        if getattr(model, "_cluster_coordinator", None):  # Its function only schedules a step.
            return
        if finder and has_function and keras_backend.is_tensorflow(model) and (stage == TRAIN or not finder.mark):
            self.end(stage, model)  # Keras tells no callback of a call that raised.
            self._watcher.safely(self._begin_call, finder, stage, model, callbacks)

    def end(self, stage: str, model: Any) -> None:
        self._watcher.safely(self._ends.pop((id(model), stage), lambda: None))

    def finish(self, state: LoopState) -> None:
        while self._ends:
            self._ends.popitem()[1]()
        while self._forward:
            self._forward.pop().loop.finish(state)

    def _begin_call(self, finder: StepFinder, stage: str, model: Any, callbacks: Sequence[Any]) -> None:
        mark = self._training(finder, model) if stage == TRAIN else self._without_training(stage, model)
        mark.loop.name_hooks(callbacks)
        mark.loop.begin_call()
        mark.loop.log.loop.batch_callbacks = [type(own).__name__ for own in callbacks if acts_on_batches(own)]
        graph = mark.loop.loop.functions
        graph.compiled_at, graph.batch_size = (
            self._watcher.probe.keras_lines.made_at.get(id(model), ()),
            graph.batch_size or _batch_size(stage),
        )
        given = calling_local(_METHODS[stage], "x") if hasattr(model, "_steps_per_execution") else None
        inputs = (
            given.values()
            if isinstance(given, dict)
            else given[:_MOST_INPUTS]
            if isinstance(given, (list, tuple))
            else [given]
        )
        arrays = [each[: graph.batch_size] for each in inputs if isinstance(each, np.ndarray) and each.ndim]
        if arrays and graph.batch_size:  # Keras 2's function takes its batches itself.
            mark.loop.log.loop.padding = padding.of(arrays)
        # Keras 2 has already taken the test function out of the model.
        runner = _test_runner(model) if stage == EVAL else None
        attributes, name = (vars(model), mark.name) if runner is None else (vars(runner), "_function")
        function = attributes[name]
        marked = self._marked(mark, function)
        # A callback may use a tf.function's other methods, so that gets a proxy. Keras 3 has a plain function.
        proxy = attributes[name] = (
            functools.wraps(function)(marked)
            if inspect.isfunction(function)
            else wrapt.FunctionWrapper(function, lambda _, __, args, kwargs: marked(*args, **kwargs))
        )

        def end() -> None:
            attributes.update({name: function} if attributes[name] is proxy else {})
            if not mark.loop.tracer.finished:
                mark.loop.end_call()

        self._ends[id(model), stage] = end

    @staticmethod
    def _training(finder: StepFinder, model: Any) -> Mark:
        optimizer = model.optimizer
        # A model with a train_step of its own may leave that optimizer alone, and apply others.
        overrides = not str(type(model).train_step.__module__).startswith(_KERAS_OWN)
        optimizers = [
            each for each in vars(model).values() if hasattr(each, "apply_gradients") and each is not optimizer
        ]
        optimizer = optimizers[0] if overrides and optimizers else optimizer
        loop = finder.loop_of(counter_of(optimizer) if hasattr(optimizer, "iterations") else None)
        # Keras 2 keeps it in a variable, which a strategy mirrors.
        setting = model._steps_per_execution if hasattr(model, "_steps_per_execution") else model.steps_per_execution
        stride = int(setting.numpy() if hasattr(setting, "numpy") else setting or 1)
        loop.log.loop.steps_per_execution = loop.loop.steps_per_call = stride
        may_skip = overrides or hasattr(optimizer, "inner_optimizer") or min(stride, loop.loop.batches_per_step) > 1
        role = ONE_STEP if stride == 1 and not may_skip else RunRole(True, stride, regular=False)
        return Mark(loop, _function_of(TRAIN), role, is_tight=True)

    def _without_training(self, stage: str, model: Any) -> Mark:
        alike = [each for each in self._forward if each.stage == stage]
        own = next((each for each in alike if each.model() is model), None)
        if own is None:
            if len(alike) >= _MOST_MODELS:
                self._forward.remove(alike[0])
                alike[0].loop.finish(LoopState.FINISHED)
            own = _Forward(weakref.ref(model), stage, TracedLoop(self._watcher.hooks, stage, None))
            self._forward.append(own)
        return Mark(own.loop, _function_of(stage), ONE_STEP, is_tight=True)

    def _marked(self, mark: Mark, function: Any) -> Callable[..., Any]:
        watcher, loop, log, thread = self._watcher, mark.loop, mark.loop.log, get_ident()
        owner, is_one_call, events = watcher.finder(), not loop.adds_up_batches, mark.loop.log.events

        def run(*args: Any, **kwargs: Any) -> Any:
            """A step on the fast path calls no other Python of steptrace's, as each call finds the caches cold."""
            started, known, finder = perf_counter(), loop.latest_step, owner
            is_free = finder and loop is finder.training and not (finder.is_busy or finder.mark)
            is_usual = is_free and known and known.role == log.fast_role and not known.kind.is_new and is_one_call
            if finder and is_usual and log.fast_steps_left > 0 and started < log.fast_until and get_ident() == thread:
                log.fast_steps_left -= 1
                finder.fast_step, finder.fast_step_began, finder.is_busy = mark, started, True
            else:
                finder = self._begin_step(mark, args)
                if finder is None:
                    return function(*args, **kwargs)
            try:
                results = function(*args, **kwargs)
            except BaseException as error:
                self._fail(finder, error)
                raise
            if finder.fast_step and known:
                finder.fast_step, finder.is_busy = None, False
                events.append((known, finder.fast_step_began, perf_counter(), thread))
                return results
            if finder.training and finder.training is not loop:
                watcher.safely(_book_inside, finder.training, loop.loop.stage, started, perf_counter())
            watcher.safely(finder.end_mark)
            return results

        return run

    def _begin_step(self, mark: Mark, args: Any) -> Optional[StepFinder]:
        finder = self._watcher.finder()
        if finder is None or finder.mark or mark.loop.tracer.finished:
            return None
        if args and not mark.loop.log.loop.steps:
            self._watcher.safely(mark.loop.describe_input, args[0])
        self._watcher.safely(finder.begin_mark, mark)
        return finder

    def _fail(self, finder: StepFinder, error: BaseException) -> None:
        if finder.fast_step:
            self._watcher.safely(finder.leave_fast_path)
        self._watcher.safely(finder.end_mark, error)
        if not isinstance(error, (StopIteration, tf.errors.OutOfRangeError)):  # Those only end an epoch.
            self._on_error()


def _function_of(stage: str) -> str:
    return f"{_KERAS_WORDS[stage]}_function"


def _book_inside(training: TracedLoop, stage: str, started: float, ended: float) -> None:
    """A step of another loop is one of the training loop's runs."""
    kind = RunKind(_function_of(stage), Purpose.OTHER_LOOP, 0)
    training.note(training.kinds.get(stage) or training.learn(stage, kind, NOT_A_STEP), started, ended)


def _batch_size(stage: str) -> int:
    """Of arrays or a generator in tf.keras 2, whose function takes its batches itself."""
    adapter = getattr(calling_local(_METHODS[stage], "data_handler"), "_adapter", None)
    return int((adapter and adapter.representative_batch_size()) or 0)


def _test_runner(model: Any) -> Optional[Any]:
    return calling_local("evaluate", "test_function_runner") if hasattr(model, "_get_test_function_runner") else None


def calling_local(function: str, name: str) -> Optional[Any]:
    """A local variable of the Keras method that is calling its callbacks."""
    frame: Any = sys._getframe()
    while frame and not (frame.f_code.co_name == function and name in frame.f_code.co_varnames):
        frame = frame.f_back
    return frame.f_locals.get(name) if frame else None
