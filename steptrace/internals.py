"""Every name of TensorFlow's and Keras's that steptrace uses and that they do not promise to keep.

A feature whose names are missing is switched off, with one message. `./dev matrix` checks them all on `CHECKED`.
"""

import importlib
import logging
import sys
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

from steptrace.errors import InputError
from steptrace.text_enum import TextEnum

CHECKED = ("1.15", "2.4", "2.10", "2.13", "2.15", "2.16", "2.19", "2.22")


class Feature(TextEnum):
    """Its value is what goes when it is switched off."""

    SESSIONS = "sessions are not followed unless they are given hooks"
    RUN_HOOKS = "a plain session does not call before_run and after_run"
    FEEDS = "a session's feeds and fetches are not timed"
    PYTHON_OPS = "py_func and generators are not timed"
    FULL_TRACE = "traces have no GPU kernels"
    EAGER = "Keras, tf.function and eager loops are not followed"
    PROFILER = "the steps of Keras, tf.function and eager loops are not traced"
    GRADIENTS = "a gradient's ops have no forward op"
    EAGER_LINES = "an eager step's ops have no lines or bounds"
    AUTOGRAPH = "lines that AutoGraph converted are given in its temporary files"
    TUNING = "settings cannot be applied"
    PLACING = "a placement cannot be applied"
    KERNELS = "the registered kernels cannot be read"


class Name(NamedTuple):
    feature: Optional[Feature]  # None: the feature does without it.
    homes: Tuple[str, ...]  # Each is "module:path". The first that exists is used.
    since: Tuple[int, int] = (1, 15)


def _in_tensorflow(feature: Optional[Feature], *homes: str, since: Tuple[int, int] = (1, 15)) -> Name:
    return Name(feature, tuple(f"tensorflow.python.{each}" for each in homes), since)


def _in_tensorflow_2(feature: Optional[Feature], *homes: str) -> Name:
    return _in_tensorflow(feature, *homes, since=(2, 4))


_SESSION, _MONITORED = "client.session:BaseSession", "training.monitored_session"
_FUNCTIONS, _ITERATORS, _DATASETS = "eager.polymorphic_function", "data.ops.iterator_ops", "data.ops.dataset_ops"
_ON_DEVICES = "data.ops.multi_device_iterator_ops:OwnedMultiDeviceIterator"
_COORDINATOR = "tensorflow.python.distribute.coordinator.cluster_coordinator"
NAMES: Dict[str, Name] = {
    "Session.__init__": _in_tensorflow(Feature.SESSIONS, f"{_SESSION}.__init__"),
    "Session.run": _in_tensorflow(Feature.SESSIONS, f"{_SESSION}.run"),
    "Session.close": _in_tensorflow(Feature.SESSIONS, f"{_SESSION}.close"),
    "Session.make_callable": _in_tensorflow(Feature.SESSIONS, f"{_SESSION}.make_callable"),
    "Session.callable_from_options": _in_tensorflow(Feature.SESSIONS, f"{_SESSION}._make_callable_from_options"),
    "MonitoredSession.__init__": _in_tensorflow(Feature.SESSIONS, f"{_MONITORED}:_MonitoredSession.__init__"),
    "MonitoredSession.create": _in_tensorflow(
        Feature.SESSIONS, f"{_MONITORED}:_MonitoredSession._CoordinatedSessionCreator.create_session"
    ),
    "MonitoredSession.close": _in_tensorflow(None, f"{_MONITORED}:_MonitoredSession._close_internal"),
    "HookedSession": _in_tensorflow(Feature.RUN_HOOKS, f"{_MONITORED}:_HookedSession"),
    "Session.prepare": _in_tensorflow(Feature.FEEDS, f"{_SESSION}._run"),
    "Session.call": _in_tensorflow(Feature.FEEDS, f"{_SESSION}._do_call"),
    "Session.extend": _in_tensorflow(Feature.FEEDS, f"{_SESSION}._extend_graph"),
    "py_func": _in_tensorflow(Feature.PYTHON_OPS, "ops.script_ops:FuncRegistry.__call__"),
    "Session.call_runtime": _in_tensorflow(Feature.FULL_TRACE, f"{_SESSION}._call_tf_sessionrun"),
    "Callable.__init__": _in_tensorflow(Feature.FULL_TRACE, f"{_SESSION}._Callable.__init__"),
    "Callable.__call__": _in_tensorflow(Feature.FULL_TRACE, f"{_SESSION}._Callable.__call__"),
    "read_buffer": _in_tensorflow(Feature.FULL_TRACE, "client.session:tf_session.TF_GetBuffer"),
    "make_buffer": _in_tensorflow(Feature.FULL_TRACE, "client.session:tf_session.TF_NewBufferFromString"),
    "free_buffer": _in_tensorflow(Feature.FULL_TRACE, "client.session:tf_session.TF_DeleteBuffer"),
    "Buffer.__del__": _in_tensorflow(None, "pywrap_tensorflow:TF_Buffer.__del__"),
    "profiler_lock": _in_tensorflow_2(Feature.PROFILER, "profiler.profiler_v2:_profiler_lock"),
    "old_profiler_lock": _in_tensorflow(None, "eager.profiler:_profiler_lock"),
    "ProfilerSession": _in_tensorflow_2(Feature.PROFILER, "profiler.internal._pywrap_profiler:ProfilerSession"),
    "context": _in_tensorflow(Feature.EAGER, "eager.context:context"),
    "Context.start": _in_tensorflow_2(Feature.EAGER, "eager.context:Context.ensure_initialized"),
    "Function.choose": _in_tensorflow_2(
        Feature.EAGER, f"{_FUNCTIONS}.polymorphic_function:Function._call", "eager.def_function:Function._call"
    ),
    "Function.trace": _in_tensorflow_2(
        Feature.EAGER,
        f"{_FUNCTIONS}.tracing_compilation:_create_concrete_function",  # From 2.14.
        f"{_FUNCTIONS}.tracing_compiler:TracingCompiler._create_concrete_function",  # From 2.11.
        "eager.function:Function._create_graph_function",
    ),
    "ConcreteFunction.call": _in_tensorflow_2(Feature.EAGER, "eager.function:ConcreteFunction._call_flat"),
    "read_only_inputs": _in_tensorflow_2(
        Feature.EAGER, "framework.auto_control_deps_utils:get_read_only_resource_input_indices_graph"
    ),
    "Tape.__enter__": _in_tensorflow_2(Feature.EAGER, "eager.backprop:GradientTape.__enter__"),
    **{
        f"Variable.{name}": _in_tensorflow_2(Feature.EAGER, f"ops.resource_variable_ops:ResourceVariable.{name}")
        for name in ("assign", "assign_add", "assign_sub")
    },
    "Dataset.__init__": _in_tensorflow_2(Feature.EAGER, f"{_DATASETS}:DatasetV2.__init__"),
    "Iterator.create": _in_tensorflow_2(Feature.EAGER, f"{_ITERATORS}:OwnedIterator._create_iterator"),
    "Iterator.next": _in_tensorflow_2(Feature.EAGER, f"{_ITERATORS}:OwnedIterator._next_internal"),
    "Iterator.next_optional": _in_tensorflow_2(Feature.EAGER, f"{_ITERATORS}:OwnedIterator.get_next_as_optional"),
    "DeviceIterator.next": _in_tensorflow_2(Feature.EAGER, f"{_ON_DEVICES}.get_next"),
    "DeviceIterator.next_optional": _in_tensorflow_2(Feature.EAGER, f"{_ON_DEVICES}.get_next_as_optional"),
    "op_definitions": _in_tensorflow(
        Feature.EAGER, "framework.op_def_library:op_def_registry", "framework.ops:op_def_registry"
    ),
    "converted": _in_tensorflow(
        Feature.AUTOGRAPH, "autograph.impl.api:_TRANSPILER._cache._cache", "autograph.impl.conversion:_CACHE._cache"
    ),
    "add_op_callback": _in_tensorflow_2(Feature.EAGER_LINES, "framework.op_callbacks:add_op_callback"),
    "remove_op_callback": _in_tensorflow_2(Feature.EAGER_LINES, "framework.op_callbacks:remove_op_callback"),
    "gradients": _in_tensorflow_2(Feature.GRADIENTS, "framework.ops:_gradient_registry"),
    "Dataset.one_shot": _in_tensorflow(Feature.TUNING, f"{_DATASETS}:DatasetV1._make_one_shot_iterator"),
    "Dataset.initializable": _in_tensorflow(Feature.TUNING, f"{_DATASETS}:DatasetV1._make_initializable_iterator"),
    "datasets": _in_tensorflow(Feature.TUNING, "data.ops.readers:dataset_ops"),
    "get_seed": _in_tensorflow(Feature.TUNING, "framework.random_seed:get_seed"),
    "unseeded": _in_tensorflow(Feature.TUNING, "framework.random_seed:DEFAULT_GRAPH_SEED"),
    "set_global_seed": _in_tensorflow_2(Feature.TUNING, "eager.context:set_global_seed"),
    "random_ops": _in_tensorflow_2(Feature.TUNING, "ops.random_ops:gen_random_ops"),
    "is_for_xla": _in_tensorflow_2(Feature.TUNING, "ops.control_flow_util:GraphOrParentsInXlaContext"),
    "Variable.__init__": _in_tensorflow(Feature.TUNING, "ops.resource_variable_ops:BaseResourceVariable.__init__"),
    "Optimizer.apply_in_a_graph": _in_tensorflow(Feature.TUNING, "training.optimizer:Optimizer.apply_gradients"),
    "Session.place": _in_tensorflow(Feature.PLACING, f"{_SESSION}._extend_graph"),
    "registered_kernels": _in_tensorflow(Feature.KERNELS, "framework.kernels:get_all_registered_kernels"),
}

# These modules are never imported for steptrace's sake, as that can cost seconds. Each method is used if it loads.
_KERAS_2 = ("tensorflow.python.keras", "keras", "keras.src", "tf_keras.src")  # To 2.5, to 2.12, to 2.15, and since.
_OPTIMIZERS_2 = (
    "optimizer_v2.optimizer_v2:OptimizerV2",
    "optimizers.optimizer_v2.optimizer_v2:OptimizerV2",
    "optimizers.legacy.optimizer_v2:OptimizerV2",
    "optimizers.optimizer_experimental.optimizer:_BaseOptimizer",
    "optimizers.optimizer:_BaseOptimizer",
)


def _in_keras_2(*paths: str) -> List[str]:
    return [f"{package}.{path}" for package in _KERAS_2 for path in paths]


def _in_keras(in_3: str, *in_2: str) -> List[str]:
    return [f"keras.src.{in_3}", *_in_keras_2(*in_2)]


def _of_a_model(method: str) -> List[str]:
    return _in_keras(f"models.model:Model.{method}", f"engine.training:Model.{method}")


_CHECKPOINTS = [f"tensorflow.python.{each}:Checkpoint" for each in ("checkpoint.checkpoint", "training.tracking.util")]
_SAVER = "tensorflow.python.training.saver:Saver"
LATE_NAMES: Dict[str, List[str]] = {
    "Optimizer.apply": [
        "keras.src.optimizers.loss_scale_optimizer:LossScaleOptimizer.apply",
        *_in_keras("optimizers.base_optimizer:BaseOptimizer.apply", *(f"{c}.apply_gradients" for c in _OPTIMIZERS_2)),
    ],
    # A layer's constructor calls this once. Keras inspects the constructor itself, so that is left alone.
    "Layer.made": _in_keras("layers.layer:Layer._initialize_tracker", "engine.base_layer:Layer._init_set_name"),
    **{f"Model.{method}": _of_a_model(method) for method in ("compile", "fit", "fit_generator", "evaluate", "predict")},
    **{
        f"Model.{stage}_on_batch": _in_keras_2(f"engine.training:Model.{stage}_on_batch")
        for stage in ("train", "test", "predict")
    },
    "Model.__call__": _of_a_model("__call__"),
    "Layer.adapt": [
        f"{package}.layers.preprocessing.{layer}.adapt"
        for package in _KERAS_2
        for layer in (
            "normalization:Normalization",
            "text_vectorization:TextVectorization",
            "string_lookup:StringLookup",
        )
    ],
    "save": [f"{_SAVER}.save", f"{_CHECKPOINTS[0]}._write", f"{_CHECKPOINTS[1]}.write"]
    + [*_of_a_model("save"), *_of_a_model("save_weights")],
    "restore": [f"{_SAVER}.restore", *(f"{each}.read" for each in _CHECKPOINTS), *_of_a_model("load_weights")],
    "Coordinator.schedule": [f"{_COORDINATOR}:ClusterCoordinator.schedule"],
    "Worker.run": [f"{_COORDINATOR}:Worker._process_closure"],
    **{
        method: _in_keras(f"callbacks.callback_list:CallbackList.{method}", f"callbacks:CallbackList.{method}")
        for method in (f"on_{stage}_{end}" for stage in ("train", "test", "predict") for end in ("begin", "end"))
    },
}

# Attributes of objects, which can be checked only where they are met. An error there switches that loop's tracing off.
ATTRIBUTES = {
    "a session": "_config _graph _closed _session _hooks _run _do_call _extend_graph",
    "a graph": "_functions _get_function _weak_variables _last_id _get_control_flow_context",
    "an op": "_traceback _original_op _control_outputs _add_control_input _control_flow_context _set_device _id",
    "a tensor or its type": "_shape_tuple _datatype_enum _numpy _handle_data _name _is_ref_dtype",
    "a tensor from Keras": "_keras_mask _keras_logits",
    "a variable": "_value _values",
    "a function": "_call _call_flat _attrs _concrete_function",
    "a dataset or an iterator": "_dataset _inputs _functions _variant_tensor",
    "a stage": "_num_parallel_calls _batch_size _buffer_size",
    "a shuffle": "_reshuffle_each_iteration",
    "the eager context and its modules": "_logical_devices _visible_device_list _initialized _profiler "
    "_graph_to_seed_dict",
    "a Keras model": "_cluster_coordinator _steps_per_execution _get_test_function_runner _build_shapes_dict",
    "Keras's other objects": "_iterations _adapter _function _callable_fn _supports_tf_logs _chief_worker_only",
}
_switched_off: Set[Feature] = set()


def version() -> Tuple[int, int]:
    major, minor = sys.modules["tensorflow"].__version__.split(".")[:2]
    return int(major), int(minor)


def home_in(module: Any, path: str) -> Optional[Tuple[Any, str]]:
    """The object that has the path's last name, and that name."""
    *owners, name = path.split(".")
    for each in owners:
        module = getattr(module, each, None)
    return (module, name) if module is not None and hasattr(module, name) else None


def home(name: str) -> Optional[Tuple[Any, str]]:
    """The object that has it, and its name there."""
    for module, path in (each.split(":") for each in NAMES[name].homes):
        try:
            found = home_in(importlib.import_module(module), path)
        except ImportError:
            continue
        if found:
            return found
    return None


def get(name: str) -> Any:
    """For a feature that `has` has said yes to, or that is of no use without it."""
    found = home(name)
    if found is None:
        raise InputError(_lacking(name))
    return getattr(*found)


def has(feature: Feature) -> bool:
    """If not, it says so once."""
    needed = [name for name, each in NAMES.items() if each.feature == feature and each.since <= version()]
    missing = next((name for name in needed if home(name) is None), None)
    if missing and feature not in _switched_off:
        _switched_off.add(feature)
        logging.getLogger("steptrace").warning("steptrace: %s The job goes on.", _lacking(missing))
    return bool(needed) and not missing


def _lacking(name: str) -> str:
    feature, homes, _ = NAMES[name]
    release, wanted = sys.modules["tensorflow"].__version__, homes[0].replace(":", ".")
    return f"TensorFlow {release} has no {wanted}, so {feature.value if feature else 'a detail is left out'}."


def definition_of(function: Any) -> Any:
    """The `FunctionDef` of one of a graph's functions."""
    return getattr(function, "cached_definition", None) or function.definition


def seeds_count_ops() -> bool:
    """Whether a seed follows from all the ops before it. TensorFlow 2 counts only the random ones."""
    return not hasattr((home("get_seed") or [None])[0], "_graph_to_seed_dict")


def is_stateful(op_type: str) -> bool:
    """Also for a type that is not registered, which is a function's name."""
    registry = get("op_definitions")
    definition = (getattr(registry, "get", None) or registry.get_registered_ops().get)(op_type)
    return definition is None or bool(definition.is_stateful)


def source_maps() -> List[Any]:
    """Of the functions that AutoGraph has converted. It imports nothing, so any thread may ask."""
    homes = (each.split(":") for each in NAMES["converted"].homes)
    found = next(filter(None, (home_in(sys.modules.get(module), path) for module, path in homes)), None)
    by_function = list(getattr(*found).data.values()) if found else []
    return [each.source_map for by_options in by_function for each in list(by_options.values())]
