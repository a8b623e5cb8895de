"""Ops as columns of numbers, so that a question about a million of them is asked once for each type or name."""

import collections
import itertools
from array import array
from typing import Callable, DefaultDict, Dict, Iterable, Iterator, List, Sequence, Tuple

import numpy as np
from numpy import ndarray as Column

from steptrace.model.trace import Op

_SAME_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_BATCH = 20_000


class Texts:
    """Distinct texts, numbered in order of arrival without running any Python for each."""

    def __init__(self) -> None:
        self.numbers: DefaultDict[str, int] = collections.defaultdict(itertools.count().__next__)
        self._values: List[str] = []

    def number_all(self, texts: Iterable[str]) -> "array[int]":
        return array("i", list(map(self.numbers.__getitem__, texts)))

    @property
    def values(self) -> List[str]:
        if len(self._values) < len(self.numbers):
            self._values = list(self.numbers)
        return self._values


class OpTable:
    """It reads as a list of `Op`. An op may be in it more than once."""

    def __init__(self) -> None:
        self.names, self.types = Texts(), Texts()  # `names` also has the tensors that inputs name.
        self._name_ids, self._type_ids = array("i"), array("i")
        self._input_ids, self._input_ends = array("i"), array("i", [0])
        self._forms, self._form_ids = Texts(), array("i")  # For each of `names`, once asked for.
        self._details: Dict[int, str] = {}
        self._whole: List[Op] = []  # The first so many, once they have been built.

    @classmethod
    def of(cls, ops: Sequence[Op]) -> "OpTable":
        if isinstance(ops, OpTable):
            return ops
        table = cls()
        table.extend(ops)
        return table

    def extend(self, ops: Sequence[Op]) -> None:
        self._whole += ops if len(self._whole) == len(self) else ()
        self.add_compactly(ops)

    def append(self, op: Op) -> None:
        self.extend([op])

    def add_compactly(self, ops: Sequence[Op]) -> None:
        """They are built again if they are asked for."""
        if not ops:
            return
        names, types, inputs, details = zip(*ops)
        if any(details):
            self._details.update((index, text) for index, text in enumerate(details, len(self)) if text)
        self._name_ids += self.names.number_all(names)
        self._type_ids += self.types.number_all(types)
        self._input_ends.frombytes(
            (np.cumsum(list(map(len, inputs))) + self._input_ends[-1]).astype(np.int32).tobytes()
        )
        self._input_ids += self.names.number_all(itertools.chain.from_iterable(inputs))

    def __len__(self) -> int:
        return len(self._name_ids)

    def __getitem__(self, index: "int | np.integer") -> Op:
        if index < len(self._whole):
            return self._whole[index]
        names, inputs = self.names.values, self._input_ids[self._input_ends[index] : self._input_ends[index + 1]]
        op_type, detail = self.types.values[self._type_ids[index]], self._details.get(int(index), "")
        return Op(names[self._name_ids[index]], op_type, tuple([names[each] for each in inputs]), detail)

    def __iter__(self) -> Iterator[Op]:
        self._whole += map(self.__getitem__, range(len(self._whole), len(self)))
        return iter(self._whole)

    @property
    def name_ids(self) -> Column:
        return np.array(memoryview(self._name_ids))

    @property
    def type_ids(self) -> Column:
        return np.array(memoryview(self._type_ids))

    @property
    def inputs(self) -> Tuple[Column, Column]:
        """Where each op's inputs begin, and then where the last op's end; and their numbers among `names`."""
        return np.array(memoryview(self._input_ends)), np.array(memoryview(self._input_ids))

    def by_type(self, question: Callable[[str], int]) -> Column:
        """The answer for each op."""
        return np.array([question(each) for each in self.types.values] or [False])[self.type_ids]

    def by_form_of_name(self, question: Callable[[str], int]) -> Column:
        """For a question to which one digit is like another. Most names of a large graph differ only in digits."""
        form_ids = self._form_of_each_op()
        return np.array([question(form) for form in self._forms.values] or [False])[form_ids]

    def forms(self, chosen: Column) -> List[str]:
        """The distinct names of these ops, with 0 for every digit."""
        form_ids = np.unique(self._form_of_each_op()[chosen.astype(bool)])
        return list(map(self._forms.values.__getitem__, form_ids.tolist()))

    def _form_of_each_op(self) -> Column:
        forms, names, numbers = self._forms, self.names.values, self._form_ids
        for first in range(len(numbers), len(names), _BATCH):
            batch = names[first : first + _BATCH]
            joined = "\n".join(batch).encode("ascii", "replace").translate(_SAME_DIGITS).decode().split("\n")
            numbers += forms.number_all(joined if len(joined) == len(batch) else batch)
        return np.array(memoryview(numbers))[self.name_ids]

    def named(self, names: Iterable[str]) -> Column:
        """Whether each op has one of these names."""
        is_wanted, numbers = np.zeros(len(self.names.numbers), dtype=bool), self.names.numbers
        is_wanted[[numbers[name] for name in names if name in numbers]] = True
        return is_wanted[self.name_ids]
