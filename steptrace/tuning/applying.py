"""Applies tuned settings to every session, tf.function and pipeline that the process makes from now on.

It loads the moment that TensorFlow has, which may be in the middle of importing `steptrace.hooks`, so it stands apart.
"""

import atexit
import contextlib
import inspect
import logging
import re
import sys
import weakref
from types import FrameType
from typing import Any, Callable, Collection, Iterator, Optional, Set, Tuple

import tensorflow.compat.v1 as tf

from steptrace import internals
from steptrace.errors import InputError, unknown
from steptrace.formats import source_files
from steptrace.interception import Patches
from steptrace.internals import Feature
from steptrace.model.frames import Origin, path_parts
from steptrace.tuning import pipelines
from steptrace.tuning.settings import GIN_NAME, Settings

_log = logging.getLogger("steptrace")
_PARALLEL_SETTING = re.compile(r"(num_parallel_calls|buffer_output_elements|prefetch_input_elements)(_\d+)?$")


def configured(config: Optional[Any], settings: Settings) -> Any:
    """A copy of a `ConfigProto`. Without one, a session would take the eager context's."""
    result = tf.ConfigProto()
    result.CopyFrom(internals.get("context")().config if config is None else config)
    result.inter_op_parallelism_threads = settings.inter_op_threads or result.inter_op_parallelism_threads
    result.intra_op_parallelism_threads = settings.intra_op_threads or result.intra_op_parallelism_threads
    if settings.xla is not None:
        levels = tf.OptimizerOptions
        result.graph_options.optimizer_options.global_jit_level = levels.ON_1 if settings.xla else levels.OFF
    rewriter = result.graph_options.rewrite_options
    toggles = {field.name: field.enum_type.values_by_name for field in rewriter.DESCRIPTOR.fields if field.enum_type}
    for name, value in settings.rewrites.items():
        if name not in toggles:
            raise unknown("Grappler pass", name, toggles)
        if value not in toggles[name]:
            raise InputError(f"{GIN_NAME}.rewrites: {name} can be {', '.join(toggles[name])}, but not {value!r}.")
        setattr(rewriter, name, toggles[name][value].number)
    return result


class TunedTensorFlow:
    def __init__(self, settings: Settings, patches: Patches) -> None:
        self._settings = settings
        self._unmet: Set[str] = set(settings.parallel_calls)
        self._added_ops: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()  # By graph.
        if not internals.has(Feature.TUNING):
            return
        patches.at("Session.__init__", self._make_session)
        if internals.seeds_count_ops():
            patches.at("get_seed", self._seed_as_untuned)
        if settings.parallel_calls:
            pipelines.at_each_map(patches, self._add_stage)
        if settings.prefetch or settings.any_order:
            pipelines.at_each_end(patches, self._finished)
        if not tf.__version__.startswith("1."):
            patches.at("Context.start", self._start_eagerly)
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
            eager.inter_op_parallelism_threads = (
                max(settings.inter_op_threads or 0, 0) or eager.inter_op_parallelism_threads
            )
            eager.intra_op_parallelism_threads = settings.intra_op_threads or eager.intra_op_parallelism_threads
            if settings.xla is not None:
                eager.optimizer_jit = settings.xla
            toggles = {name: value == "ON" for name, value in settings.rewrites.items() if value in ("ON", "OFF")}
            eager.set_optimizer_experimental_options(toggles)
        start(eager)

    def _seed_as_untuned(self, get_seed: Any, op_seed: Optional[int]) -> Any:
        """An op's seed follows from how many ops came before it, so ours would change later shuffles and weights."""
        graph = None if tf.executing_eagerly() else tf.get_default_graph()
        if op_seed is None and graph is not None and graph.seed is not None and not graph.building_function:
            op_seed = graph._last_id - self._added_ops.get(graph, 0)
        return get_seed(op_seed)

    @contextlib.contextmanager
    def _counting_ops(self, is_ours: Callable[[Any], bool]) -> Iterator[None]:
        graph = None if tf.executing_eagerly() else tf.get_default_graph()
        before = len(graph.get_operations()) if graph else 0
        yield
        if graph:
            self._added_ops[graph] = self._added_ops.get(graph, 0) + sum(map(is_ours, graph.get_operations()[before:]))

    def _add_stage(self, add: Any, *args: Any, **kwargs: Any) -> Any:
        place = _innermost(self._settings.parallel_calls)
        if place is None:
            return add(*args, **kwargs)
        self._unmet.discard(place)
        call = inspect.signature(add).bind(*args, **kwargs)
        calls, cycle = self._settings.parallel_calls[place], call.arguments.get("cycle_length")
        if add.__name__ == "interleave":  # TensorFlow refuses more calls than inputs that are open at once.
            calls = min(calls, cycle) if isinstance(cycle, int) and cycle > 0 else tf.data.experimental.AUTOTUNE
        was_serial = call.arguments.get("num_parallel_calls") is None
        call.arguments["num_parallel_calls"] = calls
        with self._counting_ops(lambda op: was_serial and bool(_PARALLEL_SETTING.search(op.name))):
            stage = add(*call.args, **call.kwargs)
        if self._settings.only_stateless and pipelines.keeps_state(stage):  # One line may add many stages.
            with self._counting_ops(lambda op: True):
                return add(*args, **kwargs)
        return stage

    def _finished(self, dataset: Any) -> Any:
        settings = self._settings
        with self._counting_ops(lambda op: True):
            if settings.any_order:
                options = tf.data.Options()
                options.experimental_deterministic = False
                dataset = dataset.with_options(options)
            if settings.prefetch and not (settings.only_stateless and pipelines.shares_state(dataset)):
                dataset = dataset.prefetch(settings.prefetch)
        return dataset


def callers() -> Iterator[Tuple[str, int]]:
    """The innermost first. A stage that is added inside another stage's function belongs to that function."""
    frame: Optional[FrameType] = sys._getframe(1)
    while frame and frame.f_code.co_name != "func_graph_from_py_func":
        if frame.f_code.co_name in ("map", "interleave") and frame.f_globals is vars(internals.get("datasets")):
            return  # One of TensorFlow's methods is calling another, for a stage that has been dealt with.
        if source_files.locate(frame.f_code.co_filename)[1] != Origin.FRAMEWORK:
            yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _innermost(places: Collection[str]) -> Optional[str]:
    """A place must name its file well enough to tell it from any other that the program has."""
    for file, line in callers():
        parts = path_parts(source_files.locate(file)[0])
        for length in range(source_files.name_of(file).count("/") + 1, len(parts) + 1):
            place = f"{'/'.join(parts[-length:])}:{line}"
            if place in places:
                return place
    return None
