"""A graph file, indexed for questions about its nodes."""

import collections
import re
from typing import Callable, Dict, Iterable, List, Optional, Sequence, Set, Tuple

from steptrace.errors import InputError
from steptrace.model import names, open_sizes, protos
from steptrace.model.protos import Message
from steptrace.model.trace import Shape

BATCH_SIZE = "steptrace_batch_size"  # The collection that says what a function's open batch was when it ran.
RESULTS = "steptrace_results"  # Of a model's forward pass. Keras leaves other ops lying about, which never run.
_SWITCHES = ("Switch", "RefSwitch", "_SwitchN")
_SAVERS = ("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice", "MergeV2Checkpoints")
_ASSIGNS = ("Assign", "AssignVariableOp")
_TYPE_ATTRIBUTES = ("DstT", "out_type", "output_type", "dtype", "Tparams", "T")
_INLINED = re.compile(r"/(body|cond|then|else)/_\d+/")
_CALL_SCOPE = re.compile(r".*PartitionedCall(_\d+)?/")
_SECOND_OUTPUTS = {
    ("TensorListPopBack", "tensor"),
    ("SoftmaxCrossEntropyWithLogits", "backprop"),
    ("SparseSoftmaxCrossEntropyWithLogits", "backprop"),
    ("TopKV2", "indices"),
    ("Unique", "idx"),
}
_BODY_ATTRIBUTES = {"body": "body", "cond": "cond", "then": "then_branch", "else": "else_branch"}
_GIVES_BOOLEANS = re.compile(r"(Greater|Less)(Equal)?|(Not)?Equal|Logical(And|Or|Not)|Is(Nan|Inf|Finite)")


def attribute_of(node: Optional[Message]) -> Callable[[str], Message]:
    """Looks an attribute up without adding it, as indexing a protobuf map would."""
    return lambda name: node.attr[name] if node is not None and name in node.attr else None


def partitions_as_graph(metadata: Optional[Message]) -> Optional[Message]:
    if metadata is None or not metadata.partition_graphs:
        return None
    meta = protos.MetaGraphDef()
    for partition in metadata.partition_graphs:
        meta.graph_def.node.extend(partition.node)
    return meta


def _as_graph(function: Message) -> Message:
    """An argument that it returns in its own place is marked as TensorFlow 1 marks a loop's constants."""
    meta = protos.MetaGraphDef()
    types = {node.name: node.op for node in function.node_def}
    passed_on = {node.name: node.input[0] for node in function.node_def if node.op == "Identity" and node.input}
    for place, argument in enumerate(function.signature.input_arg):
        node = meta.graph_def.node.add(name=argument.name, op="Placeholder")
        node.attr["dtype"].type = argument.type
        results = [function.ret[each.name] for each in function.signature.output_arg[place : place + 1]]
        node.attr["is_constant"].b = [passed_on.get(each.partition(":")[0], each) for each in results] == [
            argument.name
        ]
        if place in function.arg_attr and "_output_shapes" in function.arg_attr[place].attr:
            node.attr["_output_shapes"].CopyFrom(function.arg_attr[place].attr["_output_shapes"])
    for node in function.node_def:
        copy = meta.graph_def.node.add()
        copy.CopyFrom(node)
        copy.input[:] = [_by_slot(tensor, types) for tensor in node.input]
    return meta


def _by_slot(tensor: str, types: Dict[str, str]) -> str:
    """Inside a function, a tensor is "node:output:index"."""
    name, *rest = tensor.split(":")
    if len(rest) != 2 or not rest[1].isdecimal():
        return name
    return f"{name}:{int(rest[1]) + ((types.get(name), rest[0]) in _SECOND_OUTPUTS)}"


class Graph:
    def __init__(self, meta: Message) -> None:
        self.meta = meta
        self.nodes: Dict[str, Message] = {node.name: node for node in meta.graph_def.node}
        self.inputs = {name: [names.split_tensor(tensor) for tensor in node.input] for name, node in self.nodes.items()}
        self.users: Dict[str, List[str]] = collections.defaultdict(list)
        for name, inputs in self.inputs.items():
            for producer, _ in inputs:
                self.users[producer].append(name)
        self._described: Dict[str, Message] = self.nodes  # Where `_output_shapes` are read from.
        self._shapes: Dict[str, List[Shape]] = {}
        self._functions = {each.signature.name: each for each in meta.graph_def.library.function}
        self._bodies: Dict[str, Graph] = {}
        self._in_calls: Optional[Dict[str, str]] = None
        self._callers: Optional[Dict[str, List[str]]] = None
        self.batch_size = 0  # What the first dimension of its inputs was, where they leave it open.
        noted = meta.collection_def[BATCH_SIZE].int64_list.value if BATCH_SIZE in meta.collection_def else ()
        if noted:
            self.fill_open_batch(noted[0])

    def body(self, name: str, attribute: str) -> Optional["Graph"]:
        """The function that a loop, a branch or a call runs, with a placeholder for each argument."""
        called = attribute_of(self.nodes[name])(attribute)
        function = self._functions.get(called.func.name) if called else None
        if function is not None and function.signature.name not in self._bodies:
            body = self._bodies[function.signature.name] = Graph(_as_graph(function))
            body._functions = self._functions
            body.fill_open_batch(self.batch_size)
        return None if function is None else self._bodies[function.signature.name]

    def find(self, ran_as: str) -> Optional[Tuple["Graph", str]]:
        """The graph or body that has an op of a trace, and its name there. TensorFlow inlines loops and branches."""
        name = self.as_written(ran_as)
        inlined = None if name in self.nodes else _INLINED.search(name)
        if inlined is None or name[: inlined.start()] not in self.nodes:
            return (self, name) if name in self.nodes else None
        body = self.body(name[: inlined.start()], _BODY_ATTRIBUTES[inlined[1]])
        return body.find(name[inlined.end() :]) if body else None

    def as_written(self, ran_as: str) -> str:
        """The ops of a function that TensorFlow chose among several, as for an LSTM, lose the scope of their call."""
        if self._in_calls is None:
            inside = [(_CALL_SCOPE.sub("", name), name) for name in self.nodes if "PartitionedCall" in name]
            counts = collections.Counter(short for short, _ in inside)
            self._in_calls = {short: name for short, name in inside if counts[short] == 1 and short not in self.nodes}
        outer = _INLINED.split(ran_as)[0]
        return self._in_calls.get(outer, outer) + ran_as[len(outer) :]

    def callers_of(self, ran_as: str) -> List[str]:
        """A loop or a branch that TensorFlow does not inline runs its ops under the names that they have inside it."""
        if self._callers is None:
            self._callers = collections.defaultdict(list)
            for name, node in self.nodes.items():
                lowered = attribute_of(node)("_lower_using_switch_merge")
                if node.op in names.CALL_TYPES and "f" not in node.attr and not (lowered and lowered.b):
                    for inner in self._names_inside(node):
                        self._callers[inner].append(name)
        return self._callers.get(ran_as, [])

    def _names_inside(self, call: Message) -> Set[str]:
        nodes = [call]
        seen: Set[str] = set()
        for node in nodes:
            called = {each.name for value in node.attr.values() for each in (value.func, *value.list.func)}
            for function in ({node.op, *called} & self._functions.keys()) - seen:
                seen.add(function)
                nodes += self._functions[function].node_def
        return {node.name for node in nodes[1:]}

    def fill_open_batch(self, batch_size: int) -> None:
        """Gives each shape the sizes that follow from the batch's, as far as they can be told without TensorFlow."""
        self.batch_size = batch_size
        became: Dict[Tuple[str, int], int] = {}  # What the one open size of a tensor is.
        for name in self.in_order() if batch_size else ():
            shapes, inputs = self.output_shapes(name), [each for each in self.inputs[name] if each[1] >= 0]
            for slot, shape in enumerate(shapes):
                if shape is None or -1 in shape:
                    size = max((became[each] for each in inputs if each in became), default=0)
                    shapes[slot] = filled = open_sizes.filled(
                        self.nodes[name].op, shape, self.input_shapes(name), size, batch_size
                    )
                    if shape and filled and shape.count(-1) == 1 and -1 not in filled:
                        became[name, slot] = filled[shape.index(-1)]

    @property
    def has_shapes(self) -> bool:
        return any("_output_shapes" in node.attr for node in self._described.values())

    def take_shapes_from(self, graph_def: Message, batch_size: int = 0) -> None:
        self.batch_size, self._bodies = batch_size, {}
        self._described, self._shapes = {node.name: node for node in graph_def.node}, {}

    def output_shapes(self, name: str) -> List[Shape]:
        if name not in self._shapes:
            recorded = attribute_of(self._described.get(name))("_output_shapes")
            self._shapes[name] = [protos.shape_of(shape) for shape in recorded.list.shape] if recorded else []
        return self._shapes[name]

    def shape(self, name: str, slot: int) -> Shape:
        shapes = self.output_shapes(name)
        return shapes[slot] if 0 <= slot < len(shapes) else None

    def input_shapes(self, name: str) -> List[Shape]:
        return [self.shape(producer, slot) for producer, slot in self.inputs[name] if slot >= 0]

    def dtype(self, name: str) -> Optional[int]:
        """The element type that the node works on, where its attributes say."""
        found: Message = next(filter(None, map(attribute_of(self.nodes[name]), ("T", "dtype"))), None)
        return int(found.type) if found else None

    def element_bytes(self, name: str, slot: int) -> int:
        """Of an output. Where the attributes do not say, it is taken to be float32."""
        attribute = attribute_of(self.nodes[name])
        listed: Message = attribute("output_types") or attribute("component_types") or attribute("Tout")
        if listed and slot < len(listed.list.type):
            return protos.dtype_bytes(listed.list.type[slot])
        if _GIVES_BOOLEANS.fullmatch(self.nodes[name].op):
            return 1
        declared: Message = next(filter(None, map(attribute, _TYPE_ATTRIBUTES)), None)
        return protos.dtype_bytes(declared.type) if declared else 4

    def stored_shape(self, name: str) -> Shape:
        """Of the value that a variable or constant holds."""
        attribute = attribute_of(self.nodes[name])
        if self.nodes[name].op == "Const" and attribute("value"):
            return protos.shape_of(attribute("value").tensor.tensor_shape)
        return protos.shape_of(attribute("shape").shape) if attribute("shape") else None

    def collection(self, key: str) -> List[str]:
        """The names of the nodes in a collection of ops, tensors or variables."""
        if key not in self.meta.collection_def:
            return []
        items = self.meta.collection_def[key]
        tensors = [
            *items.node_list.value,
            *(protos.message_class("VariableDef").FromString(item).variable_name for item in items.bytes_list.value),
        ]
        return [name for name, _ in map(names.split_tensor, tensors) if name in self.nodes]

    def variables(self) -> List[str]:
        return [name for name, node in self.nodes.items() if node.op in names.VARIABLE_TYPES]

    def upstream(self, roots: Iterable[str]) -> Set[str]:
        return self._reach(roots, lambda name: [producer for producer, _ in self.inputs[name]])

    def downstream(self, roots: Iterable[str], stop_at: Sequence[str] = ()) -> Set[str]:
        return self._reach(
            roots, lambda name: [user for user in self.users[name] if self.nodes[user].op not in stop_at]
        )

    def _reach(self, roots: Iterable[str], neighbours: Callable[[str], List[str]]) -> Set[str]:
        found: Set[str] = set()
        pending = list(roots)
        while pending:
            name = pending.pop()
            if name in self.nodes and name not in found:
                found.add(name)
                pending += neighbours(name)
        return found

    def step_nodes(self) -> Set[str]:
        """Every node that something other than an initializer or a saver needs."""
        if self.collection(RESULTS):
            return self.upstream(self.collection(RESULTS))
        setup = [
            name
            for name, node in self.nodes.items()
            if node.op in _SAVERS
            or (node.op in _ASSIGNS and node.input and name == f"{self.inputs[name][0][0]}/Assign")
        ]
        around_setup = self.downstream(setup)
        ends = [name for name in self.nodes if name not in around_setup and not self.users[name]]
        # `initialized_value` leaves loose ends inside an initializer's scope.
        ends = [name for name in ends if "/Initializer/" not in name]
        if any(names.OPTIMIZER_TYPES.fullmatch(node.op) for node in self.nodes.values()):
            # Gradients that no variable needs hang on control edges at most, and TensorFlow prunes them.
            reached = self.upstream(
                [name for name in ends if not names.GRADIENT_SCOPE.search(name)] + self.collection("train_op")
            )
            outside = [name for name in reached if not names.GRADIENT_SCOPE.search(name)]
            return self._reach(outside, lambda name: [producer for producer, slot in self.inputs[name] if slot >= 0])
        return self.upstream(ends + self.collection("train_op"))

    def conditional_nodes(self) -> Set[str]:
        """Those in a loop or a branch, which run an unknown number of times."""
        entries = [name for name, node in self.nodes.items() if node.op in ("Enter", "RefEnter")]
        switches = [name for name, node in self.nodes.items() if node.op in _SWITCHES]
        return self.downstream(entries, ("Exit", "RefExit")) | self.downstream(
            switches, ("Merge", "RefMerge", "Exit", "RefExit")
        )

    def in_order(self) -> List[str]:
        """Producers before their users, leaving out the edges that close loops."""
        waiting = {
            name: sum(p in self.nodes and not self.nodes[p].op.endswith("NextIteration") for p, _ in inputs)
            for name, inputs in self.inputs.items()
        }
        order = [name for name, count in waiting.items() if not count]
        for name in order:
            for user in () if self.nodes[name].op.endswith("NextIteration") else self.users[name]:
                waiting[user] -= 1
                if not waiting[user]:
                    order.append(user)
        if len(order) < len(self.nodes):
            raise InputError(
                f"the graph has a cycle through or before {next(name for name in waiting if waiting[name])}."
            )
        return order
