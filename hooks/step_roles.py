"""Works out from the graph which `Session.run` calls are steps."""

import re
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from steptrace import names
from steptrace.hooks.compat import tf

_ADDS = ("AssignAdd", "AssignAddVariableOp")
_ASSIGNS = ("Assign", "AssignVariableOp")
_CARRIERS = ("Identity", "RefIdentity", "Switch", "RefSwitch", "Enter", "RefEnter")
_WRITES = re.compile(r"Assign(Add|Sub)?(VariableOp)?|(Resource)?Scatter(Nd)?(Add|Sub|Update)")
_HOUSEKEEPING = re.compile(
    r"\w*Summary\w*|Save\w*|Restore\w*|MergeV2Checkpoints|MakeIterator|MultiDeviceIteratorInit|IteratorToStringHandle"
    r"|InitializeTable\w*|LookupTableImport\w*|Queue(Enqueue|Close)\w*|IsVariableInitialized|VarIsInitializedOp"
    r"|Variable(V2)?|VarHandleOp|Const"
)
_CACHE_LIMIT = 4096


class Role(NamedTuple):
    """What a run does to the step counter."""

    is_step: bool
    stride: Optional[int] = 1  # None: unknown until it is seen.
    regular: bool = True  # False: it may add nothing, or add again and again.
    resets: bool = False  # It sets the counter, as a restore does.


class _Effect(NamedTuple):
    role: Role
    fetches: Set[str]  # The ops whose fetching has this effect.


class StepRoles:
    """Classifies fetches. The walks go forward from the few ops that matter, never over the whole graph per run.

    Args:
        graph: the session's graph, which may still grow.
        training: False under `evaluate` and `predict`, where every run is a step whatever the graph holds.
        skip_housekeeping: where every run would be a step, leave out initializers, savers and summaries.
    """

    def __init__(self, graph: Any, training: bool, skip_housekeeping: bool) -> None:
        self._graph = graph
        self._training = training
        self._skip_housekeeping = skip_housekeeping
        self._version = -1
        self._effects: List[_Effect] = []
        self._masks: Dict[Any, int] = {}
        self._pinned: List[Any] = []  # Keeps cached objects alive, so that their ids are not reused.
        self._roles: Dict[int, Role] = {}
        self.global_step: Any = None  # Set when an op increments it.
        self.has_train_op = False

    def of(self, fetches: Any) -> Role:
        mask = self._mask(fetches)
        if mask & _UNSEEN:
            self._learn(fetches)
            mask = self._mask(fetches)
        return self._roles.get(mask) or self._combine(mask)

    def known(self, fetches: Any) -> Optional[Role]:
        """Like `of`, from what has been learnt already, so that it needs no lock."""
        return self._roles.get(self._mask(fetches))

    def _mask(self, fetches: Any) -> int:
        mask = self._masks.get(id(fetches))
        if mask is not None:
            return mask
        if isinstance(fetches, str):
            return self._masks.get(fetches, _UNSEEN)
        parts = parts_of(fetches)
        if parts is None:
            return _UNSEEN
        mask = 0
        for part in parts:
            mask |= self._mask(part)
        return mask

    def _learn(self, fetches: Any) -> None:
        if self._version != self._graph.version or len(self._masks) > _CACHE_LIMIT:
            self._masks, self._pinned, self._roles = {}, [], {}
        if self._version != self._graph.version:
            self._version = self._graph.version
            self._effects = self._find_effects() if self._training else []
        for leaf in _leaves(fetches):
            op = self._op_of(leaf)
            mask = 0
            if op is not None:
                mask = sum(_FIRST_EFFECT << n for n, effect in enumerate(self._effects) if op.name in effect.fetches)
                if not self.has_train_op and not (self._skip_housekeeping and _is_housekeeping(op)):
                    mask |= _WORK
            self._masks[leaf if isinstance(leaf, str) else id(leaf)] = mask
            self._pinned.append(leaf)

    def _combine(self, mask: int) -> Role:
        roles = [effect.role for n, effect in enumerate(self._effects) if mask & (_FIRST_EFFECT << n)]
        steps = [role for role in roles if role.is_step]
        strides = [role.stride for role in steps]
        self._roles[mask] = role = Role(
            is_step=bool(steps or mask & _WORK or not (self.has_train_op or self._skip_housekeeping)),
            stride=None if None in strides else max(sum(filter(None, strides)), 1),
            regular=all(role.regular for role in steps),
            resets=any(role.resets for role in roles),
        )
        return role

    def _op_of(self, fetch: Any) -> Any:
        try:
            element = self._graph.as_graph_element(getattr(fetch, "values", fetch) if _is_composite(fetch) else fetch)
        except (TypeError, ValueError, KeyError):
            return None  # TensorFlow reports a bad fetch itself.
        return getattr(element, "op", element)

    def _find_effects(self) -> List[_Effect]:
        variable = _global_step(self._graph)
        writers = list(_writers(variable)) if variable is not None else []
        effects = [_Effect(role, _downstream([op])) for op, role in writers]
        self.global_step = variable if any(role.is_step for _, role in writers) else None
        if self.global_step is None:
            train_ops = _train_ops(self._graph)
            self.has_train_op = bool(train_ops)
            return [_Effect(Role(True), _downstream(train_ops))]
        self.has_train_op = True
        # With SyncReplicasOptimizer a worker only hands in gradients; the chief's queue runner does the increment.
        handed_in = [op for op in self._graph.get_operations() if op.type.endswith("AccumulatorApplyGradient")]
        return [*effects, _Effect(Role(True, stride=0, regular=False), _downstream(handed_in))]


_UNSEEN, _WORK, _FIRST_EFFECT = 1, 2, 4


def parts_of(fetches: Any) -> Optional[Iterable[Any]]:
    if isinstance(fetches, (list, tuple)):
        return fetches
    if hasattr(fetches, "keys"):
        return list(fetches.values())
    attributes = getattr(fetches, "__attrs_attrs__", None)
    return None if attributes is None else [getattr(fetches, attribute.name) for attribute in attributes]


def _leaves(fetches: Any) -> Iterator[Any]:
    parts = parts_of(fetches)
    if parts is None:
        yield fetches
    for part in parts or ():
        yield from _leaves(part)


def _is_composite(fetch: Any) -> bool:
    return isinstance(fetch, (tf.SparseTensor, tf.IndexedSlices))


def _global_step(graph: Any) -> Any:
    found = graph.get_collection(tf.GraphKeys.GLOBAL_STEP)
    found = found or [v for v in graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES) if v.name == "global_step:0"]
    # A mirrored variable's copies move together, so the first speaks for all.
    return getattr(found[0], "_values", found)[0] if found else None


def _writers(variable: Any) -> Iterator[Tuple[Any, Role]]:
    root = variable.op
    handles = [(root.outputs[0], True)]
    seen: Set[str] = set()
    readers: Optional[Set[str]] = None
    while handles:
        handle, unconditional = handles.pop()
        for op in handle.consumers():
            if op.name in seen:
                continue
            seen.add(op.name)
            if op.type in _CARRIERS:
                handles += [(output, unconditional and "Identity" in op.type) for output in op.outputs]
            elif op.type in _ADDS and op.inputs[0] is handle:
                stride = tf.get_static_value(op.inputs[1]) if unconditional else 1
                yield op, Role(True, None if stride is None else int(stride), unconditional and stride is not None)
            elif op.type in _ASSIGNS and op.inputs[0] is handle:
                readers = readers if readers is not None else _data_users(root)
                if op.inputs[1].op.name in readers:
                    stride = _added_constant(op.inputs[1].op)
                    yield op, Role(True, stride, unconditional and stride is not None)
                else:
                    yield op, Role(False, resets=True)
            elif op.type in names.CALL_TYPES and any(_writes_integer(node) for node in _function_nodes(op)):
                yield op, Role(True, regular=False)


def _added_constant(op: Any) -> Optional[int]:
    constants = [tf.get_static_value(term) for term in op.inputs] if op.type in ("Add", "AddV2") else []
    return next((int(value) for value in constants if value is not None), None)


def _writes_integer(node: Any) -> bool:
    integers = (tf.int32.as_datatype_enum, tf.int64.as_datatype_enum)
    return node.op in _ADDS + _ASSIGNS and node.attr["dtype"].type in integers


def _function_nodes(op: Any) -> Iterator[Any]:
    """The nodes of every function that a call op reaches."""
    nodes = [op.node_def]
    seen: Set[str] = set()
    while nodes:
        node = nodes.pop()
        yield node
        for attribute in node.attr.values():
            for name in {attribute.func.name, *(function.name for function in attribute.list.func)} - seen - {""}:
                seen.add(name)
                function = op.graph._get_function(name)
                if function is not None:
                    nodes += (getattr(function, "cached_definition", None) or function.definition).node_def


def _train_ops(graph: Any) -> List[Any]:
    """Optimizers' updates, and variable writes that depend on a gradient, as hand-written and Keras ones do."""
    ops = graph.get_operations()
    gradients = _downstream([op for op in ops if names.GRADIENT_SCOPE.search(op.name)])
    return [getattr(item, "op", item) for item in graph.get_collection(tf.GraphKeys.TRAIN_OP)] + [
        op
        for op in ops
        if names.OPTIMIZER_TYPES.fullmatch(op.type)
        or (op.name in gradients and _WRITES.fullmatch(op.type))
        or (
            op.type in names.CALL_TYPES
            and any(names.OPTIMIZER_TYPES.fullmatch(node.op) for node in _function_nodes(op))
        )
    ]


def _downstream(roots: List[Any], control: bool = True) -> Set[str]:
    found, pending = {op.name for op in roots}, list(roots)
    while pending:
        op = pending.pop()
        users = [user for output in op.outputs for user in output.consumers()]
        for user in users + (list(op._control_outputs) if control else []):
            if user.name not in found:
                found.add(user.name)
                pending.append(user)
    return found


def _data_users(op: Any) -> Set[str]:
    return _downstream([op], control=False)


def _is_housekeeping(fetched: Any) -> bool:
    """Whether a fetch only initializes, saves, restores, summarizes, enqueues or reads variables."""
    if "report_uninitialized" in fetched.name:
        return True
    pending, seen = [fetched], set()
    while pending:
        op = pending.pop()
        if op.name in seen:
            continue
        seen.add(op.name)
        if op.type in ("NoOp", "Identity", "ReadVariableOp"):
            pending += [tensor.op for tensor in op.inputs] + list(op.control_inputs)
        elif op.type in _ASSIGNS:
            initializes = op.name.startswith(op.inputs[0].op.name + "/Assign")
            if not (initializes or op.inputs[1].op.type == "Placeholder" or _is_housekeeping(op.inputs[1].op)):
                return False
        elif not (_HOUSEKEEPING.fullmatch(op.type) or re.match(r"save(_\d+)?/", op.name)):
            return False
    return True
