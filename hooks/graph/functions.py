"""What is learnt from a concrete function: whether it trains, and which counter it moves."""

import re
from typing import Any, List, NamedTuple, Optional

from steptrace import internals
from steptrace.capture.role import RunRole
from steptrace.formats.graphs.live_models import graph_of, variables_of
from steptrace.formats.graphs.op_stacks import tracebacks_of
from steptrace.hooks.graph.body_lines import with_bodies
from steptrace.hooks.graph.layer_lines import with_layers_lines
from steptrace.hooks.graph.tape_ops import with_forward_ops
from steptrace.model import names
from steptrace.model.graph import BATCH_SIZE
from steptrace.model.tracebacks import Tracebacks
from steptrace.probe.folder import GraphSource
from steptrace.probe.stacks import RawStack

_COUNTER = re.compile(r"(.*/)?(iteration|iterations|iter|global_step)(_\d+)?:0")
_ASSIGNS = ("AssignVariableOp", "AssignAddVariableOp")


class FunctionTraits(NamedTuple):
    name: str
    counter: Optional[Any]  # The variable of the first optimizer that it applies.
    role: RunRole  # If it is taken for a step.
    has_gradients: bool
    updates_weights: bool
    moves_weights: bool  # It reads a trainable variable and assigns to it, as an update with no gradient does.
    is_compiled: bool
    reads_input: bool
    runs_model: bool
    gives_scalars: bool


def traits_of(function: Any) -> FunctionTraits:
    graph = function.graph
    written = _written_variables(graph)
    counter, handle = next(((variable, handle) for variable, handle in written if _is_counter(variable)), (None, None))
    users = [] if handle is None else [op.type for op in handle.consumers() if op.type != "ReadVariableOp"]
    is_plain = all(each in _ASSIGNS for each in users)  # Otherwise a loop, a branch or a call decides.
    has_gradients = any(names.GRADIENT_SCOPE.search(op.name) for op in graph.get_operations())
    calls = [op for op in graph.get_operations() if op.type in names.CALL_TYPES]
    return FunctionTraits(
        graph.name,
        counter,
        RunRole(True, len(users) or 1) if is_plain else RunRole(True, None, regular=False),
        has_gradients,
        counter is not None or (has_gradients and any(_is_a_weight(variable) for variable, _ in written)),
        any(_is_a_weight(variable) and _is_read(inner) for variable, inner in written),
        any(_must_compile(each) for each in (function._attrs, *(op.node_def.attr for op in calls))),
        any(op.type.startswith("IteratorGetNext") for op in graph.get_operations()),
        any(map(_is_a_weight, variables_of(graph).values())),
        all(each.shape.rank == 0 for each in graph.outputs),
    )


def _is_a_weight(variable: Any) -> bool:
    """A variable is trainable by default, even Keras 2's count of the batches that it has predicted."""
    return bool(variable.trainable and not variable.dtype.is_integer)


def _is_read(handle: Any) -> bool:
    """TensorFlow reads a variable back after assigning it, whether or not anybody wants that."""
    reads = [op for op in handle.consumers() if op.type == "ReadVariableOp" and not op.control_inputs]
    return bool(reads) or any(op.type not in ("ReadVariableOp", "AssignVariableOp") for op in handle.consumers())


def _must_compile(attributes: Any) -> bool:
    return "_XlaMustCompile" in attributes and bool(attributes["_XlaMustCompile"].b)


def _is_counter(variable: Any) -> bool:
    return bool(variable.dtype.is_integer and variable.shape.rank == 0 and _COUNTER.fullmatch(variable.name))


def _written_variables(graph: Any) -> List[Any]:
    """Each with the graph's placeholder for its handle, in the order of their first use."""
    read_only = set(internals.get("read_only_inputs")(graph))
    written = {id(tensor) for index, tensor in enumerate(graph.inputs) if index not in read_only}
    by_handle = variables_of(graph)
    return [
        (by_handle[id(outer)], inner)
        for outer, inner in graph.captures
        if id(outer) in by_handle and id(inner) in written
    ]


class FunctionGraphSource(GraphSource):
    """The graph of a loop's training function. An eager loop has none."""

    def __init__(self) -> None:
        self.function: Optional[Any] = None
        self.batch_size = 0  # TensorFlow 2's traces have no shapes, and the graph may leave this one open.
        self.open_length = 0  # Of the longest sequence in its first batch.
        self.compiled_at: RawStack = ()  # For a Keras model.

    @property
    def op_count(self) -> int:
        return 0 if self.function is None else int(self.function.graph.version)

    def export(self) -> bytes:
        if self.function is None:
            return b""
        meta = graph_of(self.function, keeps_call_names=True)
        if self.batch_size:
            meta.collection_def[BATCH_SIZE].int64_list.value.append(self.batch_size)
        return bytes(meta.SerializeToString(deterministic=True))

    def tracebacks(self) -> Tracebacks:
        if self.function is None:
            return Tracebacks()
        graph = self.function.graph
        return with_layers_lines(with_bodies(with_forward_ops(tracebacks_of(graph), graph), graph), self.compiled_at)
