"""Numbers a trace's ops by what its file says of them, so that a loop's are parsed once."""

from typing import Callable, Dict, Generic, Hashable, List, Sequence, TypeVar, cast

from steptrace.model.op_table import OpTable
from steptrace.model.trace import Numbering, Op, Trace

Key = TypeVar("Key", bound=Hashable)
MOST_REMEMBERED = 100_000  # Further ops go straight into columns, which take a fifth of the memory, and may repeat.


class OpNumbers(Generic[Key]):
    def __init__(self, trace: Trace, parse: Callable[[List[Key]], List[Op]]) -> None:
        self._trace, self._parse = trace, parse
        self._known: Dict[Key, int] = {}

    def of(self, keys: List[Key]) -> Sequence[int]:
        trace, known = self._trace, self._known
        if len(known) >= MOST_REMEMBERED:
            table = OpTable.of(trace.ops.values)
            trace.ops, first = Numbering(cast(List[Op], table)), len(table)
            table.add_compactly(self._parse(keys))
            return range(first, len(table))
        try:
            return list(map(known.__getitem__, keys))
        except KeyError:
            new = [key for key in dict.fromkeys(keys) if key not in known]
            known.update(zip(new, trace.ops.numbers(self._parse(new))))
            return list(map(known.__getitem__, keys))
