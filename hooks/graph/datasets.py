"""Reads the stages of an eager tf.data pipeline from its Python objects, since serializing it would copy its data."""

import re
from typing import Any, Iterator, List

from steptrace.capture.stacks import StackTable
from steptrace.model.loop_times import EagerStage

MADE_AT = "_steptrace_made_at"  # The attribute of a dataset that holds the stack which made it.
_INVISIBLE = ("Options", "V1Adapter", "Restructured", "Normalized", "Name")
_MOST_STAGES = 200


def stages_of(dataset: Any, stacks: StackTable) -> List[EagerStage]:
    """Each stage comes after its inputs."""
    stages: List[EagerStage] = []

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
        stages.append(stage)

    add(dataset)
    options = dataset.options()
    is_added = options.autotune.enabled is not False and options.experimental_optimization.inject_prefetch is not False
    if is_added and stages[-1].type != "Prefetch":  # TensorFlow adds one of its own.
        stages.append(EagerStage("Prefetch", [len(stages) - 1], buffer_size=-1))
    return stages


def _setting(dataset: Any, name: str) -> int:
    value = vars(dataset).get(f"_{name}")
    return 0 if value is None else int(value)


def _nodes_of_functions(dataset: Any) -> Iterator[Any]:
    for wrapper in dataset._functions():
        graph = wrapper.function.graph
        yield from (op.node_def for op in graph.get_operations() if op.type != "Const")
        for called in graph._functions.values():
            yield from called.cached_definition.node_def
