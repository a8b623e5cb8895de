"""Which ops took the time, by type, name, scope and phase?"""

import functools
import re
from dataclasses import dataclass
from typing import Callable, List, Optional

import numpy as np

from steptrace.model import executions, names
from steptrace.model.executions import Executions
from steptrace.model.names import OpKind
from steptrace.model.trace import Numbering, Op

SCOPE_DEPTH = 2
_GRADIENT_SUFFIX = re.compile(r"_grad(_\d+)?/.*")
_VARIANT = re.compile(r"^_(Mkl|OneDnn|Zen|ITEX)?(Native)?(Fused(?!BatchNorm))?|^Resource|(WithBias|Ex|V\d)$")


@dataclass
class Total:
    name: str
    type: str  # Of its costliest op.
    kind: OpKind  # Likewise.
    count: int
    total_us: float
    launch_us: Optional[float]  # Host time of ops whose `total_us` is kernel time.


def scope_of(name: str) -> str:
    """An op's name scope, to SCOPE_DEPTH. A gradient op is in its forward op's scope."""
    gradient = names.GRADIENT_SCOPE.search(name) if "gradient" in name else None
    if gradient and "_grad" in name[gradient.end() :]:
        name = _GRADIENT_SUFFIX.sub("", name[gradient.end() :])
    return _shortened(name.rpartition("/")[0])


@functools.lru_cache(maxsize=4096)
def _shortened(scope: str) -> str:
    parts = scope.split("/")
    distinct = [part for index, part in enumerate(parts) if not index or part != parts[index - 1]]
    return "/".join(distinct[:SCOPE_DEPTH]) or "(top level)"


def phase_of(op: Op) -> str:
    kind = names.op_kind(op.type)
    if kind in (OpKind.INPUT, OpKind.TRANSFER):
        return kind
    if names.GRADIENT_SCOPE.search(op.name):
        return "backward"
    return "update" if names.OPTIMIZER_TYPES.fullmatch(op.type) or names.UPDATE_SCOPE.search(op.name) else "forward"


def family_of(op: Op) -> str:
    """What an op's type comes to in any version of TensorFlow."""
    phase = phase_of(op)
    if phase in ("update", OpKind.INPUT):
        return "the optimizer's update" if phase == "update" else "waiting for input"
    return _VARIANT.sub("", op.type)


def totals(runs: Executions, key: Callable[[Op], str], limit: Optional[int] = None) -> List[Total]:
    """Costliest first. A call that only encloses other ops is left out, so that no time counts twice."""
    groups: Numbering[str] = Numbering()
    counted = np.flatnonzero(runs.kind != executions.CALL)
    ran = np.unique(runs.op[counted])
    group_of_op = np.zeros(len(runs.ops), dtype=np.int64)
    group_of_op[ran] = [groups.number(key(runs.ops[op])) for op in ran.tolist()]
    group, cost = group_of_op[runs.op[counted]], runs.cost_us[counted]
    if not len(group):
        return []
    counts, costs = np.bincount(group), np.bincount(group, cost)
    by_kernel = runs.by_kernel_time[counted]
    launches, launched = np.bincount(group, runs.host_us[counted] * by_kernel), np.bincount(group, by_kernel)
    costliest = np.zeros(len(counts), dtype=np.int64)
    ascending = np.argsort(cost, kind="stable")
    costliest[group[ascending]] = counted[ascending]
    return [
        Total(
            groups.values[number],
            runs.ops[runs.op[costliest[number]]].type,
            executions.KINDS[runs.kind[costliest[number]]],
            int(counts[number]),
            float(costs[number]),
            float(launches[number]) if launched[number] else None,
        )
        for number in np.argsort(-costs, kind="stable")[:limit].tolist()
    ]


def by_type(runs: Executions) -> List[Total]:
    return totals(runs, lambda op: op.type)


def by_name(runs: Executions, limit: Optional[int] = None) -> List[Total]:
    return totals(runs, lambda op: op.name, limit)


def by_scope(runs: Executions, limit: Optional[int] = None) -> List[Total]:
    return totals(runs, lambda op: scope_of(op.name), limit)
