"""Reads the stages of a tf.data pipeline out of a graph, or of the record of an eager loop."""

import re
from dataclasses import dataclass, field
from typing import Dict, Iterator, List, Optional, Set, Tuple

from steptrace.analysis.flops.formulas import elements
from steptrace.model import data_rewrites, protos
from steptrace.model.frames import Stack
from steptrace.model.graph import Graph, attribute_of
from steptrace.model.loop import Loop
from steptrace.model.protos import Message
from steptrace.model.stacks import calls_in

AUTOTUNE = -1
_INVISIBLE = (
    "Model",
    "Optimize",
    "Options",
    "Finalize",
    "SetStatsAggregator",
    "MaxIntraOpParallelism",
    "PrivateThreadPool",
)
_BUFFERS = ("Prefetch", "MapAndBatch", "ParseExample")


@dataclass
class Stage:
    op: str
    type: str  # Like "Map", "ParallelMap" or "Generator".
    inputs: List["Stage"]
    parallelism: int = 1  # Or AUTOTUNE.
    batch_size: int = 1
    buffer_size: int = 0  # Of a prefetch or shuffle; or AUTOTUNE.
    python_tokens: Set[str] = field(default_factory=set)
    function_ops: List[str] = field(default_factory=list)  # The types of the ops in its function.
    components: int = 0  # Tensors in an element.
    element_bytes: int = 0  # 0 where a size is open.
    stack: Stack = ()  # That added it, where no graph says.
    is_keras_own: bool = False  # `fit` made it, from arrays or a generator.
    is_fused: bool = False  # TensorFlow ran this map and its batch as one stage, on a thread of its own.

    @property
    def runs_ahead(self) -> bool:
        return self.is_fused or self.type in _BUFFERS or "Parallel" in self.type

    def walk(self) -> Iterator["Stage"]:
        yield self
        for stage in self.inputs:
            yield from stage.walk()


def eager_pipeline(loop: Loop) -> Optional[Stage]:
    """The last stage of a pipeline that was in no graph."""
    stages: List[Stage] = []
    for stage in loop.stages:
        inputs = [stages[place] for place in stage.inputs]
        settings = stage.parallelism, stage.batch_size, stage.buffer_size
        name, stack = f"{stage.type}Dataset_{len(stages)}", loop.stacks[stage.stack]
        stages.append(
            Stage(name, stage.type, inputs, *settings, set(stage.python_tokens), stage.function_ops, stack=stack)
        )
        stages[-1].components, stages[-1].element_bytes = stage.components, stage.element_bytes
        stages[-1].is_keras_own = bool(calls_in(stack))
    return stages[-1] if stages else None


def _is_dataset(node: Message) -> bool:
    return bool(re.fullmatch(r"\w+Dataset(V\d)?", node.op))


class Pipelines:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._functions = {body.signature.name: body for body in graph.meta.graph_def.library.function}

    def behind(self, waiting_op: str) -> List[Stage]:
        """The last stage of each pipeline that may feed the op. Several may, where its iterator is chosen by a feed."""
        graph = self._graph
        iterators = [name for name, slot in graph.inputs.get(waiting_op, []) if slot >= 0][:1]
        everywhere = [name for name, node in graph.nodes.items() if "Iterator" in node.op]
        ends = self._ends(iterators) or self._ends(everywhere)
        return [self._stage(name) for name in dict.fromkeys(ends)]

    def with_added_prefetch(self, last: Stage) -> Stage:
        """TensorFlow 2 adds one by itself, which is in no graph."""
        version = tuple(map(int, re.findall(r"\d+", self._graph.meta.meta_info_def.tensorflow_version)[:2]))
        if last.type != "Prefetch" and data_rewrites.PREFETCH in data_rewrites.made(version, self._options(last.op)):
            return Stage(f"{last.op}/Prefetch", "Prefetch", [last], buffer_size=AUTOTUNE)
        return last

    def _options(self, last: str) -> Dict[str, Optional[bool]]:
        """Those that are set on the way to a stage, or just after it. The later of two wins."""
        graph, options = self._graph, protos.message_class("data.Options")()
        near = graph.upstream([last]) | graph.downstream([last], stop_at=("MakeIterator",))
        for node in (node for name, node in graph.nodes.items() if name in near and node.op == "OptionsDataset"):
            options.MergeFromString(node.attr["serialized_options"].s)
        found = {field.name: value for field, value in options.optimization_options.ListFields()}
        if options.autotune_options.HasField("enabled"):
            found[data_rewrites.AUTOTUNES] = options.autotune_options.enabled
        return found

    def python_tokens(self, nodes: List[Message]) -> Set[str]:
        tokens = (attribute_of(node)("token") for node in self._with_bodies(nodes) if "PyFunc" in node.op)
        return {token.s.decode(errors="replace") for token in tokens if token}

    def _ends(self, iterators: List[str]) -> List[str]:
        graph, found = self._graph, []
        for iterator in filter(graph.nodes.__contains__, iterators):
            initializers = [
                user for user in graph.users[iterator] if re.match("MakeIterator|.*IteratorInit", graph.nodes[user].op)
            ]
            found += [graph.inputs[name][0][0] for name in initializers]
            factory = attribute_of(graph.nodes[iterator])("dataset_factory")
            if factory and factory.func.name in self._functions:
                # A one-shot iterator's function holds copies of the graph's own nodes, under their names.
                copies = {node.name for node in self._functions[factory.func.name].node_def if _is_dataset(node)}
                names = {re.sub(r"^\w*Dataset(_\d+)?/", "", name) for name in copies} | copies
                own = [name for name in graph.nodes if name in names and _is_dataset(graph.nodes[name])]
                own = [name for name in own if _type(graph.nodes[name]) not in _INVISIBLE]
                used = {producer for name in own for producer in graph.upstream([name]) - {name}}
                found += [name for name in own if name not in used]
        return [name for name in found if name in graph.nodes and _is_dataset(graph.nodes[name])]

    def _stage(self, name: str) -> Stage:
        graph, node = self._graph, self._graph.nodes[name]
        producers = [producer for producer, slot in graph.inputs[name] if slot >= 0 and producer in graph.nodes]
        inputs = [self._stage(producer) for producer in producers if _is_dataset(graph.nodes[producer])]
        kind = _type(node)
        if kind in _INVISIBLE and inputs:
            return inputs[0]
        body = [inner for inner in self._with_bodies([node]) if inner is not node]
        stage = Stage(
            name, kind, inputs, python_tokens=self.python_tokens([node]), function_ops=[inner.op for inner in body]
        )
        stage.components, stage.element_bytes = _element(node)
        if "GeneratorDataset" in stage.function_ops:  # `from_generator` is a flat map over one constant.
            stage.type, stage.inputs = "Generator", []
        numbers = {re.sub(r"_\d+$", "", producer.rpartition("/")[2]): self._integer(producer) for producer in producers}
        if "Batch" in kind and kind != "Unbatch":
            stage.batch_size = max(numbers.get("batch_size") or 1, 1)
        stage.buffer_size = numbers.get("buffer_size") or 0
        if "Parallel" in kind or "num_parallel_calls" in numbers:
            stage.parallelism = numbers.get("num_parallel_calls") or numbers.get("cycle_length") or AUTOTUNE
        return stage

    def _integer(self, name: str) -> Optional[int]:
        value = attribute_of(self._graph.nodes[name])("value")
        numbers = [*value.tensor.int64_val, *value.tensor.int_val] if value else []
        return int(numbers[0]) if len(numbers) == 1 else None

    def _with_bodies(self, nodes: List[Message]) -> List[Message]:
        found = list(nodes)
        seen: Set[str] = set()
        for node in found:
            for name in {attribute.func.name for attribute in node.attr.values()} - seen:
                seen.add(name)
                found += self._functions[name].node_def if name in self._functions else []
        return found


def _element(node: Message) -> Tuple[int, int]:
    """Its tensors, and their bytes if those are known."""
    attribute = attribute_of(node)
    shapes, dtypes = attribute("output_shapes"), attribute("output_types") or attribute("Toutput_types")
    counts = [elements(protos.shape_of(shape)) for shape in shapes.list.shape] if shapes else []
    if not (dtypes and all(counts)) or protos.DTYPES["DT_STRING"] in dtypes.list.type:
        return len(counts), 0
    return len(counts), sum((count or 0) * protos.dtype_bytes(dtype) for count, dtype in zip(counts, dtypes.list.type))


def _type(node: Message) -> str:
    return re.sub(r"^Experimental|^Legacy|Dataset(V\d)?$", "", node.op)
