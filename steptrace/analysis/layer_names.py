"""Which layer does an op work for?"""

import re
from typing import Collection, Tuple

from steptrace.analysis.flops.formulas import does_arithmetic
from steptrace.analysis.op_totals import forward_scope, parts_of

LayerPath = Tuple[str, ...]
_UPDATED_VARIABLE = re.compile(r"(?:^|/)update_(.+)")
_NUMBER = re.compile(r"_\d+$")
_MOST_LEVELS = 100  # JSON readers refuse much more nesting.


def layer_of(op_name: str, variables: Collection[str]) -> LayerPath:
    """Its name scope. A gradient is in its forward op's layer, and a variable's reads and updates in the variable's."""
    scope = forward_scope(op_name.rpartition("/")[0])
    updated = _UPDATED_VARIABLE.search(scope) if "update_" in scope else None
    scope = updated[1] if updated else scope
    parts = scope.split("/")
    inside = next((depth for depth in range(len(parts)) if "/".join(parts[: depth + 1]) in variables), None)
    kept = parts[:inside] if inside is not None else parts[:-1] if updated and not variables else parts
    if kept and does_arithmetic(_NUMBER.sub("", kept[-1])):  # An op's helpers, as in "MatMul/ReadVariableOp".
        kept = kept[:-1]
    return tuple(parts_of("/".join(kept))[:_MOST_LEVELS]) if any(kept) else ()
