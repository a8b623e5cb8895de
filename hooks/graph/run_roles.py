"""Works out from the graph which `Session.run` calls are steps."""

import threading
from typing import Any, Dict, List, NamedTuple, Set

from steptrace.capture.role import RunRole
from steptrace.hooks.graph.fetches import is_composite, leaves, parts_of
from steptrace.hooks.graph.global_step import find_global_step, writers_of
from steptrace.hooks.graph.op_purposes import WRITES, find_train_ops, is_housekeeping, may_train
from steptrace.hooks.graph.walks import downstream
from steptrace.hooks.runtime.compat import tf

_CACHE_LIMIT = 4096
_UNSEEN, _WORK, _FIRST_EFFECT = 1, 2, 4  # Bits of a fetch's mask.


class _Effect(NamedTuple):
    role: RunRole
    fetches: Set[str]  # The ops whose fetching has this effect.


class RunRoles:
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
        self._lock = threading.RLock()
        self._version = -1
        self._op_count = self._collected = 0
        self._training_ops: Set[str] = set()
        self._distinct: Dict[RunRole, RunRole] = {}
        self.generation = 0  # It rises when the roles of known fetches may have changed.
        self._effects: List[_Effect] = []
        self._masks: Dict[Any, int] = {}
        self._pinned: List[Any] = []  # Keeps cached objects alive, so that their ids are not reused.
        self._roles: Dict[int, RunRole] = {}
        self.global_step: Any = None  # Set when an op increments it.
        self.has_train_op = False

    def of(self, fetches: Any) -> RunRole:
        with self._lock:
            mask = self._mask(fetches)
            if mask & _UNSEEN:
                self._learn(fetches)
                mask = self._mask(fetches)
            return self._roles.get(mask) or self._combine(mask)

    def look_at_graph(self) -> None:
        """Finds the global step before any run has been seen."""
        self.of("")

    def ops_of(self, fetches: Any) -> List[Any]:
        return [op for op in map(self._op_of, leaves(fetches)) if op is not None]

    def train_op_of(self, fetches: Any) -> str:
        """Names the fetched ops that update variables, or "" if there are none. Call `of` first."""
        return ", ".join(sorted({op.name for op in self.ops_of(fetches) if op.name in self._training_ops}))

    def only_keeps_house(self, fetches: Any) -> bool:
        """Whether a run only initializes, saves, restores, summarizes or reads variables."""
        return all(map(is_housekeeping, self.ops_of(fetches)))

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
        if self._version != self._graph.version:
            self._catch_up_with_graph()
        if len(self._masks) > _CACHE_LIMIT:
            self._masks, self._pinned = {}, []
        for leaf in leaves(fetches):
            op = self._op_of(leaf)
            mask = 0
            if op is not None:
                mask = sum(_FIRST_EFFECT << n for n, effect in enumerate(self._effects) if op.name in effect.fetches)
                if not self.has_train_op and not (self._skip_housekeeping and is_housekeeping(op)):
                    mask |= _WORK
            self._masks[leaf if isinstance(leaf, str) else id(leaf)] = mask
            self._pinned.append(leaf)

    def _catch_up_with_graph(self) -> None:
        """A graph that gains an op on every step must not be walked whole on every step."""
        self._version, ops = self._graph.version, self._graph.get_operations()
        new, self._op_count = ops[self._op_count :], len(ops)
        keys = tf.GraphKeys.TRAIN_OP, tf.GraphKeys.GLOBAL_STEP, tf.GraphKeys.GLOBAL_VARIABLES
        collected, self._collected = self._collected, sum(len(self._graph.get_collection(key)) for key in keys)
        if self.generation and collected == self._collected and not any(map(self._may_change_roles, new)):
            for op in new:
                sources = {each.name for each in (*(tensor.op for tensor in op.inputs), *op.control_inputs)}
                for reached in (self._training_ops, *(effect.fetches for effect in self._effects)):
                    if not reached.isdisjoint(sources):
                        reached.add(op.name)
            return
        self.generation += 1
        self._masks, self._pinned, self._roles = {}, [], {}
        train_ops = find_train_ops(self._graph) if self._training else []
        self._training_ops = downstream(train_ops)
        self._effects = self._find_effects(bool(train_ops)) if self._training else []

    def _may_change_roles(self, op: Any) -> bool:
        """Whether a new op may train, or may write the global step, which is an integer."""
        return may_train(op) or (bool(WRITES.fullmatch(op.type)) and op.inputs[-1].dtype.is_integer)

    def _combine(self, mask: int) -> RunRole:
        roles = [effect.role for n, effect in enumerate(self._effects) if mask & (_FIRST_EFFECT << n)]
        steps = [role for role in roles if role.is_step]
        strides = [role.stride for role in steps]
        role = RunRole(
            is_step=bool(steps or mask & _WORK or not (self.has_train_op or self._skip_housekeeping)),
            stride=None if None in strides else max(sum(filter(None, strides)), 1),
            regular=all(role.regular for role in steps),
            resets=any(role.resets for role in roles),
        )
        # Equal roles are one object, which the fast path compares by identity.
        self._roles[mask] = self._distinct.setdefault(role, role)
        return self._roles[mask]

    def _op_of(self, fetch: Any) -> Any:
        try:
            element = self._graph.as_graph_element(getattr(fetch, "values", fetch) if is_composite(fetch) else fetch)
        except (TypeError, ValueError, KeyError):
            return None  # TensorFlow reports a bad fetch itself.
        return getattr(element, "op", element)

    def _find_effects(self, has_train_ops: bool) -> List[_Effect]:
        variable = find_global_step(self._graph)
        writers = list(writers_of(variable)) if variable is not None else []
        effects = [_Effect(role, downstream([op])) for op, role in writers]
        self.global_step = variable if any(role.is_step for _, role in writers) else None
        if self.global_step is None:
            self.has_train_op = has_train_ops
            return [_Effect(RunRole(True), self._training_ops)]
        self.has_train_op = True
        # With SyncReplicasOptimizer a worker only hands in gradients; the chief's queue runner does the increment.
        handed_in = [op for op in self._graph.get_operations() if op.type.endswith("AccumulatorApplyGradient")]
        return [*effects, _Effect(RunRole(True, stride=0, regular=False), downstream(handed_in))]
