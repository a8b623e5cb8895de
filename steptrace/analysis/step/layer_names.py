"""Which layer does an op work for?"""

import re
from typing import Collection, List, Optional, Tuple

from steptrace.analysis.flops.formulas import does_arithmetic
from steptrace.analysis.step.op_totals import parts_of
from steptrace.analysis.step.phases import forward_scope

LayerPath = Tuple[str, ...]
_UPDATE_OF = re.compile(r"(?:^|/)update_")
_NUMBER = re.compile(r"_\d+$")
_MOST_LEVELS = 100  # JSON readers refuse much more nesting.


def layer_of(op_name: str, variables: Collection[str]) -> LayerPath:
    """Its name scope. A gradient is in its forward op's layer, and a variable's reads and updates in the variable's."""
    scope = forward_scope(op_name.rpartition("/")[0])
    # An optimizer's scope is "update_" and its variable's name. A layer may be called so too, and has no such variable.
    readings = [scope, *(scope[match.end() :] for match in _UPDATE_OF.finditer(scope))]
    around = (_around_variable(reading.split("/"), variables) for reading in readings)
    kept = next((scope for scope in around if scope is not None), scope.split("/"))
    if kept and does_arithmetic(_NUMBER.sub("", kept[-1])):  # An op's helpers, as in "MatMul/ReadVariableOp".
        kept = kept[:-1]
    return tuple(parts_of("/".join(kept))[:_MOST_LEVELS]) if any(kept) else ()


def _around_variable(parts: List[str], variables: Collection[str]) -> Optional[List[str]]:
    return next((parts[:depth] for depth in range(len(parts)) if "/".join(parts[: depth + 1]) in variables), None)
