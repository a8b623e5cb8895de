"""Reads the stages of an eager tf.data pipeline from its Python objects, since serializing it would copy its data."""

import re
from typing import Any, Iterator, List

from steptrace import internals
from steptrace.hooks.runtime.compat import tf
from steptrace.model import data_rewrites
from steptrace.model.loop import EagerStage
from steptrace.probe.stacks import StackTable

MADE_AT = "_steptrace_made_at"  # The attribute of a dataset that holds the stack which made it.
_INVISIBLE = ("Options", "V1Adapter", "Restructured", "Normalized", "Name")
_MOST_STAGES = 200
_AUTOTUNE = -1


def stages_of(dataset: Any, stacks: StackTable) -> List[EagerStage]:
    """Each stage comes after its inputs."""
    stages: List[EagerStage] = []
    options = dataset.options()
    optimization = options.experimental_optimization
    wishes = {name: getattr(optimization, name, None) for name in data_rewrites.OPTIMIZATION_OPTIONS}
    wishes[data_rewrites.AUTOTUNES] = (
        options.autotune.enabled if hasattr(options, "autotune") else optimization.autotune
    )
    rewrites = data_rewrites.made(internals.version(), wishes)

    def add(each: Any) -> None:
        kind = re.sub(r"^_|Dataset(V\d)?", "", type(each).__name__)
        nodes = list(_nodes_of_functions(each))
        is_generator = any(node.op == "GeneratorDataset" for node in nodes)  # It is a flat map over one constant.
        inputs = []
        for source in () if is_generator or len(stages) > _MOST_STAGES else each._inputs():
            add(source)
            inputs.append(len(stages) - 1)
        if kind in _INVISIBLE and len(inputs) == 1:
            return
        stage = EagerStage("Generator" if is_generator else kind, inputs, stacks.number(vars(each).get(MADE_AT, ())))
        stage.parallelism = _setting(each, "num_parallel_calls") or 1
        stage.batch_size, stage.buffer_size = _setting(each, "batch_size") or 1, _setting(each, "buffer_size")
        stage.python_tokens = sorted({node.attr["token"].s.decode() for node in nodes if "PyFunc" in node.op})
        stage.function_ops = sorted({node.op for node in nodes})
        specs = tf.nest.flatten(each.element_spec)
        stage.components, stage.element_bytes = len(specs), _bytes(specs)
        if kind == "Map" and data_rewrites.PARALLEL_MAPS in rewrites and not any(map(_has_state, nodes)):
            stage.type, stage.parallelism = "ParallelMap", _AUTOTUNE  # As TensorFlow rewrites it.
        stages.append(stage)

    add(dataset)
    if data_rewrites.PREFETCH in rewrites and stages[-1].type != "Prefetch":  # It adds this too.
        stages.append(EagerStage("Prefetch", [len(stages) - 1], buffer_size=_AUTOTUNE))
    return stages


def _bytes(specs: List[Any]) -> int:
    is_known = all(isinstance(s, tf.TensorSpec) and s.shape.is_fully_defined() and s.dtype != tf.string for s in specs)
    return sum(spec.shape.num_elements() * spec.dtype.size for spec in specs) if is_known else 0


def _has_state(node: Any) -> bool:
    return internals.is_stateful(node.op) and node.op != "Assert"


def _setting(dataset: Any, name: str) -> int:
    value = vars(dataset).get(f"_{name}")
    return 0 if value is None else int(value)


def _nodes_of_functions(dataset: Any) -> Iterator[Any]:
    for wrapper in dataset._functions():
        graph = wrapper.function.graph
        yield from (op.node_def for op in graph.get_operations() if op.type != "Const")
        for called in graph._functions.values():
            yield from internals.definition_of(called).node_def
