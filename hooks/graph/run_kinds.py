"""Recognises a run by its fetches, fast enough to be asked on every run."""

import dataclasses
import sys
import threading
from typing import Any, Dict, Hashable, List, Set

from steptrace.capture.role import RunRole
from steptrace.hooks.graph.fetches import leaves, parts_of
from steptrace.hooks.graph.op_purposes import is_summary, purpose_of, runs_model
from steptrace.hooks.graph.run_roles import RunRoles
from steptrace.model.loop import Purpose, RunKind
from steptrace.probe.loop_log import KnownRun, LoopLog
from steptrace.probe.stacks import stack_at

CALLER = "caller"  # Where a `MonitoredSession` puts the program's fetches, beside those of each hook.
_CACHE_LIMIT = 4096


def is_hooked(fetches: Any) -> bool:
    return type(fetches) is dict and CALLER in fetches


class RunKinds:
    def __init__(self, roles: RunRoles, log: LoopLog) -> None:
        self._roles, self._log = roles, log
        self._lock = threading.RLock()
        self._generation = roles.generation
        self.known: Dict[Hashable, KnownRun] = {}  # By signature.
        self._seen: Set[Hashable] = set()
        self._leaves: Dict[int, Any] = {}  # Keeps them alive, so that their ids are not reused.

    def signature(self, fetches: Any) -> Hashable:
        if id(fetches) in self._leaves:
            return id(fetches)
        if type(fetches) is dict:
            return (*fetches, *map(self.signature, fetches.values()))
        if isinstance(fetches, str):
            return fetches
        parts = parts_of(fetches)
        return id(fetches) if parts is None else tuple(map(self.signature, parts))

    def learn(self, fetches: Any, signature: Hashable, may_be_step: bool) -> KnownRun:
        """A signature's first run also builds an executor, so it is booked with other first runs from that line."""
        with self._lock:
            own = fetches[CALLER] if is_hooked(fetches) else fetches
            role = self._roles.of(own)
            if not may_be_step:  # A hook's own run, which may still move the counter.
                moves = role.resets or (role.is_step and self._roles.global_step is not None)
                role = RunRole(is_step=False, resets=moves)
            if self._generation != self._roles.generation or len(self._seen) > _CACHE_LIMIT:
                self._generation = self._roles.generation
                self.known.clear()
            if len(self._seen) > _CACHE_LIMIT:
                self._seen, self._leaves = set(), {}
            self._leaves.update({id(leaf): leaf for leaf in leaves(fetches) if not isinstance(leaf, str)})
            kind = self._describe(fetches, own, role)
            if signature in self._seen:
                identity = kind.name, kind.stack, kind.has_summaries, tuple(kind.hooks), kind.train_op, role
                self.known[signature] = known = self._log.known_run(identity, kind, role)
                return known
            self._seen.add(signature)
            new = dataclasses.replace(kind, is_new=True)
            return self._log.known_run((kind.stack, kind.purpose, kind.is_step, bool(kind.train_op), role), new, role)

    def _describe(self, fetches: Any, own: Any, role: RunRole) -> RunKind:
        ops, train_op = self._roles.ops_of(own), self._roles.train_op_of(own)
        added = {key: value for key, value in fetches.items() if key != CALLER} if is_hooked(fetches) else {}
        beside = {type(hook).__name__: self._roles.ops_of(value) for hook, value in added.items()}
        return RunKind(
            name=_listed([op.name for op in ops]),
            purpose=Purpose.TRAIN if train_op or role.is_step else purpose_of(ops),
            stack=self._log.stacks.number(stack_at(sys._getframe(2))),
            is_step=role.is_step,
            runs_model=not role.is_step and runs_model(ops),
            gives_scalars=all(each.shape.ndims == 0 for op in ops for each in op.outputs[:1]),
            train_op=train_op,
            has_summaries=any(map(is_summary, [*ops, *(op for each in beside.values() for op in each)])),
            # Reading the global step, as many hooks do on every run, costs next to nothing.
            hooks=[hook for hook, each in beside.items() if not all(map(_is_counter, each))],
        )


def _is_counter(op: Any) -> bool:
    return len(op.outputs) == 1 and op.outputs[0].dtype.is_integer and op.outputs[0].shape.ndims == 0


def _listed(names: List[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
