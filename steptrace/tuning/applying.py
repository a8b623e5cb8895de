"""Applies tuned settings to every session, tf.function and pipeline that the process makes from now on.

It loads the moment that TensorFlow has, which may be in the middle of importing `steptrace.hooks`, so it stands apart.
"""

import atexit
import inspect
import logging
import os
import sys
from types import FrameType
from typing import Any, List, Optional, Set

import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.eager import context

from steptrace.errors import InputError, unknown
from steptrace.interception import Interception
from steptrace.tuning.settings import GIN_NAME, Settings

_log = logging.getLogger("steptrace")


def configured(config: Optional[Any], settings: Settings) -> Any:
    """A copy of a `ConfigProto`. Without one, a session would take the eager context's."""
    result = tf.ConfigProto()
    result.CopyFrom(context.context().config if config is None else config)
    result.inter_op_parallelism_threads = settings.inter_op_threads or result.inter_op_parallelism_threads
    result.intra_op_parallelism_threads = settings.intra_op_threads or result.intra_op_parallelism_threads
    if settings.xla is not None:
        levels = tf.OptimizerOptions
        result.graph_options.optimizer_options.global_jit_level = levels.ON_1 if settings.xla else levels.OFF
    rewriter = result.graph_options.rewrite_options
    toggles = {each.name: each.enum_type.values_by_name for each in rewriter.DESCRIPTOR.fields if each.enum_type}
    for name, value in settings.rewrites.items():
        if name not in toggles:
            raise unknown("Grappler pass", name, toggles)
        if value not in toggles[name]:
            raise InputError(f"{GIN_NAME}.rewrites: {name} can be {', '.join(toggles[name])}, but not {value!r}.")
        setattr(rewriter, name, toggles[name][value].number)
    return result


class TunedTensorFlow:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unmet: Set[str] = set(settings.parallel_calls)
        self._interceptions: List[Interception] = [Interception(BaseSession, "__init__", self._make_session)]
        for owner in (dataset_ops.DatasetV1, dataset_ops.DatasetV2) if settings.parallel_calls else ():
            self._interceptions += [Interception(owner, name, self._add_stage) for name in ("map", "interleave")]
        if settings.prefetch or settings.any_order:
            self._interceptions += [
                Interception(dataset_ops.DatasetV1, "_make_one_shot_iterator", self._make_iterator),
                Interception(dataset_ops.DatasetV1, "_make_initializable_iterator", self._make_iterator),
                Interception(iterator_ops.Iterator, "make_initializer", self._make_initializer),
            ]
        if not tf.__version__.startswith("1."):
            self._interceptions.append(Interception(context.Context, "ensure_initialized", self._start_eagerly))
            if settings.prefetch or settings.any_order:
                self._interceptions.append(Interception(iterator_ops.OwnedIterator, "_create_iterator", self._iterate))
        atexit.register(self._warn_of_unmet_lines)

    def _warn_of_unmet_lines(self) -> None:
        for place in sorted(self._unmet):
            _log.warning("steptrace: no map or interleave was added at %s. If the file changed, tune again.", place)

    def _make_session(self, init: Any, session: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        is_a_mistake = config is not None and not isinstance(config, tf.ConfigProto)  # TensorFlow will say so.
        init(session, target, graph, config if is_a_mistake else configured(config, self._settings))

    def _start_eagerly(self, start: Any, eager: Any) -> None:
        """The script has had its say by now, and the runtime has not yet read it."""
        settings = self._settings
        if not eager._initialized:
            eager.inter_op_parallelism_threads = settings.inter_op_threads or eager.inter_op_parallelism_threads
            eager.intra_op_parallelism_threads = settings.intra_op_threads or eager.intra_op_parallelism_threads
            if settings.xla is not None:
                eager.optimizer_jit = settings.xla
            toggles = {name: value == "ON" for name, value in settings.rewrites.items() if value in ("ON", "OFF")}
            eager.set_optimizer_experimental_options(toggles)
        start(eager)

    def _iterate(self, create: Any, iterator: Any, dataset: Any) -> None:
        create(iterator, self._finished(dataset))

    def _add_stage(self, add: Any, *args: Any, **kwargs: Any) -> Any:
        place = _innermost(self._settings.parallel_calls)
        if place is None:
            return add(*args, **kwargs)
        self._unmet.discard(place)
        call = inspect.signature(add).bind(*args, **kwargs)
        calls, cycle = self._settings.parallel_calls[place], call.arguments.get("cycle_length")
        if add.__name__ == "interleave":  # TensorFlow refuses more calls than inputs that are open at once.
            calls = min(calls, cycle) if isinstance(cycle, int) and cycle > 0 else tf.data.experimental.AUTOTUNE
        call.arguments["num_parallel_calls"] = calls
        return add(**call.arguments)

    def _make_iterator(self, make: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return make(self._finished(dataset), *args, **kwargs)

    def _make_initializer(self, make: Any, iterator: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return make(iterator, self._finished(dataset), *args, **kwargs)

    def _finished(self, dataset: Any) -> Any:
        if self._settings.any_order:
            options = tf.data.Options()
            options.experimental_deterministic = False
            dataset = dataset.with_options(options)
        return dataset.prefetch(self._settings.prefetch) if self._settings.prefetch else dataset


def _innermost(places: Any) -> Optional[str]:
    """Among the callers. A stage that is added inside another stage's function belongs to that function."""
    frame: Optional[FrameType] = sys._getframe(1)
    while frame and frame.f_code.co_name != "func_graph_from_py_func":
        place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        if place in places:
            return place
        frame = frame.f_back
    return None
