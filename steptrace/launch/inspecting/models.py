"""Notes the user's calls of Keras. Whether a result depends on the batches is tried on a few examples."""

import functools
import inspect
import sys
from typing import Any, Callable, Dict, List

import numpy as np
import tensorflow.compat.v1 as tf

from steptrace.hooks.attaching.callbacks import acts_on_batches
from steptrace.interception import Patches
from steptrace.launch.inspecting.call_log import CallLog, Entry
from steptrace.launch.inspecting.datasets import Datasets, is_a_dataset, length
from steptrace.launch.inspecting.functions import Functions
from steptrace.launch.watching.python_seeds import state_of_draws
from steptrace.remedies.inspection import LARGE_BATCH, USUAL_BATCH, Trait
from steptrace.tuning.fingerprints import digest

_TRIED_ROWS = 100  # So that the last batch is a short one.
_LEAST_SECS = 0.05  # Of the calls at one place, for them to be worth that.
_MOST_INPUTS = 64


class ModelCalls:
    def __init__(self, log: CallLog, datasets: Datasets, patches: Patches) -> None:
        self._log, self._datasets = log, datasets
        self.is_keras_3 = False
        for method in ("compile", "fit", "fit_generator", "evaluate", "predict"):
            patches.when_imported(f"Model.{method}", functools.partial(self._call, method))
        patches.when_imported("Layer.adapt", functools.partial(self._call, "adapt"))

    def _call(self, method: str, call: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        entry = self._log.note(method)
        if entry and method == "compile":
            entry.mark(
                Trait.SINGLE_STEPS, kwargs.get("steps_per_execution") in (None, 1) and not kwargs.get("run_eagerly")
            )
            entry.mark(Trait.RUNS_EAGERLY, kwargs.get("run_eagerly"))
        if entry is None or method == "compile":
            return call(model, *args, **kwargs)
        self.is_keras_3 = "keras.src.trainers.trainer" in sys.modules and "tf_keras" not in str(type(model).__mro__)
        names = list(inspect.signature(call).parameters)[1:]
        given = {**dict(zip(names, args)), **kwargs}
        with entry.looking():
            self._note(entry, model, given.get(names[0]), given, "batch_size" in names)
        with entry.timing():
            return call(model, *args, **kwargs)

    def _note(self, entry: Entry, model: Any, data: Any, given: Dict[str, Any], takes_a_size: bool) -> None:
        method, rows, size = entry.calls.method, _rows(data), given.get("batch_size") or USUAL_BATCH
        limits = [given[name] for name in ("steps", "steps_per_epoch", "validation_steps") if given.get(name)]
        entry.calls.limits = sorted({*entry.calls.limits, *map(int, limits)})
        callbacks = list(getattr(given.get("callbacks"), "callbacks", given.get("callbacks")) or ())
        entry.mark(Trait.BATCH_CALLBACK, any(map(acts_on_batches, callbacks)))
        entry.mark(Trait.VALIDATION_CALLBACK, any(map(self._may_watch_validation, callbacks)))
        shapes = (
            [getattr(spec, "shape", None) for spec in tf.nest.flatten(data.element_spec)] if is_a_dataset(data) else []
        )
        entry.mark(Trait.SINGLE_ELEMENTS, method == "adapt" and shapes and all(shape == () for shape in shapes))
        is_fixed = shapes and all(shape is not None and shape.rank and shape[1:].is_fully_defined() for shape in shapes)
        entry.mark(Trait.VARYING_SHAPES, not (rows or is_fixed))
        entry.mark(
            Trait.UNKNOWN_LENGTH,
            (_lacks_a_length(data) and not (given.get("steps") or given.get("steps_per_epoch")))
            or (_lacks_a_length(given.get("validation_data")) and not given.get("validation_steps")),
        )
        examples = [data, given.get("y"), given.get("sample_weight")]
        if method.startswith("fit"):
            entry.mark(Trait.VALIDATES, given.get("validation_data") is not None or given.get("validation_split"))
            entry.mark(Trait.ONE_STEP, 0 < rows <= size)
            entry.mark(Trait.ONE_ARRAY, isinstance(data, (np.ndarray, tf.Tensor)) and given.get("batch_size", 1))
            self._note_training_data(entry, data, given)
            held_out = given.get("validation_data")
            examples = [*held_out, None][:3] if isinstance(held_out, (tuple, list)) else examples
            rows = _rows(examples[0]) * (1 if examples[0] is not data else given.get("validation_split") or 0)
            size = given.get("validation_batch_size") or size
        is_plain = takes_a_size and not limits and (method == "fit" or not callbacks)
        entry.mark(Trait.ONE_BATCH, is_plain and 0 < rows <= LARGE_BATCH)
        entry.mark(Trait.SMALL_BATCHES, is_plain and rows > 2 * size and size <= LARGE_BATCH / 4)
        if is_plain and rows and method != "adapt" and not entry.deferred[2:]:
            few = tf.nest.map_structure(
                lambda array: None if array is None else array[: max(_TRIED_ROWS, 2 * size + 1)], examples
            )
            entry.defer(functools.partial(_try_other_batches, entry, model, few, size, rows <= LARGE_BATCH))

    def _note_training_data(self, entry: Entry, data: Any, given: Dict[str, Any]) -> None:
        if is_a_dataset(data) and not given.get("steps_per_epoch"):
            self._datasets.mark_repeatable(entry, data)
        else:
            entry.mark(Trait.REPEATABLE, False)
        is_a_loader = {"Sequence", "PyDataset"} & {kind.__name__ for kind in type(data).__mro__}
        if is_a_loader and hasattr(data, "on_epoch_end") and getattr(data, "workers", 1) == 1:
            entry.defer(functools.partial(self._try_loader, entry, data))

    def _try_loader(self, entry: Entry, loader: Any) -> None:
        before, functions = state_of_draws(), Functions(self._log)
        with functions:
            batches = [digest(map(np.asarray, tf.nest.flatten(loader[0]))) for _ in range(2)]
        entry.calls.loader = functions.ran() if len(set(batches)) == 1 and state_of_draws() == before else []

    def _may_watch_validation(self, callback: Any) -> bool:
        is_the_users = self._log.path_of(inspect.getfile(type(callback))) or "Lambda" in type(callback).__name__
        return bool(is_the_users or str(getattr(callback, "monitor", "")).startswith("val"))


def _rows(data: Any) -> int:
    """0 unless it is arrays."""
    if isinstance(data, (list, tuple)) and len(data) > _MOST_INPUTS:
        return 0
    shapes = [
        tuple(getattr(array, "shape", ())) if hasattr(array, "__array__") else () for array in tf.nest.flatten(data)
    ]
    return int(shapes[0][0] or 0) if shapes and all(shapes) else 0


def _lacks_a_length(data: Any) -> bool:
    return length(data) is None if is_a_dataset(data) else hasattr(data, "__next__") and not hasattr(data, "__len__")


def _try_other_batches(entry: Entry, model: Any, examples: List[Any], size: int, is_one_batch: bool) -> None:
    inputs, labels, weights = examples
    run: Callable[..., Any] = functools.partial(model.evaluate, inputs, labels, sample_weight=weights, verbose=0)
    if entry.calls.method == "predict":
        run = functools.partial(model.predict, inputs, verbose=0)
    if entry.calls.secs >= _LEAST_SECS or entry.calls.method == "fit":
        is_direct = is_one_batch and entry.calls.method == "predict"
        usual = run(batch_size=size)
        entry.mark(
            Trait.BATCHES_DO_NOT_MATTER,
            _agree(usual, model.predict_on_batch(inputs) if is_direct else run(batch_size=LARGE_BATCH)),
        )


def _agree(first: Any, second: Any) -> bool:
    ours, theirs = tf.nest.flatten(first), tf.nest.flatten(second)
    return len(ours) == len(theirs) and all(
        type(one) is type(other) and np.shape(one) == np.shape(other) and np.allclose(one, other, 1e-4, 1e-5)
        for one, other in zip(ours, theirs)
    )
