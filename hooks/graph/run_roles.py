"""Works out from the graph which `Session.run` calls are steps."""

import threading
from typing import Any, Dict, List, NamedTuple, Optional, Set

from steptrace.capture.role import RunRole
from steptrace.hooks.graph.fetches import is_composite, leaves, parts_of
from steptrace.hooks.graph.global_step import find_global_step, writers_of
from steptrace.hooks.graph.op_purposes import find_train_ops, is_housekeeping
from steptrace.hooks.graph.walks import downstream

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

    def known(self, fetches: Any) -> Optional[RunRole]:
        """Like `of`, from what has been learnt already, so that it needs no lock."""
        return self._roles.get(self._mask(fetches))

    def only_keeps_house(self, fetches: Any) -> bool:
        """Whether a run only initializes, saves, restores, summarizes or reads variables."""
        return all(op is None or is_housekeeping(op) for op in map(self._op_of, leaves(fetches)))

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
        for leaf in leaves(fetches):
            op = self._op_of(leaf)
            mask = 0
            if op is not None:
                mask = sum(_FIRST_EFFECT << n for n, effect in enumerate(self._effects) if op.name in effect.fetches)
                if not self.has_train_op and not (self._skip_housekeeping and is_housekeeping(op)):
                    mask |= _WORK
            self._masks[leaf if isinstance(leaf, str) else id(leaf)] = mask
            self._pinned.append(leaf)

    def _combine(self, mask: int) -> RunRole:
        roles = [effect.role for n, effect in enumerate(self._effects) if mask & (_FIRST_EFFECT << n)]
        steps = [role for role in roles if role.is_step]
        strides = [role.stride for role in steps]
        self._roles[mask] = role = RunRole(
            is_step=bool(steps or mask & _WORK or not (self.has_train_op or self._skip_housekeeping)),
            stride=None if None in strides else max(sum(filter(None, strides)), 1),
            regular=all(role.regular for role in steps),
            resets=any(role.resets for role in roles),
        )
        return role

    def _op_of(self, fetch: Any) -> Any:
        try:
            element = self._graph.as_graph_element(getattr(fetch, "values", fetch) if is_composite(fetch) else fetch)
        except (TypeError, ValueError, KeyError):
            return None  # TensorFlow reports a bad fetch itself.
        return getattr(element, "op", element)

    def _find_effects(self) -> List[_Effect]:
        variable = find_global_step(self._graph)
        writers = list(writers_of(variable)) if variable is not None else []
        effects = [_Effect(role, downstream([op])) for op, role in writers]
        self.global_step = variable if any(role.is_step for _, role in writers) else None
        if self.global_step is None:
            train_ops = find_train_ops(self._graph)
            self.has_train_op = bool(train_ops)
            return [_Effect(RunRole(True), downstream(train_ops))]
        self.has_train_op = True
        # With SyncReplicasOptimizer a worker only hands in gradients; the chief's queue runner does the increment.
        handed_in = [op for op in self._graph.get_operations() if op.type.endswith("AccumulatorApplyGradient")]
        return [*effects, _Effect(RunRole(True, stride=0, regular=False), downstream(handed_in))]
