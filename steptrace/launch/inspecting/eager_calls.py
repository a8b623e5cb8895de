"""Notes the parts of an eager step that could each be a tf.function: calls of a model, and an optimizer's updates."""

import collections
import contextlib
import sys
import threading
from typing import Any, Dict, Iterator, Optional, Set

import numpy as np
import tensorflow.compat.v1 as tf

from steptrace import internals
from steptrace.interception import Patches
from steptrace.launch.inspecting.call_log import CallLog, Entry
from steptrace.launch.inspecting.functions import Functions
from steptrace.remedies.inspection import MODEL_CALL, UPDATES, Inspection, Trait

_WATCHED_CALLS = (2, 3)  # The first builds the layers.
_MOST_SHAPES = 4  # A function is traced for each.


class EagerCalls:
    def __init__(self, seen: Inspection, log: CallLog, functions: Functions, patches: Patches) -> None:
        self._seen, self._log, self._functions = seen, log, functions
        self._shapes: Dict[Entry, Set[object]] = collections.defaultdict(set)
        self._inside_one: Set[int] = set()  # The threads.
        patches.at("get_seed", self._note_seed)
        patches.when_imported("Optimizer.apply", self._update)
        patches.when_imported("Model.__call__", self._call)

    def _note_seed(self, get_seed: Any, op_seed: Optional[int]) -> Any:
        if self._functions.is_on and tf.executing_eagerly() and get_seed(0)[0] != internals.get("unseeded"):
            draws = self._seen.seeded_draws
            draws += [place for place in self._log.stack(sys._getframe()) if place not in draws]
        return get_seed(op_seed)

    def _update(self, apply: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        entry = self._note(apply.__name__, *UPDATES)
        if entry and entry.calls.count in _WATCHED_CALLS:
            self._seen.optimizer_attributes = sorted({*self._seen.optimizer_attributes, *dir(optimizer)})
        with self._inside(entry) if entry else contextlib.nullcontext():
            return apply(optimizer, *args, **kwargs)

    def _call(self, call: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        entry = self._note(MODEL_CALL)
        if entry is None:
            return call(model, *args, **kwargs)
        with self._inside(entry):
            result = call(model, *args, **kwargs)
        with entry.looking():
            self._look(entry, tf.nest.flatten([args, kwargs]), tf.nest.flatten(result))
        return result

    def _note(self, method: str, *through: str) -> Optional[Entry]:
        is_outermost = tf.executing_eagerly() and threading.get_ident() not in self._inside_one
        return self._log.note(method, through) if is_outermost else None

    @contextlib.contextmanager
    def _inside(self, entry: Entry) -> Iterator[None]:
        is_watched = entry.calls.count in _WATCHED_CALLS
        entry.mark(Trait.WATCHED, is_watched)
        self._inside_one.add(threading.get_ident())
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(self._functions) if is_watched else stack.enter_context(entry.timing())
                yield
        finally:
            self._inside_one.discard(threading.get_ident())

    def _look(self, entry: Entry, given: Any, results: Any) -> None:
        arrays = [value for value in given if not isinstance(value, (bool, type(None)))]
        are_plain = all(isinstance(value, (np.ndarray, tf.Tensor)) for value in [*arrays, *results])
        has_masks = any(getattr(value, "_keras_mask", None) is not None for value in [*arrays, *results])
        entry.mark(Trait.PLAIN_TENSORS, are_plain and not has_masks)
        entry.mark(Trait.KEEPS_LOGITS, any(hasattr(value, "_keras_logits") for value in results))
        if are_plain and len(self._shapes[entry]) <= _MOST_SHAPES:
            self._shapes[entry].add(tuple(tuple(value.shape) for value in arrays))
        entry.mark(Trait.VARYING_SHAPES, len(self._shapes[entry]) > _MOST_SHAPES)
